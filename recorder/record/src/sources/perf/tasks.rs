//! Follows the recorded threads and processes through the kernel's records, and makes events of them.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use stackglass_analysis::model::{FunctionKind, KERNEL};

use super::clocks::{Clocks, ThreadClock};
use super::events::Counter;
use super::records::{Body, Record, Sample, Stream};
use super::stack_copy::{StackCopy, StackCounts};
use crate::collect::thread_time::{NOT_SAMPLED, PROCESS_START};
use crate::event::{
    Counted, Event, EventSink, RawStack, Sampler, SpaceId, StackStart, ThreadRef, ThreadStart,
    UserStack,
};
use crate::procfs::{self, Stat, thread_name};
use crate::runtimes;
use crate::sources::perf_file::mappings::{Mapped, Mappings};
use crate::symbols::KernelSymbols;
use crate::unwind::library::VDSO;

/// On a core that is sampled as a whole, a thread runs for a moment after the record of its exit.
const AFTER_EXIT: u64 = 100_000_000;

const RECORDER: &str = "[the recorder]";

pub struct Settings {
    /// The events that are counted, or else the one clock.
    pub counters: Vec<Counter>,
    /// That of the clock, or 0 where events are counted.
    pub period: u64,
    /// Set if the kernel's functions are wanted.
    pub kernel: Option<KernelSymbols>,
    pub looks_for_runtimes: bool,
    pub follows_children: bool,
    pub keeps_commands: bool,
}

pub struct Tasks {
    pub settings: Settings,
    /// For each event that was opened, by its id, an index into the counters.
    pub counter_of: FxHashMap<u64, usize>,
    /// For each counter, the sum of its samples' periods, whether or not they were kept.
    pub sampled: Vec<u64>,
    /// Earlier samples are dropped, since the maps that were read from `/proc` may not be theirs.
    pub start: u64,
    pub clocks: Clocks,
    pub stacks: StackCounts,
    /// The CPU time of the threads that ended before their first sample.
    pub too_short: u64,
    pub throttles: u64,
    pub lost_changes: u64,
    /// The first interpreter or virtual machine that a recorded process has mapped.
    pub runtime: Option<String>,
    /// The inodes of the files that hold none.
    searched: FxHashSet<Option<u64>>,
    threads: FxHashMap<u32, Thread>,
    processes: FxHashMap<u32, Process>,
    /// When each exited, in order.
    exited: VecDeque<(u64, u32)>,
    /// The pid, parent, start and command of each image that the collector has yet to be told of.
    new_images: Vec<(u32, u32, u64, Vec<u8>)>,
    mappings: Mappings,
    recorder: u32,
}

#[derive(Default)]
struct Process {
    name: String,
    parent: u32,
    /// As in `/proc/PID/cmdline`, or empty if unknown.
    command: Vec<u8>,
    threads: FxHashSet<u32>,
    /// It is inside `exec`, so its registers are still those of its last image.
    is_starting: bool,
    is_32_bit: bool,
    /// Records of its mappings may have been lost.
    is_stale: bool,
}

#[derive(Default)]
struct Thread {
    pid: u32,
    name: String,
    began: u64,
    /// Set once the collector knows it.
    known_as: Option<ThreadRef>,
    /// How much of its CPU time the collector has been given.
    placed: u64,
    exited: Option<u64>,
    /// For a counter and a core, the event whose samples count. A thread that starts while we attach
    /// can have two: one of its own, and one that it inherits.
    events: FxHashMap<(usize, usize), u64>,
}

impl Tasks {
    pub fn new(settings: Settings, cores: usize) -> Self {
        Self {
            sampled: vec![0; settings.counters.len()],
            settings,
            counter_of: FxHashMap::default(),
            start: 0,
            clocks: Clocks::new(cores),
            stacks: StackCounts::default(),
            too_short: 0,
            throttles: 0,
            lost_changes: 0,
            runtime: None,
            searched: FxHashSet::default(),
            threads: FxHashMap::default(),
            processes: FxHashMap::default(),
            exited: VecDeque::new(),
            new_images: Vec::new(),
            mappings: Mappings::default(),
            recorder: std::process::id(),
        }
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.processes.keys().copied()
    }

    /// Takes in a process that was running before its records began.
    pub fn add_running(&mut self, pid: u32) {
        for tid in procfs::threads(pid) {
            self.thread(pid, tid);
        }
    }

