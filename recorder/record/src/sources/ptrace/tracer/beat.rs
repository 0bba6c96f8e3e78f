//! The beat on which the tracer looks for running threads, and how it knows that one has a core.
//!
//! The kernel's CPU timers and the counters in `/proc` advance only on its tick. Work that follows
//! a clock is then always seen at the same point. The beat comes at random times instead.

use std::fs::File;

use rustc_hash::FxHashMap;

use super::now;
use crate::procfs::{SchedStat, Stat, may_keep, thread_file};

/// Nanoseconds. A beat that comes later than this has waited for a core, and so for the tick.
const MOST_DELAY: u64 = 300_000;
/// On a machine that is always late, one in this many late beats is used all the same.
const MOST_PASSED_OVER: u32 = 8;

/// When and where the tracer woke for a beat.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    pub time: u64,
    core: usize,
}

#[derive(Default)]
pub struct Beat {
    due: u64,
    passed_over: u32,
}

impl Beat {
    /// Has the scheduler give the tracer a core as soon as it wakes. Linux 6.12 and later do that
    /// for a thread that asks for a short slice; earlier ones ignore the request.
    pub fn ask_for_prompt_wakes() {
        const SHORTEST_SLICE: u64 = 100_000;
        let size = size_of::<libc::sched_attr>();
        // SAFETY: zeros are valid attributes, which both calls take with their size.
        unsafe {
            let mut attributes: libc::sched_attr = std::mem::zeroed();
            if libc::syscall(libc::SYS_sched_getattr, 0, &mut attributes, size, 0) == 0 {
                attributes.sched_runtime = SHORTEST_SLICE;
                libc::syscall(libc::SYS_sched_setattr, 0, &attributes, 0);
            }
        }
    }

    pub fn is_due(&self) -> bool {
        now() >= self.due
    }

    /// The moment of the beat that is due, unless it has come too late to be of use.
    pub fn take(&mut self) -> Option<Moment> {
        let time = now();
        let is_late = time > self.due + MOST_DELAY && self.passed_over < MOST_PASSED_OVER;
        self.passed_over = if is_late { self.passed_over + 1 } else { 0 };
        (!is_late).then(|| Moment { time, core: nix::sched::sched_getcpu().unwrap_or(0) })
    }

    /// Draws the time of the next beat, `period` nanoseconds away on average.
    pub fn schedule(&mut self, period: u64) {
        self.due = now() + rand::random_range(period / 2..=period * 3 / 2);
    }

    /// Nanoseconds until the next beat.
    pub fn remaining(&self) -> u64 {
        self.due.saturating_sub(now())
    }
}

/// Follows one thread's state in the scheduler. Its files stay with that thread, whoever gets its id.
pub struct RunWatch {
    stat: File,
    schedstat: File,
    /// As of the last look or stop.
    counters: SchedStat,
    /// The core that it had or waited for at the last look, unless it was asleep.
    core: Option<usize>,
    /// When it was last seen to have been given a core, and to have run.
    given_core: u64,
    active: u64,
    next_look: u64,
    interrupted: Moment,
}

impl RunWatch {
    pub fn new(pid: u32, tid: u32) -> Option<Self> {
        Some(Self {
            stat: thread_file(pid, tid, "stat")?,
            schedstat: thread_file(pid, tid, "schedstat").filter(may_keep)?,
            counters: SchedStat::default(),
            core: None,
            given_core: 0,
            active: 0,
            next_look: 0,
            interrupted: Moment::default(),
        })
    }

    /// The thread's CPU time. It is exact while the thread is stopped, and else a tick behind.
    pub fn cpu(&self) -> u64 {
        SchedStat::read(&self.schedstat).map_or(0, |counters| counters.cpu)
    }

    /// Whether the thread has a core or waits for one.
    pub fn is_runnable(&self) -> bool {
        Stat::read(&self.stat).is_some_and(|stat| stat.state == b'R')
    }

    fn look(&mut self, time: u64, may_rest: bool) {
        /// Among many threads, one that has slept for `LONG_SLEEP` is looked at after each `REST`.
        const LONG_SLEEP: u64 = 1_000_000_000;
        const REST: u64 = 8_000_000;
        if time < self.next_look {
            return;
        }
        let counters = SchedStat::read(&self.schedstat).unwrap_or(self.counters);
        if counters.slices != self.counters.slices {
            self.given_core = time;
        }
        if std::mem::replace(&mut self.counters, counters) != counters || self.core.is_some() {
            let stat = Stat::read(&self.stat).filter(|stat| stat.state == b'R');
            (self.core, self.active) = (stat.map(|stat| stat.core), time);
        } else if may_rest && time > self.active + LONG_SLEEP {
            self.next_look = time + REST;
        }
    }

    /// Call at the stop that follows an interrupt. Whether the thread had a core at that beat.
    ///
    /// One that only waited for a core stops where it last lost it, which is often on the tick, or
    /// in the call from which it has just woken. That says nothing of where its time goes.
    pub fn was_running(&mut self) -> bool {
        /// The time from the tracer's timer to its first reading of the clock.
        const WAKING: u64 = 30_000;
        let Some(counters) = SchedStat::read(&self.schedstat) else { return false };
        let (before, Moment { time, core }) = (self.counters, self.interrupted);
        let gave_way_to_tracer = self.core == Some(core)
            && counters.delay.saturating_sub(before.delay) <= now() - time + WAKING;
        counters.slices == before.slices || gave_way_to_tracer
    }
}

/// Looks at each thread, and gives those that probably have a core at this moment. Of the runnable
/// threads on one core, that is the one which was given it last.
pub fn running<'a, Key>(
    threads: impl Iterator<Item = (Key, &'a mut RunWatch)>,
    moment: Moment,
) -> Vec<Key> {
    const FEW_THREADS: usize = 16;
    let mut runnable = Vec::new();
    let mut latest = FxHashMap::default();
    for (index, (key, watch)) in threads.enumerate() {
        watch.look(moment.time, index >= FEW_THREADS);
        if let Some(core) = watch.core {
            let given = latest.entry(core).or_insert(0);
            *given = watch.given_core.max(*given);
            runnable.push((key, core, watch));
        }
    }
    let chosen = runnable.into_iter().filter(|(_, core, watch)| latest[core] == watch.given_core);
    let note = |(key, _, watch): (Key, usize, &mut RunWatch)| {
        watch.interrupted = moment;
        key
    };
    chosen.map(note).collect()
}
