//! Chooses the allocations to sample.
//!
//! Sample points lie among a thread's allocated bytes at exponential distances. That distribution
//! has no memory, so the distance can be drawn again with another mean at any moment that does not
//! depend on it, and no estimate is biased.

use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;

use stackglass_ring::{Header, RING_BYTES};

use crate::{arch, sys, thread};

/// The interval is chosen again after each sample, and after this many bytes without one.
const REVIEW_BYTES: u64 = 128 << 10;
/// In the long run, all recorded processes together take one sample in this many nanoseconds.
const SAMPLE_GAP: u64 = 200_000;
const LONGEST_INTERVAL: u64 = 64 << 20;

/// A thread's own. It starts as zeros.
pub struct Sampler {
    /// Blocks smaller than this need no decision. It counts down from `granted`.
    allowance: Cell<u64>,
    pub allocations: Cell<u64>,
    granted: Cell<u64>,
    /// The bytes up to the next sample point and the next review, when the allowance was granted.
    until_sample: Cell<u64>,
    until_review: Cell<u64>,
    interval: Cell<u64>,
    random: Cell<u64>,
    /// The number and the time of the latest allocation that was sampled.
    latest_sample: Cell<(u64, u64)>,
    /// The thread has given up its ring or found none, and must not take one that nothing would free.
    pub lacks_ring: Cell<bool>,
}

const _: () = assert!(size_of::<Sampler>() <= arch::HEAP_STATE_BYTES);

impl Sampler {
    #[inline(always)]
    pub fn own() -> &'static Self {
        // SAFETY: the memory is the calling thread's for its life, and zeros are a valid value.
        unsafe { &*arch::heap_state().cast() }
    }

    /// A child of `fork` must not repeat its parent's draws.
    pub fn reset(&self) {
        for number in [&self.allowance, &self.granted, &self.until_review, &self.interval] {
            number.set(0);
        }
        self.random.set(0);
    }

    /// Counts an allocation. Unless this is true, [`picks`](Self::picks) has to decide.
    #[inline(always)]
    pub fn passes_over(&self, size: usize) -> bool {
        self.allocations.set(self.allocations.get().wrapping_add(1));
        let (size, allowance) = (size.max(1) as u64, self.allowance.get());
        if size < allowance {
            self.allowance.set(allowance - size);
        }
        size < allowance
    }

    /// If the block is to be sampled, the interval at which it was.
    pub fn picks(&self, size: usize, header: &Header) -> Option<u64> {
        let (size, used) = (size.max(1) as u64, self.granted.get() - self.allowance.get());
        let mut until_sample = self.until_sample.get().saturating_sub(used);
        let mut until_review = self.until_review.get().saturating_sub(used);
        if size >= until_review {
            until_sample = self.draw(choose_interval(header, 0));
            until_review = REVIEW_BYTES;
        } else {
            until_review -= size;
        }
        let picked = (size >= until_sample).then(|| self.interval.get());
        until_sample = match picked {
            Some(_) => self.draw(choose_interval(header, 1)),
            None => until_sample - size,
        };
        self.until_sample.set(until_sample);
        self.until_review.set(until_review);
        self.granted.set(until_sample.min(until_review));
        self.allowance.set(self.granted.get());
        picked
    }

    pub fn note_sample(&self, time: u64) {
        self.latest_sample.set((self.allocations.get(), time));
    }

    /// 0 unless it was sampled.
    pub fn time_of_latest_allocation(&self) -> u64 {
        let (number, time) = self.latest_sample.get();
        if number == self.allocations.get() { time } else { 0 }
    }

    /// The bytes up to and including the next sample point.
    fn draw(&self, interval: u64) -> u64 {
        self.interval.set(interval);
        if interval <= 1 {
            return 1;
        }
        ((-logarithm(self.next_fraction()) * interval as f64) as u64).saturating_add(1)
    }

    /// Above 0 and at most 1, by SplitMix64.
    fn next_fraction(&self) -> f64 {
        if self.random.get() == 0 {
            self.random.set(sys::clock(libc::CLOCK_MONOTONIC) ^ u64::from(sys::tid()) << 40);
        }
        self.random.set(self.random.get().wrapping_add(0x9e37_79b9_7f4a_7c15));
        let mut bits = self.random.get();
        bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (((bits ^ bits >> 31) >> 11) + 1) as f64 / (1u64 << 53) as f64
    }
}

/// The interval from now on, after `samples` more have been taken.
fn choose_interval(header: &Header, samples: u64) -> u64 {
    if let given @ 1.. = header.heap_interval.load(Relaxed) {
        return given;
    }
    let now = sys::clock(libc::CLOCK_MONOTONIC);
    let ahead = |due: u64| due.saturating_sub(now) / SAMPLE_GAP;
    let later = |due: u64| {
        let adds = samples > 0 && interval_when_ahead_by(ahead(due)) < LONGEST_INTERVAL;
        adds.then(|| due.max(now) + SAMPLE_GAP)
    };
    let due = header.heap_samples_due.fetch_update(Relaxed, Relaxed, later);
    interval_when_ahead_by(ahead(due.unwrap_or_else(|due| due))).max(interval_for_ring())
}

/// The interval while this many more samples have been taken than [`SAMPLE_GAP`] allows.
///
/// A program that allocates little is recorded exactly. Then the interval doubles up to a megabyte
/// and rests there, so that a burst is still measured well. Beyond that it rises steeply, and so it
/// also falls quickly once a loop over large blocks has ended.
fn interval_when_ahead_by(samples: u64) -> u64 {
    match samples {
        ..1024 => 1,
        1024..4096 => 256 << ((samples - 1024) / 256),
        4096..12_288 => 1 << 20,
        _ => 1 << (21 + (samples - 12_288) / 32).min(LONGEST_INTERVAL.ilog2().into()),
    }
}

/// Sampling less as the ring fills puts off waiting for a recorder that is behind, as it is while it
/// reads a large program's unwind tables.
fn interval_for_ring() -> u64 {
    let unread = thread::known().and_then(thread::Thread::link).map_or(0, |(_, it)| it.unread());
    [1, 1, 1 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20][(unread / (RING_BYTES / 8)).min(6)]
}

/// The natural logarithm of a normal number, to seven digits. `core` has none.
fn logarithm(number: f64) -> f64 {
    const FRACTION: u64 = (1 << 52) - 1;
    let exponent = (number.to_bits() >> 52) as i64 - 1023;
    let mantissa = f64::from_bits(number.to_bits() & FRACTION | 1f64.to_bits());
    // ln m = 2 (t + t³/3 + t⁵/5 + …), where t = (m - 1) / (m + 1) is at most a third.
    let t = (mantissa - 1.0) / (mantissa + 1.0);
    let series = (0..7).rev().fold(0.0, |sum, term| sum * t * t + 1.0 / f64::from(2 * term + 1));
    exponent as f64 * core::f64::consts::LN_2 + 2.0 * t * series
}