    /// A thread whose start was not seen is looked up in `/proc`.
    fn thread(&mut self, pid: u32, tid: u32) -> &mut Thread {
        if !self.processes.contains_key(&pid) {
            self.begin_image(pid, 0, self.running_process(pid, thread_name(pid, pid)));
            self.read_maps(pid);
        }
        self.threads.entry(tid).or_insert_with(|| {
            self.processes.entry(pid).or_default().threads.insert(tid);
            Thread { pid, name: thread_name(pid, tid), ..Thread::default() }
        })
    }

    /// Its command is known only while the process still runs the program called `name`.
    fn running_process(&self, pid: u32, name: String) -> Process {
        let command = self.settings.keeps_commands.then(|| procfs::command_line(pid));
        let command = command.filter(|_| thread_name(pid, pid) == name).unwrap_or_default();
        let parent = self.processes.get(&pid).map(|process| process.parent);
        let parent = parent.or_else(|| Some(Stat::of(pid, pid)?.parent)).unwrap_or(0);
        Process { name, parent, command, ..Process::default() }
    }

    fn begin_image(&mut self, pid: u32, time: u64, process: Process) {
        self.new_images.push((pid, process.parent, time, process.command.clone()));
        self.processes.insert(pid, process);
    }

    fn read_maps(&mut self, pid: u32) {
        self.mappings.exec(pid);
        for mapped in Mapped::of_running(pid) {
            self.map(pid, mapped);
        }
    }

    fn map(&mut self, pid: u32, mut mapped: Mapped) {
        if self.settings.looks_for_runtimes
            && self.runtime.is_none()
            && self.is_runtime(pid, &mapped)
        {
            self.runtime = Some(mapped.path.clone());
        }
        if mapped.path == VDSO && mapped.addresses.end <= 1 << 32 {
            // That of a 32-bit process is not the one that the recorder can read in itself.
            (mapped.path, mapped.inode) = ("linux-gate.so.1".into(), Some(u64::MAX));
            self.processes.entry(pid).or_default().is_32_bit = true;
        }
        self.mappings.map(pid, mapped);
    }

    /// A program of any name may have an interpreter linked into it, so each file is read once.
    fn is_runtime(&mut self, pid: u32, mapped: &Mapped) -> bool {
        runtimes::is_runtime_file(&mapped.path)
            || self.searched.insert(mapped.inode)
                && runtimes::traced::holds_interpreter(pid, &mapped.to_mapping())
    }

    pub fn take(&mut self, record: Record, sink: &mut dyn EventSink) {
        let Record { time, core, pid, tid, body } = record;
        let is_ours = pid != 0 && tid != 0;
        if let Body::Sample(sample) = &body
            && let Some(&counter) = self.counter_of.get(&sample.id)
        {
            self.sampled[counter] += sample.period;
        }
        match body {
            Body::Throttled => self.throttles += 1,
            Body::Full(stream, is_full) => self.clocks.note_full(core, time, stream, is_full),
            Body::Lost(Stream::Samples, _) if self.clocks.is_paused => {}
            Body::Lost(Stream::Samples, samples) => {
                sink.take(Event::Lost { sampler: Sampler::Perf, samples });
            }
            Body::Lost(Stream::Changes, count) => {
                self.lost_changes += count;
                self.processes.values_mut().for_each(|process| process.is_stale = true);
            }
            Body::SwitchedIn if is_ours && time >= self.start => {
                self.thread(pid, tid);
                self.clocks.switch(core, time, Some(tid));
            }
            Body::SwitchedIn | Body::SwitchedOut => {
                if let Some(previous) = self.clocks.switch(core, time, None) {
                    self.place_unsampled(previous, time, sink);
                }
            }
            _ if !is_ours => {}
            Body::Sample(_) if time < self.start || self.clocks.is_paused => {}
            Body::Sample(sample) => self.sample(&sample, (pid, tid), core, time, sink),
            Body::Started { pid: parent, .. }
                if parent != pid && !self.settings.follows_children => {}
            Body::Started { pid: parent, tid: starter } => {
                self.start_thread((pid, tid), (parent, starter), time, sink);
            }
            Body::Named { name, is_exec: true } => self.exec(pid, name, core, time, sink),
            Body::Named { name, is_exec: false } => {
                let thread = self.thread(pid, tid);
                if let Some(thread) = thread.known_as {
                    sink.take(Event::ThreadNamed { thread, name: &name });
                }
                thread.name = name;
            }
            Body::Mapped(mapped) => {
                self.thread(pid, tid);
                self.map(pid, *mapped);
            }
            Body::Exited => {
                self.clocks.switch(core, time, None);
                self.thread(pid, tid).exited = Some(time);
                self.exited.push_back((time, tid));
            }
        }
    }

