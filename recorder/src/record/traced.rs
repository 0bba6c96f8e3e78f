//! Feeds what the tracer sees to the same unwinder and ledgers as the agents' samples.

use std::process::Command;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::ledger::Tick;
use super::tracer::{Event, Settings, Tracer};
use super::{Guests, Options, Recording, ThreadKey, now};

pub struct Traced {
    settings: Settings,
    /// Started when it is first needed.
    tracer: Option<Tracer>,
    threads: Threads,
}

/// The threads that the tracer samples, by id.
#[derive(Default)]
struct Threads {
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
        let settings = Settings { io: false, interval: options.period() };
        Self { settings, tracer: None, threads: Threads { has_perf_events, ..Threads::default() } }
    }

    fn tracer(&mut self) -> Result<&mut Tracer> {
        let tracer = self.tracer.take().map_or_else(|| Tracer::start(self.settings), Ok)?;
        Ok(self.tracer.insert(tracer))
    }

    pub fn prepare(&mut self, command: &mut Command, has_no_agent: bool) -> Result<()> {
        if has_no_agent || self.settings.io {
            self.tracer()?.prepare(command);
        }
        Ok(())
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
        self.threads.sampled.values().map(|thread| thread.pid)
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
    fn take(&mut self, event: Event, recording: &mut Recording, _guests: &mut Guests) {
        match event {
            Event::Thread { pid, tid, name, sampled, cpu } => {
                if let Some(earlier) = self.sampled.remove(&tid) {
                    earlier.end(recording, now(), Some(cpu));
                }
                if sampled {
                    let key = recording.start_thread(pid, tid, name.into(), now(), cpu);
                    self.sampled.insert(tid, Sampled { pid, key, has_gap: recording.is_paused });
                }
            }
            Event::Exit { pid, tid, time, cpu, name } => {
                if let Some(thread) = self.sampled.remove(&tid) {
                    recording.rename_thread(thread.key, name.into());
                    thread.end(recording, time, Some(cpu));
                    if self.sampled.values().all(|other| other.pid != pid) {
                        recording.forget_process(pid);
                    }
                }
            }
            Event::Exec { .. } => {}
            Event::Maps { pid, text } => recording.set_maps(pid, text),
            Event::Sample { pid, tid, time, cpu, timer, stack } => {
                let Some(thread) = self.sampled.get_mut(&tid) else { return };
                let is_after_gap = std::mem::replace(&mut thread.has_gap, recording.is_paused);
                if !recording.is_paused {
                    let period = if self.has_perf_events { recording.period } else { 0 };
                    let tick =
                        Tick { time, cpu, period, skipped: 0, is_timer: timer, is_after_gap };
                    let stack = recording.unwind(
                        pid,
                        tid,
                        &stack.registers.into(),
                        stack.start,
                        stack.bytes,
                    );
                    recording.add_sample(thread.key, &tick, stack, None);
                }
            }
            Event::Io { .. } => {}
            Event::Warning { text, remedy } => recording.warn(text, remedy),
        }
    }
}
