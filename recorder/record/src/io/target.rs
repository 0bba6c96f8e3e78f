//! Names what a system call acts on, in the notation of `IoCall::target`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use stackglass_analysis::model::Target;

use super::memory;
use super::sockets::{self, Sockets};
use super::syscalls::{self, Arguments, Subject};
use crate::procfs;

/// By default it asks the kernel each time what a descriptor is, since any call may have changed
/// that, and keeps only what is slow to find and cannot change: the peers of connected sockets.
#[derive(Default)]
pub struct Targets {
    sockets: Sockets,
    /// By process and descriptor, with the working folder as `AT_FDCWD`.
    names: Option<FxHashMap<u32, FxHashMap<i32, String>>>,
}

impl Targets {
    /// For a caller that reports every file call to [`Self::note_call`].
    pub fn remembering() -> Self {
        Self { names: Some(FxHashMap::default()), ..Self::default() }
    }

    /// Forgets the names that a call makes untrue.
    pub fn note_call(&mut self, pid: u32, number: i64, args: &Arguments) {
        let descriptor = match number {
            libc::SYS_close => args[0] as i32,
            libc::SYS_dup2 | libc::SYS_dup3 => args[1] as i32,
            libc::SYS_chdir | libc::SYS_fchdir => libc::AT_FDCWD,
            libc::SYS_close_range | libc::SYS_chroot | libc::SYS_io_uring_enter => {
                return self.forget(pid);
            }
            _ => return,
        };
        self.forget_one(pid, descriptor);
    }

    pub fn forget(&mut self, pid: u32) {
        self.names.as_mut().map(|names| names.remove(&pid));
    }

    fn forget_one(&mut self, pid: u32, descriptor: i32) {
        self.names.as_mut().and_then(|names| names.get_mut(&pid)?.remove(&descriptor));
    }

    /// The target of the call that thread `tid` of process `pid` is making, or is blocked in.
    pub fn of_call(&mut self, pid: u32, tid: u32, number: i64, args: &Arguments) -> Option<String> {
        if number == libc::SYS_futex {
            return Some(Target::futex_at(args[0]).name);
        }
        let descriptor = match syscalls::describe(number)?.0 {
            Subject::Nothing => return None,
            Subject::Descriptor(at) => args[at] as i32,
            Subject::Path(at) => {
                return Some(self.of_path(pid, tid, libc::AT_FDCWD, &memory::path(tid, args[at])?));
            }
            Subject::PathAt(folder, at) => match (args[folder] as i32, memory::path(tid, args[at]))
            {
                (folder, Some(path)) if !path.is_empty() || folder == libc::AT_FDCWD => {
                    return Some(self.of_path(pid, tid, folder, &path));
                }
                (descriptor, _) => descriptor,
            },
            Subject::Address(at) => {
                return self.of_address(pid, tid, args[0] as i32, args[at], args[at + 1] as u32);
            }
            Subject::Message => {
                let address = memory::word(tid, args[1])?;
                let length = memory::int(tid, args[1] + 8)? as u32;
                return self.of_address(pid, tid, args[0] as i32, address, length);
            }
            Subject::PollSet if args[1] == 1 => memory::int(tid, args[0])?,
            Subject::PollSet => return None,
            Subject::SelectSets => only_selected(tid, args)?,
        };
        self.of_descriptor(pid, tid, descriptor)
    }

    pub fn of_new_descriptor(&mut self, pid: u32, tid: u32, descriptor: i32) -> Option<String> {
        self.forget_one(pid, descriptor);
        self.of_descriptor(pid, tid, descriptor)
    }

    fn of_descriptor(&mut self, pid: u32, tid: u32, descriptor: i32) -> Option<String> {
        if let Some(name) = self.names.as_ref().and_then(|names| names.get(&pid)?.get(&descriptor))
        {
            return Some(name.clone());
        }
        let link = match descriptor {
            libc::AT_FDCWD => procfs::working_folder(tid),
            _ => fs::read_link(procfs::descriptor(tid, descriptor)),
        };
        let link = link.as_ref().ok()?.to_string_lossy();
        let inode =
            link.strip_prefix("socket:[").and_then(|rest| rest.strip_suffix(']')?.parse().ok());
        let socket = inode.and_then(|inode| self.sockets.name(pid, descriptor, inode));
        // A file keeps one name before and after it is unlinked.
        let name = socket.unwrap_or_else(|| link.trim_end_matches(" (deleted)").into());
        let is_final = inode.is_none_or(|inode| self.sockets.is_connected(inode));
        if let Some(names) = self.names.as_mut().filter(|_| is_final) {
            names.entry(pid).or_default().insert(descriptor, name.clone());
        }
        Some(name)
    }

