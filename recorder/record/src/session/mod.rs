//! One recording, from its start to its profile.

use std::ffi::OsString;
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use stackglass_analysis::model::{Meta, Mode, Profile, base_name};
use stackglass_ring::{Header, settings};

use crate::assemble::{ProfileAssembler, SymbolCache, Unfinished, sampling_warnings};
use crate::collect::balance::Balance;
use crate::collect::collector::Collector;
use crate::collect::recording::Recording;
use crate::procfs::{self, is_running};
use crate::program::command::{Exit, RunningCommand};
use crate::program::launch::{self, Backend};
use crate::program::signals::{self, SignalSet};
use crate::program::stop_condition::StopCondition;
use crate::sources::agent::library::agent_library;
use crate::sources::agent::ring_file::RingFile;
use crate::sources::agent::ring_reader::RingReader;
use crate::sources::agent::untracked::UntrackedScanner;
use crate::sources::blocked::BlockedPoller;
use crate::sources::perf::{PerfSampler, choice};
use crate::sources::ptrace::client::TracerClient;
use crate::sources::resident::ResidentPoller;
use crate::{Options, now};

const FOREIGN_PROC: &str =
    "Nothing can be sampled here, since /proc is missing or is that of another pid namespace.";

pub enum Target {
    Command(Vec<OsString>),
    /// Running processes, to be traced.
    Pids(Vec<u32>),
    /// A running process whose agent will connect by the session's ring path.
    Agent(u32),
    /// Every process of the machine.
    All,
}

pub struct Finished {
    pub profile: Profile,
    pub exit: Exit,
    /// Which sampler took the samples, in words.
    pub sampler: Option<&'static str>,
}

pub struct Session {
    options: Options,
    command: Vec<String>,
    is_attached: bool,
    ring_path: String,
    agents: RingReader,
    tracer: TracerClient,
    perf: Option<PerfSampler>,
    /// The tracer has taken over from the perf sampler.
    has_handed_over: bool,
    is_whole_machine: bool,
    poller: BlockedPoller,
    resident: ResidentPoller,
    untracked: UntrackedScanner,
    balance: Balance,
    /// When the rings were last read.
    drained: u64,
    /// The last turn brought samples or new threads.
    was_active: bool,
    stop: StopCondition,
    collector: Collector,
    names: SymbolCache,
    /// When the present profile began, by `CLOCK_MONOTONIC` and by the calendar.
    start: (u64, SystemTime),
}

