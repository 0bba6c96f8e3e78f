//! Takes one sample, in the signal handler.
//!
//! Async-signal-safe: it calls the kernel directly, so it leaves `errno` alone, and it never waits.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::compiler_fence;

use stackglass_ring::arch::Registers;
use stackglass_ring::{Plain, Ring, Sample, flag, kind};

use crate::session::Session;
use crate::signals::Source;
use crate::thread::Thread;
use crate::{maps, sample_filter, sys};

/// A sample that takes longer than this many nanoseconds buys the thread a rest.
const SLOW_SAMPLE: u64 = 100_000;
/// The rest is this many times the sample's cost, which bounds the slowdown.
const REST: u64 = 8;

pub fn take(thread: &Thread, context: &libc::ucontext_t, source: Source) {
    let Some((session, ring)) = thread.link() else { return };
    let (pace, is_timer) = (&thread.pace, source == Source::Timer);
    if session.table.header.paused.load(Relaxed) != 0 || sample_filter::filters_out(session) {
        return pace.has_gap.set(true);
    }
    let registers = Registers::from(&context.uc_mcontext);
    let (cpu, period) = (sys::cpu_time(), ring.slot.period.load(Relaxed));
    // Beside a perf event, the timer is only there to find the time spent in the kernel.
    let is_from_kernel = registers.is_leaving_system_call() || registers.is_resuming();
    if is_timer && !is_from_kernel && cpu.saturating_sub(pace.last_sample.get()) < 8 * period {
        return;
    }
    if cpu < pace.rest_until.get() || thread.is_writing() {
        return pace
            .skipped
            .set(pace.skipped.get().saturating_add(u32::from(source == Source::PerfEvent)));
    }

    let time = sys::clock(libc::CLOCK_MONOTONIC);
    let epoch = maps::open_epoch(session);
    write_interpreted_frames(session, thread, time);
    crate::locks::on_sample(session, thread, ring.slot.tid.load(Relaxed), time);
    let origin = match source {
        Source::Timer => flag::TIMER,
        Source::Beat => flag::BEAT,
        Source::PerfEvent | Source::Invitation | Source::Program => 0,
    };
    let flags = origin | if pace.has_gap() { flag::AFTER_GAP } else { 0 };
    let (skipped, own_stack, other_stack) = (pace.skipped.take(), [0; 2], [0; 2]);
    let sample =
        Sample { registers, cpu, period, top: 0, own_stack, other_stack, epoch, skipped, flags };
    let is_sent = thread
        .with_ring(|ring| send(thread, ring, (kind::SAMPLE, time), sample, &context.uc_stack))
        .flatten();
    pace.has_gap.set(is_sent.is_none());
    if is_sent.is_none() && ring.slot.lost.fetch_add(1, Relaxed) % 64 == 0 {
        session.check_recorder();
    }

    pace.last_sample.set(cpu);
    sample_filter::count_sample();
    let taken = pace.taken.replace(pace.taken.get().wrapping_add(1));
    if taken.is_power_of_two() || taken.is_multiple_of(1024) {
        thread.mark(kind::NAME, 0);
    }
    // The first sample pays for memory that later ones reuse.
    if taken > 0 && sys::clock(libc::CLOCK_MONOTONIC) - time > SLOW_SAMPLE {
        let now = sys::cpu_time();
        pace.rest_until.set(now + (now - cpu) * REST);
    }
}

/// Call just before writing a native stack with the same time.
pub fn write_interpreted_frames(session: &Session, thread: &Thread, time: u64) {
    crate::ruby::on_sample(thread, time);
    crate::python::on_sample(session, thread, time);
}

/// Outside the handler, writes the calling thread's stack as a record of `kind`, after that of its
/// interpreter. It stands for no time. Returns false if the ring is full.
#[inline(never)]
pub fn send_own_stack(thread: &Thread, kind: u32, time: u64) -> bool {
    let Some((session, _)) = thread.link() else { return false };
    // A sample between the two records would take the interpreter's stack for its own.
    let rest_until = thread.pace.rest_until.replace(u64::MAX);
    compiler_fence(SeqCst);
    let epoch = maps::open_epoch(session);
    write_interpreted_frames(session, thread, time);
    let (registers, none) = (crate::arch::own_registers(), [0; 2]);
    let sample = Sample {
        registers,
        cpu: 0,
        period: 0,
        top: 0,
        own_stack: none,
        other_stack: none,
        epoch,
        skipped: 0,
        flags: 0,
    };
    let no_signal_stack = libc::stack_t { ss_sp: core::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    let is_sent =
        thread.with_ring(|ring| send(thread, ring, (kind, time), sample, &no_signal_stack));
    compiler_fence(SeqCst);
    thread.pace.rest_until.set(rest_until);
    is_sent.flatten().is_some()
}

fn send(
    thread: &Thread,
    ring: Ring,
    (kind, time): (u32, u64),
    mut sample: Sample,
    signal_stack: &libc::stack_t,
) -> Option<()> {
    /// With less room than this, losing the sample is more honest than cutting its stack.
    const USUAL_STACK: usize = 64 << 10;
    let mut draft = ring.draft().filter(|draft| draft.fits(USUAL_STACK))?;
    draft.push(sample.bytes());
    thread.stacks.copy(&mut sample, signal_stack, ring.slot, &mut draft);
    draft.rewrite(0, sample.bytes());
    draft.commit(kind, time);
    Some(())
}
