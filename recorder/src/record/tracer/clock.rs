//! Decides when the tracer samples a thread.
//!
//! A perf event stops the thread in its own code, with SIGSTOP: no program can block, handle or
//! wait for that signal, and the tracer swallows it. CPU time that the event misses (the kernel's
//! share, or all of it where perf events are refused) is caught up with by an interrupt.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;

use perf_event_open_sys::ioctls;

use crate::record::arming::start_clock;

/// The kernel's clocks tick no faster than this, in nanoseconds.
const SHORTEST_PERIOD: u64 = 10_000;

pub struct Clock {
    event: Option<OwnedFd>,
    has_fired: bool,
    schedstat: File,
    interval: u64,
    /// The thread's CPU time that samples stand for.
    covered: u64,
}

impl Clock {
    pub fn start(pid: u32, tid: u32, interval: u64) -> Option<Self> {
        let schedstat = schedstat(pid, tid)?;
        // A random first period gives a thread that lives for less than one its fair chance.
        let first = rand::random_range(0..=interval).max(SHORTEST_PERIOD);
        let event = start_clock(tid as i32, first, libc::SIGSTOP, || ());
        Some(Self { event, has_fired: false, covered: read_cpu(&schedstat), schedstat, interval })
    }

    pub fn has_event(&self) -> bool {
        self.event.is_some()
    }

    pub fn is_behind(&self) -> bool {
        let slack = if self.has_event() { 3 * self.interval } else { self.interval };
        read_cpu(&self.schedstat) >= self.covered + slack
    }

    /// Counts a sample, and gives the thread's CPU time.
    pub fn sample(&mut self, timer: bool) -> u64 {
        let cpu = read_cpu(&self.schedstat);
        self.covered = if timer { cpu } else { cpu.min(self.covered + self.interval) };
        if let Some(event) = self.event.as_ref().filter(|_| !timer && !self.has_fired) {
            // SAFETY: the request reads one `u64` through its argument.
            unsafe { ioctls::PERIOD(event.as_raw_fd(), &raw const self.interval as u64) };
            self.has_fired = true;
        }
        cpu
    }
}

/// A thread's CPU time. It is exact while the thread is stopped, and else a kernel tick behind.
pub fn cpu_time(pid: u32, tid: u32) -> u64 {
    schedstat(pid, tid).map_or(0, |file| read_cpu(&file))
}

fn schedstat(pid: u32, tid: u32) -> Option<File> {
    File::open(format!("/proc/{pid}/task/{tid}/schedstat")).ok()
}

fn read_cpu(schedstat: &File) -> u64 {
    let mut text = [0; 64];
    let length = schedstat.read_at(&mut text, 0).unwrap_or(0);
    let first = str::from_utf8(&text[..length]).ok().and_then(|text| text.split(' ').next());
    first.and_then(|number| number.parse().ok()).unwrap_or(0)
}
