//! The table in which a thread counts the calls of instrumented functions.
//!
//! It takes the place of a slot's ring, so the recorder can read it however the program ends. A
//! [`Head`] comes first, then [`Tally`]s upward; the [`Frame`]s of open calls go down from the end.

use crate::{Plain, RING_BYTES};

/// As in a profile's histogram: bucket `n` counts durations from 2^(n-1) up to 2^n nanoseconds.
pub const BUCKETS: usize = 48;
/// Calls that are nested deeper than this are not counted.
pub const MAX_DEPTH: usize = 40_000;
pub const MAX_TALLIES: usize = RING_BYTES / size_of::<Tally>();

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Head {
    pub tallies: u32,
    pub depth: u32,
    /// Calls that could not be counted.
    pub missed: u64,
    /// When the thread ended or began to leave its program, or 0.
    pub left: u64,
}

/// A function's address, which has one meaning in one epoch.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Function {
    pub address: u64,
    pub epoch: u64,
}

/// The finished calls of one function. Times are nanoseconds.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Tally {
    pub function: Function,
    pub count: u64,
    pub min: u64,
    pub max: u64,
    pub slowest_began: u64,
    pub sum: u64,
    /// The sum of squares, low half first.
    squares: [u64; 2],
    pub buckets: [u32; BUCKETS],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Frame {
    pub function: Function,
    pub began: u64,
    /// Where the entry hook was called from, and the stack pointer then.
    pub place: u64,
    pub stack_pointer: u64,
}

impl Tally {
    pub fn new(function: Function) -> Self {
        let (squares, buckets) = ([0; 2], [0; BUCKETS]);
        Self {
            function,
            count: 0,
            min: u64::MAX,
            max: 0,
            slowest_began: 0,
            sum: 0,
            squares,
            buckets,
        }
    }

    #[inline]
    pub fn add(&mut self, began: u64, ended: u64) {
        let duration = ended.saturating_sub(began);
        if duration >= self.max {
            (self.max, self.slowest_began) = (duration, began);
        }
        self.min = self.min.min(duration);
        self.sum = self.sum.wrapping_add(duration);
        let squares = self.squares().wrapping_add(u128::from(duration).pow(2));
        self.squares = [squares as u64, (squares >> 64) as u64];
        self.buckets[((u64::BITS - duration.leading_zeros()) as usize).min(BUCKETS - 1)] += 1;
        self.count += 1;
    }

    /// Whether one more call might overflow a bucket.
    pub fn is_full(&self) -> bool {
        self.count >= u64::from(u32::MAX)
    }

    pub fn squares(&self) -> u128 {
        u128::from(self.squares[1]) << 64 | u128::from(self.squares[0])
    }
}

pub const fn tally_offset(index: usize) -> usize {
    size_of::<Head>() + index * size_of::<Tally>()
}

/// Also where the frames begin when there are `depth + 1` of them.
pub const fn frame_offset(depth: usize) -> usize {
    RING_BYTES - (depth + 1) * size_of::<Frame>()
}

// SAFETY: `repr(C)`, and made of integers that leave no gaps.
unsafe impl Plain for Head {}
// SAFETY: as above.
unsafe impl Plain for Tally {}
// SAFETY: as above.
unsafe impl Plain for Frame {}
