//! The one consumer of events.

use std::sync::atomic::Ordering::Relaxed;

use stackglass_analysis::model::{CUT_STACK, FunctionKind, Mode, NO_STACK, STOPPED};
use stackglass_ring::heap::{Change, action};
use stackglass_ring::{Header, Plain, locks::HOLDING};

use super::calls::Calls;
use super::counted::{self, CountedSamples};
use super::heap::Heap;
use super::io_log::Log;
use super::locks::futex::FutexCall;
use super::locks::{FutexWait, Locks};
use super::processes::Processes;
use super::recording::Recording;
use super::resident::ResidentSizes;
use super::spans::Spans;
use super::stacks::{Frame, Node};
use super::thread_time::{PROCESS_START, Wait};
use super::threads::KNOWN;
use crate::assemble::ProfileAssembler;
use crate::event::{
    Blocked, Event, EventSink, RawStack, Sampler, SpaceId, ThreadKey, ThreadRef, ThreadStart, Tick,
};
use crate::io::Call;
use crate::procfs::SchedStat;
use crate::runtimes::{BlockedThread, Moment, Runtimes};
use crate::unwind::{NativeFrame, PreviousStack, Unwound};
use crate::wait_state::WaitState;
use crate::{Options, now};

#[derive(Default)]
pub struct Collector {
    pub recording: Recording,
    pub runtimes: Runtimes,
    pub counted: CountedSamples,
    /// In heap mode.
    pub heap: Option<Heap>,
    pub locks: Locks,
    resident_sizes: ResidentSizes,
    calls: Calls,
    io: Log,
    spans: Spans,
    processes: Processes,
    new_waits: Vec<NewWait>,
}

/// A wait that was found, and is not yet in its thread's account.
struct NewWait {
    thread: ThreadRef,
    time: u64,
    clocks: SchedStat,
    stack: Unwound,
    frames: Vec<NativeFrame>,
    name: String,
    futex: Option<FutexWait>,
}

impl Collector {
    /// Tells the agents, before any has started, what they are to record.
    pub fn new(options: &Options, header: &Header) -> Self {
        header.heap_interval.store(options.heap_interval.unwrap_or(0), Relaxed);
        Self {
            heap: (options.mode == Mode::Heap).then(|| Heap::new(0)),
            recording: Recording::new(options.period(), options.mode == Mode::Wall, options.io),
            runtimes: Runtimes::new(options, header),
            spans: Spans::new(options, header),
            ..Self::default()
        }
    }

    /// Unwinds a stack of `thread`, and has the runtimes add their frames.
    fn whole_stack(
        &mut self,
        (thread, moment): (ThreadRef, Moment),
        stack: RawStack,
        previous: &mut PreviousStack,
    ) -> Unwound {
        let native = self.recording.unwind(stack, previous, &mut self.runtimes);
        let Recording { unwinder, stacks, modules, .. } = &mut self.recording;
        let frames = || unwinder.frames(previous, native.is_cut);
        let node = self.runtimes.interleave((thread, moment), (&native, &frames), modules, stacks);
        Unwound { node, ..native }
    }

    fn add_sample(&mut self, thread: ThreadRef, mut tick: Tick, stack: RawStack) {
        let recording = &mut self.recording;
        if recording.get(thread.key).is_sampled_by_tracer {
            // A traced program can load the agent, and must not be counted twice.
            if let Some(joined) = recording.taken_over(thread.key).filter(|&it| it < tick.time) {
                return recording.drop_thread(thread.key, joined);
            }
            // The tracer goes on sampling during a pause.
            let is_paused = recording.is_paused;
            tick.is_after_gap =
                std::mem::replace(&mut recording.get(thread.key).has_gap, is_paused);
            if is_paused {
                return;
            }
        }
        recording.note_rights(thread.pid);
        let mut previous = std::mem::take(&mut recording.get(thread.key).previous);
        let stack = self.whole_stack((thread, Moment::Running(tick.time)), stack, &mut previous);
        self.recording.get(thread.key).previous = previous;
        self.recording.add_sample(thread.key, &tick, (stack.node, stack.is_in_kernel));
        self.locks.note_sample(thread, tick.time, stack.node);
    }

