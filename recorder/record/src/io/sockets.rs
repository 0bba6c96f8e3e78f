//! Names another process's sockets, by asking a borrowed copy of each.

use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use libc::{c_int, sockaddr, socklen_t};
use nix::sys::socket::{SockType, getsockopt, sockopt};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::procfs;

pub const ADDRESS_SIZE: usize = size_of::<libc::sockaddr_storage>();
/// A busy server goes through sockets without end, so what is known is dropped at this size.
const REMEMBERED: usize = 16_384;

#[derive(Default)]
pub struct Sockets {
    connected: FxHashMap<u64, String>,
    /// The ends of TCP connections that are known to be the server's.
    servers: FxHashSet<SocketAddr>,
}

impl Sockets {
    /// `None` if the socket has no address, or the system will not lend it.
    pub fn name(&mut self, pid: u32, descriptor: i32, inode: u64) -> Option<String> {
        if let Some(name) = self.connected.get(&inode) {
            return Some(name.clone());
        }
        let socket = borrow(pid, descriptor)?;
        let is_stream = is_stream(&socket);
        let own = ask(&socket, libc::getsockname);
        let peer = ask(&socket, libc::getpeername);
        let address = match (own, peer) {
            (Some(Address::Internet(own)), Some(Address::Internet(peer))) if is_stream => {
                Address::Internet(self.server(pid, own, peer))
            }
            (Some(own @ Address::Unix(_)), None) if is_stream => own,
            (_, Some(peer)) if is_stream => peer,
            (own, peer) => return Some(peer.or(own)?.notation(is_stream)),
        };
        if self.connected.len() >= REMEMBERED {
            *self = Self::default();
        }
        Some(self.connected.entry(inode).or_insert(address.notation(is_stream)).clone())
    }

    pub fn is_connected(&self, inode: u64) -> bool {
        self.connected.contains_key(&inode)
    }

    fn server(&mut self, pid: u32, own: SocketAddr, peer: SocketAddr) -> SocketAddr {
        let was_accepted = self.servers.contains(&own)
            || !self.servers.contains(&peer) && is_listened_on(pid, own.port());
        let server = if was_accepted { own } else { peer };
        self.servers.insert(server);
        server
    }
}

/// Names the `sockaddr` that a call passes along with a socket.
pub fn name_address(pid: u32, descriptor: i32, bytes: &[u8]) -> Option<String> {
    Some(Address::parse(bytes)?.notation(is_stream(&borrow(pid, descriptor)?)))
}

pub fn is_stream_of(pid: u32, descriptor: i32) -> bool {
    borrow(pid, descriptor).is_some_and(|socket| is_stream(&socket))
}

enum Address {
    Internet(SocketAddr),
    Unix(String),
}

impl Address {
    /// The layouts are those of ip(7), ipv6(7) and unix(7). An unbound socket has no address.
    fn parse(bytes: &[u8]) -> Option<Self> {
        let (family, rest) = bytes.split_first_chunk()?;
        let ip: IpAddr = match c_int::from(u16::from_ne_bytes(*family)) {
            libc::AF_INET => (*rest.get(2..)?.first_chunk::<4>()?).into(),
            libc::AF_INET6 => (*rest.get(6..)?.first_chunk::<16>()?).into(),
            libc::AF_UNIX => {
                return Some(Self::Unix(match rest.split_first()? {
                    (0, name) => format!("@{}", name.escape_ascii()),
                    _ => String::from_utf8_lossy(rest.split(|&byte| byte == 0).next()?).into(),
                }));
            }
            _ => return None,
        };
        let port = u16::from_be_bytes(*rest.first_chunk()?);
        (port != 0).then(|| Self::Internet(SocketAddr::new(ip.to_canonical(), port)))
    }

    fn notation(&self, is_stream: bool) -> String {
        match self {
            Self::Unix(path) => format!("unix {path}"),
            Self::Internet(address) if is_stream => format!("tcp {address}"),
            Self::Internet(address) => format!("udp {address}"),
        }
    }
}

type Question = unsafe extern "C" fn(c_int, *mut sockaddr, *mut socklen_t) -> c_int;

fn ask(socket: &OwnedFd, question: Question) -> Option<Address> {
    let (mut bytes, mut length) = ([0_u8; ADDRESS_SIZE], ADDRESS_SIZE as socklen_t);
    // SAFETY: the kernel writes at most `length` bytes.
    let result = unsafe { question(socket.as_raw_fd(), bytes.as_mut_ptr().cast(), &mut length) };
    Address::parse(bytes.get(..length as usize).filter(|_| result == 0)?)
}

fn borrow(pid: u32, descriptor: i32) -> Option<OwnedFd> {
    // SAFETY: each call returns a new descriptor or -1.
    let own = |result: i64| (result >= 0).then(|| unsafe { OwnedFd::from_raw_fd(result as i32) });
    // SAFETY: the call takes no pointer.
    let process = own(unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) })?;
    // SAFETY: the call takes no pointer.
    own(unsafe { libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), descriptor, 0) })
}

fn is_stream(socket: &OwnedFd) -> bool {
    getsockopt(socket, sockopt::SockType) == Ok(SockType::Stream)
}

/// The kernel lists listening sockets first. Small reads spare it the walk over all the others.
fn is_listened_on(pid: u32, port: u16) -> bool {
    const LISTENING: &str = "0A";
    let suffix = format!(":{port:04X}");
    procfs::tcp_tables(pid).any(|table| {
        (BufReader::with_capacity(128, table).lines().skip(1).map_while(Result::ok))
            .take_while(|row| row.split_whitespace().nth(3) == Some(LISTENING))
            .any(|row| row.split_whitespace().nth(1).is_some_and(|own| own.ends_with(&suffix)))
    })
}
