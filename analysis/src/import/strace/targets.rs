//! What a call acts on: a file, a pipe, a peer or a lock.
//!
//! `-y` and `-yy` print that beside each descriptor. Without them it is known from the call that
//! made the descriptor, if the log has that call.

use memchr::memmem;
use rustc_hash::FxHashMap;

use crate::import::text::{decimal, hex, split_once};
use crate::model::{ProfileBuilder, StrId};

/// A fork copies the table, so its size is bounded. Descriptors past it are known only by `-y`.
const MOST_DESCRIPTORS: usize = 4096;

/// One process's open descriptors.
#[derive(Clone, Default)]
pub(super) struct Descriptors(FxHashMap<u32, Descriptor>);

#[derive(Clone, Copy, Default)]
struct Descriptor {
    target: Option<StrId>,
    /// `tcp`, `udp` or `unix`, if it is such a socket.
    protocol: Option<&'static str>,
}

/// What a system call does with its arguments.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// Returns how many bytes it moved through its first argument.
    Transfer,
    /// Likewise, and may name a peer.
    Message,
    OnDescriptor,
    OnPath,
    /// Takes a folder's descriptor and a path.
    OnPathAt,
    Open,
    OpenAt,
    Close,
    Duplicate,
    Control,
    Pipe,
    Socket,
    Connect,
    Accept,
    /// Returns a descriptor that has no path.
    Create,
    Lock,
    Spawn,
    Execute,
    Other,
}

impl Role {
    pub fn of(name: &str) -> Self {
        match name {
            "read" | "write" | "pread64" | "pwrite64" | "readv" | "writev" | "preadv"
            | "pwritev" | "preadv2" | "pwritev2" | "send" | "recv" | "recvfrom" | "recvmsg"
            | "sendfile" | "sendfile64" | "splice" | "copy_file_range" => Self::Transfer,
            "sendto" | "sendmsg" => Self::Message,
            "fstat" | "fstat64" | "fstatfs" | "lseek" | "_llseek" | "ioctl" | "fsync"
            | "fdatasync" | "sync_file_range" | "ftruncate" | "fallocate" | "fadvise64"
            | "flock" | "fchmod" | "fchown" | "fchdir" | "getdents" | "getdents64" | "listen"
            | "shutdown" | "getsockopt" | "setsockopt" | "getsockname" | "getpeername"
            | "sendmmsg" | "recvmmsg" => Self::OnDescriptor,
            "stat" | "lstat" | "stat64" | "lstat64" | "statfs" | "access" | "readlink"
            | "unlink" | "mkdir" | "rmdir" | "rename" | "chdir" | "chmod" | "chown"
            | "truncate" | "getxattr" | "lgetxattr" => Self::OnPath,
            "newfstatat" | "fstatat64" | "statx" | "faccessat" | "faccessat2" | "readlinkat"
            | "unlinkat" | "mkdirat" | "renameat" | "renameat2" | "fchmodat" | "fchownat"
            | "utimensat" => Self::OnPathAt,
            "open" | "creat" => Self::Open,
            "openat" | "openat2" => Self::OpenAt,
            "close" => Self::Close,
            "dup" | "dup2" | "dup3" => Self::Duplicate,
            "fcntl" | "fcntl64" => Self::Control,
            "pipe" | "pipe2" | "socketpair" => Self::Pipe,
            "socket" => Self::Socket,
            "connect" | "bind" => Self::Connect,
            "accept" | "accept4" => Self::Accept,
            "eventfd" | "eventfd2" | "epoll_create" | "epoll_create1" | "timerfd_create"
            | "signalfd" | "signalfd4" | "inotify_init" | "inotify_init1" | "memfd_create"
            | "pidfd_open" | "io_uring_setup" | "perf_event_open" | "userfaultfd" => Self::Create,
            "futex" | "futex_time64" => Self::Lock,
            "clone" | "clone3" | "fork" | "vfork" => Self::Spawn,
            "execve" => Self::Execute,
            _ => Self::Other,
        }
    }
}

