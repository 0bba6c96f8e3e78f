//! The table of threads: when each began and ended, and which part of its time is accounted for.

use stackglass_analysis::model::FunctionKind;

use super::recording::Recording;
use super::stacks::Node;
use super::thread_time::{PROCESS_START, TimeAccount};
use crate::event::{Sampler, ThreadKey, ThreadRef, ThreadStart, Tick};
use crate::now;
use crate::procfs::thread_name;
use crate::unwind::PreviousStack;
use crate::wait_state::WaitState;

pub(super) const KNOWN: &str = "a thread is forgotten only once nothing refers to it";

/// A thread in one image of its process.
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    pub name: String,
    pub process: String,
    began: u64,
    /// When its sampler first saw it.
    pub(super) seen: u64,
    pub ended: Option<u64>,
    pub account: TimeAccount,
    pub previous: PreviousStack,
    /// In wall mode, while the thread lives.
    pub watch: Option<WaitState>,
    /// The system does not let the tracer choose the moments of its samples.
    pub lacks_beat: bool,
    pub(super) has_allocations: bool,
    pub(super) is_sampled_by_tracer: bool,
    /// The tracer's samples since the last one here were paused or lost. An agent says that itself.
    pub(super) has_gap: bool,
    /// When the collector learnt that nothing samples it any more.
    pub(super) dropped: Option<u64>,
}

impl Thread {
    fn has_costs(&self) -> bool {
        self.account.rows.count > 0 || self.has_allocations
    }
}

impl Recording {
    /// The latest thread with these ids, which is added if there is none.
    pub(super) fn thread(&mut self, pid: u32, tid: u32) -> ThreadKey {
        let known = self.by_id.get(&(pid, tid)).copied();
        known.unwrap_or_else(|| self.add_thread(pid, tid, thread_name(pid, tid), None))
    }

    fn add_thread(&mut self, pid: u32, tid: u32, name: String, process: Option<&str>) -> ThreadKey {
        let process = match (process, self.by_id.get(&(pid, pid))) {
            (Some(given), _) => given.into(),
            _ if pid == tid => name.clone(),
            (None, Some(first)) => self.threads[first].process.clone(),
            (None, None) => thread_name(pid, pid),
        };
        let key = ThreadKey(self.thread_count);
        self.thread_count += 1;
        let thread = Thread {
            pid,
            tid,
            name,
            process,
            began: 0,
            seen: now(),
            ended: None,
            account: TimeAccount::new(self.period, 0),
            previous: PreviousStack::default(),
            watch: None,
            lacks_beat: false,
            has_allocations: false,
            is_sampled_by_tracer: false,
            has_gap: false,
            dropped: None,
        };
        self.threads.insert(key, thread);
        self.by_id.insert((pid, tid), key);
        key
    }

    pub(super) fn start_thread(&mut self, start: ThreadStart) -> ThreadRef {
        let ThreadStart { pid, tid, name, process, sampler, time, cpu, startup } = start;
        let is_unused = |thread: &Thread| !thread.has_costs() && thread.watch.is_none();
        let key = match self.by_id.get(&(pid, tid)).copied() {
            // Something else has named the thread already.
            Some(key) if process.is_none() && is_unused(&self.threads[&key]) => {
                self.rename_thread(key, name);
                key
            }
            _ => self.add_thread(pid, tid, name.into(), process),
        };
        let thread = self.threads.get_mut(&key).expect(KNOWN);
        (thread.began, thread.seen) = (time - startup, time);
        thread.account = TimeAccount::new(self.period, cpu - startup);
        thread.is_sampled_by_tracer = sampler == Sampler::Tracer;
        thread.has_gap = thread.is_sampled_by_tracer && self.is_paused;
        thread.dropped = None;
        if self.traces_calls || thread.is_sampled_by_tracer {
            thread.account.expect_stops();
        }
        if self.is_wall {
            let watch = WaitState::new(pid, tid);
            if !self.is_paused {
                // Of a young thread's waiting for a core, most came after it began.
                let age = now().saturating_sub(thread.began);
                let delay = watch.clocks().map_or(0, |it| it.delay.saturating_sub(age));
                thread.account.start_wall(thread.began, delay);
            }
            thread.watch = Some(watch);
            self.watched.push(ThreadRef { pid, tid, key });
        }
        if self.is_paused || self.period == 0 {
            thread.account.skip_to(cpu);
        } else if pid == tid && startup > 0 {
            let node = self.stacks.push_label(None, PROCESS_START, FunctionKind::Runtime);
            thread.account.charge(node, time, cpu);
        }
        ThreadRef { pid, tid, key }
    }

    /// When something else began to account for this thread, if anything has since.
    pub(super) fn taken_over(&self, key: ThreadKey) -> Option<u64> {
        let thread = &self.threads[&key];
        let latest = self.by_id.get(&(thread.pid, thread.tid))?;
        Some(self.threads[latest].began).filter(|&began| began > thread.began)
    }

    /// Whether a source's events still count for this thread.
    pub(super) fn is_open(&self, key: ThreadKey) -> bool {
        self.threads.get(&key).is_some_and(|thread| thread.dropped.is_none())
    }

    pub(super) fn is_watched(&self, pid: u32, tid: u32) -> bool {
        self.by_id.get(&(pid, tid)).is_some_and(|key| self.threads[key].watch.is_some())
    }

