//! Opens the files that a recorded process names, as that process could.
//!
//! Debug information and interpreter frames can name any path. A recorder that runs as root must
//! not put a file into the profile that the process itself could not read.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};

use crate::procfs::{self, Status};
use crate::volumes::Mounts;

/// The user and group that own nothing.
const NOBODY: u32 = 65_534;
/// Opening must not wait for a pipe's writer, or take a terminal.
const OPEN_FLAGS: i32 = libc::O_NONBLOCK | libc::O_NOCTTY | libc::O_CLOEXEC;

/// The default is the recorder's own rights.
#[derive(Clone, Default)]
pub struct Rights {
    /// `None` if the process may read all that the recorder may.
    user: Option<User>,
    /// The process's root, if it has another than the recorder.
    root: Option<Arc<Root>>,
}

struct Root {
    folder: File,
    mounts: Mounts,
}

#[derive(Clone, PartialEq)]
struct User {
    uid: u32,
    gid: u32,
    groups: Vec<u32>,
}

impl Rights {
    /// The rights of a file's owner, without that user's other groups.
    pub fn of_owner(file: &fs::Metadata) -> Self {
        let user = User { uid: file.uid(), gid: file.gid(), groups: Vec::new() };
        Self { user: (user.uid != 0).then_some(user), root: None }
    }

    /// For a process that ended before its rights were known.
    pub fn of_nobody() -> Self {
        Self { user: Some(User { uid: NOBODY, gid: NOBODY, groups: Vec::new() }), root: None }
    }

    /// `None` if the process has ended.
    pub fn of_running(pid: u32) -> Option<Self> {
        /// `CAP_DAC_OVERRIDE` and `CAP_DAC_READ_SEARCH`.
        const READS_ANY_FILE: u64 = 0b110;
        let status = Status::of(pid)?;
        // The fourth id is the one that the file system checks.
        let (uid, gid) = (status.numbers("Uid")?.nth(3)?, status.numbers("Gid")?.nth(3)?);
        let user = User { uid, gid, groups: status.numbers("Groups")?.collect() };
        let capabilities = status.bits("CapEff");
        let differs = |link: &str| procfs::differs_from_ours(pid, link);
        let reads_any_file = capabilities & READS_ANY_FILE != 0 && !differs("ns/user");
        let root = match differs("root") || differs("ns/mnt") {
            true => Some(Arc::new(Root {
                folder: File::open(procfs::root(pid)).ok()?,
                mounts: Mounts::of(pid),
            })),
            false => None,
        };
        let has_our_rights = reads_any_file || !nix::unistd::geteuid().is_root();
        Some(Self { user: (!has_our_rights).then_some(user), root })
    }

    /// Opens a regular file for reading. In a container, the path is the container's.
    pub fn open(&self, path: impl AsRef<Path>) -> io::Result<File> {
        let path = path.as_ref();
        let file = match &self.user {
            Some(user) if nix::unistd::geteuid().is_root() => {
                user.run(|| self.open_as_is(path, OPEN_FLAGS))
            }
            _ => self.open_as_is(path, OPEN_FLAGS),
        }?;
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::InvalidInput.into()) }
    }

    /// Lists a folder at the process's path for it, with the recorder's own rights.
    pub fn list(&self, folder: &Path) -> io::Result<fs::ReadDir> {
        let folder = self.open_as_is(folder, OPEN_FLAGS | libc::O_DIRECTORY)?;
        fs::read_dir(format!("/proc/self/fd/{}", folder.as_raw_fd()))
    }

    fn open_as_is(&self, path: &Path, flags: i32) -> io::Result<File> {
        let Some(root) = &self.root else {
            return File::options().read(true).custom_flags(flags).open(path);
        };
        let flags = OFlag::from_bits_retain(flags);
        if let Some(file) = root.mounts.open_in_volume(path, flags) {
            return Ok(file);
        }
        let how = OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_IN_ROOT);
        Ok(openat2(root.folder.as_fd(), path, how)?.into())
    }
}

impl PartialEq for Rights {
    fn eq(&self, other: &Self) -> bool {
        let root = |rights: &Self| {
            let folder = rights.root.as_ref()?.folder.metadata().ok()?;
            Some((folder.dev(), folder.ino()))
        };
        let [ours, theirs] = [self, other].map(|it| it.root.as_ref().map(|root| &root.mounts));
        self.user == other.user && ours == theirs && root(self) == root(other)
    }
}

impl User {
    /// Runs `open` on a thread that has become this user. The kernel keeps credentials for each
    /// thread; it is libc's functions that change them for all.
    fn run(&self, open: impl FnOnce() -> io::Result<File> + Send) -> io::Result<File> {
        const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
        let as_user = || {
            let (header, no_capabilities) = ([CAPABILITY_VERSION_3, 0], [0u32; 6]);
            // SAFETY: the kernel reads as many groups as it is told, and the two arrays are laid
            // out as `capset` takes them. Only this thread changes, and it ends after `open`.
            unsafe {
                let (count, groups) = (self.groups.len(), self.groups.as_ptr());
                // A user namespace may forbid this. Its groups then came with the recorder.
                if libc::syscall(libc::SYS_setgroups, count, groups) != 0 && self.uid != 0 {
                    return Err(io::Error::last_os_error());
                }
                Errno::result(libc::syscall(libc::SYS_setresgid, -1, self.gid, -1))?;
                Errno::result(libc::syscall(libc::SYS_setresuid, -1, self.uid, -1))?;
                Errno::result(libc::syscall(libc::SYS_capset, &header, &no_capabilities))?;
            }
            open()
        };
        let opened = std::thread::scope(|scope| scope.spawn(as_user).join());
        // A change of user closes the whole process's `/proc` folder, which agents load from.
        nix::sys::prctl::set_dumpable(true)?;
        opened.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
