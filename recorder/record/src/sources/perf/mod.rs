//! The sampler that reads perf's buffers. The kernel copies the registers and the top of the stack,
//! so the program gets no signal and is never stopped.

mod buffer;
pub mod choice;
mod clocks;
mod events;
mod open;
mod reader;
mod records;
mod refusal;
mod stack_copy;
mod tasks;
mod warnings;

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustc_hash::FxHashSet;
use stackglass_analysis::model::{Metric, Unit};

use crate::event::EventSink;
use crate::symbols::KernelSymbols;
use crate::{Options, now, procfs};
use events::Counter;
use open::{Attributes, Core, PerfEvent, Rate, Subject};
use reader::{BufferReader, Buffers};
use refusal::Reach;
use tasks::{Settings, Tasks};

/// A record reaches its buffer a moment after its time, so the latest wait for the next turn.
const LATENESS: u64 = 1_000_000;

pub struct PerfSampler {
    cores: Vec<Core>,
    changes: Attributes,
    /// For each counter.
    samples: Vec<Attributes>,
    /// Each with an index into the counters, or `None` if it reports changes.
    events: Vec<(Option<usize>, PerfEvent)>,
    reader: BufferReader,
    tasks: Tasks,
    room_for_stack: u32,
    /// The system does not allow samples in the kernel, though they were wanted.
    is_kernel_hidden: bool,
    /// It was chosen in place of the tracer, which takes over if it would see more.
    may_hand_over: bool,
}

impl PerfSampler {
    /// Fails with the cause, if the system refuses any of what `options` ask for.
    fn new(options: &Options, is_whole_machine: bool) -> Result<Self> {
        let cores = open::cores().context("cannot list the cores; check that /sys is mounted")?;
        let (mut counters, rate) = match &options.events[..] {
            [] => (vec![Counter::clock(is_whole_machine)], Rate::Period(options.period())),
            names => (named_counters(names, options)?, Rate::Frequency(options.frequency)),
        };
        let mut is_kernel_hidden = false;
        for counter in &mut counters {
            let reach = match counter.is_only_in_kernel() || options.kernel {
                _ if is_whole_machine => Reach::Machine,
                true => Reach::Kernel,
                false => Reach::OwnCode,
            };
            is_kernel_hidden |= fit_to_system(counter, rate, reach, &cores)?;
        }
        let kernel = options.kernel.then(KernelSymbols::of_running_kernel);
        let kernel = kernel.map(|it| it.context(refusal::HIDDEN_KERNEL_SYMBOLS)).transpose()?;
        let buffers =
            Buffers::new(&cores).map_err(|error| match reader::is_lack_of_memory(&error) {
                true => anyhow!(refusal::LOCKED_MEMORY),
                false => anyhow!(refusal::of_event(&error, &Counter::dummy(), Reach::OwnCode)),
            })?;
        let (room_for_stack, period) = (buffers.room_for_stack(), options.period());
        let sampling =
            |counter| Attributes::of_samples(counter, rate, room_for_stack, options.kernel);
        let samples: Vec<_> =
            counters.iter().map(sampling).map(|it| it.with_children(options.children)).collect();
        let changes = Attributes::of_changes(period != 0).with_children(options.children);
        let looks_for_runtimes = options.runtimes && !is_whole_machine;
        Ok(Self {
            reader: BufferReader::start(buffers, samples[0].layout(), changes.layout())?,
            tasks: Tasks::new(
                Settings {
                    counters,
                    period,
                    kernel,
                    looks_for_runtimes,
                    follows_children: options.children,
                    keeps_commands: !is_whole_machine,
                },
                cores.len(),
            ),
            events: Vec::new(),
            may_hand_over: false,
            cores,
            changes,
            samples,
            room_for_stack,
            is_kernel_hidden,
        })
    }

