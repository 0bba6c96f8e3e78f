//! Whether the agent can be loaded into a program. It allocates nothing, to run after `vfork`.

use core::ffi::CStr;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;

use crate::Header;
use crate::arch::syscall;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "the agent has no heap to box it on")]
pub enum Image {
    Dynamic(Loader),
    /// Built by Go, whose runtime uses the agent's signal and starts programs without libc.
    Go,
    /// Static, unreadable or for another processor.
    Other,
    /// It gains privileges: its loader would complain of the agent, and tracing would drop them.
    Privileged,
    Missing,
}

/// The dynamic loader that a program names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loader {
    pub inode: u64,
    path: [u8; 256],
}

impl Loader {
    /// Whether it can load the agent. It is the recorder's own, or that of another glibc that is
    /// recent enough, as under Nix or Homebrew. Any other would refuse to start the program.
    pub fn suits_agent(&self, header: &Header) -> bool {
        let (own, needed) = (header.loader_inode.load(Relaxed), header.agent_glibc.load(Relaxed));
        self.inode == own || needed != 0 && self.glibc().is_some_and(|version| version >= needed)
    }

    /// The N of glibc 2.N, from the text that its loader has printed for `--version` since 2.33.
    fn glibc(&self) -> Option<u32> {
        const BEFORE: &[u8] = b" release version 2.";
        const LENGTH: usize = BEFORE.len() + 2;
        const LARGEST_LOADER: u64 = 1 << 20;
        let (file, mut part) = (File::open(until_nul(&self.path))?, [0; 1024]);
        for offset in (0..LARGEST_LOADER).step_by(part.len() - LENGTH) {
            let length = Some(file.read_at(offset, &mut part)).filter(|&length| length > 0)?;
            let mut texts = part[..length].windows(LENGTH);
            if let Some(digits) = texts.find_map(|text| text.strip_prefix(BEFORE)) {
                return str::from_utf8(digits).ok()?.parse().ok();
            }
        }
        None
    }
}

/// What would run if `path` were executed. Scripts count as their interpreters.
pub fn inspect(path: &CStr) -> Image {
    const MAX_SCRIPT_DEPTH: usize = 4;
    let mut interpreter = [0; 257];
    for depth in 0..=MAX_SCRIPT_DEPTH {
        let path = if depth == 0 { path } else { until_nul(&interpreter) };
        let Some(status) = status(path).filter(is_file) else { break };
        let is_privileged = gains_privileges(path, &status);
        let mut head = [0; 256];
        let file = File::open(path).filter(|file| file.read_at(0, &mut head) > 0);
        if let Some(line) = head.strip_prefix(b"#!") {
            let word = line.trim_ascii_start().split(|byte| b" \t\n\0".contains(byte)).next();
            let word = word.unwrap_or_default();
            interpreter[..word.len()].copy_from_slice(word);
            interpreter[word.len()] = 0;
            continue;
        }
        return match file {
            _ if is_privileged => Image::Privileged,
            Some(file) if head.starts_with(b"\x7fELF") => inspect_elf(&file, &head),
            // The kernel refuses it, and then a shell may run it as a script.
            Some(_) => inspect_shell(depth),
            None => Image::Other,
        };
    }
    Image::Missing
}

fn inspect_shell(depth: usize) -> Image {
    let mut head = [0; 256];
    let shell = File::open(c"/bin/sh").filter(|file| depth == 0 && file.read_at(0, &mut head) > 0);
    shell.map_or(Image::Other, |file| inspect_elf(&file, &head))
}