    fn add_allocation(&mut self, thread: ThreadRef, time: u64, change: Change, stack: RawStack) {
        let Some(heap) = &mut self.heap else { return };
        self.recording.note_rights(thread.pid);
        let mut previous = std::mem::take(&mut self.recording.get(thread.key).previous);
        let mut native = self.recording.unwind(stack, &mut previous, &mut self.runtimes);
        let Recording { unwinder, stacks, modules, .. } = &mut self.recording;
        // The innermost frame is the agent's, where it took the sample.
        native.node = stacks.get(native.node).0.unwrap_or(native.node);
        let frames = || {
            let mut frames = unwinder.frames(&previous, native.is_cut);
            frames.pop();
            frames
        };
        let moment = (thread, Moment::Running(time));
        let node = self.runtimes.interleave(moment, (&native, &frames), modules, stacks);
        heap.add(thread.pid, time, change, Some((node, thread.key)));
        let known = self.recording.get(thread.key);
        (known.previous, known.has_allocations) = (previous, true);
        self.recording.ticks += 1;
    }

    fn change_heap(&mut self, pid: u32, time: u64, change: Change) {
        let (Some(heap), recording) = (&mut self.heap, &mut self.recording) else { return };
        if change.action == action::BEGIN
            && let space = (SpaceId { pid, sampler: Sampler::Agent })
            && let Frame::Code(entry) = recording.code_frame(space, None, change.address)
        {
            heap.note_program(entry, recording);
        }
        let origin = (change.tid != 0).then(|| {
            let stack = recording.stacks.push_label(None, NO_STACK, FunctionKind::Runtime);
            (stack, recording.thread(pid, change.tid))
        });
        heap.add(pid, time, change, origin);
    }

    /// The innermost frame is the agent's, and is left out.
    fn add_caller(&mut self, thread: ThreadRef, time: u64, stack: RawStack) {
        let mut previous = std::mem::take(&mut self.recording.get(thread.key).previous);
        let mut native = self.recording.unwind(stack, &mut previous, &mut self.runtimes);
        let Recording { unwinder, stacks, modules, .. } = &mut self.recording;
        if let Some(caller) = stacks.get(native.node).0 {
            native.node = caller;
            let frames = || {
                let mut frames = unwinder.frames(&previous, native.is_cut);
                frames.pop();
                frames
            };
            let at = (thread, Moment::Running(time));
            let node = self.runtimes.interleave(at, (&native, &frames), modules, stacks);
            self.spans.note_caller(thread.key, time, node);
        }
        self.recording.get(thread.key).previous = previous;
    }

    fn add_io_call(&mut self, (pid, tid): (u32, u32), call: &Call, stack: Option<RawStack>) {
        let whole = call.start..call.start + call.duration;
        let Some(recorded) = self.recording.pauses.recorded_part(whole) else { return };
        self.recording.note_rights(pid);
        let node = match stack {
            Some(stack) => {
                let moment =
                    (ThreadRef { pid, tid, key: ThreadKey::TRACEE }, Moment::Running(call.start));
                self.whole_stack(moment, stack, &mut PreviousStack::default()).node
            }
            None => self.label(PROCESS_START),
        };
        self.io.add(tid, call, recorded, node);
        self.recording.ticks += 1;
    }

    fn label(&mut self, name: &str) -> Node {
        self.recording.stacks.push_label(None, name, FunctionKind::Runtime)
    }

    fn read_wait(&mut self, Blocked { thread, clocks, stack, call, mut name }: Blocked) {
        let mut futex = None;
        let (stack, frames) = match stack {
            Some(raw) => {
                let (id, previous) = (raw.space, &mut PreviousStack::default());
                let stack = self.recording.unwind(raw, previous, &mut self.runtimes);
                let frames = self.recording.unwinder.frames(previous, stack.is_cut);
                let Recording { spaces, modules, .. } = &mut self.recording;
                let space = spaces.get_mut(&id).expect("unwinding has added it");
                let mut blocked = BlockedThread { thread, call, frames: &frames, space, modules };
                if let Some(better) = self.runtimes.read_blocked(&mut blocked)
                    && name != STOPPED
                {
                    name = better.into();
                } else if let Some(call) = call.and_then(FutexCall::of).filter(|_| name != STOPPED)
                {
                    let variable = space.at(space.latest_epoch()).data(modules, call.address);
                    futex = Some(FutexWait::read(call, thread, variable, &self.recording));
                }
                (stack, frames)
            }
            None => {
                let node = self.label(CUT_STACK);
                (Unwound { node, is_cut: true, is_in_kernel: false }, Vec::new())
            }
        };
        // What was read is only worth something if the thread has not run meanwhile.
        let time = now();
        if let Some(watch) = self.watch(thread).filter(|watch| watch.clocks() == Some(clocks)) {
            watch.blocked = Some(clocks);
            self.locks.note_new_wait(thread.key);
            self.new_waits.push(NewWait { thread, time, clocks, stack, frames, name, futex });
        }
    }

    pub fn has_new_waits(&self) -> bool {
        !self.new_waits.is_empty()
    }