impl Descriptors {
    /// The target of a call that has returned. Notes the descriptors that it made or closed.
    pub fn target(
        &mut self,
        builder: &mut ProfileBuilder,
        role: Role,
        arguments: &[u8],
        result: i64,
        note: &[u8],
    ) -> Option<StrId> {
        let arguments = without_name(arguments);
        match role {
            Role::Spawn | Role::Other => None,
            Role::Transfer | Role::OnDescriptor => self.first(builder, arguments).1.target,
            Role::Message => {
                let socket = self.first(builder, arguments).1;
                socket
                    .target
                    .or_else(|| Some(builder.string(&socket_address(arguments, socket.protocol)?)))
            }
            Role::OnPath | Role::Execute => path(builder, None, arguments),
            Role::OnPathAt => self.path_at(builder, arguments),
            Role::Open | Role::OpenAt => {
                let target = match annotation(note) {
                    Some(resolved) => Some(builder.string(&unescape(resolved))),
                    None if role == Role::Open => path(builder, None, arguments),
                    None => self.path_at(builder, arguments),
                };
                self.set(result, Descriptor { target, protocol: None })
            }
            Role::Close => {
                let (number, closed) = self.first(builder, arguments);
                self.0.remove(&number?);
                closed.target
            }
            Role::Control if !contains(arguments, b"F_DUPFD") => {
                self.first(builder, arguments).1.target
            }
            Role::Duplicate | Role::Control | Role::Accept => {
                let original = self.first(builder, arguments).1;
                self.set(result, original)
            }
            Role::Pipe => {
                let ends = split_once(arguments, b'[')?.1;
                let name = if arguments.starts_with(b"AF_") { "unix" } else { "pipe" };
                let (_, shown) = Self::default().first(builder, ends);
                let end = Descriptor {
                    target: shown.target.or(Some(builder.string(name))),
                    protocol: None,
                };
                for text in [ends, split_once(ends, b' ')?.1] {
                    self.set(number(text).0?.into(), end);
                }
                end.target
            }
            Role::Socket => {
                let protocol = match arguments {
                    _ if arguments.starts_with(b"AF_UNIX")
                        || arguments.starts_with(b"AF_LOCAL") =>
                    {
                        Some("unix")
                    }
                    _ if !arguments.starts_with(b"AF_INET") => None,
                    _ => Some(if contains(arguments, b"SOCK_STREAM") { "tcp" } else { "udp" }),
                };
                self.set(result, Descriptor { target: None, protocol })
            }
            Role::Connect => {
                let (number, socket) = self.first(builder, arguments);
                let target =
                    socket_address(arguments, socket.protocol).map(|peer| builder.string(&peer));
                self.set(number?.into(), Descriptor { target, ..socket })
            }
            Role::Create => self.set(result, Descriptor::default()),
            Role::Lock => {
                let address = str::from_utf8(split_once(arguments, b',')?.0).ok()?;
                Some(builder.string(&["lock ", address].concat()))
            }
        }
    }

    fn set(&mut self, number: i64, descriptor: Descriptor) -> Option<StrId> {
        if let Ok(number) = u32::try_from(number)
            && (self.0.len() < MOST_DESCRIPTORS || self.0.contains_key(&number))
        {
            self.0.insert(number, descriptor);
        }
        descriptor.target
    }

    /// The descriptor that `arguments` start with.
    #[inline]
    fn first(&self, builder: &mut ProfileBuilder, arguments: &[u8]) -> (Option<u32>, Descriptor) {
        let (number, rest) = number(arguments);
        let known = number.and_then(|number| self.0.get(&number)).copied().unwrap_or_default();
        let Some(shown) = annotation(rest.strip_prefix(b"AT_FDCWD").unwrap_or(rest)) else {
            return (number, known);
        };
        let protocol = match shown {
            [b'T', b'C', b'P', ..] => "tcp",
            [b'U', b'D', b'P', ..] => "udp",
            [b'U', b'N', b'I', b'X', ..] => "unix",
            _ if shown.starts_with(b"socket:") && known.protocol.is_some() => {
                return (number, known);
            }
            _ => {
                return (
                    number,
                    Descriptor { target: Some(builder.string(&unescape(shown))), protocol: None },
                );
            }
        };
        // The log's own calls know more: whether the socket was accepted.
        let remembered = known.target.filter(|_| known.protocol == Some(protocol));
        let target = remembered.or_else(|| Some(builder.string(&shown_address(protocol, shown)?)));
        (number, Descriptor { target, protocol: Some(protocol) })
    }

    fn path_at(&self, builder: &mut ProfileBuilder, arguments: &[u8]) -> Option<StrId> {
        let folder = self.first(builder, arguments).1.target;
        let after = memchr::memchr(b'>', arguments).filter(|_| annotated(arguments)).unwrap_or(0);
        path(builder, folder, without_name(split_once(&arguments[after..], b' ')?.1)).or(folder)
    }
}

/// `-N` writes an argument's name before it, as in `fd=3`.
#[inline]
fn without_name(argument: &[u8]) -> &[u8] {
    let in_name = |byte: &&u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || **byte == b'_';
    match argument.split_at(argument.iter().take_while(in_name).count()) {
        ([_, ..], [b'=', value @ ..]) => value,
        _ => argument,
    }
}