    fn start_thread(
        &mut self,
        (pid, tid): (u32, u32),
        (parent, starter): (u32, u32),
        time: u64,
        sink: &mut dyn EventSink,
    ) {
        // The id may be that of a thread which has just exited.
        self.end_thread(tid, time, sink);
        let name =
            if parent == 0 { String::new() } else { self.thread(parent, starter).name.clone() };
        if pid != parent {
            let inherited =
                self.processes.get(&parent).map(|it| (it.command.clone(), it.is_32_bit));
            let ((command, is_32_bit), name) = (inherited.unwrap_or_default(), name.clone());
            self.begin_image(
                pid,
                time,
                Process { name, parent, command, is_32_bit, ..Process::default() },
            );
            self.mappings.fork(parent, pid);
        }
        self.add_thread(pid, tid, name, time);
    }

    fn add_thread(&mut self, pid: u32, tid: u32, name: String, began: u64) {
        self.processes.entry(pid).or_default().threads.insert(tid);
        self.threads.insert(tid, Thread { pid, name, began, ..Thread::default() });
    }

    /// All the threads of the process end, and the one that called `exec` goes on with its id.
    fn exec(&mut self, pid: u32, name: String, core: usize, time: u64, sink: &mut dyn EventSink) {
        self.clocks.switch(core, time, Some(pid));
        let process = Process { is_starting: true, ..self.running_process(pid, name.clone()) };
        for tid in self.processes.get(&pid).map(|it| it.threads.clone()).unwrap_or_default() {
            self.end_thread(tid, time, sink);
        }
        self.mappings.exec(pid);
        self.begin_image(pid, time, process);
        self.add_thread(pid, pid, name, time);
    }

    /// Call it once all records up to `time` have been taken.
    pub fn settle(&mut self, time: u64, sink: &mut dyn EventSink) {
        for (pid, parent, time, command) in std::mem::take(&mut self.new_images) {
            let time = time.max(self.start);
            sink.take(Event::ImageBegan { pid, parent, time, command: &command });
            // The collector forgets an image that has no thread, though it may only be idle.
            if self.threads.contains_key(&pid) {
                self.known_as(pid, sink);
            }
        }
        for core in 0..self.clocks.core_count() {
            if let Some(tid) = self.clocks.advance(core, time) {
                self.place_unsampled(tid, time, sink);
            }
        }
        while let Some((exit, tid)) = self.exited.pop_front_if(|it| it.0 + AFTER_EXIT < time) {
            if self.threads.get(&tid).is_some_and(|thread| thread.exited == Some(exit)) {
                self.end_thread(tid, exit, sink);
            }
        }
    }

    pub fn end_all(&mut self, time: u64, sink: &mut dyn EventSink) {
        let mut tids: Vec<u32> = self.threads.keys().copied().collect();
        tids.sort_unstable();
        for tid in tids {
            self.end_thread(tid, time, sink);
        }
    }

    fn end_thread(&mut self, tid: u32, time: u64, sink: &mut dyn EventSink) {
        let Some(&Thread { pid, exited, known_as, .. }) = self.threads.get(&tid) else { return };
        let time = exited.unwrap_or(time);
        self.place_unsampled(tid, time, sink);
        let cpu = self.clocks.remove(tid).cpu;
        self.too_short += if self.threads[&tid].placed == 0 { cpu } else { 0 };
        if cpu > 0 || known_as.is_some() {
            let thread = self.known_as(tid, sink);
            sink.take(Event::ThreadEnding { thread, time, cpu: Some(cpu), routine: None });
            sink.take(Event::ThreadGone { thread, time });
        }
        self.threads.remove(&tid);
        let threads = &mut self.processes.entry(pid).or_default().threads;
        threads.remove(&tid);
        if threads.is_empty() {
            self.processes.remove(&pid);
            self.mappings.exec(pid);
            sink.take(Event::ImageEnded { space: SpaceId { pid, sampler: Sampler::Perf } });
        }
    }

    fn known_as(&mut self, tid: u32, sink: &mut dyn EventSink) -> ThreadRef {
        let thread = self.threads.entry(tid).or_default();
        let (pid, name, time) = (thread.pid, &thread.name, thread.began.max(self.start));
        let process = Some(self.processes.get(&pid).map_or("", |process| &process.name));
        *thread.known_as.get_or_insert_with(|| {
            let sampler = Sampler::Perf;
            sink.start_thread(ThreadStart {
                pid,
                tid,
                name,
                process,
                sampler,
                time,
                cpu: 0,
                startup: 0,
            })
        })
    }