impl Session {
    /// Starts sampling, or waits to if `is_paused`. SIGUSR1 and SIGUSR2 go to a command, unless the
    /// caller `steers` with them.
    pub fn start(options: Options, target: Target, is_paused: bool, steers: bool) -> Result<Self> {
        ensure!(
            options.runtimes || options.mode != Mode::Object,
            "--mode object reads Ruby's stacks, so it cannot go with --no-runtimes"
        );
        let is_heap = options.mode == Mode::Heap;
        ensure!(
            !is_heap || matches!(target, Target::Command(_)),
            "--mode heap has to see a program's allocations from its start. Give a command, after `--`"
        );
        let (period, is_wall) = (options.period(), options.mode == Mode::Wall);
        let is_whole_machine = matches!(target, Target::All);
        let mut perf = choice::if_required(&options, is_whole_machine)?;
        let shared = RingFile::create(
            &agent_library(options.agent, options.requests),
            period,
            if is_wall { settings::WALL } else { 0 },
        )?;
        shared.header().paused.store(is_paused.into(), Relaxed);
        let agents = RingReader::new(shared, period, is_wall)?;
        let mut collector = Collector::new(&options, agents.shared.header());
        let has_perf_events = agents.perf_clocks.refusal.is_none();
        let uses_beat = procfs::is_ours()
            && !has_perf_events
            && !options.tick_only
            && !matches!(target, Target::Pids(_));
        if uses_beat {
            agents.shared.header().settings.fetch_or(settings::BEAT, Relaxed);
        }
        if is_heap || !options.tick_only && !procfs::has_harmless_timers() {
            agents.shared.header().settings.fetch_or(settings::NO_TIMERS, Relaxed);
        }
        let beat_ring_path = uses_beat.then(|| agents.shared.ring_path());
        let mut tracer = TracerClient::new(&options, has_perf_events, beat_ring_path)?;
        let start = (now() / 1000 * 1000, SystemTime::now());
        collector.heap.iter_mut().for_each(|heap| heap.begin_profile(start.0));
        let mut others = Vec::new();
        let (pid, child, command) = match target {
            Target::Command(words) => {
                let (mut command, backend) = match perf {
                    Some(_) => (launch::unchanged(&words)?, Backend::None),
                    None => launch::prepare(&words, &agents.shared)?,
                };
                ensure!(
                    !is_heap || backend == Backend::Agent,
                    "--mode heap cannot see the allocator of {}. It needs a program that is linked \
                     dynamically with glibc, is not written in Go and has no low `ulimit -v`",
                    words[0].display()
                );
                if backend == Backend::Tracer && launch::has_no_loader_for_agent(&command) {
                    perf = choice::instead_of_tracer(&options);
                }
                let spawn = |command: &mut _| match &mut perf {
                    Some(perf) => perf.spawn(command),
                    None => tracer.spawn(command, backend),
                };
                let child = RunningCommand::start(&mut command, spawn)?;
                (
                    child.pid,
                    Some(child),
                    words.iter().map(|it| it.to_string_lossy().into()).collect(),
                )
            }
            Target::Agent(pid) => {
                prepare_to_attach(&[pid])?;
                agents.shared.header().owner_pid.store(pid, Relaxed);
                (pid, None, command_of(pid))
            }
            Target::Pids(pids) => {
                prepare_to_attach(&pids)?;
                match &mut perf {
                    Some(perf) => perf.attach(&pids, &mut collector)?,
                    None => {
                        perf = choice::attach_instead_of_tracer(&options, &pids, &mut collector)
                    }
                }
                if perf.is_none() {
                    pids.iter().try_for_each(|&pid| tracer.attach(pid))?;
                }
                if perf.is_none() && options.children {
                    tracer.attach_descendants(&pids, &mut collector);
                }
                let (&pid, rest) = pids.split_first().context("give a process to record")?;
                others.extend(rest);
                (pid, None, command_of(pid))
            }
            Target::All => {
                signals::listen(false)?;
                perf.as_mut().map_or(Ok(()), PerfSampler::follow_machine)?;
                // No process ends such a recording.
                (std::process::id(), None, Vec::new())
            }
        };
        let passed_on = SignalSet(if steers { !signals::STEERING.0 } else { signals::ANY.0 });
        // Each thread takes a descriptor or two.
        procfs::allow_most_descriptors();
        let mut session = Self {
            is_attached: child.is_none(),
            ring_path: agents.shared.ring_path(),
            balance: Balance::new(pid, child.is_none()),
            stop: StopCondition::new(pid, child, passed_on, options.duration),
            poller: BlockedPoller::default(),
            resident: ResidentPoller::default(),
            untracked: UntrackedScanner::default(),
            drained: 0,
            was_active: false,
            names: SymbolCache::default(),
            options,
            command,
            agents,
            tracer,
            perf,
            has_handed_over: false,
            is_whole_machine,
            collector,
            start,
        };
        session.stop.others = others;
        session.follow_pause();
        session.collector.recording.pauses.begin_profile(start.0);
        session.collector.recording.note_rights(pid);
        Ok(session)
    }

    /// What an agent needs to join this session.
    pub fn ring_path(&self) -> &str {
        &self.ring_path
    }

    /// When the present profile began, by `CLOCK_MONOTONIC`.
    pub fn began(&self) -> u64 {
        self.start.0
    }

    fn header(&self) -> &Header {
        self.agents.shared.header()
    }

    pub fn is_paused(&self) -> bool {
        self.header().paused.load(Relaxed) != 0
    }

    pub fn set_paused(&mut self, is_paused: bool) {
        self.header().paused.store(is_paused.into(), Relaxed);
        self.follow_pause();
    }

