//! How the recorder learns what a running thread does while it holds a contended lock.
//!
//! A lock may be held for microseconds, so only the sample's own handler can tell whether the
//! thread has it at that moment.

use core::sync::atomic::{AtomicU32, AtomicU64};

/// The address of a [`Contended::owner`] that holds the thread's id. The sample with the same time
/// follows.
pub const HOLDING: u32 = 49;
pub const MOST_CONTENDED: usize = 32;

/// A lock that a thread has lately waited for.
#[repr(C)]
pub struct Contended {
    /// The address at which the lock keeps the id of the thread that holds it.
    pub owner: AtomicU64,
    /// 0 for none.
    pub pid: AtomicU32,
}