fn number(text: &[u8]) -> (Option<u32>, &[u8]) {
    let (digits, rest) =
        text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    (decimal(digits).and_then(|number| number.try_into().ok()), rest)
}

fn annotated(arguments: &[u8]) -> bool {
    arguments.iter().find(|byte| b"<,".contains(byte)) == Some(&b'<')
}

/// What `-y` put in angle brackets. strace escapes those in a path; a device adds `<char 1:3>`.
fn annotation(text: &[u8]) -> Option<&[u8]> {
    let text = text.strip_prefix(b"<")?;
    let is_arrow = |at: usize| !text.starts_with(b"/") && text[..at].ends_with(b"-");
    Some(&text[..memchr::memchr2_iter(b'<', b'>', text).find(|&at| !is_arrow(at))?])
}

/// The string that `text` starts with, as a path from `folder`.
fn path(builder: &mut ProfileBuilder, folder: Option<StrId>, text: &[u8]) -> Option<StrId> {
    let path = unescape(quoted(text).filter(|path| !path.is_empty())?);
    Some(match folder.filter(|_| !path.starts_with('/')) {
        Some(folder) if path == "." => folder,
        Some(folder) => {
            // A chain of relative opens would otherwise make ever longer names.
            let folder =
                Some(&builder.strings[folder]).filter(|folder| folder.len() < 4096).unwrap_or("…");
            let joined =
                [folder.trim_end_matches('/'), "/", path.trim_start_matches("./")].concat();
            builder.string(&joined)
        }
        None => builder.string(&path),
    })
}

/// The inside of the string that `text` starts with.
fn quoted(text: &[u8]) -> Option<&[u8]> {
    let text = text.strip_prefix(b"\"")?;
    let is_escaped =
        |at: usize| text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
    Some(&text[..memchr::memchr_iter(b'"', text).find(|&at| !is_escaped(at))?])
}

/// Undoes the escapes of C. strace writes every byte past ASCII as one.
fn unescape(mut text: &[u8]) -> std::borrow::Cow<'_, str> {
    if memchr::memchr(b'\\', text).is_none() {
        return crate::import::text::lossy(text);
    }
    let mut bytes = Vec::new();
    while let [first, rest @ ..] = text {
        let octal = rest.iter().take(3).take_while(|digit| matches!(digit, b'0'..=b'7'));
        let (byte, length) = match (first, rest) {
            (b'\\', [b'x', high, low, ..]) => (hex(&[*high, *low]).unwrap_or(0) as u8, 3),
            (b'\\', [b'0'..=b'7', ..]) => octal
                .fold((0u8, 0), |(byte, length), digit| (byte << 3 | (digit - b'0'), length + 1)),
            (b'\\', [letter, ..]) => (
                b"tnvfr"
                    .iter()
                    .position(|known| known == letter)
                    .map_or(*letter, |at| b'\t' + at as u8),
                1,
            ),
            _ => (*first, 0),
        };
        bytes.push(byte);
        text = &rest[length..];
    }
    String::from_utf8_lossy(&bytes).into_owned().into()
}

fn contains(text: &[u8], part: &[u8]) -> bool {
    memmem::find(text, part).is_some()
}

/// The address in a `struct sockaddr` among the arguments.
fn socket_address(arguments: &[u8], protocol: Option<&str>) -> Option<String> {
    let address = &arguments[memmem::rfind(arguments, b"{sa_family=AF_")?..];
    let after = |label: &[u8]| Some(&address[memmem::find(address, label)? + label.len()..]);
    if let Some(path) = after(b"sun_path=") {
        let (mark, path) = path.strip_prefix(b"@").map_or(("", path), |name| ("@", name));
        return Some(format!("unix {mark}{}", unescape(quoted(path)?)));
    }
    let (protocol, port) = (protocol.unwrap_or("tcp"), number(after(b"_port=htons(")?).0?);
    Some(match after(b"inet_addr(") {
        Some(host) => format!("{protocol} {}:{port}", unescape(quoted(host)?)),
        None => {
            format!("{protocol} [{}]:{port}", unescape(quoted(after(b"inet_pton(AF_INET6, ")?)?))
        }
    })
}

/// From `TCP:[OWN->PEER]`, `TCP:[OWN]` or `UNIX-STREAM:[1->2,"PATH"]`.
fn shown_address(protocol: &str, shown: &[u8]) -> Option<String> {
    let inside = split_once(shown, b'[')?.1.strip_suffix(b"]")?;
    if protocol == "unix" {
        let path = unescape(split_once(inside, b',')?.1).replace('"', "");
        return Some(format!("unix {path}"));
    }
    let address = split_once(inside, b'>').map_or(inside, |(_, peer)| peer);
    address.contains(&b':').then(|| format!("{protocol} {}", unescape(address)))
}
