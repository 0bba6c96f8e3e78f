//! Chooses the samplers, and starts the command or attaches to the processes.

use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use stackglass_analysis::model::Mode;
use stackglass_ring::settings;

use super::samplers::Samplers;
use super::{FOREIGN_PROC, Session, Target};
use crate::assemble::SymbolCache;
use crate::collect::balance::Balance;
use crate::collect::collector::Collector;
use crate::procfs::{self, is_running};
use crate::program::command::RunningCommand;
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
            symbols_released: start.0,
            options,
            command,
            samplers: Samplers::new(agents, tracer, perf),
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