    /// Accounts for the waits that were found. Read the rings first, since they may hold the samples
    /// that came before a wait, and an interpreter's stack in it.
    pub fn add_new_waits(&mut self) {
        let Recording { stacks, modules, threads, .. } = &mut self.recording;
        let new_waits = std::mem::take(&mut self.new_waits);
        for &NewWait { thread, time, clocks, ref stack, ref frames, ref name, ref futex } in
            &new_waits
        {
            let moment =
                if name == STOPPED { Moment::Stopped(time) } else { Moment::Blocked(time) };
            let native = (stack, &(|| frames.clone()) as _);
            let stack = self.runtimes.interleave((thread, moment), native, modules, stacks);
            let frame = match futex {
                Some(wait) => stacks.futex_frame(wait.futex()),
                None => stacks.label(name, FunctionKind::Wait),
            };
            let leaf = stacks.push(Some(stack), frame);
            self.locks.note_wait(thread, (time, leaf), futex.as_ref().map(|wait| (wait, frame)));
            let account = &mut threads.get_mut(&thread.key).expect(KNOWN).account;
            account.block(stacks, time, clocks.cpu, clocks.delay, Wait { stack, leaf });
        }
        // Now the holders have their stacks too.
        for wait in new_waits {
            self.locks.look(wait.thread, wait.time, &self.recording);
        }
    }

    /// Adds all but the samples of time. The profile ends at `end`.
    pub fn add_to(&self, assembler: &mut ProfileAssembler, end: u64) {
        self.heap.iter().for_each(|heap| heap.add_to(assembler, &self.recording, end));
        self.locks.add_to(assembler, &self.recording);
        self.runtimes.add_to(assembler);
        self.spans.add_to(assembler, &self.recording, end);
        self.calls.add_to(assembler);
        self.io.add_to(assembler);
        self.resident_sizes.add_to(assembler);
        self.processes.add_to(assembler, &self.recording);
    }

    /// Drops what has been saved, for a profile that begins at `start`. Every [`Node`] is then void,
    /// except in heap mode, where the blocks that are held keep their stacks and threads.
    pub fn forget(&mut self, start: u64) {
        if let Some(heap) = &mut self.heap {
            heap.begin_profile(start);
            // The stacks of held blocks name the runtimes' frames, so those are kept.
            self.recording.forget(start, heap.origins_mut());
        } else {
            self.recording.forget(start, []);
            self.runtimes.forget();
        }
        self.locks.forget();
        self.resident_sizes.forget();
        self.spans.forget(&self.recording);
        self.calls = Calls::default();
        self.counted = CountedSamples::default();
        self.io.forget();
        self.processes.forget(&self.recording);
    }

    /// Drops the libraries that are no longer used, and says whether there were any. Call it after
    /// [`forget`](Self::forget).
    pub fn forget_libraries(&mut self) -> bool {
        let Some(renumbered) = self.recording.forget_libraries() else { return false };
        self.heap.iter_mut().for_each(|heap| heap.renumber_libraries(&renumbered));
        true
    }
}

impl EventSink for Collector {
    fn start_thread(&mut self, start: ThreadStart) -> ThreadRef {
        self.recording.start_thread(start)
    }

