//! Checks a recording against the kernel's own totals, and shows what it lacks.

use std::collections::BTreeSet;
use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::Pid;
use rustc_hash::FxHashMap;
use stackglass_analysis::model::{FunctionKind, ProfileBuilder, StackId, Unit, WarningKind};
use stackglass_analysis::words::{amount, share};

use super::recording::Recording;
use crate::now;
use crate::procfs::{self, Stat};

/// The name of the gap's function, and of its thread.
const NOT_RECORDED: &str = "[not recorded]";
const NOTICEABLE_SHARE: f64 = 0.02;
/// Nanoseconds. A process's end alone takes the kernel up to a few milliseconds.
const NOTICEABLE: u64 = 10_000_000;

pub struct Balance {
    pid: u32,
    /// For a process that was running already, its CPU clock at the start. Its children are then
    /// left out, since the kernel counts each whole, also what it used before.
    attached_at: Option<u64>,
    /// The kernel's total as last read, which a process that has gone no longer gives.
    used: u64,
    /// The gap that earlier profiles of a series have shown.
    shown: u64,
    /// In wall mode, the lifetime of threads that have no ring.
    unwatched: u64,
    /// The threads that had none at the last look, and whether each has been counted yet.
    without_ring: FxHashMap<u32, bool>,
    looked: u64,
}

impl Balance {
    pub fn new(pid: u32, is_attached: bool) -> Self {
        let attached_at = is_attached.then(|| cpu_clock(pid).unwrap_or(0));
        let without_ring = FxHashMap::default();
        Self { pid, attached_at, used: 0, shown: 0, unwatched: 0, without_ring, looked: now() }
    }

    /// Call often while the process runs, and has not been waited for. `with_rings` gives each
    /// process that has an agent, with the threads that the agent knows.
    pub fn look(
        &mut self,
        with_rings: impl Iterator<Item = (u32, BTreeSet<u32>)>,
        recording: &Recording,
        own_threads: usize,
    ) {
        const PERIOD: u64 = 100_000_000;
        let passed = now() - self.looked;
        if passed < PERIOD {
            return;
        }
        self.looked += passed;
        self.read_clock();
        let earlier = std::mem::take(&mut self.without_ring);
        if !recording.is_wall || recording.is_paused {
            return;
        }
        for (pid, tids) in with_rings {
            if Stat::of(pid, pid).is_none_or(|stat| stat.threads <= tids.len() + own_threads) {
                continue;
            }
            let is_watched = |tid: &u32| tids.contains(tid) || recording.is_watched(pid, *tid);
            let others = procfs::threads(pid).into_iter().filter(|tid| !is_watched(tid));
            for tid in others.skip(own_threads) {
                // Every thread lacks a ring for a moment as it begins and ends, so one look proves
                // nothing. On average a thread lives half a period beyond its first and last look.
                self.unwatched += match earlier.get(&tid) {
                    Some(true) => passed,
                    Some(false) => passed + PERIOD,
                    None => 0,
                };
                self.without_ring.insert(tid, earlier.contains_key(&tid));
            }
        }
    }

    pub fn read_clock(&mut self) {
        let used = cpu_clock(self.pid).and_then(|own| match self.attached_at {
            Some(before) => own.checked_sub(before),
            None => Some(own + Stat::of(self.pid, self.pid)?.children_cpu),
        });
        self.used = used.unwrap_or(self.used);
    }

    /// `used` is what `wait4` gave for the command and the children that it waited for.
    pub fn on_exit(&mut self, used: Duration) {
        self.used = used.as_nanos() as u64;
    }

    /// Adds rows for the time that the kernel has counted and the profile lacks, with a warning.
    /// `cause` is why, if the recorder knows.
    pub fn show_gap(
        &mut self,
        recording: &Recording,
        builder: &mut ProfileBuilder,
        cause: Option<&str>,
        is_last: bool,
    ) {
        // Once the process has ended, its forgotten threads are counted with the others that have.
        let is_counted = |pid| self.attached_at.is_none() || pid == self.pid || pid == 0;
        let threads = recording.threads.values().filter(|thread| is_counted(thread.pid));
        // A running thread's latest time is not in a row until its next sample.
        let pending =
            |is_running: bool| u64::from(is_running) * 8 * recording.period.max(2_000_000);
        let recorded: u64 =
            threads.map(|it| it.account.cpu_in_rows + pending(it.ended.is_none())).sum();
        let forgotten = recording.forgotten_cpu.iter().filter(|&(&pid, _)| is_counted(pid));
        let recorded = recorded + forgotten.map(|(_, cpu)| cpu).sum::<u64>();
        let cpu_gap = match recording.pauses.has_ever_paused || recording.period == 0 {
            true => 0,
            false => self.used.saturating_sub(recorded + self.shown),
        };
        let gap = cpu_gap + self.unwatched;
        let in_profile: f64 = builder.samples.costs.columns.first().into_iter().flatten().sum();
        let whole = in_profile + gap as f64;
        if gap < NOTICEABLE || gap as f64 <= NOTICEABLE_SHARE * whole {
            return;
        }
        let unwatched = self.unwatched;
        if is_last {
            (self.shown, self.unwatched) = (self.shown + cpu_gap, 0);
        }
        let frame = builder.frame(NOT_RECORDED, FunctionKind::Runtime);
        let running = builder.stack(None, frame);
        add_rows(builder, running, cpu_gap, NOT_RECORDED);
        if unwatched > 0 {
            // What such a thread ran is in the other gap.
            let frame = builder.frame(super::thread_time::UNSEEN_WAIT, FunctionKind::Wait);
            let blocked = builder.stack(Some(running), frame);
            add_rows(builder, blocked, unwatched, "[not followed]");
        }
        let cause = cause.unwrap_or(match unwatched > cpu_gap {
            true => "It is the lifetime of threads that the recorder could not follow.",
            false => "The cause is not known. Samplers miss the kernel ending a process, a process that is \
                      gone before it can be traced, and part of each switch between threads.",
        });
        let (length, part) = (amount(gap as f64, Unit::Nanoseconds), share(gap as f64, whole));
        builder.warn_of(
            WarningKind::NotRecorded,
            format!(
                "{length} ({part}) of the time that the kernel counted was not recorded. {cause}"
            ),
            "",
        );
    }
}

/// When the gap arose is unknown, so it is spread evenly, over as many threads as it takes.
fn add_rows(builder: &mut ProfileBuilder, stack: StackId, gap: u64, thread_name: &str) {
    const ROWS: u64 = 64;
    const MOST_THREADS: u64 = 1024;
    let duration = builder.meta.duration.max(gap.div_ceil(MOST_THREADS));
    let threads = gap.div_ceil(duration.max(1));
    for number in 1..=threads {
        let name =
            if threads == 1 { thread_name.into() } else { format!("{thread_name} {number}") };
        let thread = builder.thread(0, 0, &name, "");
        for row in 0..ROWS {
            builder.sample(
                stack,
                thread,
                Some(duration / ROWS * row),
                &[(gap / threads / ROWS) as f64, 0.0],
            );
        }
    }
}

fn cpu_clock(pid: u32) -> Option<u64> {
    let time = ClockId::pid_cpu_clock_id(Pid::from_raw(pid as i32)).and_then(ClockId::now);
    time.ok().map(|time| Duration::from(time).as_nanos() as u64)
}
