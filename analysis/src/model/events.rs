//! Things that were timed exactly, one by one. Times are nanoseconds from the profile's start.

use super::{StackId, StrId, Target, ThreadId, Work};

/// A named stretch of one thread's time, such as a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub name: StrId,
    pub thread: ThreadId,
    pub start: u64,
    pub duration: u64,
    pub work: Work,
}

/// One system call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IoCall {
    /// The kernel's name for it, as strace prints it.
    pub call: StrId,
    pub target: Option<Target>,
    pub thread: ThreadId,
    /// The stack that made the call, without a frame for the call itself.
    pub stack: Option<StackId>,
    pub start: u64,
    pub duration: u64,
    /// Bytes moved; 0 for a call that moves none.
    pub bytes: u64,
    /// What the kernel returned: a negative error number on failure.
    pub result: i64,
}

impl IoCall {
    pub fn failed(&self) -> bool {
        (-4095..0).contains(&self.result)
    }
}