    /// Symbolic links and `..` are left as they are: the path may not exist.
    fn of_path(&mut self, pid: u32, tid: u32, folder: i32, path: &[u8]) -> String {
        let path = Path::new(OsStr::from_bytes(path));
        let folder = path.is_relative().then(|| self.of_descriptor(pid, tid, folder)).flatten();
        let whole: PathBuf =
            Path::new(&folder.unwrap_or_default()).join(path).components().collect();
        whole.to_string_lossy().into()
    }

    fn of_address(
        &mut self,
        pid: u32,
        tid: u32,
        socket: i32,
        at: u64,
        length: u32,
    ) -> Option<String> {
        let mut bytes = [0; sockets::ADDRESS_SIZE];
        let wanted = if at == 0 { 0 } else { bytes.len().min(length as usize) };
        let length = memory::read(tid, at, &mut bytes[..wanted]);
        sockets::name_address(pid, socket, &bytes[..length])
            .or_else(|| self.of_descriptor(pid, tid, socket))
    }
}

/// The descriptor that a `select` waits for, if it waits for just one.
fn only_selected(tid: u32, args: &Arguments) -> Option<i32> {
    let limit = Some(args[0] as u32 as usize).filter(|&limit| limit <= libc::FD_SETSIZE)?;
    let mut sets = [[0; libc::FD_SETSIZE / 8]; 3];
    for (set, &address) in sets.iter_mut().zip(&args[1..]).filter(|(_, address)| **address != 0) {
        memory::read(tid, address, &mut set[..limit.div_ceil(8)]);
    }
    let is_selected = |bit: &usize| sets.iter().any(|set| set[bit / 8] >> (bit % 8) & 1 == 1);
    let mut selected = (0..limit).filter(is_selected);
    selected.next().filter(|_| selected.next().is_none()).map(|only| only as i32)
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream, UdpSocket};
    use std::os::fd::AsRawFd;
    use std::os::unix::net::{UnixListener, UnixStream};

    use super::*;

    fn of_call(number: i64, args: &[u64]) -> String {
        let mut all = [0; 6];
        all[..args.len()].copy_from_slice(args);
        let pid = std::process::id();
        Targets::default().of_call(pid, pid, number, &all).unwrap_or_default()
    }

    fn of(descriptor: &impl AsRawFd) -> String {
        of_call(libc::SYS_read, &[descriptor.as_raw_fd() as u64])
    }

    #[test]
    fn both_ends_of_a_connection_are_named_by_the_server() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let client = TcpStream::connect(address).unwrap();
        let (accepted, _) = listener.accept().unwrap();
        for name in [of(&listener), of(&client), of(&accepted)] {
            assert_eq!(name, format!("tcp {address}"));
        }

        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        let listener = UnixListener::bind(&path).unwrap();
        let client = UnixStream::connect(&path).unwrap();
        let (accepted, _) = listener.accept().unwrap();
        for name in [of(&listener), of(&client), of(&accepted)] {
            assert_eq!(name, format!("unix {}", path.display()));
        }
    }

    #[test]
    fn a_datagram_socket_is_named_by_its_peer_once_it_has_one() {
        let [server, client] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
        assert_eq!(of(&client), format!("udp {}", client.local_addr().unwrap()));
        client.connect(server.local_addr().unwrap()).unwrap();
        assert_eq!(of(&client), of(&server));
    }

    #[test]
    fn paths_are_made_absolute() {
        let folder = fs::File::open("/usr").unwrap();
        let at = |path: &std::ffi::CStr| {
            of_call(libc::SYS_newfstatat, &[folder.as_raw_fd() as u64, path.as_ptr() as u64])
        };
        assert_eq!([at(c"./no//such/"), at(c"/etc"), at(c"")], ["/usr/no/such", "/etc", "/usr"]);
    }

    #[test]
    fn waits_are_named() {
        let (pipe, _writer) = std::io::pipe().unwrap();
        assert!(of(&pipe).starts_with("pipe:["));
        let polled = libc::pollfd { fd: pipe.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        assert_eq!(of_call(libc::SYS_poll, &[&raw const polled as u64, 1]), of(&pipe));
        let mut set = [0_u8; 128];
        set[polled.fd as usize / 8] = 1 << (polled.fd % 8);
        assert_eq!(of_call(libc::SYS_select, &[1024, set.as_ptr() as u64]), of(&pipe));
        assert_eq!(of_call(libc::SYS_futex, &[0x1000]), "at 0x1000");
    }
}
