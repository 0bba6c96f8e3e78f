//! One recording, from its start to its profile.

mod profiles;
mod samplers;
mod start;
mod turns;

use std::ffi::OsString;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::SystemTime;

use stackglass_analysis::model::Profile;
use stackglass_ring::Header;

use crate::Options;
use crate::assemble::SymbolCache;
use crate::collect::balance::Balance;
use crate::collect::collector::Collector;
use crate::program::command::Exit;
use crate::program::stop_condition::StopCondition;
use crate::sources::agent::untracked::UntrackedScanner;
use crate::sources::blocked::BlockedPoller;
use crate::sources::resident::ResidentPoller;
use samplers::Samplers;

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
    samplers: Samplers,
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
    /// When the symbols of the system's libraries were last dropped, or else the start.
    symbols_released: u64,
    /// When the present profile began, by `CLOCK_MONOTONIC` and by the calendar.
    start: (u64, SystemTime),
}

impl Session {
    /// What an agent needs to join this session.
    pub fn ring_path(&self) -> &str {
        &self.ring_path
    }

    /// When the present profile began, by `CLOCK_MONOTONIC`.
    pub fn began(&self) -> u64 {
        self.start.0
    }

    fn header(&self) -> &Header {
        self.samplers.agents.shared.header()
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
}
