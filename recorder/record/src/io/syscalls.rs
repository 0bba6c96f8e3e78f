//! What the arguments and results of the file and network system calls mean.

pub use crate::arch::syscall_table::describe;

pub type Arguments = [u64; 6];

/// The kernel's name for a system call, as strace prints it.
pub fn name(number: i64) -> &'static str {
    syscalls::Sysno::new(number as usize).map_or("syscall", |call| call.name())
}

/// Which arguments say what a call acts on. The numbers are argument positions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    Nothing,
    Descriptor(usize),
    Path(usize),
    /// A folder's descriptor and a path from there. With no path, the descriptor itself.
    PathAt(usize, usize),
    /// A socket, then at this position an address that may be null, then its length.
    Address(usize),
    /// A socket, then a `msghdr` that may hold an address.
    Message,
    /// An array of `pollfd` and its length.
    PollSet,
    /// A limit and three `fd_set`s.
    SelectSets,
}

/// What a successful call gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Other,
    /// The number of bytes moved.
    Bytes,
    /// The number of `mmsghdr`s, in the second argument, that were moved.
    Messages,
    /// A new descriptor, which names the target better than the arguments do.
    Descriptor,
    /// Two new descriptors, in the array at this position.
    Pair(usize),
}
