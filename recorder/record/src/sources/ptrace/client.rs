//! Starts the tracer, replaces it if it dies, and turns what it reports into events.

use std::fs::File;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rustc_hash::{FxHashMap, FxHashSet};
use stackglass_analysis::words::counted;
use stackglass_ring::Record;
use stackglass_ring::arch::Registers;

use super::tracer::{Event as Report, Settings, Tracer, WATCHES_FOR, agent_libraries, refusal};
use crate::event::{
    Event, EventSink, Origin, RawStack, Sampler, SpaceId, StackStart, ThreadRef, ThreadStart, Tick,
};
use crate::procfs::{Stat, descendants, is_running, thread_file};
use crate::program::launch::Backend;
use crate::sources::agent::slot_table::SlotTable;
use crate::unwind::Memory;
use crate::unwind::address_space::{AddressSpace, MemoryMap};
use crate::{Options, now};

/// A tracer that keeps dying, as by a seccomp filter, is replaced this often.
const MOST_REPLACEMENTS: u32 = 3;

pub struct TracerClient {
    settings: Settings,
    /// Started when it is first needed.
    tracer: Option<Tracer>,
    threads: Threads,
    /// The command was started with the seccomp filter, so it ends with the tracer.
    is_filtered: bool,
    /// When the tracer was found dead, and its processes, each with its `stat` file as proof of identity.
    orphans: Option<(Instant, Vec<(u32, File)>)>,
    deaths: u32,
    checked: Instant,
}

#[derive(Default)]
struct Threads {
    /// The processes whose maps the tracer has sent.
    processes: FxHashSet<u32>,
    /// The threads that the tracer samples, by id.
    sampled: FxHashMap<u32, ThreadRef>,
    /// That of the perf events which choose the moments of samples, or 0 if there are none.
    perf_period: u64,
    samples_time: bool,
    lost_calls: u64,
    /// The tracer has said that it has no more events.
    has_closed: bool,
}

impl TracerClient {
    /// With `beat_ring_path`, the tracer chooses when the agents in that shared memory take samples.
    pub fn new(
        options: &Options,
        has_perf_events: bool,
        beat_ring_path: Option<String>,
    ) -> Result<Self> {
        let mut client = Self {
            settings: Settings {
                io: options.io,
                agent_needs_libraries: agent_libraries::are_needed_by(options.agent),
                runtimes: options.runtimes,
                follows_children: options.children,
                interval: options.period(),
                beat_ring_path,
            },
            tracer: None,
            threads: Threads {
                perf_period: if has_perf_events { options.period() } else { 0 },
                samples_time: options.period() > 0,
                ..Threads::default()
            },
            is_filtered: false,
            orphans: None,
            deaths: 0,
            checked: Instant::now(),
        };
        if client.settings.beat_ring_path.is_some() {
            client.tracer()?;
        }
        Ok(client)
    }

    fn tracer(&mut self) -> Result<&mut Tracer> {
        let tracer = self.tracer.take().map_or_else(|| Tracer::start(&self.settings), Ok)?;
        Ok(self.tracer.insert(tracer))
    }

    /// Whether the tracer's death has ended the program.
    pub fn has_ended_program(&self) -> bool {
        self.is_filtered && self.deaths > 0
    }

    /// Whether the tracer has died, and there is no other.
    pub fn is_gone(&self) -> bool {
        self.deaths > 0 && self.tracer.is_none() && !self.is_filtered
    }

    pub fn spawn(&mut self, command: &mut Command, backend: Backend) -> Result<Child> {
        self.is_filtered = self.settings.io && backend != Backend::None;
        let is_traced = backend == Backend::Tracer || self.is_filtered;
        if is_traced {
            self.tracer()?.prepare(command);
        }
        command.spawn().map_err(|error| {
            let program = command.get_program().display();
            match error.raw_os_error() {
                Some(libc::EPERM) if is_traced => {
                    anyhow!("cannot trace {program}: {}", refusal(std::process::id(), &error))
                }
                _ => anyhow!("cannot run {program}: {error}"),
            }
        })
    }

    pub fn attach(&mut self, pid: u32) -> Result<()> {
        self.tracer()?.attach(pid)
    }

    /// Attaches to the present descendants of `roots`, which are traced. Later ones follow by themselves.
    pub fn attach_descendants(&mut self, roots: &[u32], sink: &mut dyn EventSink) {
        /// One that is not yet traced may start another, so the search is repeated.
        const MOST_SEARCHES: usize = 8;
        let (mut tried, mut refusals) = (FxHashSet::default(), Vec::new());
        for _ in 0..MOST_SEARCHES {
            let new: Vec<_> =
                descendants(roots).into_iter().filter(|&pid| tried.insert(pid)).collect();
            if new.is_empty() {
                break;
            }
            refusals.extend(
                new.into_iter()
                    .filter_map(|pid| self.attach(pid).err().filter(|_| is_running(pid))),
            );
        }
        if let Some(first) = refusals.first() {
            sink.take(Event::Untraced);
            let text = format!("Descendants that could not be recorded: {}.", refusals.len());
            sink.warn(&text, &format!("For example, {first:#}."));
        }
    }

