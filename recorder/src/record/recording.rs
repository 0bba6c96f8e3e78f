//! All that has been gathered, before it has names.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use stackglass_analysis::model::{FunctionKind, Warning};
use stackglass_ring::arch::Registers;

use super::code::Code;
use super::ledger::{Ledger, Tick};
use super::now;
use super::pauses::Pauses;
use super::procfs::{SchedStat, is_running, thread_name};
use super::space::Process;
use super::stacks::{Frame, Node, Stacks};
use super::tracer::Snapshot;
use super::unwind::{Memory, Outcome, Scene, State, Trail, Unwinder, Unwound};
use super::wall::Watch;
use crate::rights::Rights;

/// In the order in which the threads were first seen. None is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadKey(u64);

pub(super) const KNOWN: &str = "a thread is forgotten only once nothing refers to it";

/// The thread that something came from.
#[derive(Clone, Copy)]
pub struct Source {
    pub pid: u32,
    pub tid: u32,
    pub thread: ThreadKey,
}

/// A thread in one image of its process.
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    pub name: String,
    pub process: String,
    began: u64,
    pub ended: Option<u64>,
    pub ledger: Ledger,
    pub trail: Trail,
    /// In wall mode, while the thread lives.
    pub watch: Option<Watch>,
    /// The system does not let the tracer choose the moments of its samples.
    pub lacks_beat: bool,
    /// Nothing samples it any more, and whether that was so at the last cut already.
    is_dropped: bool,
    was_dropped: bool,
}

#[derive(Default)]
pub struct Recording {
    pub stacks: Stacks,
    pub(super) code: Code,
    pub(super) threads: BTreeMap<ThreadKey, Thread>,
    /// How many there have ever been.
    pub(super) thread_count: u64,
    /// By process, or under 0 for those that have ended, the CPU time of the threads that have been forgotten.
    pub(super) forgotten_cpu: FxHashMap<u32, u64>,
    /// The threads that have a [`Watch`].
    pub(super) watched: Vec<ThreadKey>,
    pub(super) warnings: Vec<Warning>,
    pub(super) lost: u64,
    /// Some process could not be traced, or not all of the time.
    pub(super) has_untraced: bool,
    pub(super) ticks: u64,
    pub(super) is_wall: bool,
    pub(super) is_paused: bool,
    pub(super) pauses: Pauses,
    /// What each process may read, and when that was last looked up.
    pub(super) rights: FxHashMap<u32, (Rights, u64)>,
    /// Nanoseconds between samples.
    pub(super) period: u64,
    unwinder: Unwinder,
    /// The tracer stops every thread for its I/O calls.
    traces_calls: bool,
    by_id: FxHashMap<(u32, u32), ThreadKey>,
    processes: FxHashMap<u32, Process>,
}

impl Recording {
    pub(super) fn new(period: u64, is_wall: bool, traces_calls: bool) -> Self {
        Self { period, is_wall, traces_calls, ..Self::default() }
    }

    /// The latest thread with these ids, which is added if there is none.
    pub fn thread(&mut self, pid: u32, tid: u32) -> ThreadKey {
        self.by_id
            .get(&(pid, tid))
            .copied()
            .unwrap_or_else(|| self.add_thread(pid, tid, thread_name(pid, tid), 0))
    }

    fn add_thread(&mut self, pid: u32, tid: u32, name: String, cpu: u64) -> ThreadKey {
        let first = self.by_id.get(&(pid, pid)).map(|key| self.threads[key].process.clone());
        let process =
            if pid == tid { name.clone() } else { first.unwrap_or_else(|| thread_name(pid, pid)) };
        let (key, mut ledger) = (ThreadKey(self.thread_count), Ledger::new(self.period, cpu));
        if self.traces_calls {
            ledger.expect_stops();
        }
        self.thread_count += 1;
        self.threads.insert(
            key,
            Thread {
                pid,
                tid,
                name,
                process,
                began: 0,
                ended: None,
                ledger,
                trail: Trail::default(),
                watch: None,
                lacks_beat: false,
                is_dropped: false,
                was_dropped: false,
            },
        );
        self.by_id.insert((pid, tid), key);
        key
    }