    fn sees_kernel(&self) -> bool {
        self.settings.counters.iter().all(|counter| counter.in_kernel)
    }

    /// How much CPU time may pass between two samples of a thread that can be sampled. Its event on
    /// each core has a period of its own under way.
    fn longest_gap(&self, clock: ThreadClock) -> u64 {
        // The kernel's timers are late where it keeps interrupts off, or throttles the event.
        let delay = if self.sees_kernel() { 16 * self.settings.period.max(2_000_000) } else { 0 };
        (clock.core_count() + 1) * self.settings.period + delay
    }

    /// Accounts for the time that is too long ago for the thread's next sample to stand for.
    fn place_unsampled(&mut self, tid: u32, time: u64, sink: &mut dyn EventSink) {
        let clock = self.clocks.of(tid);
        let cpu = clock.cpu.saturating_sub(self.longest_gap(clock));
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        if cpu > thread.placed + self.settings.period {
            thread.placed = cpu;
            let (label, kind) = match self.sees_kernel() {
                true => (NOT_SAMPLED, FunctionKind::Runtime),
                false => (KERNEL, FunctionKind::Kernel),
            };
            let thread = self.known_as(tid, sink);
            sink.take(Event::Stackless { thread, time, cpu, label, kind });
        }
    }

    /// Gives a sample of the clock its share of the thread's time. Returns the time placed so far.
    fn place_sample(&mut self, tid: u32, core: usize, time: u64, sink: &mut dyn EventSink) -> u64 {
        let (period, sees_kernel) = (self.settings.period, self.sees_kernel());
        self.clocks.note_sample(core, time, tid, period);
        self.place_unsampled(tid, time, sink);
        let thread = self.threads.entry(tid).or_default();
        // Where the kernel is hidden, the time since the last sample may have been spent there.
        thread.placed = if sees_kernel { self.clocks.of(tid).cpu } else { thread.placed + period };
        thread.placed
    }

    fn sample(
        &mut self,
        sample: &Sample,
        (pid, tid): (u32, u32),
        core: usize,
        time: u64,
        sink: &mut dyn EventSink,
    ) {
        let Some(&counter) = self.counter_of.get(&sample.id) else { return };
        if *self.thread(pid, tid).events.entry((counter, core)).or_insert(sample.id) != sample.id {
            return;
        }
        let cpu = (self.settings.period != 0).then(|| self.place_sample(tid, core, time, sink));
        let thread = self.known_as(tid, sink);
        let process = self.processes.entry(pid).or_default();
        // The old image's stack is gone by the time of the record of `exec`.
        process.is_starting &= sample.is_in_kernel && sample.stack.is_empty();
        let Process { is_starting, is_32_bit, .. } = *process;
        if std::mem::take(&mut process.is_stale) {
            self.read_maps(pid);
        }
        let space = self.mappings.space(pid, sink);
        let (sp, ip) = sample.registers.as_ref().map_or((0, 0), |it| (it.sp(), it.ip()));
        let (mut copy, leaf) = (StackCopy::new(sp, sample), [ip]);
        let user = match &sample.registers {
            // Unwinding its own stacks would give the recorder yet more to sample.
            _ if pid == self.recorder => UserStack::Label(RECORDER),
            _ if is_starting => UserStack::Label(PROCESS_START),
            Some(_) if is_32_bit => UserStack::Chain(space, &leaf),
            // io_uring's workers have registers, which are all 0.
            Some(registers) if ip != 0 => {
                let (start, memory) = (StackStart::Running(registers), &mut copy);
                UserStack::Raw(RawStack { space, epoch: None, start, memory, refresh: &|_| {} })
            }
            _ => UserStack::Chain(space, &[]),
        };
        let kernel = &match &self.settings.kernel {
            _ if !sample.is_in_kernel => Vec::new(),
            Some(symbols) if !sample.kernel.is_empty() => symbols.names_of_chain(&sample.kernel),
            _ => vec![KERNEL],
        };
        sink.take(match cpu {
            Some(cpu) => Event::Clocked { thread, time, cpu, user, kernel },
            None => Event::Counted(Counted {
                thread,
                event: self.settings.counters[counter].name.as_bytes(),
                period: Some(sample.period),
                time: Some(time),
                is_monotonic: true,
                user,
                kernel,
            }),
        });
        copy.count(&mut self.stacks);
    }
}
