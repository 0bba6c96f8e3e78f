//! One recording, from its start to its profile.

use std::ffi::OsString;
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use stackglass_analysis::model::{Meta, Mode, Profile, base_name};
use stackglass_ring::{Header, settings};

use super::agents::Agents;
use super::assemble::{ProfileAssembler, SymbolCache};
use super::balance::Balance;
use super::census::Census;
use super::command::{Exit, RunningCommand};
use super::ending::Ending;
use super::launch;
use super::recording::Recording;
use super::shared::Shared;
use super::signals::SignalSet;
use super::source_rights::SourceRights;
use super::traced::Traced;
use super::wall::Watcher;
use super::{Guests, Options, is_running, now, procfs, sampling_warnings, signals};
use crate::changed_sources;
use crate::sources::{self, Allowed};

const FOREIGN_PROC: &str =
    "Nothing can be sampled here, since /proc is missing or is that of another pid namespace.";

pub enum Target {
    Command(Vec<OsString>),
    /// A running process, to be traced.
    Pid(u32),
    /// A running process whose agent will connect by the session's locator.
    Agent(u32),
}

pub struct Finished {
    pub profile: Profile,
    pub exit: Exit,
}

pub struct Session {
    options: Options,
    command: Vec<String>,
    locator: String,
    agents: Agents,
    traced: Traced,
    watcher: Watcher,
    census: Census,
    balance: Balance,
    /// When the rings were last read.
    drained: u64,
    ending: Ending,
    recording: Recording,
    guests: Guests,
    names: SymbolCache,
    /// When the present profile began, by `CLOCK_MONOTONIC` and by the calendar.
    start: (u64, SystemTime),
}

impl Session {
    /// Starts sampling, or waits to if `is_paused`. SIGUSR1 and SIGUSR2 go to a command, unless the
    /// caller `steers` with them.
    pub fn start(options: Options, target: Target, is_paused: bool, steers: bool) -> Result<Self> {
        let (period, is_wall) = (options.period(), options.mode() == Mode::Wall);
        let shared = Shared::create(period, if is_wall { settings::WALL } else { 0 })?;
        shared.header().paused.store(is_paused.into(), Relaxed);
        let agents = Agents::new(shared, period)?;
        let guests = Guests::new(&options, agents.shared.header());
        let has_perf_events = agents.arming.refusal.is_none();
        let uses_beat = procfs::is_ours()
            && !has_perf_events
            && !options.tick_only
            && !matches!(target, Target::Pid(_));
        if uses_beat {
            agents.shared.header().settings.fetch_or(settings::BEAT, Relaxed);
        }
        if !options.tick_only && !procfs::has_harmless_timers() {
            agents.shared.header().settings.fetch_or(settings::NO_TIMERS, Relaxed);
        }
        let beat_locator = uses_beat.then(|| agents.shared.locator());
        let mut traced = Traced::new(&options, has_perf_events, beat_locator)?;
        let start = (now() / 1000 * 1000, SystemTime::now());
        let (pid, child, command) = match target {
            Target::Command(words) => {
                let (mut command, backend) = launch::prepare(&words, &agents.shared)?;
                let spawn = |command: &mut _| traced.spawn(command, backend);
                let child = RunningCommand::start(&mut command, spawn)?;
                (
                    child.pid,
                    Some(child),
                    words.iter().map(|it| it.to_string_lossy().into()).collect(),
                )
            }
            Target::Pid(pid) | Target::Agent(pid) => {
                signals::listen(false)?;
                ensure!(
                    procfs::is_ours(),
                    "{FOREIGN_PROC} Mount one, as `unshare --mount-proc` does"
                );
                ensure!(
                    is_running(pid),
                    "no process has the id {pid}. Find the one you mean with `ps` or `pgrep`"
                );
                if matches!(target, Target::Pid(_)) {
                    traced.attach(pid)?;
                } else {
                    agents.shared.header().owner_pid.store(pid, Relaxed);
                }
                (pid, None, command_of(pid))
            }
        };
        let passed_on = SignalSet(if steers { !signals::STEERING.0 } else { signals::ANY.0 });
        // Each thread takes a descriptor or two. The command keeps the limit that it was given.
        let most = getrlimit(Resource::RLIMIT_NOFILE)?.1;
        setrlimit(Resource::RLIMIT_NOFILE, most, most).ok();
        let mut session = Self {
            locator: agents.shared.locator(),
            balance: Balance::new(pid, child.is_none()),
            ending: Ending::new(pid, child, passed_on, options.duration),
            recording: Recording::new(period, is_wall, options.io),
            watcher: Watcher::default(),
            census: Census::default(),
            drained: 0,
            names: SymbolCache::default(),
            options,
            command,
            agents,
            traced,
            guests,
            start,
        };
        session.follow_pause();
        session.recording.pauses.begin_profile(start.0);
        session.recording.note_rights(pid);
        Ok(session)
    }

