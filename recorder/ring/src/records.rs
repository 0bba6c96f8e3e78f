//! What the agent's core writes to a ring.

use crate::arch::Registers;

/// Kinds 16 to 31 are for spans and Ruby, and 32 to 47 for requests.
pub mod kind {
    /// A [`ThreadMark`](super::ThreadMark): the first record of a thread's ring.
    pub const START: u32 = 1;
    /// A `ThreadMark`: the thread is about to end, or its process to exit or exec.
    pub const END: u32 = 2;
    /// A `ThreadMark` that only brings the name.
    pub const NAME: u32 = 3;
    /// A [`Sample`](super::Sample), then any number of [`Block`](super::Block)s.
    pub const SAMPLE: u32 = 4;
    /// An epoch as a `u64`, then the executable lines of `/proc/self/maps`.
    pub const MAPS: u32 = 5;
    /// The process's parent as a `u64`, then its `/proc/self/cmdline`. Its time is the image's start.
    pub const COMMAND: u32 = 15;
}

/// A value that can be copied to and from a ring as it lies in memory.
///
/// # Safety
/// The type has no padding, and any bytes are a valid value of it.
pub unsafe trait Plain: Copy {
    fn bytes(&self) -> &[u8] {
        // SAFETY: without padding, every byte is initialised.
        unsafe { core::slice::from_raw_parts((&raw const *self).cast(), size_of::<Self>()) }
    }

    /// Takes a value off the front of `bytes`.
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let front = bytes.split_off(..size_of::<Self>())?;
        // SAFETY: `front` is long enough, and any bytes are a value.
        Some(unsafe { front.as_ptr().cast::<Self>().read_unaligned() })
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ThreadMark {
    /// The thread's CPU clock.
    pub cpu: u64,
    /// How much of `cpu` is not this ring's to account for.
    pub accounted: u64,
    /// The thread's start routine, or 0.
    pub routine: u64,
    /// Padded with zeros.
    pub name: [u8; 16],
}

/// Both sides keep two mirrors of stack memory, all zeros at first, and a sample brings only the
/// blocks that changed. One mirror is for the thread's own stack. A second is for any
/// other: a coroutine's, or the one for signal handlers.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Sample {
    pub registers: Registers,
    /// The thread's CPU clock.
    pub cpu: u64,
    /// [`Slot::period`](crate::Slot::period) at the time.
    pub period: u64,
    /// Where the thread's own stack ends.
    pub top: u64,
    /// The addresses for which each mirror is up to date, as a start and an end.
    pub own_stack: [u64; 2],
    pub other_stack: [u64; 2],
    pub epoch: u32,
    /// Perf signals since the last sample that were passed over to spare the program.
    pub skipped: u32,
    /// Bits of [`flag`].
    pub flags: u64,
}

pub mod flag {
    /// The CPU timer sent the signal. With neither this nor [`BEAT`], a perf event did.
    pub const TIMER: u64 = 1;
    /// The CPU time since the last sample was paused or lost, and belongs to no stack.
    pub const AFTER_GAP: u64 = 2;
    /// A [`HugeFrame`](super::HugeFrame) comes before the blocks, and its inside was left out.
    pub const HUGE_FRAME: u64 = 4;
    /// The tracer sent the signal.
    pub const BEAT: u64 = 8;
}

/// A frame with so many locals that comparing them would be most of a sample's cost. Ruby's threads
/// have a megabyte. It is taken to be there while the return addresses at both its ends stay.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct HugeFrame {
    /// Where those two lie, the lower first.
    pub ends: [u64; 2],
}

impl HugeFrame {
    /// The blocks that no unwinder should need: saved registers lie near the ends.
    pub fn inside(&self) -> core::ops::Range<u64> {
        const MARGIN: u64 = 1024;
        let [low, high] = self.ends.map(|end| end & !(BLOCK_BYTES as u64 - 1));
        low.saturating_add(MARGIN)..high.saturating_sub(MARGIN)
    }
}

/// A longer command line is cut.
pub const MAX_COMMAND: usize = 64 << 10;

pub const BLOCK_BYTES: usize = 128;
/// The most of a thread's own stack that is mirrored.
pub const OWN_STACK_BYTES: usize = 128 << 20;
pub const OTHER_STACK_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Block {
    pub address: u64,
    pub bytes: [u8; BLOCK_BYTES],
}

/// Where the block at `address` lies in the mirror of the thread's own stack, which grows with it.
pub const fn own_stack_offset(top: u64, address: u64) -> usize {
    (top.wrapping_sub(address) as usize).wrapping_sub(BLOCK_BYTES)
}

pub const fn other_stack_offset(address: u64) -> usize {
    address as usize % OTHER_STACK_BYTES
}

// SAFETY: an integer.
unsafe impl Plain for u64 {}
// SAFETY: `repr(C)`, and made of integers that leave no gaps.
unsafe impl Plain for ThreadMark {}
// SAFETY: as above.
unsafe impl Plain for Sample {}
// SAFETY: as above.
unsafe impl Plain for Block {}
// SAFETY: as above.
unsafe impl Plain for HugeFrame {}
