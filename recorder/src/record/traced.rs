//! Feeds what the tracer sees to the same unwinder and ledgers as the agents' samples.

use std::process::{Child, Command};

use anyhow::{Result, anyhow};
use rustc_hash::FxHashMap;
use stackglass_analysis::model::FunctionKind;

use super::ledger::{PROCESS_START, Tick};
use super::space::Process;
use super::tracer::{Event, Settings, Tracer, refusal};
use super::{Guests, Options, Recording, ThreadKey, now};

pub struct Traced {
    settings: Settings,
    /// Started when it is first needed.
    tracer: Option<Tracer>,
    threads: Threads,
}

#[derive(Default)]
struct Threads {
    processes: FxHashMap<u32, Process>,
    /// The threads that the tracer samples, by id.
    sampled: FxHashMap<u32, Sampled>,
    has_perf_events: bool,
}

struct Sampled {
    pid: u32,
    key: ThreadKey,
    has_gap: bool,
}

impl Traced {
    pub fn new(options: &Options, has_perf_events: bool) -> Self {
        let settings = Settings { io: options.io, interval: options.period() };
        Self { settings, tracer: None, threads: Threads { has_perf_events, ..Threads::default() } }
    }

    fn tracer(&mut self) -> Result<&mut Tracer> {
        let tracer = self.tracer.take().map_or_else(|| Tracer::start(self.settings), Ok)?;
        Ok(self.tracer.insert(tracer))
    }

    pub fn spawn(&mut self, command: &mut Command, has_no_agent: bool) -> Result<Child> {
        let is_traced = has_no_agent || self.settings.io;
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
        self.tracer()?.attach(pid, true)
    }

    /// Samples a descendant that has no agent.
    pub fn take_on(&mut self, pid: u32, recording: &mut Recording) {
        if let Err(error) = self.attach(pid)
            && super::is_running(pid)
        {
            let error = format!("{error:#}");
            let cause = error.split_once(": ").map_or(&*error, |(_, cause)| cause);
            recording.warn(
                "A program that the agent cannot be loaded into was not recorded.",
                format!("Tracing it failed: {cause}."),
            );
        }
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.threads
            .sampled
            .values()
            .map(|thread| thread.pid)
            .chain(self.threads.processes.keys().copied())
    }

    pub fn drain(&mut self, recording: &mut Recording, guests: &mut Guests) {
        if let Some(tracer) = &mut self.tracer {
            tracer.drain(|event| self.threads.take(event, recording, guests));
        }
    }

    pub fn finish(&mut self, recording: &mut Recording, guests: &mut Guests) {
        if let Some(tracer) = &mut self.tracer {
            tracer.finish(|event| self.threads.take(event, recording, guests));
        }
        for (_, thread) in self.threads.sampled.drain() {
            thread.end(recording, now(), None);
        }
    }
}

impl Sampled {
    fn end(&self, recording: &mut Recording, time: u64, cpu: Option<u64>) {
        recording.close_thread(self.key, time, cpu.filter(|_| !self.has_gap), None);
        recording.drop_thread(self.key);
    }
}

impl Threads {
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
                self.sampled.remove(&tid).inspect(|thread| thread.end(recording, time, None));
                self.processes.remove(&tid);
            }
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
                    let tick =
                        Tick { time, cpu, period, skipped: 0, is_timer: timer, is_after_gap };
                    let key = thread.key;
                    let stack = recording.unwind_traced(self.process(pid), &stack);
                    recording.add_sample(key, &tick, stack, None);
                }
            }
            Event::Io { .. } if recording.is_paused => {}
            Event::Io { pid, tid, call, stack } => {
                let node = match stack.is_launch() {
                    true => recording.stacks.push_label(None, PROCESS_START, FunctionKind::Runtime),
                    false => recording.unwind_traced(self.process(pid), &stack).node,
                };
                guests.io.add(tid, &call, node);
                recording.ticks += 1;
            }
            Event::Warning { text, remedy } => recording.warn(text, remedy),
        }
    }

    fn process(&mut self, pid: u32) -> &mut Process {
        self.processes.entry(pid).or_insert_with(|| Process::new(pid))
    }
}
