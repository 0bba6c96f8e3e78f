//! What blocked threads wait for, and what system calls act on.
//!
//! Files and reports write both as text, such as `[read] tcp 10.0.0.5:5432`. That notation is read
//! here, once, as a wait or a target enters a profile. Everything else goes by the kinds.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{FunctionId, FunctionKind, Profile, StackId, StrId};

/// What a system call acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Target<Name = StrId> {
    pub kind: TargetKind,
    /// In the notation that [`TargetKind`] lists.
    pub name: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TargetKind {
    /// An absolute path outside `/dev`.
    File,
    Terminal,
    /// Any other path in `/dev`.
    Device,
    /// `pipe:[INODE]`.
    Pipe,
    /// `tcp HOST:PORT`. A socket is named by its peer, or by its own address if it listens or was
    /// accepted.
    Tcp(Endpoint),
    /// `udp HOST:PORT`.
    Udp(Endpoint),
    /// `unix PATH`.
    Unix,
    /// `socket:[INODE]`, a socket whose address is unknown.
    Socket,
    /// The descriptor of a process.
    Process,
    /// `anon_inode:KIND`, such as an event counter or a timer.
    KernelObject,
    /// `lock VARIABLE`.
    NamedLock,
    /// `lock ADDRESS`. In an I/O call, and in the files of version 0.1, it may be any futex.
    LockAt(u64),
    /// `at ADDRESS`, a futex that is not known to be a lock.
    FutexAt(u64),
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Endpoint {
    pub port: Option<u16>,
    /// The address stands for all of the host's, so the socket listens.
    pub is_wildcard: bool,
}

impl TargetKind {
    pub fn of(name: &str) -> Self {
        let starts = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        let address = |text: &str| u64::from_str_radix(text.strip_prefix("0x")?, 16).ok();
        let endpoint = |text: &str| {
            let (host, port) = text.rsplit_once(':').unwrap_or((text, ""));
            Endpoint { port: port.parse().ok(), is_wildcard: matches!(host, "0.0.0.0" | "[::]") }
        };
        match name.split_once(' ') {
            Some(("tcp", rest)) => Self::Tcp(endpoint(rest)),
            Some(("udp", rest)) => Self::Udp(endpoint(rest)),
            Some(("unix", _)) => Self::Unix,
            Some(("lock", rest)) => address(rest).map_or(Self::NamedLock, Self::LockAt),
            Some(("at", rest)) => address(rest).map_or(Self::Other, Self::FutexAt),
            _ if starts(&["/dev/pts", "/dev/tty", "/dev/console"]) => Self::Terminal,
            _ if starts(&["/dev/"]) => Self::Device,
            _ if starts(&["/"]) => Self::File,
            _ if starts(&["pipe:"]) => Self::Pipe,
            _ if starts(&["socket"]) => Self::Socket,
            _ if name.contains("pidfd") => Self::Process,
            _ if starts(&["anon_inode"]) => Self::KernelObject,
            _ => Self::Other,
        }
    }

    pub fn has_peer(self) -> bool {
        matches!(self, Self::Tcp(_) | Self::Udp(_) | Self::Unix)
    }

    pub fn is_socket(self) -> bool {
        self.has_peer() || self == Self::Socket
    }

    pub fn is_listening(self) -> bool {
        matches!(self, Self::Tcp(endpoint) | Self::Udp(endpoint) if endpoint.is_wildcard)
    }

    pub fn is_path(self) -> bool {
        matches!(self, Self::File | Self::Terminal | Self::Device)
    }

    pub fn is_futex(self) -> bool {
        matches!(self, Self::NamedLock | Self::LockAt(_) | Self::FutexAt(_))
    }
}

impl<Name: AsRef<str>> Target<Name> {
    pub fn named(name: Name) -> Self {
        Self { kind: TargetKind::of(name.as_ref()), name }
    }

    pub fn borrowed(&self) -> Target<&str> {
        Target { kind: self.kind, name: self.name.as_ref() }
    }
}

impl<'n> Target<&'n str> {
    /// The word that tells its kind, with the space after it, and the rest of its name. A path has
    /// no such word.
    pub fn split(self) -> (&'n str, &'n str) {
        let has_word = self.kind.has_peer() || self.kind.is_futex();
        let space = self.name.find(' ').filter(|_| has_word);
        self.name.split_at(space.map_or(0, |space| space + 1))
    }
}

impl Target<String> {
    /// A lock, by its variable or its address.
    pub fn lock(place: impl fmt::Display) -> Self {
        Self::named(format!("lock {place}"))
    }

    pub fn futex_at(address: u64) -> Self {
        Self::named(format!("at {address:#x}"))
    }
}

/// What the leaf of a blocked thread stands for. It is shown as `[CALL]` or `[CALL] TARGET`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Wait {
    pub kind: WaitKind,
    /// The kernel's name for the system call, or a state such as `stopped`.
    pub call: String,
    pub target: Option<Target<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaitKind {
    Futex,
    /// System V's.
    Semaphore,
    FileLock,
    /// Python's GIL.
    InterpreterLock,
    Sleep,
    /// A sleep or a timed wait that goes on after a signal.
    Restart,
    Child,
    Signal,
    Accept,
    Connect,
    Read,
    Receive,
    Send,
    /// `poll` and `select`.
    Poll,
    Epoll,
    IoUring,
    MessageQueue,
    /// For writes to reach the disk, or for asynchronous I/O to end.
    Disk,
    PageFault,
    Stopped,
    /// The thread was blocked, and the recorder did not see in what.
    Unseen,
    Other,
}

impl WaitKind {
    fn of(call: &str) -> Self {
        let starts = |starts: &[&str]| starts.iter().any(|start| call.starts_with(start));
        match call {
            "waiting for the GIL" => Self::InterpreterLock,
            "restart_syscall" => Self::Restart,
            "wait4" | "waitid" | "vfork" => Self::Child,
            "page fault" => Self::PageFault,
            "stopped" => Self::Stopped,
            "blocked" => Self::Unseen,
            _ if call.contains("sleep") => Self::Sleep,
            _ if call.contains("sync") || starts(&["io_getevents"]) => Self::Disk,
            _ if starts(&["futex"]) => Self::Futex,
            _ if starts(&["sem"]) => Self::Semaphore,
            _ if starts(&["flock", "fcntl"]) => Self::FileLock,
            _ if starts(&["pause", "rt_sig"]) => Self::Signal,
            _ if starts(&["accept"]) => Self::Accept,
            _ if starts(&["connect"]) => Self::Connect,
            _ if starts(&["read"]) => Self::Read,
            _ if starts(&["recv"]) => Self::Receive,
            _ if starts(&["send"]) => Self::Send,
            _ if starts(&["poll", "ppoll", "select", "pselect"]) => Self::Poll,
            _ if starts(&["epoll"]) => Self::Epoll,
            _ if starts(&["io_uring"]) => Self::IoUring,
            _ if starts(&["msgrcv", "mq_timedreceive"]) => Self::MessageQueue,
            _ => Self::Other,
        }
    }
}

impl Wait {
    pub fn new(call: &str, target: Option<Target<String>>) -> Self {
        Self { kind: WaitKind::of(call), call: call.into(), target }
    }

    /// The wait that is shown as `name`.
    pub fn named(name: &str) -> Self {
        let (call, target) = name.split_once(']').unwrap_or((name, ""));
        let target = Some(target.trim_start()).filter(|target| !target.is_empty());
        Self::new(call.trim_start_matches('['), target.map(|name| Target::named(name.into())))
    }

    pub fn target_kind(&self) -> Option<TargetKind> {
        self.target.as_ref().map(|target| target.kind)
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "[{}]", self.call)?;
        self.target.as_ref().map_or(Ok(()), |target| write!(out, " {}", target.name))
    }
}

