//! Decides when the tracer samples a thread that has no agent.
//!
//! A perf event stops the thread in its own code, with SIGSTOP: no program can block, handle or
//! wait for that signal, and the tracer swallows it. The kernel's share of the CPU time, which the
//! event misses, is caught up with by an interrupt. Without perf events, the beat gives every sample.

use std::os::fd::{AsRawFd, OwnedFd};

use perf_event_open_sys::ioctls;

use super::beat::RunWatch;
use crate::sources::agent::perf_clocks::start_clock;

/// The kernel's clocks tick no faster than this, in nanoseconds.
const SHORTEST_PERIOD: u64 = 10_000;

pub struct Clock {
    event: Option<OwnedFd>,
    has_fired: bool,
    pub watch: RunWatch,
    interval: u64,
    /// The thread's CPU time that samples stand for.
    covered: u64,
}

impl Clock {
    /// Calls `ready` before a perf event can send its first SIGSTOP.
    pub fn start(pid: u32, tid: u32, interval: u64, ready: impl FnOnce()) -> Option<Self> {
        let watch = RunWatch::new(pid, tid)?;
        // A random first period gives a thread that lives for less than one its fair chance.
        let first = rand::random_range(0..=interval).max(SHORTEST_PERIOD);
        let event = start_clock(tid as i32, first, libc::SIGSTOP, ready);
        Some(Self { event, has_fired: false, covered: watch.cpu(), watch, interval })
    }

    pub fn has_event(&self) -> bool {
        self.event.is_some()
    }

    /// Whether the samples so far leave this many intervals of CPU time uncovered.
    pub fn is_behind_by(&self, intervals: u64) -> bool {
        self.watch.cpu() >= self.covered + intervals * self.interval
    }

    /// Call at the stop that follows an interrupt.
    pub fn wants_interrupt_sampled(&mut self) -> bool {
        // On a crowded machine a thread may seldom be met while it runs, and has no other samples.
        self.has_event() || self.watch.was_running() || self.is_behind_by(16)
    }

    /// Counts a sample, and gives the thread's CPU time.
    pub fn sample(&mut self, is_interrupt: bool) -> u64 {
        let cpu = self.watch.cpu();
        self.covered = if is_interrupt { cpu } else { cpu.min(self.covered + self.interval) };
        if let Some(event) = self.event.as_ref().filter(|_| !is_interrupt && !self.has_fired) {
            // SAFETY: the request reads one `u64` through its argument.
            unsafe { ioctls::PERIOD(event.as_raw_fd(), &raw const self.interval as u64) };
            self.has_fired = true;
        }
        cpu
    }
}
