//! Makes a profile of what has been gathered: so far, up to a cut, or to the end.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use stackglass_analysis::model::{Meta, Profile, base_name};

use super::{FOREIGN_PROC, Finished, Session};
use crate::assemble::{ProfileAssembler, SymbolCache, Unfinished, sampling_warnings};
use crate::now;
use crate::procfs::{self, is_running};
use crate::program::signals;

impl Session {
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
        self.samplers.agents.check_processes_soon();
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
        /// Reading the C library's debug information again takes over a tenth of a second.
        const KEEP_SYMBOLS: u64 = 60_000_000_000;
        self.look_up_names();
        self.collector.recording.flush_waits();
        let end = (now() / 1000 * 1000, SystemTime::now());
        let mut profile = self.assemble(end.0, true);
        self.collector.forget(end.0);
        self.samplers.agents.restart_tables();
        let has_forgotten = self.collector.forget_libraries();
        if has_forgotten {
            self.names = SymbolCache::unprepared(&self.collector.recording.modules);
        }
        self.collector.recording.pauses.begin_profile(end.0);
        self.start = end;
        if has_forgotten && end.0 >= self.symbols_released + KEEP_SYMBOLS {
            (profile, self.symbols_released) = (profile.releasing_all_symbols(), end.0);
        }
        self.beside(|| profile.with_code_and_source())
    }

    pub fn finish(mut self) -> Finished {
        self.warn_of_survivor();
        self.samplers.finish(&mut self.collector);
        let end = now();
        let (mut exit, warning) = self.stop.conclude();
        self.collector.recording.warnings.extend(warning);
        if self.samplers.tracer.has_ended_program() {
            exit.status = exit.status.max(1);
        }
        let profile = self.assemble(end, true).with_code_and_source();
        signals::release();
        let sampler = self.samplers.name(self.options.period());
        Finished { profile, exit, sampler }
    }

    fn warn_of_survivor(&mut self) {
        let survivor = self.samplers.pids().find(|&pid| is_running(pid));
        let has_ended = !is_running(self.stop.pid) && self.stop.others.is_empty();
        let Some(pid) = survivor.filter(|_| has_ended) else { return };
        let duration =
            if self.options.duration.is_some() { "a longer --duration" } else { "--duration" };
        let first = if self.is_attached { "the process that was named" } else { "the command" };
        self.collector.recording.warn(
            format!(
                "Process {pid} outlived {first}, and was still running when the recording ended."
            ),
            format!("To record it for longer, give {duration}, or attach with --pid {pid}."),
        );
    }

    /// With `is_last`, no later profile has any of this one's time.
    fn assemble(&mut self, end: u64, is_last: bool) -> Unfinished {
        self.samplers.agents.read_tables(&mut self.collector);
        self.samplers.tracer.warn_of_lost_calls(&mut self.collector);
        let header = self.header();
        let lacks_beat = self.samplers.tracer.is_gone()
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
        if let Some(perf) = &mut self.samplers.perf {
            if !self.options.events.is_empty() {
                assembler.add_event_counts(&perf.counted_metrics(is_last), &self.collector.counted);
            }
            perf.add_warnings(&self.options, &mut assembler.builder, is_last);
        }
        self.collector.add_to(&mut assembler, end);
        let cause = sampling_warnings::cause_of_gap(
            self.samplers.agents.shared.header(),
            &self.collector.recording,
        );
        let cause = if procfs::is_ours() { cause } else { Some(FOREIGN_PROC) };
        if !self.is_whole_machine {
            self.balance.show_gap(
                &self.collector.recording,
                &mut assembler.builder,
                cause,
                is_last,
            );
        }
        if let Some(refusal) = &self.samplers.agents.perf_clocks.refusal {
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
    let is_path = Path::new(first).exists();
    let word = first.split(' ').next().filter(|_| !is_path).unwrap_or(first);
    base_name(word).trim_end_matches(':')
}