    pub(super) fn rename_thread(&mut self, key: ThreadKey, name: &str) {
        let thread = self.get(key);
        if thread.pid == thread.tid && !thread.has_costs() {
            thread.process = name.into();
        }
        thread.name = name.into();
    }

    /// Accounts for a thread up to `time`, when its CPU clock read `cpu` if that is known.
    pub(super) fn close_thread(
        &mut self,
        key: ThreadKey,
        time: u64,
        cpu: Option<u64>,
        routine: Option<Node>,
    ) {
        let thread = self.threads.get_mut(&key).expect(KNOWN);
        let delay = thread.watch.as_ref().and_then(WaitState::clocks).map(|it| it.delay);
        let cpu = cpu.filter(|_| !thread.has_gap);
        let cpu =
            cpu.or(thread.watch.as_ref().and_then(WaitState::last_cpu)).filter(|_| !self.is_paused);
        thread.ended = Some(time);
        thread.account.close(&mut self.stacks, time, cpu.unwrap_or(0), routine, delay);
    }

    /// The tracer holds this thread, since a signal has stopped its process.
    pub(super) fn note_stop(&mut self, pid: u32, tid: u32) {
        let key = self.by_id.get(&(pid, tid)).copied();
        if let Some(watch) = key.and_then(|key| self.get(key).watch.as_mut()) {
            watch.note_stop();
        }
    }

    /// Stops looking at a thread that was gone by `time`.
    pub(super) fn drop_thread(&mut self, key: ThreadKey, time: u64) {
        if self.get(key).ended.is_none() {
            self.close_thread(key, time, None, None);
        }
        let thread = self.get(key);
        thread.account.stop_wall();
        thread.dropped = Some(now());
        (thread.watch, thread.previous) = (None, PreviousStack::default());
    }

    pub(super) fn get(&mut self, key: ThreadKey) -> &mut Thread {
        self.threads.get_mut(&key).expect(KNOWN)
    }

    /// Adds a sample of a running thread. `stack` comes with whether the thread was in the kernel.
    pub(super) fn add_sample(&mut self, key: ThreadKey, tick: &Tick, stack: (Node, bool)) {
        let Thread { account, watch, ended, .. } = self.threads.get_mut(&key).expect(KNOWN);
        *ended = None;
        let delay = || watch.as_ref()?.clocks().map(|clocks| clocks.delay);
        account.tick(&mut self.stacks, tick, stack, delay);
        if let Some(watch) = watch {
            watch.wake();
        }
        self.ticks += 1;
    }

    /// Accounts for the CPU time of a thread that cannot be signalled at present.
    pub(super) fn add_muted_time(&mut self, key: ThreadKey, cpu: u64) {
        /// Less than this many periods may be the usual distance between two samples.
        const NOTICEABLE: u64 = 8;
        if self.period == 0 || self.is_paused {
            self.get(key).account.skip_to(cpu);
        } else if self.get(key).account.unsampled(cpu) >= NOTICEABLE * self.period {
            let node = self.stacks.push_label(None, "[SIGURG blocked]", FunctionKind::Runtime);
            self.get(key).account.charge(node, now(), cpu);
            self.warn(
                "The program kept a SIGURG of its own blocked, so some of its time has no stacks.",
                "Attach to the running process with --pid, which needs no signal.",
            );
        }
    }

    /// Counts the CPU time of a thread that nothing samples, so that the others' shares are right.
    pub(super) fn add_unsampled_time(&mut self, pid: u32, tid: u32, cpu: std::ops::Range<u64>) {
        const NOT_SAMPLED: &str = "[thread that cannot be sampled]";
        let key = self.thread(pid, tid);
        let node = self.stacks.push_label(None, NOT_SAMPLED, FunctionKind::Runtime);
        let account = &mut self.get(key).account;
        account.skip_to(cpu.start);
        account.charge(node, now(), cpu.end);
        self.warn(
            "Some threads were not started through the agent and could not be signalled, so their time has no stacks.",
            "Attach to the running process with --pid, which samples every thread.",
        );
    }

    /// Brings the rows of the threads that are blocked, or were when last seen, up to now.
    pub fn flush_waits(&mut self) {
        let time = now();
        for ThreadRef { key, .. } in &self.watched {
            let thread = self.threads.get_mut(key).expect(KNOWN);
            if let Some(clocks) = thread.watch.as_ref().and_then(|watch| watch.blocked) {
                thread.account.flush_wait(&mut self.stacks, time, clocks.cpu, clocks.delay);
            } else if thread.account.has_open_wait()
                && let Some(clocks) = thread.watch.as_ref().and_then(WaitState::clocks)
            {
                thread.account.close(&mut self.stacks, time, clocks.cpu, None, Some(clocks.delay));
            }
        }
    }

    pub fn set_paused(&mut self, is_paused: bool) {
        self.flush_waits();
        self.is_paused = is_paused;
        self.pauses.note(is_paused, now());
        for ThreadRef { key, .. } in &self.watched {
            let thread = self.threads.get_mut(key).expect(KNOWN);
            thread.account.stop_wall();
            if let Some(watch) = thread.watch.as_mut().filter(|_| !is_paused)
                && let Some(clocks) = watch.clocks()
            {
                watch.wake();
                thread.account.skip_to(clocks.cpu);
                thread.account.start_wall(now(), clocks.delay);
            }
        }
    }
}