fn inspect_elf(file: &File, head: &[u8; 256]) -> Image {
    if head[libc::EI_CLASS] != libc::ELFCLASS64 || number(head, 18, 2) != libc::EM_X86_64.into() {
        return Image::Other;
    }
    let (table, entry_size) = (number(head, 32, 8), number(head, 54, 2));
    let mut image = Image::Other;
    for index in 0..number(head, 56, 2).min(64) {
        let mut entry = [0; 56];
        file.read_at(table.wrapping_add(index * entry_size), &mut entry);
        let (offset, size) = (number(&entry, 8, 8), number(&entry, 32, 8));
        match number(&entry, 0, 4) as u32 {
            libc::PT_INTERP => {
                let mut path = [0; 256];
                file.read_at(offset, &mut path);
                if let Some(status) = status(until_nul(&path)) {
                    image = Image::Dynamic(Loader { inode: status.st_ino, path });
                }
            }
            libc::PT_NOTE if has_go_note(file, offset, size) => return Image::Go,
            _ => {}
        }
    }
    image
}

fn has_go_note(file: &File, offset: u64, size: u64) -> bool {
    let mut notes = [0; 256];
    let length = file.read_at(offset, &mut notes).min(size as usize);
    // The type of Go's build id note, and then its owner.
    notes[..length].windows(8).step_by(4).any(|words| words == b"\x04\0\0\0Go\0\0")
}

fn gains_privileges(path: &CStr, status: &libc::stat) -> bool {
    let name = c"security.capability".as_ptr() as usize;
    // SAFETY: two calls without arguments, and one that only asks for an attribute's size.
    unsafe {
        let user = || syscall(libc::SYS_getuid, []) as u32;
        status.st_mode & libc::S_ISUID != 0 && status.st_uid != user()
            || status.st_mode & libc::S_ISGID != 0
                && status.st_gid != syscall(libc::SYS_getgid, []) as u32
            || syscall(libc::SYS_getxattr, [path.as_ptr() as usize, name]) > 0 && user() != 0
    }
}

/// Whether `execvp` would stop its search at `path`.
pub fn is_executable(path: &CStr) -> bool {
    is_accessible(path, libc::X_OK) && status(path).is_some_and(|status| is_file(&status))
}

pub fn is_accessible(path: &CStr, mode: i32) -> bool {
    // SAFETY: `path` is a C string.
    unsafe { syscall(libc::SYS_access, [path.as_ptr() as usize, mode as usize]) == 0 }
}

pub fn status(path: &CStr) -> Option<libc::stat> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    let arguments = [libc::AT_FDCWD as usize, path.as_ptr() as usize, status.as_mut_ptr() as usize];
    // SAFETY: the kernel fills `status` when it succeeds.
    unsafe { (syscall(libc::SYS_newfstatat, arguments) == 0).then(|| status.assume_init()) }
}

fn is_file(status: &libc::stat) -> bool {
    status.st_mode & libc::S_IFMT == libc::S_IFREG
}

fn until_nul(bytes: &[u8]) -> &CStr {
    CStr::from_bytes_until_nul(bytes).unwrap_or_default()
}

fn number(bytes: &[u8], at: usize, size: usize) -> u64 {
    bytes[at..at + size].iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// A descriptor that is open for a moment.
pub struct File(pub usize);

impl File {
    pub fn open(path: &CStr) -> Option<Self> {
        Self::open_with(path, libc::O_RDONLY)
    }

    pub fn open_with(path: &CStr, flags: i32) -> Option<Self> {
        let flags = (flags | libc::O_CLOEXEC | libc::O_NOCTTY) as usize;
        let arguments = [libc::AT_FDCWD as usize, path.as_ptr() as usize, flags];
        // SAFETY: `path` is a C string.
        usize::try_from(unsafe { syscall(libc::SYS_openat, arguments) }).ok().map(Self)
    }

    /// The number of bytes read, which is 0 on failure.
    pub fn read_at(&self, offset: u64, out: &mut [u8]) -> usize {
        let arguments = [self.0, out.as_mut_ptr() as usize, out.len(), offset as usize];
        // SAFETY: `out` is writable for its length.
        unsafe { syscall(libc::SYS_pread64, arguments) }.max(0) as usize
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this value's own.
        unsafe { syscall(libc::SYS_close, [self.0]) };
    }
}
