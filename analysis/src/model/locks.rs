//! Who held the locks that threads waited for.

use super::{StackId, ThreadId};

/// A stretch of time in which one thread was blocked on a lock that another, or it itself, held.
/// The waiter's samples say which lock, and where it waited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hold {
    pub waiter: ThreadId,
    pub holder: ThreadId,
    /// What the holder was doing, if that was seen.
    pub stack: Option<StackId>,
    pub start: u64,
    pub duration: u64,
}