    /// Opens every event for `subject`, on every core.
    fn follow(&mut self, subject: Subject) -> io::Result<()> {
        procfs::allow_most_descriptors();
        for (core, buffers) in self.cores.iter().zip(self.reader.buffers()) {
            let changes = self.changes.open(subject, core)?;
            changes.start_into(&buffers.changes.holder, subject)?;
            self.events.push((None, changes));
            for (counter, attributes) in self.samples.iter().enumerate() {
                let event = attributes.open(subject, core)?;
                if !procfs::may_keep(&event.0) {
                    return Err(io::Error::from_raw_os_error(libc::EMFILE));
                }
                let id = event.start_into(&buffers.samples.holder, subject)?;
                self.tasks.counter_of.insert(id, counter);
                self.events.push((Some(counter), event));
            }
        }
        Ok(())
    }

    /// The child waits before its `exec` until its events are open, and they start there.
    pub fn spawn(&mut self, command: &mut Command) -> Result<Child> {
        let (mut ours, theirs) = UnixStream::pair()?;
        let for_child = theirs.try_clone()?;
        let wait = move || {
            (&for_child).write_all(&std::process::id().to_ne_bytes())?;
            (&for_child).read_exact(&mut [0])
        };
        // SAFETY: the hook only makes system calls: it neither allocates nor locks.
        unsafe { command.pre_exec(wait) };
        let (child, followed) = std::thread::scope(|scope| {
            // `spawn` returns only after the `exec`.
            let opener = scope.spawn(move || {
                let mut pid = [0; 4];
                let pid = ours.read_exact(&mut pid).ok().map(|()| u32::from_ne_bytes(pid))?;
                let followed =
                    self.follow(Subject::Launched(pid)).and_then(|()| ours.write_all(&[0]));
                let _ = ours.shutdown(Shutdown::Both);
                followed.err().map(|error| refusal::of_process(&error, pid))
            });
            let child = command.spawn();
            let _ = theirs.shutdown(Shutdown::Both);
            (child, opener.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        if let Some(cause) = followed {
            bail!(cause);
        }
        child.map_err(|error| anyhow!("cannot run {}: {error}", command.get_program().display()))
    }

    /// Samples running processes and, if that is wanted, their descendants.
    pub fn attach(&mut self, roots: &[u32], sink: &mut dyn EventSink) -> Result<()> {
        /// One that has no events yet may start another.
        const SEARCHES: usize = 2;
        self.tasks.start = now();
        roots.iter().try_for_each(|&pid| self.attach_process(pid))?;
        let (mut tried, mut refusals) = (FxHashSet::default(), Vec::new());
        for _ in 0..if self.tasks.settings.follows_children { SEARCHES } else { 0 } {
            for pid in procfs::descendants(roots).into_iter().filter(|&pid| tried.insert(pid)) {
                match self.attach_process(pid) {
                    Err(error) if procfs::is_running(pid) && self.may_hand_over => {
                        return Err(error);
                    }
                    Err(error) if procfs::is_running(pid) => refusals.push(error),
                    _ => {}
                }
            }
        }
        if let Some(first) = refusals.first() {
            let text = format!("Descendants that could not be recorded: {}.", refusals.len());
            sink.warn(&text, &format!("For example, {first:#}."));
        }
        Ok(())
    }

    fn attach_process(&mut self, pid: u32) -> Result<()> {
        /// A thread that has no events yet may start another, which then inherits none.
        const ROUNDS: usize = 3;
        let (mut followed, opened_before) = (FxHashSet::default(), self.events.len());
        for _ in 0..ROUNDS {
            for tid in procfs::threads(pid).into_iter().filter(|&tid| followed.insert(tid)) {
                match self.follow(Subject::Thread(tid)) {
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                    result => result.map_err(|error| anyhow!(refusal::of_process(&error, pid)))?,
                }
            }
        }
        ensure!(self.events.len() > opened_before, "process {pid} has ended");
        self.tasks.add_running(pid);
        Ok(())
    }

    pub fn follow_machine(&mut self) -> Result<()> {
        self.follow(Subject::Machine).map_err(|error| {
            anyhow!(refusal::of_event(&error, &self.tasks.settings.counters[0], Reach::Machine))
        })?;
        procfs::processes().for_each(|pid| self.tasks.add_running(pid));
        self.tasks.start = now();
        Ok(())
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.tasks.pids()
    }

    /// The count and the running time of a counter, or of the events that report changes.
    fn totals(&self, counter: Option<usize>) -> [u64; 2] {
        let events = self.events.iter().filter(|it| it.0 == counter).map(|it| it.1.totals());
        events.fold([0; 2], |sum, totals| [sum[0] + totals[0], sum[1] + totals[1]])
    }

    /// A metric for each event, with how much of the kernel's count no sample stands for. With
    /// `is_last`, the next profile starts from there.
    pub fn counted_metrics(&mut self, is_last: bool) -> Vec<(Metric, u64)> {
        let count = self.samples.len();
        let metric = |index: usize| {
            let unsampled = self.totals(Some(index))[0].saturating_sub(self.tasks.sampled[index]);
            self.tasks.sampled[index] += if is_last { unsampled } else { 0 };
            let counter = &self.tasks.settings.counters[index];
            let unit = if counter.is_clock() { Unit::Nanoseconds } else { Unit::Count };
            (Metric { name: counter.name.clone(), unit }, unsampled)
        };
        (0..count).map(metric).collect()
    }

    pub fn drain(&mut self, is_paused: bool, sink: &mut dyn EventSink) {
        self.drain_until(now().saturating_sub(LATENESS), is_paused, sink);
    }

    fn drain_until(&mut self, time: u64, is_paused: bool, sink: &mut dyn EventSink) {
        self.tasks.clocks.is_paused = is_paused;
        for record in self.reader.take_until(time) {
            self.tasks.take(record, sink);
        }
        self.tasks.settle(time, sink);
    }

    /// Hands over the last records. Later ones are never read.
    pub fn finish(&mut self, is_paused: bool, sink: &mut dyn EventSink) {
        let time = now();
        self.drain_until(time, is_paused, sink);
        self.tasks.end_all(time, sink);
    }
}

fn named_counters(names: &[String], options: &Options) -> Result<Vec<Counter>> {
    const MOST_EVENTS: usize = 16;
    ensure!(names.len() <= MOST_EVENTS, "give at most {MOST_EVENTS} events");
    let most = procfs::kernel_setting("perf_event_max_sample_rate").unwrap_or(i64::MAX);
    ensure!(
        i64::from(options.frequency) <= most,
        "kernel.perf_event_max_sample_rate is {most}. Record with `-F {most}`, or run `sudo sysctl \
         kernel.perf_event_max_sample_rate={}`",
        options.frequency
    );
    let mut seen = FxHashSet::default();
    names.iter().filter(|&name| seen.insert(name)).map(|name| Counter::named(name)).collect()
}

/// Tries the counter out. Where the kernel is forbidden and `reach` does not need it, the counter is
/// left with user code alone, and the result is true.
fn fit_to_system(counter: &mut Counter, rate: Rate, reach: Reach, cores: &[Core]) -> Result<bool> {
    let subject = if matches!(reach, Reach::Machine) { Subject::Machine } else { Subject::Nobody };
    let try_out = |counter: &Counter| {
        let attributes = Attributes::of_samples(counter, rate, open::LARGEST_STACK, true);
        cores.iter().try_for_each(|core| attributes.open(subject, core).map(drop))
    };
    ensure!(
        counter.in_kernel || !counter.is_only_in_kernel(),
        "{} would count nothing, since that event happens only in the kernel. Leave out :u",
        counter.name
    );
    let mut outcome = try_out(counter);
    let is_hidden = matches!(reach, Reach::OwnCode)
        && counter.in_kernel
        && outcome.as_ref().is_err_and(refusal::is_forbidden);
    if is_hidden {
        counter.in_kernel = false;
        outcome = try_out(counter);
    }
    outcome.map(|()| is_hidden).map_err(|error| anyhow!(refusal::of_event(&error, counter, reach)))
}