    fn take(&mut self, event: Event) {
        let recording = &mut self.recording;
        match event {
            // The tracer does not know when an agent has taken one of its threads over.
            Event::ThreadNamed { thread, .. }
            | Event::ThreadEnding { thread, .. }
            | Event::ThreadGone { thread, .. }
            | Event::Sample { thread, .. }
            | Event::Allocated { thread, .. }
            | Event::Record { thread, .. }
            | Event::Caller { thread, .. }
            | Event::Muted { thread, .. }
            | Event::BeatRefused { thread }
                if !recording.is_open(thread.key) => {}
            Event::ThreadNamed { thread, name } => recording.rename_thread(thread.key, name),
            Event::ThreadEnding { thread, time, cpu, routine } => {
                let space = SpaceId { pid: thread.pid, sampler: Sampler::Agent };
                let is_unsampled = recording.get(thread.key).account.rows.count == 0;
                let routine = routine.filter(|_| is_unsampled).map(|address| {
                    let frame = recording.code_frame(space, None, address);
                    recording.stacks.push(None, frame)
                });
                recording.close_thread(thread.key, time, cpu, routine);
            }
            Event::ThreadGone { thread, time } => recording.drop_thread(thread.key, time),
            Event::ThreadStopped { pid, tid } => recording.note_stop(pid, tid),
            Event::BeatRefused { thread } => recording.get(thread.key).lacks_beat = true,

            Event::ImageBegan { pid, parent, time, command } => {
                self.processes.add(pid, parent, time, command);
            }
            Event::Mapped { space, epoch, map } => recording.space(space).set(epoch, map),
            Event::EpochsPassed { space, before } => recording.space(space).forget_before(before),
            Event::ImageEnded { space } => {
                recording.spaces.remove(&space);
                self.runtimes.end_image(space);
            }

            Event::Sample { thread, tick, stack } => self.add_sample(thread, tick, stack),
            Event::Counted(sample) => {
                if !recording.modules.is_replayed {
                    recording.note_rights(sample.thread.pid);
                }
                recording.ticks += 1;
                self.counted.add(sample, recording);
            }
            Event::Clocked { thread, time, cpu, user, kernel } => {
                recording.note_rights(thread.pid);
                let (node, _) = counted::stack_of(user, kernel, recording);
                recording.add_sample(thread.key, &Tick::alone(time, cpu), (node, false));
            }
            Event::Stackless { thread, time, cpu, label, kind } => {
                let node = recording.stacks.push_label(None, label, kind);
                recording.get(thread.key).account.charge(node, time, cpu);
            }
            Event::Muted { thread, cpu } => recording.add_muted_time(thread.key, cpu),
            Event::Unsampled { pid, tid, cpu } => recording.add_unsampled_time(pid, tid, cpu),

            Event::Blocked(blocked) => self.read_wait(blocked),
            Event::StillBlocked { thread, time } => {
                recording.get(thread.key).account.still_blocked(time);
                self.locks.look(thread, time, recording);
            }
            Event::OffCore { thread, time, is_own_wait } => {
                recording.get(thread.key).account.note_look(time, is_own_wait);
            }

            Event::Record { thread, record } if record.kind == HOLDING => {
                if let Some(address) = u64::take(&mut { record.payload }) {
                    self.locks.announce(thread.key, record.time, address);
                }
            }
            Event::Record { thread, record } => {
                recording.note_rights(thread.pid);
                self.runtimes.take_record(thread, record);
                self.spans.record(thread.key, record, &recording.pauses);
            }
            Event::Caller { thread, time, stack } => self.add_caller(thread, time, stack),
            Event::AgentRead { space, process } => {
                if let Some(space) = recording.spaces.get(&space) {
                    self.runtimes.inform_agent(process, space, &recording.modules);
                }
            }
            Event::Calls(table) => self.calls.add(&table, recording),

            Event::Allocated { thread, time, change, stack } => {
                self.add_allocation(thread, time, change, stack);
            }
            Event::HeapChanged { pid, time, change } => self.change_heap(pid, time, change),
            Event::WithoutAgent { pid, time, name } => {
                self.heap.iter_mut().for_each(|it| it.lose_agent(pid, time, name))
            }
            Event::FreeLost { time } => {
                self.heap.iter_mut().for_each(|it| it.lose_frees(None, time))
            }
            Event::HeapEnded { pid, alive } => {
                self.heap.iter_mut().for_each(|it| it.end_image(pid, alive))
            }
            Event::ReadUntil { time } => self.heap.iter_mut().for_each(|it| it.settle(time)),
            Event::ResidentSize { pid, time, bytes } => self.resident_sizes.add(pid, time, bytes),

            Event::TraceeStarted { pid, tid, name } => self.io.start_thread(pid, tid, name),
            Event::TraceeNamed { tid, name } => self.io.rename_thread(tid, name),
            Event::TraceeGone { tid } => self.io.end_thread(tid),
            Event::TraceeRecord { pid, tid, record } => {
                self.runtimes.take_record(ThreadRef { pid, tid, key: ThreadKey::TRACEE }, record);
            }
            Event::Io { pid, tid, call, stack } => self.add_io_call((pid, tid), &call, stack),

            Event::Lost { sampler, samples } => {
                recording.lost = recording.lost.saturating_add(samples);
                if sampler == Sampler::Tracer && samples > 0 {
                    for thread in recording.threads.values_mut() {
                        thread.has_gap |= thread.is_sampled_by_tracer;
                    }
                }
            }
            Event::Untraced => recording.has_untraced = true,
            Event::Warning(warning) => recording.add_warning(warning),
        }
    }

    fn watched_threads(&mut self) -> Vec<ThreadRef> {
        let Recording { watched, threads, .. } = &mut self.recording;
        watched.retain(|thread| threads[&thread.key].watch.is_some());
        watched.clone()
    }

    fn watch(&mut self, thread: ThreadRef) -> Option<&mut WaitState> {
        self.recording.get(thread.key).watch.as_mut()
    }
}
