//! Feeds what the tracer sees to the same unwinder and ledgers as the agents' samples.

use std::fs::File;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rustc_hash::{FxHashMap, FxHashSet};
use stackglass_analysis::model::FunctionKind;
use stackglass_analysis::words::counted;

use super::launch::Backend;
use super::ledger::{PROCESS_START, Tick};
use super::procfs::{Stat, thread_file};
use super::rows::Origin;
use super::slot_table::SlotTable;
use super::space::Process;
use super::tracer::{Event, Settings, Tracer, WATCHES_FOR, refusal};
use super::{Guests, Options, Recording, ThreadKey, now};

/// A tracer that keeps dying, as by a seccomp filter, is replaced this often.
const MOST_REPLACEMENTS: u32 = 3;

pub struct Traced {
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
    processes: FxHashMap<u32, Process>,
    /// The threads that the tracer samples, by id.
    sampled: FxHashMap<u32, Sampled>,
    has_perf_events: bool,
    lost_calls: u64,
}

struct Sampled {
    pid: u32,
    key: ThreadKey,
    has_gap: bool,
}

impl Traced {
    /// With `beat_locator`, the tracer chooses when the agents in that shared memory take samples.
    pub fn new(
        options: &Options,
        has_perf_events: bool,
        beat_locator: Option<String>,
    ) -> Result<Self> {
        let mut traced = Self {
            settings: Settings { io: options.io, interval: options.period(), beat_locator },
            tracer: None,
            threads: Threads { has_perf_events, ..Threads::default() },
            is_filtered: false,
            orphans: None,
            deaths: 0,
            checked: Instant::now(),
        };
        if traced.settings.beat_locator.is_some() {
            traced.tracer()?;
        }
        Ok(traced)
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

    /// Samples a process of the recorded program that has no agent.
    pub fn take_on(&mut self, pid: u32, table: &SlotTable, recording: &mut Recording) {
        self.trace_proved((pid, pid), table, recording, |tracer| tracer.attach(pid));
    }

    /// Samples the next process that a thread of the recorded program starts.
    pub fn await_child(
        &mut self,
        pid: u32,
        tid: u32,
        table: &SlotTable,
        recording: &mut Recording,
    ) {
        self.trace_proved((pid, tid), table, recording, |tracer| tracer.await_child(pid, tid));
    }

    fn trace_proved(
        &mut self,
        (pid, tid): (u32, u32),
        table: &SlotTable,
        recording: &mut Recording,
        trace: impl FnOnce(&mut Tracer) -> Result<()>,
    ) {
        let attached = match table.is_recorded(pid, tid) {
            true => self.tracer().and_then(trace),
            false => Err(anyhow!("it could not be shown to be part of the recorded program")),
        };
        if let Err(error) = attached
            && super::is_running(pid)
        {
            recording.has_untraced = true;
            let error = format!("{error:#}");
            let cause = error.split_once(": ").map_or(&*error, |(_, cause)| cause);
            recording.warn(
                "A program that the agent cannot be loaded into was not recorded.",
                format!("Tracing it failed: {cause}."),
            );
        }
    }

    pub fn processes(&mut self) -> impl Iterator<Item = &mut Process> {
        self.threads.processes.values_mut()
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.threads
            .sampled
            .values()
            .map(|thread| thread.pid)
            .chain(self.threads.processes.keys().copied())
            .chain(self.orphans.iter().flat_map(|(_, orphans)| orphans).map(|&(pid, _)| pid))
    }

    pub fn drain(&mut self, recording: &mut Recording, guests: &mut Guests) {
        const CHECK_EVERY: Duration = Duration::from_millis(100);
        if let Some(tracer) = &mut self.tracer {
            if self.checked.elapsed() >= CHECK_EVERY {
                self.checked = Instant::now();
                tracer.keep_running();
            }
            if !tracer.drain(|event| self.threads.take(event, recording, guests)) {
                self.on_death(recording);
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

    fn on_death(&mut self, recording: &mut Recording) {
        let pids: FxHashSet<u32> = self.pids().collect();
        self.threads.end_all(recording);
        self.tracer = None;
        self.deaths += 1;
        recording.has_untraced = true;
        if self.is_filtered {
            recording.warn(
                "The tracer (glass-tracer) was killed, so the program was killed too: under --io, its \
                 file and network calls would all have failed.",
                "Find what killed the tracer, such as a lack of memory. With --pid, a program outlives it.",
            );
        } else if self.deaths <= MOST_REPLACEMENTS {
            let with_proof = |pid| Some((pid, thread_file(pid, pid, "stat")?));
            self.orphans =
                Some((Instant::now(), pids.into_iter().filter_map(with_proof).collect()));
            recording.warn(
                "The tracer (glass-tracer) was killed. What it samples was not recorded until another \
                 took over, a quarter of a second later.",
                "",
            );
        } else {
            recording.warn(
                "The tracer (glass-tracer) was killed again and again, and was given up.",
                "",
            );
        }
    }

    /// Warns of the calls that have been dropped since this was last called.
    pub fn warn_of_lost_calls(&mut self, recording: &mut Recording) {
        if let lost @ 1.. = std::mem::take(&mut self.threads.lost_calls) {
            recording.warn(
                format!(
                    "The I/O counts are too low: {} were not recorded, because the recorder was stopped \
                     or far behind.",
                    counted(lost as f64, "call")
                ),
                "",
            );
        }
    }

    pub fn finish(&mut self, recording: &mut Recording, guests: &mut Guests) {
        if let Some(tracer) = &mut self.tracer {
            tracer.finish(|event| self.threads.take(event, recording, guests));
        }
        self.threads.end_all(recording);
    }
}

impl Sampled {
    fn end(&self, recording: &mut Recording, time: u64, cpu: Option<u64>) {
        recording.close_thread(self.key, time, cpu.filter(|_| !self.has_gap), None);
        recording.drop_thread(self.key);
    }
}

impl Threads {
    fn end_all(&mut self, recording: &mut Recording) {
        for (_, thread) in self.sampled.drain() {
            thread.end(recording, now(), None);
        }
        self.processes.clear();
    }

    fn take(&mut self, event: Event, recording: &mut Recording, guests: &mut Guests) {
        match event {
            Event::Thread { pid, tid, name, time, sampled, cpu } => {
                guests.io.start_thread(pid, tid, name);
                if let Some(earlier) = self.sampled.remove(&tid) {
                    earlier.end(recording, time, Some(cpu));
                }
                if sampled {
                    if pid == tid {
                        recording.forget_process(pid);
                    }
                    let key = recording.start_thread(pid, tid, name.into(), time, cpu);
                    recording.get(key).ledger.expect_stops();
                    self.sampled.insert(tid, Sampled { pid, key, has_gap: recording.is_paused });
                }
            }
            Event::Exit { tid, time, cpu, name } => {
                guests.io.rename_thread(tid, name);
                if let Some(thread) = self.sampled.remove(&tid) {
                    recording.rename_thread(thread.key, name.into());
                    thread.end(recording, time, Some(cpu));
                }
            }
            Event::Gone { tid, time } => {
                guests.io.end_thread(tid);
                self.sampled.remove(&tid).inspect(|thread| thread.end(recording, time, None));
                self.processes.remove(&tid);
            }
            Event::Stopped { pid, tid } => recording.note_stop(pid, tid),
            Event::Maps { pid, text } => self.process(pid).set(0, text, 0),
            Event::Sample { pid, tid, time, cpu, timer, stack } => {
                let Some(thread) = self.sampled.get_mut(&tid) else { return };
                // A traced program can load the agent, and must not be counted twice.
                if let Some(joined) =
                    recording.taken_over(thread.key).filter(|&joined| joined < time)
                {
                    self.sampled.remove(&tid).inspect(|thread| thread.end(recording, joined, None));
                    return;
                }
                let is_after_gap = std::mem::replace(&mut thread.has_gap, recording.is_paused);
                if !recording.is_paused {
                    let period = if self.has_perf_events { recording.period } else { 0 };
                    let tick = Tick {
                        time,
                        cpu,
                        period,
                        skipped: 0,
                        is_timer: timer,
                        origin: Origin::Final,
                        is_after_gap,
                    };
                    let key = thread.key;
                    recording.note_rights(pid);
                    let stack = recording.unwind_traced(self.process(pid), &stack);
                    recording.add_sample(key, &tick, stack, None);
                }
            }
            Event::Io { pid, tid, call, stack } => {
                let whole = call.start..call.start + call.duration;
                let Some(recorded) = recording.pauses.recorded_part(whole) else { return };
                recording.note_rights(pid);
                let node = match stack.is_launch() {
                    true => recording.stacks.push_label(None, PROCESS_START, FunctionKind::Runtime),
                    false => recording.unwind_traced(self.process(pid), &stack).node,
                };
                guests.io.add(tid, &call, recorded, node);
                recording.ticks += 1;
            }
            Event::NotRecorded { text, remedy } => {
                recording.has_untraced = true;
                recording.warn(text, remedy);
            }
            Event::Lost { samples, calls } => {
                recording.lost += samples;
                self.lost_calls += calls;
                self.sampled.values_mut().for_each(|thread| thread.has_gap |= samples > 0);
            }
        }
    }

    fn process(&mut self, pid: u32) -> &mut Process {
        self.processes.entry(pid).or_insert_with(|| Process::new(pid))
    }
}
