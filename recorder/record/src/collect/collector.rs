//! The one consumer of events.

use stackglass_analysis::model::{CUT_STACK, FunctionKind, Mode, STOPPED};
use stackglass_ring::Header;

use super::calls::Calls;
use super::counted::CountedSamples;
use super::io_log::Log;
use super::recording::Recording;
use super::spans::Spans;
use super::stacks::Node;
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
use crate::watch::Watch;
use crate::{Options, now};

#[derive(Default)]
pub struct Collector {
    pub recording: Recording,
    pub runtimes: Runtimes,
    pub counted: CountedSamples,
    calls: Calls,
    io: Log,
    spans: Spans,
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
}

impl Collector {
    /// Tells the agents, before any has started, what they are to record.
    pub fn new(options: &Options, header: &Header) -> Self {
        Self {
            recording: Recording::new(options.period(), options.mode == Mode::Wall, options.io),
            runtimes: Runtimes::new(options, header),
            spans: Spans::new(options.requests, header),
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
        let native = self.recording.unwind(stack, previous);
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
        let (stack, frames) = match stack {
            Some(raw) => {
                let (id, previous) = (raw.space, &mut PreviousStack::default());
                let stack = self.recording.unwind(raw, previous);
                let frames = self.recording.unwinder.frames(previous, stack.is_cut);
                let Recording { spaces, modules, .. } = &mut self.recording;
                let space = spaces.get_mut(&id).expect("unwinding has added it");
                let mut blocked = BlockedThread { thread, call, frames: &frames, space, modules };
                if let Some(better) = self.runtimes.read_blocked(&mut blocked)
                    && name != STOPPED
                {
                    name = better.into();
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
            self.new_waits.push(NewWait { thread, time, clocks, stack, frames, name });
        }
    }

    pub fn has_new_waits(&self) -> bool {
        !self.new_waits.is_empty()
    }

    /// Accounts for the waits that were found. Read the rings first, since they may hold the samples
    /// that came before a wait, and an interpreter's stack in it.
    pub fn add_new_waits(&mut self) {
        let Recording { stacks, modules, threads, .. } = &mut self.recording;
        for NewWait { thread, time, clocks, stack, frames, name } in self.new_waits.drain(..) {
            let moment =
                if name == STOPPED { Moment::Stopped(time) } else { Moment::Blocked(time) };
            let native = (&stack, &(|| frames.clone()) as _);
            let stack = self.runtimes.interleave((thread, moment), native, modules, stacks);
            let leaf = stacks.push_label(Some(stack), &name, FunctionKind::Wait);
            let account = &mut threads.get_mut(&thread.key).expect(KNOWN).account;
            account.block(stacks, time, clocks.cpu, clocks.delay, Wait { stack, leaf });
        }
    }

    /// Adds all but the samples of time. The profile ends at `end`.
    pub fn add_to(&self, assembler: &mut ProfileAssembler, end: u64) {
        self.runtimes.add_to(assembler);
        self.spans.add_to(assembler, &self.recording, end);
        self.calls.add_to(assembler);
        self.io.add_to(assembler);
    }

    /// Drops what has been saved. Every [`Node`] is then void.
    pub fn forget(&mut self) {
        self.recording.forget();
        self.runtimes.forget();
        self.spans.forget(&self.recording);
        self.calls = Calls::default();
        self.counted = CountedSamples::default();
        self.io.forget();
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
            | Event::Record { thread, .. }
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

            Event::Mapped { space, epoch, map } => recording.space(space).set(epoch, map),
            Event::EpochsPassed { space, before } => recording.space(space).forget_before(before),
            Event::ImageEnded { space } => {
                recording.spaces.remove(&space);
                self.runtimes.end_image(space);
            }

            Event::Sample { thread, tick, stack } => self.add_sample(thread, tick, stack),
            Event::Counted(sample) => self.counted.add(sample, recording),
            Event::Muted { thread, cpu } => recording.add_muted_time(thread.key, cpu),
            Event::Unsampled { pid, tid, cpu } => recording.add_unsampled_time(pid, tid, cpu),

            Event::Blocked(blocked) => self.read_wait(blocked),
            Event::StillBlocked { thread, time } => {
                recording.get(thread.key).account.still_blocked(time);
            }
            Event::OffCore { thread, time, is_own_wait } => {
                recording.get(thread.key).account.note_look(time, is_own_wait);
            }

            Event::Record { thread, record } => {
                recording.note_rights(thread.pid);
                self.runtimes.take_record(thread, record);
                self.spans.record(thread, record, &recording.pauses);
            }
            Event::AgentRead { space, process } => {
                if let Some(space) = recording.spaces.get(&space) {
                    self.runtimes.inform_agent(process, space, &recording.modules);
                }
            }
            Event::Calls(table) => self.calls.add(&table, recording),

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

    fn watch(&mut self, thread: ThreadRef) -> Option<&mut Watch> {
        self.recording.get(thread.key).watch.as_mut()
    }
}