    /// Begins to account for a thread at `time`, when its CPU clock read `cpu`.
    pub fn start_thread(
        &mut self,
        pid: u32,
        tid: u32,
        name: String,
        time: u64,
        cpu: u64,
    ) -> ThreadKey {
        let key = match self.by_id.get(&(pid, tid)).copied() {
            // Something else has named the thread already.
            Some(key) if self.get(key).ledger.rows.count == 0 && self.get(key).watch.is_none() => {
                self.get(key).ledger = Ledger::new(self.period, cpu);
                self.rename_thread(key, name);
                key
            }
            _ => self.add_thread(pid, tid, name, cpu),
        };
        let thread = self.get(key);
        (thread.began, thread.is_dropped, thread.was_dropped) = (time, false, false);
        if self.is_wall {
            let is_paused = self.is_paused;
            let thread = self.get(key);
            let watch = Watch::new(pid, tid);
            if !is_paused {
                // Of a young thread's waiting for a core, most came after `time`.
                let delay = watch
                    .clocks()
                    .map_or(0, |it| it.delay.saturating_sub(now().saturating_sub(time)));
                thread.ledger.start_wall(time, delay);
            }
            thread.watch = Some(watch);
            self.watched.push(key);
        }
        key
    }

    /// When something else began to account for this thread, if anything has since.
    pub fn taken_over(&self, key: ThreadKey) -> Option<u64> {
        let thread = &self.threads[&key];
        let latest = self.by_id.get(&(thread.pid, thread.tid))?;
        Some(self.threads[latest].began).filter(|&began| began > thread.began)
    }

    pub fn is_watched(&self, pid: u32, tid: u32) -> bool {
        self.by_id.get(&(pid, tid)).is_some_and(|key| self.threads[key].watch.is_some())
    }

    pub fn rename_thread(&mut self, key: ThreadKey, name: String) {
        let thread = self.get(key);
        if thread.pid == thread.tid && thread.ledger.rows.count == 0 {
            thread.process.clone_from(&name);
        }
        thread.name = name;
    }

    /// Accounts for a thread up to `time`, when its CPU clock read `cpu` if that is known.
    pub fn close_thread(
        &mut self,
        key: ThreadKey,
        time: u64,
        cpu: Option<u64>,
        routine: Option<Node>,
    ) {
        let thread = self.threads.get_mut(&key).expect(KNOWN);
        let delay = thread.watch.as_ref().and_then(Watch::clocks).map(|it| it.delay);
        let cpu =
            cpu.or(thread.watch.as_ref().and_then(Watch::last_cpu)).filter(|_| !self.is_paused);
        thread.ended = Some(time);
        thread.ledger.close(&mut self.stacks, time, cpu.unwrap_or(0), routine, delay);
    }

    /// The tracer holds this thread, since a signal has stopped its process.
    pub fn note_stop(&mut self, pid: u32, tid: u32) {
        let key = self.by_id.get(&(pid, tid)).copied();
        if let Some(watch) = key.and_then(|key| self.get(key).watch.as_mut()) {
            watch.note_stop();
        }
    }

    /// Stops looking at a thread that is gone.
    pub fn drop_thread(&mut self, key: ThreadKey) {
        let thread = self.get(key);
        thread.ledger.stop_wall();
        thread.is_dropped = true;
        (thread.watch, thread.trail) = (None, Trail::default());
    }

    pub(super) fn get(&mut self, key: ThreadKey) -> &mut Thread {
        self.threads.get_mut(&key).expect(KNOWN)
    }