    /// Attaches to the processes of another sampler. False if none can be traced, so that one goes on.
    pub fn take_over(&mut self, pids: impl Iterator<Item = u32>, sink: &mut dyn EventSink) -> bool {
        let (traced, refused): (Vec<u32>, Vec<u32>) =
            pids.partition(|&pid| self.attach(pid).is_ok());
        if !traced.is_empty() && refused.into_iter().any(is_running) {
            sink.take(Event::Untraced);
        }
        !traced.is_empty()
    }

    /// Samples a process of the recorded program that has no agent.
    pub fn take_on(&mut self, pid: u32, table: &SlotTable, sink: &mut dyn EventSink) {
        self.trace_proved((pid, pid), table, sink, |tracer| tracer.attach(pid));
    }

    /// Samples the next process that a thread of the recorded program starts.
    pub fn await_child(&mut self, pid: u32, tid: u32, table: &SlotTable, sink: &mut dyn EventSink) {
        self.trace_proved((pid, tid), table, sink, |tracer| tracer.await_child(pid, tid));
    }

    fn trace_proved(
        &mut self,
        (pid, tid): (u32, u32),
        table: &SlotTable,
        sink: &mut dyn EventSink,
        trace: impl FnOnce(&mut Tracer) -> Result<()>,
    ) {
        let attached = match table.is_recorded(pid, tid) {
            true => self.tracer().and_then(trace),
            false => Err(anyhow!("it could not be shown to be part of the recorded program")),
        };
        if let Err(error) = attached
            && is_running(pid)
        {
            sink.take(Event::Untraced);
            let error = format!("{error:#}");
            let cause = error.split_once(": ").map_or(&*error, |(_, cause)| cause);
            sink.warn(
                "A program that the agent cannot be loaded into was not recorded.",
                &format!("Tracing it failed: {cause}."),
            );
        }
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.threads
            .sampled
            .values()
            .map(|thread| thread.pid)
            .chain(self.threads.processes.iter().copied())
            .chain(self.orphans.iter().flat_map(|(_, orphans)| orphans).map(|&(pid, _)| pid))
    }

    pub fn drain(&mut self, sink: &mut dyn EventSink) {
        const CHECK_EVERY: Duration = Duration::from_millis(100);
        if let Some(tracer) = &mut self.tracer {
            if self.checked.elapsed() >= CHECK_EVERY {
                self.checked = Instant::now();
                tracer.keep_running();
            }
            if !tracer.drain(|event| self.threads.take(event, sink)) {
                self.on_death(sink);
            }
        }
        // The watchdog goes first, since it would not see a traced process as stopped.
        if let Some((_, orphans)) = self.orphans.take_if(|(died, _)| died.elapsed() > WATCHES_FOR) {
            let _ = self.tracer();
            for (pid, _) in orphans.iter().filter(|(_, stat)| Stat::read(stat).is_some()) {
                let _ = self.attach(*pid);
            }
        }
    }

    fn on_death(&mut self, sink: &mut dyn EventSink) {
        let pids: FxHashSet<u32> = self.pids().collect();
        self.threads.end_all(sink);
        self.tracer = None;
        self.deaths += 1;
        sink.take(Event::Untraced);
        if self.is_filtered {
            sink.warn(
                "The tracer (glass-tracer) was killed, so the program was killed too: under --io, its \
                 file and network calls would all have failed.",
                "Find what killed the tracer, such as a lack of memory. With --pid, a program outlives it.",
            );
        } else if self.deaths <= MOST_REPLACEMENTS {
            let with_proof = |pid| Some((pid, thread_file(pid, pid, "stat")?));
            self.orphans =
                Some((Instant::now(), pids.into_iter().filter_map(with_proof).collect()));
            sink.warn(
                "The tracer (glass-tracer) was killed. What it samples was not recorded until another \
                 took over, a quarter of a second later.",
                "",
            );
        } else {
            sink.warn(
                "The tracer (glass-tracer) was killed again and again, and was given up.",
                "",
            );
        }
    }

    /// Warns of the calls that have been dropped since this was last called.
    pub fn warn_of_lost_calls(&mut self, sink: &mut dyn EventSink) {
        if let lost @ 1.. = std::mem::take(&mut self.threads.lost_calls) {
            sink.warn(
                &format!(
"The I/O counts are too low: {} were not recorded, because the recorder was stopped \
                     or far behind.",
                    counted(lost as f64, "call")
                ),
                "",
            );
        }
    }

    pub fn finish(&mut self, sink: &mut dyn EventSink) {
        if let Some(tracer) = &mut self.tracer {
            tracer.finish(|event| self.threads.take(event, sink));
            // The end of a program that died with its tracer may be seen first.
            if self.is_filtered && !self.threads.has_closed {
                self.on_death(sink);
            }
        }
        self.threads.end_all(sink);
    }
}