    /// What an agent needs to join this session.
    pub fn locator(&self) -> &str {
        &self.locator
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
        if is_paused != self.recording.is_paused {
            if is_paused {
                self.drain();
            }
            self.recording.set_paused(is_paused);
        }
        if self.header().switches_followed.swap(switches, Relaxed) != switches {
            stackglass_ring::wake(&self.header().switches_followed);
        }
    }

    /// Ends the recording at the next turn, and leaves the program running.
    pub fn stop(&mut self) {
        self.ending.stop();
    }

    /// True once, when the command has been asked to end and is slow to. The recorder may be killed next.
    pub fn wants_early_save(&mut self) -> bool {
        self.ending.wants_early_save()
    }

    /// Waits a moment and gathers what has happened. Returns false once the recording is over.
    pub fn turn(&mut self) -> Result<bool> {
        const LONGEST_TURN: Duration = Duration::from_millis(10);
        let is_watching = self.recording.is_wall && !self.recording.is_paused;
        let period = Duration::from_nanos(self.recording.period);
        let rest = Duration::from_nanos(self.watcher.due.saturating_sub(now())).max(period);
        signals::sleep(if is_watching { rest.min(LONGEST_TURN) } else { LONGEST_TURN });
        let activity = |recording: &Recording| (recording.ticks, recording.thread_count);
        let (has_ended, before) = (self.ending.poll(), activity(&self.recording));
        self.follow_pause();
        let sightings =
            if is_watching { self.watcher.look(&mut self.recording) } else { Vec::new() };
        // With a thousand sleeping threads, reading every ring in every period is the main cost.
        if !is_watching || has_ended || !sightings.is_empty() || now() - self.drained > 3_000_000 {
            self.drain();
        }
        for sighting in sightings {
            let guest = match sighting.is_stopped() {
                true => self.guests.ruby.when_stopped(sighting.source, sighting.time),
                false => self.guests.ruby.current(sighting.source, sighting.time, true),
            };
            sighting.keep(&mut self.recording, guest);
        }
        if activity(&self.recording) != before {
            self.watcher.due = 0;
        }
        self.recording.code.observe_generated_code();
        // In a short run, reading symbols beside the program would be a noticeable part of it.
        if now() - self.start.0 > 1_000_000_000 {
            self.names.prepare(&self.recording.code);
        }
        self.census.take(&self.agents, &mut self.traced, &mut self.recording);
        match self.ending.exit() {
            Some(exit) => self.balance.on_exit(exit.cpu),
            None if !has_ended => {
                // An agent that joined a running process has a thread of its own.
                let own_threads = usize::from(self.header().owner_pid.load(Relaxed) != 0);
                self.balance.look(&self.agents, &self.recording, own_threads);
            }
            None => {}
        }
        let survivors = || {
            // Read in this order, since a child takes its slot before it counts itself born.
            let is_forking = self.agents.shared.header().forking.load(Acquire) != 0;
            let published = self.agents.shared.published().map(|(_, slot)| slot.pid.load(Relaxed));
            is_forking || published.chain(self.traced.pids()).any(is_running)
        };
        Ok(!self.ending.is_over(self.recording.ticks, survivors))
    }

    fn drain(&mut self) {
        self.drained = now();
        self.agents.drain(&mut self.recording, &mut self.guests);
        self.agents.answer_requests(&mut self.recording, &mut self.guests, &mut self.traced);
        self.traced.drain(&mut self.recording, &mut self.guests);
    }

    /// The profile of what has been gathered so far.
    pub fn snapshot(&mut self) -> Profile {
        self.drain();
        self.recording.flush_waits();
        self.build(now(), false)
    }

    /// Like [`snapshot`](Self::snapshot), and the next profile begins here.
    pub fn cut(&mut self) -> Profile {
        self.drain();
        self.recording.flush_waits();
        let end = (now() / 1000 * 1000, SystemTime::now());
        let profile = self.build(end.0, true);
        self.recording.forget();
        self.guests.forget(&self.recording);
        if self.recording.forget_libraries(self.traced.processes()) {
            self.names = SymbolCache::default();
        }
        self.recording.pauses.begin_profile(end.0);
        self.start = end;
        profile
    }