    /// Adds a sample of a running thread. `guest` is its interpreter's stack.
    pub fn add_sample(&mut self, key: ThreadKey, tick: &Tick, stack: Unwound, guest: Option<u32>) {
        let node = guest
            .map_or(stack.node, |guest| self.stacks.push(Some(stack.node), Frame::Guest(guest)));
        let Thread { ledger, watch, ended, .. } = self.threads.get_mut(&key).expect(KNOWN);
        *ended = None;
        let delay = || watch.as_ref()?.clocks().map(|clocks| clocks.delay);
        ledger.tick(&mut self.stacks, tick, (node, stack.is_in_kernel), delay);
        watch.iter_mut().for_each(Watch::wake);
        self.ticks += 1;
    }

    /// Accounts for the CPU time of a thread that cannot be signalled at present.
    pub fn add_muted_time(&mut self, Source { pid, tid, thread: key }: Source) {
        /// Less than this many periods may be the usual distance between two samples.
        const NOTICEABLE: u64 = 8;
        let Some(cpu) = SchedStat::of(pid, tid).map(|clocks| clocks.cpu) else { return };
        if self.period == 0 || self.is_paused {
            self.get(key).ledger.skip_to(cpu);
        } else if self.get(key).ledger.unsampled(cpu) >= NOTICEABLE * self.period {
            let node = self.stacks.push_label(None, "[SIGURG blocked]", FunctionKind::Runtime);
            self.get(key).ledger.charge(node, now(), cpu);
            self.warn(
                "The program kept a SIGURG of its own blocked, so some of its time has no stacks.",
                "Attach to the running process with --pid, which needs no signal.",
            );
        }
    }

    /// Call while a process is being sampled. It may give up rights as it runs.
    pub fn note_rights(&mut self, pid: u32) {
        const TRUSTED_FOR: u64 = 20_000_000;
        let time = now();
        if self.rights.get(&pid).is_none_or(|&(_, noted)| time > noted + TRUSTED_FOR)
            && let Some(rights) = Rights::of_running(pid)
        {
            // What it named as one user must not be read as root because it has run `su` since.
            let earlier = self.rights.remove(&pid).filter(|_| rights == Rights::default());
            self.rights.insert(pid, (earlier.map_or(rights, |(earlier, _)| earlier), time));
        }
    }

    pub(super) fn process(&mut self, pid: u32) -> &mut Process {
        self.processes.entry(pid).or_insert_with(|| Process::new(pid))
    }

    /// Forgets what a process had mapped, when it has ended or is about to run another image.
    pub fn forget_process(&mut self, pid: u32) {
        self.processes.remove(&pid);
    }

    /// The frame for an address of a process, as that is mapped now.
    pub fn code_frame(&mut self, pid: u32, address: u64) -> Frame {
        let epoch = self.process(pid).latest_epoch();
        self.code_frame_in(pid, epoch, address)
    }

    pub fn code_frame_in(&mut self, pid: u32, epoch: u32, address: u64) -> Frame {
        let process = self.processes.entry(pid).or_insert_with(|| Process::new(pid));
        let site = process.at(epoch).site(&mut self.code, address).or_else(|| {
            process.refresh(epoch, pid, || true);
            process.at(epoch).site(&mut self.code, address)
        });
        site.map_or_else(
            || self.stacks.label(&format!("{address:#x}"), FunctionKind::Unnamed),
            Frame::Code,
        )
    }

    /// The stack of a thread that the tracer stopped. `process` has the maps that the tracer sent,
    /// since an agent's may be of an earlier or a later image.
    pub(super) fn unwind_traced(&mut self, process: &mut Process, stack: &Snapshot) -> Unwound {
        let (registers, mut trail) = (Registers::from(stack.registers), Trail::default());
        let memory = &mut { stack };
        let mut scene = Scene { code: &mut self.code, space: process.at(0), memory };
        let outcome = self.unwinder.walk(&mut scene, (&registers).into(), &trail);
        self.unwinder.finish(outcome, Some(&registers), &self.code, &mut self.stacks, &mut trail)
    }