impl Threads {
    fn end_all(&mut self, sink: &mut dyn EventSink) {
        for (_, thread) in self.sampled.drain() {
            sink.take(Event::ThreadGone { thread, time: now() });
        }
        for pid in self.processes.drain() {
            sink.take(Event::ImageEnded { space: space_of(pid) });
        }
    }

    fn end(&mut self, tid: u32, time: u64, cpu: Option<u64>, sink: &mut dyn EventSink) {
        if let Some(thread) = self.sampled.remove(&tid) {
            sink.take(Event::ThreadEnding { thread, time, cpu, routine: None });
            sink.take(Event::ThreadGone { thread, time });
        }
    }

    fn take(&mut self, report: Report, sink: &mut dyn EventSink) {
        match report {
            Report::Thread { pid, tid, name, time, sampled, cpu } => {
                sink.take(Event::TraceeStarted { pid, tid, name });
                self.end(tid, time, Some(cpu), sink);
                if pid == tid {
                    sink.take(Event::ImageEnded { space: space_of(pid) });
                }
                if sampled && !self.samples_time {
                    sink.take(Event::WithoutAgent {
                        pid,
                        time,
                        name: (pid == tid).then_some(name),
                    });
                } else if sampled {
                    if pid == tid {
                        let space = SpaceId { pid, sampler: Sampler::Agent };
                        sink.take(Event::ImageEnded { space });
                    }
                    let (process, sampler) = (None, Sampler::Tracer);
                    let start =
                        ThreadStart { pid, tid, name, process, sampler, time, cpu, startup: 0 };
                    self.sampled.insert(tid, sink.start_thread(start));
                }
            }
            Report::Exit { tid, time, cpu, name } => {
                sink.take(Event::TraceeNamed { tid, name });
                if let Some(&thread) = self.sampled.get(&tid) {
                    sink.take(Event::ThreadNamed { thread, name });
                }
                self.end(tid, time, Some(cpu), sink);
            }
            Report::Gone { tid, time } => {
                sink.take(Event::TraceeGone { tid });
                self.end(tid, time, None, sink);
                if self.processes.remove(&tid) {
                    sink.take(Event::ImageEnded { space: space_of(tid) });
                }
            }
            Report::Image { pid, parent, time, command } => {
                sink.take(Event::ImageBegan { pid, parent, time, command });
            }
            Report::Stopped { pid, tid } => sink.take(Event::ThreadStopped { pid, tid }),
            Report::Maps { pid, text } => {
                self.processes.insert(pid);
                // It replaces any that the recorder has read, since it is in order with the stacks.
                let map = MemoryMap::parse(text, now());
                sink.take(Event::Mapped { space: space_of(pid), epoch: 0, map });
            }
            Report::Sample { pid, tid, time, cpu, timer, stack } => {
                let Some(&thread) = self.sampled.get(&tid) else { return };
                let tick = Tick {
                    time,
                    cpu,
                    period: self.perf_period,
                    skipped: 0,
                    is_timer: timer,
                    origin: Origin::Final,
                    is_after_gap: false,
                };
                let (registers, memory) = (&stack.registers.into(), &mut &stack);
                let refresh = &|space: &mut AddressSpace| space.look_for_new_code(tid, time, true);
                let stack = raw_stack(pid, registers, memory, refresh);
                sink.take(Event::Sample { thread, tick, stack });
            }
            Report::Io { pid, tid, call, stack } if stack.is_launch() => {
                sink.take(Event::Io { pid, tid, call, stack: None });
            }
            Report::Io { pid, tid, call, stack } => {
                let time = call.start;
                let (registers, memory) = (&stack.registers.into(), &mut &stack);
                let refresh = &|space: &mut AddressSpace| space.look_for_new_code(tid, time, true);
                let stack = Some(raw_stack(pid, registers, memory, refresh));
                sink.take(Event::Io { pid, tid, call, stack });
            }
            Report::Record { pid, tid, kind, time, payload } => {
                sink.take(Event::TraceeRecord {
                    pid,
                    tid,
                    record: &Record { kind, time, payload },
                });
            }
            Report::Closed => self.has_closed = true,
            Report::NotRecorded { text, remedy } => {
                sink.take(Event::Untraced);
                sink.warn(text, remedy);
            }
            Report::Lost { samples, calls } => {
                sink.take(Event::Lost { sampler: Sampler::Tracer, samples });
                self.lost_calls += calls;
            }
        }
    }
}

fn space_of(pid: u32) -> SpaceId {
    SpaceId { pid, sampler: Sampler::Tracer }
}

/// The tracer sends the map before a stack whose innermost frame needs it. It does not unwind, so it
/// cannot tell when a caller is in new code.
fn raw_stack<'a>(
    pid: u32,
    registers: &'a Registers,
    memory: &'a mut dyn Memory,
    refresh: &'a dyn Fn(&mut AddressSpace),
) -> RawStack<'a> {
    let (space, start) = (space_of(pid), StackStart::Running(registers));
    RawStack { space, epoch: None, start, memory, refresh }
}