    pub fn finish(mut self) -> Finished {
        let mut survivors = self.agents.pids().chain(self.traced.pids());
        if let Some(pid) =
            survivors.find(|&pid| is_running(pid)).filter(|_| !is_running(self.ending.pid))
        {
            let duration =
                if self.options.duration.is_some() { "a longer --duration" } else { "--duration" };
            let first = if self.options.pid.is_some() {
                "the process that was named"
            } else {
                "the command"
            };
            self.recording.warn(
                format!("Process {pid} outlived {first}, and was still running when the recording ended."),
                format!("To record it for longer, give {duration}, or attach with --pid {pid}."),
            );
        }
        drop(survivors);
        self.agents.finish(&mut self.recording, &mut self.guests);
        self.traced.finish(&mut self.recording, &mut self.guests);
        let end = now();
        let (mut exit, warning) = self.ending.conclude();
        self.recording.warnings.extend(warning);
        if self.traced.has_ended_program() {
            exit.status = exit.status.max(1);
        }
        let profile = self.build(end, true);
        signals::release();
        Finished { profile, exit }
    }

    /// With `is_last`, no later profile has any of this one's time.
    fn build(&mut self, end: u64, is_last: bool) -> Profile {
        self.agents.read_tables(&mut self.recording, &mut self.guests);
        self.traced.warn_of_lost_calls(&mut self.recording);
        let header = self.header();
        let lacks_beat = self.traced.is_gone()
            || header.beat_was_refused.load(Relaxed) > header.beat_was_allowed.load(Relaxed);
        let has_unknown_stacks = self.recording.choose_samples(lacks_beat);
        self.names.update(&self.recording.code);
        let mut naming =
            ProfileAssembler::new(&self.recording, &self.names, &self.guests.ruby, self.start.0);
        let folder = std::env::current_dir().unwrap_or_default();
        let project = folder.ancestors().find(|it| it.join(".git").exists()).unwrap_or(&folder);
        naming.builder.meta = Meta {
            title: self.command.first().map_or("", |program| base_name(program)).into(),
            command: self.command.clone(),
            mode: Some(self.options.mode()),
            started: self
                .start
                .1
                .duration_since(SystemTime::UNIX_EPOCH)
                .ok()
                .map(|it| it.as_nanos() as u64),
            duration: end - self.start.0,
            interval: self.recording.period,
            lost: self.recording.lost,
            // In the root folder, all code would be the user's.
            project: if project == Path::new("/") {
                String::new()
            } else {
                project.to_string_lossy().into()
            },
            warnings: self.recording.warnings.clone(),
            ..naming.builder.meta.clone()
        };
        if self.recording.period != 0 {
            naming.add_samples(if self.recording.is_wall { "wall" } else { "cpu" });
        }
        self.guests.add_to(&mut naming, &self.recording, end);
        let cause = sampling_warnings::cause_of_gap(self.agents.shared.header(), &self.recording);
        let cause = if procfs::is_ours() { cause } else { Some(FOREIGN_PROC) };
        self.balance.show_gap(&self.recording, &mut naming.builder, cause, is_last);
        if let Some(refusal) = &self.agents.arming.refusal {
            sampling_warnings::without_perf_events(
                &mut naming.builder,
                &self.options,
                refusal,
                has_unknown_stacks,
            );
        }
        sampling_warnings::unrecorded(&mut naming.builder, self.header());
        let mut profile = naming.finish();
        stackglass_analysis::share::mask_credentials(&mut profile);
        profile.meta.run.traced_io = self.options.io;
        profile.meta.run.traced_requests = self.options.spans.requests;
        let rights = SourceRights::new(&profile, &self.recording.rights);
        sources::attach(
            &mut profile,
            &Allowed::OpenedBy(&|file, path| rights.open(file, path)),
            None,
        );
        changed_sources::mark(&mut profile, |path| {
            let libraries = self.recording.code.libraries.iter().filter(|it| it.path == path);
            libraries.filter_map(|it| it.elf()?.modified).max()
        });
        profile
    }
}

fn command_of(pid: u32) -> Vec<String> {
    let line = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&line).trim_end_matches('\0').split('\0').map(String::from).collect()
}