impl Profile {
    /// What a function of the kind [`FunctionKind::Wait`] stands for.
    pub fn wait(&self, function: FunctionId) -> Option<&Wait> {
        self.waits.get(&function)
    }

    /// What a thread on this stack was blocked in.
    pub fn wait_at(&self, stack: StackId) -> Option<&Wait> {
        self.wait(self.leaf(stack))
    }

    pub fn target(&self, Target { kind, name }: Target) -> Target<&str> {
        Target { kind, name: &self.strings[name] }
    }

    /// Derives the waits and the kinds of targets from names that were read or rewritten.
    pub(crate) fn type_waits_and_targets(&mut self) {
        let waits = self.functions.entries().filter(|(_, it)| it.kind == FunctionKind::Wait);
        self.waits = waits.map(|(id, it)| (id, Wait::named(&self.strings[it.name]))).collect();
        let mut kinds = rustc_hash::FxHashMap::default();
        for Target { kind, name } in self.io_calls.iter_mut().filter_map(|it| it.target.as_mut()) {
            *kind = *kinds.entry(*name).or_insert_with(|| TargetKind::of(&self.strings[*name]));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_shown_as_it_was_named() {
        let peer = Endpoint { port: Some(5432), is_wildcard: false };
        let listener = Endpoint { port: Some(80), is_wildcard: true };
        for (name, kind, target) in [
            ("[ppoll] tcp 10.0.0.5:5432", WaitKind::Poll, Some(TargetKind::Tcp(peer))),
            ("[accept4] tcp [::]:80", WaitKind::Accept, Some(TargetKind::Tcp(listener))),
            ("[read] /tmp/lock 0x10 [old]", WaitKind::Read, Some(TargetKind::File)),
            ("[read] /dev/pts/0", WaitKind::Read, Some(TargetKind::Terminal)),
            ("[futex] lock 0x10", WaitKind::Futex, Some(TargetKind::LockAt(16))),
            ("[futex] lock table+0x28", WaitKind::Futex, Some(TargetKind::NamedLock)),
            ("[futex] at 0x10", WaitKind::Futex, Some(TargetKind::FutexAt(16))),
            ("[clock_nanosleep]", WaitKind::Sleep, None),
        ] {
            let wait = Wait::named(name);
            assert_eq!((wait.kind, wait.target_kind(), &*wait.to_string()), (kind, target, name));
        }
    }
}
