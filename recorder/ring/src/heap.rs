//! What the agent writes in heap mode.
//!
//! Within one image of a process, no two changes have the same time. An allocation gets its time
//! after the allocator has returned, and a free before the allocator is called, so the times of one
//! address are in order, whichever rings they travel through.

use crate::Plain;

/// A [`Change`]. For an allocation or a mapping, a [`Sample`](crate::Sample) and its blocks follow,
/// unless the thread has no ring.
pub const CHANGE: u32 = 48;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Change {
    /// One of [`action`].
    pub action: u32,
    /// The thread, of an allocation or a mapping that comes without a stack.
    pub tid: u32,
    pub address: u64,
    pub size: u64,
    /// For an allocation, the mean number of bytes between samples. For a free, the time of the
    /// thread's latest allocation if that was sampled, and else 0.
    pub detail: u64,
}

// SAFETY: `repr(C)`, and made of integers that leave no gaps.
unsafe impl Plain for Change {}

pub mod action {
    pub const ALLOCATE: u32 = 1;
    pub const FREE: u32 = 2;
    pub const MAP: u32 = 3;
    pub const UNMAP: u32 = 4;
    /// The two halves of an `mremap`. The `detail` of the second is the time of the first.
    pub const MOVE_FROM: u32 = 5;
    pub const MOVE_TO: u32 = 6;
    /// The image has begun. The address is the program's entry point.
    pub const BEGIN: u32 = 7;
    /// The process is about to exit or to `exec`.
    pub const LEAVE: u32 = 8;
    /// The `exec` has failed, so the image goes on.
    pub const STAY: u32 = 9;
}