    /// The program may have set the flag too.
    fn follow_pause(&mut self) {
        let (switches, is_paused) = (self.header().switches.load(Acquire), self.is_paused());
        if is_paused != self.collector.recording.is_paused {
            if is_paused {
                self.drain();
            }
            self.collector.recording.set_paused(is_paused);
        }
        if self.header().switches_followed.swap(switches, Relaxed) != switches {
            stackglass_ring::wake(&self.header().switches_followed);
        }
    }

    /// Ends the recording at the next turn, and leaves the program running.
    pub fn stop(&mut self) {
        self.stop.stop();
    }

    /// True once, when the command has been asked to end and is slow to. The recorder may be killed next.
    pub fn wants_early_save(&mut self) -> bool {
        self.stop.wants_early_save()
    }

    /// Waits a moment and gathers what has happened. Returns false once the recording is over.
    pub fn turn(&mut self) -> bool {
        const LONGEST_TURN: Duration = Duration::from_millis(10);
        let is_watching = self.collector.recording.is_wall && !self.collector.recording.is_paused;
        let period = Duration::from_nanos(self.collector.recording.period);
        let rest = Duration::from_nanos(self.poller.due.saturating_sub(now())).max(period);
        signals::sleep(match self.options.mode {
            _ if is_watching => rest.min(LONGEST_TURN),
            // Allocations can fill a ring in a few milliseconds.
            Mode::Heap if self.was_active => LONGEST_TURN / 20,
            Mode::Heap => LONGEST_TURN / 3,
            _ => LONGEST_TURN,
        });
        let activity = |recording: &Recording| (recording.ticks, recording.thread_count);
        let (has_ended, before) = (self.stop.poll(), activity(&self.collector.recording));
        self.follow_pause();
        if is_watching {
            self.poller.look(self.collector.recording.period, &mut self.collector);
        }
        // With a thousand sleeping threads, reading every ring in every period is the main cost.
        let is_due = self.collector.has_new_waits() || now() - self.drained > 3_000_000;
        if !is_watching || has_ended || is_due {
            self.drain();
        }
        self.was_active = activity(&self.collector.recording) != before;
        if self.was_active {
            self.poller.due = 0;
        }
        self.collector.locks.publish(self.agents.shared.header(), now());
        let pids = self
            .agents
            .pids()
            .chain(self.tracer.pids())
            .chain(self.perf.iter().flat_map(PerfSampler::pids));
        self.resident.look(pids, self.start.0, &mut self.collector);
        self.collector.recording.modules.observe_generated_code();
        // In a short run, reading symbols beside the program would be a noticeable part of it.
        if now() - self.start.0 > 1_000_000_000 {
            self.names.prepare(&self.collector.recording.modules);
        }
        let counts_time =
            !self.collector.recording.is_paused && self.collector.recording.period != 0;
        self.untracked.scan(&self.agents, &mut self.tracer, counts_time, &mut self.collector);
        match self.stop.exit() {
            Some(exit) => self.balance.on_exit(exit.cpu),
            None if !has_ended => {
                // An agent that joined a running process has a thread of its own.
                let own_threads = usize::from(self.header().owner_pid.load(Relaxed) != 0);
                self.balance.look(self.agents.threads(), &self.collector.recording, own_threads);
            }
            None => {}
        }
        let survivors = || {
            // Read in this order, since a child takes its slot before it counts itself born.
            let is_forking = self.agents.shared.header().forking.load(Acquire) != 0;
            let published = self.agents.shared.published().map(|(_, slot)| slot.pid.load(Relaxed));
            let sampled = self.tracer.pids().chain(self.perf.iter().flat_map(PerfSampler::pids));
            is_forking || published.chain(sampled).any(is_running)
        };
        !self.stop.is_over(self.collector.recording.ticks, survivors)
    }

    fn drain(&mut self) {
        self.drained = now();
        self.agents.drain(&mut self.collector);
        self.agents.answer_requests(&mut self.collector, &mut self.tracer);
        self.drain_perf();
        self.tracer.drain(&mut self.collector);
        self.collector.add_new_waits();
    }

