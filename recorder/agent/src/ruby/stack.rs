//! Writes the calling thread's Ruby stack to its ring. Async-signal-safe.

use core::cell::UnsafeCell;
use core::ffi::c_int;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use stackglass_ring::ruby::{CUT, IN_GC, SAMPLE};

use super::api::{Api, Value};
use super::{faults, frames};
use crate::thread::Thread;
use crate::zeroed::Zeroed;

/// Ruby's default stack overflows at about 12,000 frames.
const MAX_FRAMES: usize = 1 << 14;

/// Too large for Ruby's signal stack, and Ruby 3.1 cannot give a stack in pieces.
struct Scratch {
    frames: [Value; MAX_FRAMES],
    lines: [c_int; MAX_FRAMES],
}

struct Pool([UnsafeCell<Scratch>; u32::BITS as usize]);
// SAFETY: a thread uses a buffer only while it holds that buffer's bit of TAKEN.
unsafe impl Sync for Pool {}
// SAFETY: zeros are valid buffers, and they are allocated before Ruby counts as found.
static POOL: Zeroed<Pool> = unsafe { Zeroed::new() };
static TAKEN: AtomicU32 = AtomicU32::new(0);

pub fn allocate() -> bool {
    POOL.allocate()
}

pub enum Outcome {
    Written,
    RingIsFull,
    NoStack,
}

/// The threads that held buffers are gone.
pub fn after_fork() {
    TAKEN.store(0, Relaxed);
}

pub fn write(api: &Api, thread: &Thread, kind: u32, time: u64, flags: u64) -> Outcome {
    let with_one_more = |taken: u32| Some(taken | taken.checked_add(1)?);
    let Ok(taken) = TAKEN.fetch_update(Acquire, Relaxed, with_one_more) else {
        return Outcome::NoStack;
    };
    let index = taken.trailing_ones();
    // SAFETY: this call set the bit of the first free buffer.
    let scratch = unsafe { &mut *(*POOL).0[(index % u32::BITS) as usize].get() };
    let table = frames::current();
    let outcome = match faults::attempt(thread, || scratch.fill(api, table, kind)).flatten() {
        Some((depth, found)) => {
            // SAFETY: integers can be read as bytes.
            let frames = unsafe { scratch.frames[..depth].align_to::<u8>().1 };
            let head = [table.identity(), flags | found].map(u64::to_ne_bytes);
            match thread.write(kind, time, &[head.as_flattened(), frames]) {
                true => Outcome::Written,
                false => Outcome::RingIsFull,
            }
        }
        None => Outcome::NoStack,
    };
    TAKEN.fetch_and(!(1 << index), Release);
    outcome
}

impl Scratch {
    /// Leaves each frame's slot and line in `frames`, and returns the depth and the flags.
    fn fill(&mut self, api: &Api, table: &frames::Table, kind: u32) -> Option<(usize, u64)> {
        // SAFETY: these calls only read the VM and this thread's stack, and a fault is survived.
        unsafe {
            let collecting = (api.rb_during_gc)() != 0;
            // Any thread sees a collection, but only the one with the GVL is doing it.
            let in_gc = collecting
                && kind == SAMPLE
                && api.ruby_thread_has_gvl_p.is_none_or(|has_gvl| has_gvl() != 0);
            let flags = if in_gc { IN_GC } else { 0 };
            if collecting && !faults::are_ours() {
                return in_gc.then_some((0, flags));
            }
            let (frames, lines) = (self.frames.as_mut_ptr(), self.lines.as_mut_ptr());
            let depth = (api.rb_profile_frames)(0, MAX_FRAMES as c_int, frames, lines) as usize;
            let mut whole = depth > 0;
            for (frame, &line) in self.frames.iter_mut().zip(&self.lines).take(depth) {
                let value = *frame;
                let slot =
                    if value == 0 { None } else { table.slot(value, || api.is_frame(value)) };
                whole &= slot.is_some();
                *frame = slot.unwrap_or(0) as usize | (line.max(0) as usize) << 32;
            }
            if depth > 0 && table.has_unnamed() {
                api.postpone(super::with_gvl);
            }
            match whole {
                true => Some((depth, flags | if depth == MAX_FRAMES { CUT } else { 0 })),
                false => in_gc.then_some((0, flags)),
            }
        }
    }
}
