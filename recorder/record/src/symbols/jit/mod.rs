//! Names the code that a process generated, from the perf map or the jitdump file that it wrote.

mod history;
mod jitdump;
mod perf_map;
mod v8;

use std::fs::File;
use std::io::{BufReader, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use history::Wanted;
pub use history::{NameHistory, UNKNOWN_TIME};
use nix::time::ClockId;
use perf_map::PerfMap;
pub use v8::path_of_script;

use crate::procfs::{self, Status};
use crate::rights::Rights;

/// The files are held open, since a container's are gone when it ends.
pub struct JitSymbols {
    rights: Rights,
    /// As the process knows itself, which in a container is not as we know it.
    own_pid: u32,
    /// `None` for a process that another tool recorded, or that ended before we could look.
    process: Option<Process>,
    map: Option<PerfMap>,
    dump: Option<File>,
    /// When to look next for a map that has not been written yet.
    next_search: u64,
}

struct Process {
    pid: u32,
    user: u32,
    started: SystemTime,
    has_ended: bool,
}

impl JitSymbols {
    /// For a process that is being recorded.
    pub fn of_running(pid: u32, rights: Rights) -> Self {
        let (own_pid, process) = Process::read(pid).map_or((pid, None), |it| (it.0, Some(it.1)));
        let mut symbols = Self { process, rights, ..Self::of_past(own_pid) };
        symbols.observe();
        symbols
    }

    /// For a process that another tool recorded.
    pub fn of_past(own_pid: u32) -> Self {
        let rights = Rights::default();
        Self { rights, own_pid, process: None, map: None, dump: None, next_search: 0 }
    }

    /// A runtime announces its jitdump file by mapping it as code.
    pub fn note_mapped_file(&mut self, path: &str) {
        let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy();
        if self.dump.is_none() && name.starts_with("jit-") && name.ends_with(".dump") {
            self.dump = self.rights.open(path).ok();
        }
    }

    /// Notes how far the perf map has grown. Its lines have no times but these.
    pub fn observe(&mut self) {
        const SEARCH_PERIOD: u64 = 50_000_000;
        if self.process.as_ref().is_none_or(|process| process.has_ended) {
            return;
        }
        let now = read_clock(ClockId::CLOCK_MONOTONIC);
        if now >= self.next_search {
            self.next_search = now + SEARCH_PERIOD;
            if let Some(process) = &mut self.process {
                process.has_ended = !procfs::is_listed(process.pid, process.pid);
            }
            self.map = self.map.take().or_else(|| self.open_map());
        }
        if let Some(map) = &mut self.map {
            map.observe();
        }
    }

    fn open_map(&self) -> Option<PerfMap> {
        /// The start of a process is known to a tick, and the clock may have been set since.
        const TOLERANCE: Duration = Duration::from_secs(2);
        let path = format!("/tmp/perf-{}.map", self.own_pid);
        // Without a process, the rights may be our own, and anybody may have put a link there.
        if self.process.is_none() && Path::new(&path).is_symlink() {
            return None;
        }
        let file = self.rights.open(path).ok()?;
        let facts = file.metadata().ok()?;
        // Another user may have put it there, or an earlier process with this id.
        let is_its_own = self.process.as_ref().is_none_or(|process| {
            [process.user, 0].contains(&facts.uid())
                && facts.modified().is_ok_and(|written| written + TOLERANCE >= process.started)
        });
        is_its_own.then(|| PerfMap::new(file))
    }

    pub fn has_map(&self) -> bool {
        self.dump.is_some() || self.map.is_some() || self.open_map().is_some()
    }

    /// What was at each of `addresses`, which all differ.
    pub fn look_up(&self, addresses: &[u64]) -> Vec<NameHistory> {
        let (mut dumped, mut mapped) = (Wanted::new(addresses), Wanted::new(addresses));
        if let Some(mut dump) = self.dump.as_ref()
            && dump.rewind().is_ok()
        {
            let now = self.process.as_ref().map(|_| read_clock(ClockId::CLOCK_MONOTONIC));
            // The file of a running process ends in the middle of a record.
            jitdump::read(&mut BufReader::new(dump), now, &mut dumped).ok();
        }
        // Java writes its map as it exits.
        let written_late = if self.map.is_none() { self.open_map() } else { None };
        if let Some(map) = self.map.as_ref().or(written_late.as_ref()) {
            map.read(&mut mapped);
        }
        let prefer_dump = |(dumped, mapped): (NameHistory, _)| match dumped.is_empty() {
            true => mapped,
            false => dumped,
        };
        dumped.into_histories().zip(mapped.into_histories()).map(prefer_dump).collect()
    }
}

impl Process {
    /// Also returns its id in its own namespace.
    fn read(pid: u32) -> Option<(u32, Self)> {
        let status = Status::of(pid)?;
        let last_number = |name| status.numbers(name)?.last();
        let started = SystemTime::now() - procfs::age(pid)?;
        let process = Self { pid, user: last_number("Uid")?, started, has_ended: false };
        Some((last_number("NSpid").unwrap_or(pid), process))
    }
}

/// In nanoseconds.
fn read_clock(clock: ClockId) -> u64 {
    clock.now().map_or(0, |time| Duration::from(time).as_nanos() as u64)
}
