//! The folder in which Callgrind writes a file for each thread of each process, at each dump.

use std::fs::{self, File};
use std::io::BufReader;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustc_hash::FxHashSet;
use stackglass_analysis::import::{self, OpenOptions};
use stackglass_analysis::model::{Edges, Profile, ProfileBuilder, Unit, Warning, WarningKind};
use stackglass_analysis::words::plain;
use tempfile::TempDir;

use super::inherited::{self, DumpName};

/// The starts of file names. A process id follows.
pub(super) const LOG: &str = "log.";
pub(super) const FRESH: &str = "fresh.";
const KEPT: &str = "kept.";

/// Dumps are added up this many at a time, so that their names are not all held at once.
const BATCH: usize = 64;

pub(super) struct Dumps {
    folder: TempDir,
    kept: usize,
}

impl Dumps {
    pub fn new() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("stackglass-exact-").tempdir();
        let folder = folder.context("cannot make a folder for Callgrind's counts; set TMPDIR")?;
        Ok(Self { folder, kept: 0 })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Renames the finished dumps. After `exec` a process numbers its dumps from 1 again, and
    /// would write over the earlier program's.
    pub fn set_aside(&mut self) {
        for (path, name) in self.named(FRESH).into_iter().filter(|(path, _)| is_finished(path)) {
            self.kept += 1;
            // If this fails the dump stays where it is, and is read from there.
            let _ =
                fs::rename(&path, path.with_file_name(format!("{KEPT}{:08}.{name}", self.kept)));
        }
    }

    /// `first` is the id of the process that we started.
    pub fn add_up(mut self, first: u32, was_killed: bool) -> Result<Profile> {
        let processes: Vec<_> = self.named(LOG).into_iter().map(|(_, pid)| pid).collect();
        let running = processes.iter().filter(|pid| is_running(pid)).count();
        // Valgrind ends a program with an error if its dump cannot be written.
        self.folder.disable_cleanup(running > 0);
        let kept = self
            .named(KEPT)
            .into_iter()
            .filter_map(|(path, name)| Some((path, DumpName::parse(name.split_once('.')?.1)?)));
        let fresh = self
            .named(FRESH)
            .into_iter()
            .filter_map(|(path, name)| Some((path, DumpName::parse(&name)?)));
        let mut files: Vec<_> = kept.chain(fresh).filter(|(path, _)| is_finished(path)).collect();
        let with_parents_counts = inherited::remove(&mut files, first);
        if files.is_empty() && !was_killed {
            let log =
                fs::read_to_string(self.folder().join(format!("{LOG}{first}"))).unwrap_or_default();
            let log: String =
                log.lines().take(20).map(|line| format!("\n{}", plain(line))).collect();
            bail!("Valgrind left no counts. Check that the program starts without it{log}");
        }
        let mut parts = Vec::new();
        for batch in files.chunks(BATCH) {
            parts.push(Profile::merge(
                batch.iter().map(|(path, _)| open(path)).collect::<Result<_>>()?,
            )?);
        }
        let mut profile = if parts.is_empty() { nothing() } else { Profile::merge(parts)? };
        let last_dumps = files.iter().filter(|(_, name)| name.part.is_none());
        let ended: FxHashSet<_> = last_dumps.map(|(_, name)| name.pid.to_string()).collect();
        let unfinished = processes.iter().filter(|&pid| !ended.contains(pid)).count();
        if with_parents_counts > 0 {
            profile.meta.warnings.push(Warning {
                kind: WarningKind::Other,
                text: format!("{with_parents_counts} of {} processes were forked and then started threads. If the parent had other threads before the fork, their counts are repeated.", processes.len()),
                remedy: "Callgrind cannot tell the two apart. Have the parent fork before it starts threads.".into(),
            });
        }
        if unfinished > 0 {
            profile.meta.warnings.push(Warning {
                kind: WarningKind::NotRecorded,
                text: format!("{unfinished} of {} processes were killed or still running, so some counts are missing.", processes.len()),
                remedy: "Let the program wait for its children, and end them with another signal than SIGKILL.".into(),
            });
        }
        Ok(profile)
    }

    /// The files whose names have this start, in order, each with the rest of its name.
    fn named(&self, start: &str) -> Vec<(PathBuf, String)> {
        let entries = fs::read_dir(self.folder()).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries
            .filter_map(|entry| {
                Some((entry.path(), entry.file_name().to_str()?.strip_prefix(start)?.to_owned()))
            })
            .collect();
        files.sort();
        files
    }
}

fn nothing() -> Profile {
    let mut builder = ProfileBuilder::new("Callgrind");
    builder.metric("Ir", Unit::Count);
    builder.edges = Some(Edges::default());
    builder.finish()
}

fn open(path: &Path) -> Result<Profile> {
    let profile = import::open(BufReader::new(File::open(path)?), &mut OpenOptions::default());
    profile.context("cannot read Callgrind's counts")
}

/// A dump ends with its `totals:` line.
fn is_finished(path: &Path) -> bool {
    const LONGEST_TOTALS: u64 = 512;
    let tail = File::open(path).and_then(|file| {
        let size = file.metadata()?.len();
        let mut tail = vec![0; size.min(LONGEST_TOTALS) as usize];
        file.read_exact_at(&mut tail, size.saturating_sub(LONGEST_TOTALS)).map(|()| tail)
    });
    tail.is_ok_and(|tail| {
        tail.ends_with(b"\n") && memchr::memmem::find(&tail, b"\ntotals:").is_some()
    })
}

/// A zombie has no command line.
fn is_running(pid: &str) -> bool {
    fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|command| !command.is_empty())
}