    /// Where the perf sampler has met what only the tracer can record, that takes over.
    fn drain_perf(&mut self) {
        let (Some(perf), is_paused) = (&mut self.perf, self.collector.recording.is_paused) else {
            return;
        };
        perf.drain(is_paused, &mut self.collector);
        if perf.wants_tracer() && self.tracer.take_over(perf.pids(), &mut self.collector) {
            perf.finish(is_paused, &mut self.collector);
            (self.perf, self.has_handed_over) = (None, true);
        }
    }

    /// Runs `work` on another thread, and goes on sampling until it is done.
    pub fn beside<T: Send>(&mut self, work: impl FnOnce() -> T + Send) -> T {
        std::thread::scope(|scope| {
            let (done, finished) = mpsc::channel::<()>();
            let worker = scope.spawn(move || {
                let _done = done;
                work()
            });
            // Most work takes less time than a turn sleeps.
            let _ = finished.recv_timeout(Duration::from_millis(3));
            while !worker.is_finished() && self.turn() {}
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Looks up names beside the sampling, until so few are left that the rings can wait for those.
    fn look_up_names(&mut self) {
        const MOST_ROUNDS: usize = 4;
        const SHORT_ROUND: u64 = 30_000_000;
        for _ in 0..MOST_ROUNDS {
            self.drain();
            let (wanted, began) = (self.names.wanted(&self.collector.recording.modules), now());
            let found = self.beside(|| wanted.look_up());
            self.names.keep(found);
            if now() - began < SHORT_ROUND {
                break;
            }
        }
        self.agents.check_processes_soon();
        self.drain();
    }

    /// The profile of what has been gathered so far.
    pub fn snapshot(&mut self) -> Profile {
        self.look_up_names();
        self.collector.recording.flush_waits();
        let profile = self.assemble(now(), false);
        self.beside(|| profile.with_code_and_source())
    }

    /// Like [`snapshot`](Self::snapshot), and the next profile begins here.
    pub fn cut(&mut self) -> Profile {
        self.look_up_names();
        self.collector.recording.flush_waits();
        let end = (now() / 1000 * 1000, SystemTime::now());
        let profile = self.assemble(end.0, true);
        self.collector.forget(end.0);
        self.agents.restart_tables();
        let has_forgotten =
            self.collector.heap.is_none() && self.collector.recording.forget_libraries();
        if has_forgotten {
            self.names = SymbolCache::unprepared(&self.collector.recording.modules);
            self.collector.runtimes.forget_libraries();
        }
        self.collector.recording.pauses.begin_profile(end.0);
        self.start = end;
        let profile = if has_forgotten { profile.releasing_all_symbols() } else { profile };
        self.beside(|| profile.with_code_and_source())
    }

    pub fn finish(mut self) -> Finished {
        let mut survivors = self
            .agents
            .pids()
            .chain(self.tracer.pids())
            .chain(self.perf.iter().flat_map(PerfSampler::pids));
        if let Some(pid) = survivors
            .find(|&pid| is_running(pid))
            .filter(|_| !is_running(self.stop.pid) && self.stop.others.is_empty())
        {
            let duration =
                if self.options.duration.is_some() { "a longer --duration" } else { "--duration" };
            let first = if self.is_attached { "the process that was named" } else { "the command" };
            self.collector.recording.warn(
                format!("Process {pid} outlived {first}, and was still running when the recording ended."),
                format!("To record it for longer, give {duration}, or attach with --pid {pid}."),
            );
        }
        drop(survivors);
        self.agents.finish(&mut self.collector);
        self.tracer.finish(&mut self.collector);
        if let Some(perf) = &mut self.perf {
            perf.finish(self.collector.recording.is_paused, &mut self.collector);
        }
        let end = now();
        let (mut exit, warning) = self.stop.conclude();
        self.collector.recording.warnings.extend(warning);
        if self.tracer.has_ended_program() {
            exit.status = exit.status.max(1);
        }
        let profile = self.assemble(end, true).with_code_and_source();
        signals::release();
        let sampler = match self.perf {
            Some(_) => Some("the perf sampler"),
            None if self.has_handed_over => Some(
                "the perf sampler, and then the signal sampler for stacks that it could not give",
            ),
            None => (self.options.period() != 0).then_some("the signal sampler"),
        };
        Finished { profile, exit, sampler }
    }

    /// With `is_last`, no later profile has any of this one's time.
    fn assemble(&mut self, end: u64, is_last: bool) -> Unfinished {
        self.agents.read_tables(&mut self.collector);
        self.tracer.warn_of_lost_calls(&mut self.collector);
        let header = self.header();
        let lacks_beat = self.tracer.is_gone()
            || header.beat_was_refused.load(Relaxed) > header.beat_was_allowed.load(Relaxed);
        let has_unknown_stacks = self.collector.recording.choose_samples(lacks_beat);
        self.names.update(&self.collector.recording.modules);
        let mut assembler = ProfileAssembler::new(
            &self.collector.recording,
            &self.names,
            self.collector.runtimes.namers(),
            self.start.0,
        );
        let folder = std::env::current_dir().unwrap_or_default();
        let project = folder.ancestors().find(|it| it.join(".git").exists()).unwrap_or(&folder);
        assembler.builder.meta = Meta {
            title: if self.is_whole_machine { "all processes" } else { title_of(&self.command) }
                .into(),
            command: self.command.clone(),
            mode: Some(self.options.mode),
            started: self
                .start
                .1
                .duration_since(SystemTime::UNIX_EPOCH)
                .ok()
                .map(|it| it.as_nanos() as u64),
            duration: end - self.start.0,
            interval: self.collector.recording.period,
            lost: self.collector.recording.lost,
            // In the root folder, all code would be the user's.
            project: if project == Path::new("/") {
                String::new()
            } else {
                project.to_string_lossy().into()
            },
            warnings: self.collector.recording.warnings.clone(),
            ..assembler.builder.meta.clone()
        };
        if self.collector.recording.period != 0 {
            assembler.add_samples(if self.collector.recording.is_wall { "wall" } else { "cpu" });
        }
        if let Some(perf) = &mut self.perf {
            if !self.options.events.is_empty() {
                assembler.add_event_counts(&perf.counted_metrics(is_last), &self.collector.counted);
            }
            perf.add_warnings(&self.options, &mut assembler.builder, is_last);
        }
        self.collector.add_to(&mut assembler, end);
        let cause =
            sampling_warnings::cause_of_gap(self.agents.shared.header(), &self.collector.recording);
        let cause = if procfs::is_ours() { cause } else { Some(FOREIGN_PROC) };
        if !self.is_whole_machine {
            self.balance.show_gap(
                &self.collector.recording,
                &mut assembler.builder,
                cause,
                is_last,
            );
        }
        if let Some(refusal) = &self.agents.perf_clocks.refusal {
            sampling_warnings::without_perf_events(
                &mut assembler.builder,
                &self.options,
                refusal,
                has_unknown_stacks,
            );
        }
        sampling_warnings::unrecorded(&mut assembler.builder, self.header());
        assembler.builder.meta.run.traced_io = self.options.io;
        assembler.builder.meta.run.traced_requests = self.options.requests;
        let profile = assembler.finish();
        if self.is_whole_machine { profile.without_code() } else { profile }
    }
}

/// The program's name. A server may have replaced its arguments by a title of its own, such as
/// `redis-server unixsocket:/tmp/r.sock`.
fn title_of(command: &[String]) -> &str {
    let first = command.first().map_or("", String::as_str);
    let is_path = std::path::Path::new(first).exists();
    let word = first.split(' ').next().filter(|_| !is_path).unwrap_or(first);
    base_name(word).trim_end_matches(':')
}

fn prepare_to_attach(pids: &[u32]) -> Result<()> {
    signals::listen(false)?;
    ensure!(procfs::is_ours(), "{FOREIGN_PROC} Mount one, as `unshare --mount-proc` does");
    for &pid in pids {
        ensure!(
            is_running(pid),
            "no process has the id {pid}. Find the one you mean with `ps` or `pgrep`"
        );
    }
    Ok(())
}

fn command_of(pid: u32) -> Vec<String> {
    procfs::command_words(&procfs::command_line(pid))
}