    pub(super) fn unwind_now(
        &mut self,
        pid: u32,
        tid: u32,
        state: State,
        registers: Option<&Registers>,
        memory: &mut dyn Memory,
    ) -> Unwound {
        /// A stack that leads nowhere must not have the map read again for every sample.
        const REREAD_AFTER: u64 = 20_000_000;
        let epoch = self.process(pid).latest_epoch();
        let refresh = |process: &mut Process| {
            if process.is_older_than(epoch, now() - REREAD_AFTER) {
                process.refresh(epoch, tid, || true);
            }
        };
        self.unwind_in((pid, epoch), state, registers, memory, &mut Trail::default(), refresh)
    }

    /// `refresh` is called if the stack holds an address that the process's map lacks.
    pub(super) fn unwind_in(
        &mut self,
        (pid, epoch): (u32, u32),
        state: State,
        registers: Option<&Registers>,
        memory: &mut dyn Memory,
        trail: &mut Trail,
        refresh: impl FnOnce(&mut Process),
    ) -> Unwound {
        let process = self.processes.entry(pid).or_insert_with(|| Process::new(pid));
        let mut walk = |process: &mut Process| {
            let mut scene = Scene { code: &mut self.code, space: process.at(epoch), memory };
            self.unwinder.walk(&mut scene, state, trail)
        };
        let mut outcome = walk(process);
        if outcome == Outcome::Unmapped {
            refresh(process);
            outcome = walk(process);
        }
        self.unwinder.finish(outcome, registers, &self.code, &mut self.stacks, trail)
    }

    pub fn warn(&mut self, text: impl Into<String>, remedy: impl Into<String>) {
        let warning = Warning { text: text.into(), remedy: remedy.into() };
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Drops the samples and their stacks, and the threads that are gone.
    pub(super) fn forget(&mut self) {
        (self.stacks, self.lost) = (Stacks::default(), 0);
        self.rights.retain(|&pid, _| is_running(pid));
        // Records of a thread may still have been on their way at the cut that found it gone.
        for (_, thread) in self.threads.extract_if(.., |_, thread| thread.was_dropped) {
            *self.forgotten_cpu.entry(thread.pid).or_default() += thread.ledger.cpu_in_rows;
        }
        let ended =
            self.forgotten_cpu.extract_if(|&pid, _| !is_running(pid)).map(|(_, cpu)| cpu).sum();
        self.forgotten_cpu.insert(0, ended);
        self.by_id.retain(|_, key| self.threads.contains_key(key));
        self.watched.retain(|key| self.threads.contains_key(key));
        let pids: FxHashSet<u32> = self.by_id.keys().map(|&(pid, _)| pid).collect();
        self.processes.retain(|&pid, _| pids.contains(&pid) || is_running(pid));
        for thread in self.threads.values_mut() {
            thread.was_dropped = thread.is_dropped;
            thread.ledger.forget();
            thread.trail = Trail::default();
            thread.watch.iter_mut().for_each(Watch::wake);
        }
    }

    /// Drops the libraries that no process maps and none has used since the last call, and says
    /// whether there were any. Every [`Site`](super::code::Site) is then void, so call it after
    /// [`forget`](Self::forget). `others` are the processes that the tracer samples.
    pub(super) fn forget_libraries<'a>(
        &'a mut self,
        others: impl Iterator<Item = &'a mut Process>,
    ) -> bool {
        let mut processes: Vec<&mut Process> = self.processes.values_mut().chain(others).collect();
        let mapped = processes.iter().flat_map(|process| process.libraries()).collect();
        let Some(renumbered) = self.code.forget_unused(&mapped) else { return false };
        processes.iter_mut().for_each(|process| process.renumber_libraries(&renumbered));
        self.unwinder = Unwinder::default();
        true
    }
}
