//! `--save-every`: numbered files, of which only the newest are kept.

use std::collections::{BTreeSet, VecDeque};
use std::ffi::OsString;
use std::fs;
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::fs::{XattrFlags, lgetxattr, lsetxattr};
use stackglass_analysis::glass;
use stackglass_analysis::model::Profile;

use super::profile_file::persist_unused;
use super::say;
use stackglass_host::files::Output;
use stackglass_record::is_running;

const DIGITS: usize = 6;
/// The extended attribute that marks a file of a series: its recorder's pid, a space and its name.
/// A copy lacks it, and a file that was renamed no longer matches it.
const MARK: &str = "user.stackglass.series";

/// For `app.glass`: `app.000001.glass` and on. It continues the series of a recorder that has
/// ended, so that a service that restarts overwrites nothing and stays within the cap.
pub struct Series {
    output: PathBuf,
    interval: Duration,
    keep: NonZeroUsize,
    /// The files that this series wrote, the oldest first. No other file is ever deleted.
    written: VecDeque<Written>,
    next_number: u64,
    has_deleted: bool,
    due: Instant,
}

struct Written {
    path: PathBuf,
    /// To notice that something else has been put there.
    modified: Option<std::time::SystemTime>,
}

impl Written {
    fn at(path: PathBuf) -> Self {
        let modified = path.symlink_metadata().and_then(|file| file.modified()).ok();
        Self { path, modified }
    }
}

impl Series {
    pub fn new(output: &Path, interval: Duration, keep: NonZeroUsize) -> Result<Self> {
        let mut series = Self {
            output: output.into(),
            interval,
            keep,
            written: VecDeque::new(),
            next_number: 1,
            has_deleted: false,
            due: Instant::now() + interval,
        };
        Output::create(series.pattern())?;
        let first = std::path::absolute(series.path(1))?;
        let folder = first.parent().unwrap_or(&first);
        let names =
            fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
        let numbers: BTreeSet<u64> =
            names.filter_map(|file| series.number_of(file.ok()?.file_name())).collect();
        for number in numbers {
            let path = series.path(number);
            let recorder = recorder_of(&path);
            // A number without a mark or a leading zero may be a date.
            if recorder.is_some() || number < 10u64.pow(DIGITS as u32 - 1) {
                series.next_number = number.saturating_add(1);
            }
            if recorder.is_some_and(|pid| pid == std::process::id() || !is_running(pid)) {
                series.written.push_back(Written::at(path));
            }
        }
        Ok(series)
    }

    /// True once in each interval.
    pub fn take_turn(&mut self) -> bool {
        let now = Instant::now();
        let is_due = now >= self.due;
        while self.due <= now {
            self.due += self.interval;
        }
        is_due
    }

    /// Writes the file with the next free number. Only then does the oldest go.
    pub fn add(&mut self, profile: &Profile) -> Result<PathBuf> {
        let output = Output::create(self.pattern())?;
        let paths = (self.next_number..u64::MAX).map(|number| self.path(number));
        let place = |file, _: &Path| persist_unused(file, paths);
        let path = output.commit_by(|out| glass::write(profile, out), place)?;
        let path = path.context("a series needs a folder to be written to")?;
        let name = path.file_name().unwrap_or_default();
        self.next_number = self.number_of(name.into()).unwrap_or(self.next_number) + 1;
        // Where the file system keeps no attributes, a later run leaves these files alone.
        let mark = [format!("{} ", std::process::id()).as_bytes(), name.as_bytes()].concat();
        let _ = lsetxattr(&path, MARK, &mark, XattrFlags::empty());
        self.written.push_back(Written::at(path.clone()));
        while self.written.len() > self.keep.get()
            && let Some(oldest) = self.written.pop_front()
        {
            self.delete(oldest);
        }
        Ok(path)
    }

    fn delete(&mut self, Written { path, modified }: Written) {
        let is_unchanged = Written::at(path.clone()).modified == modified;
        if is_unchanged && fs::remove_file(&path).is_ok() && !self.has_deleted {
            self.has_deleted = true;
            say(&format!(
                "deleted {}, and will go on deleting the oldest file of this series: --keep is {}",
                path.display(),
                self.keep
            ));
        }
    }

    /// What a shell expands to the whole series.
    pub fn pattern(&self) -> PathBuf {
        self.labelled(&"?".repeat(DIGITS))
    }

    fn path(&self, number: u64) -> PathBuf {
        self.labelled(&format!("{number:0DIGITS$}"))
    }

    fn labelled(&self, label: &str) -> PathBuf {
        let mut extension = OsString::from(format!("{label}."));
        extension.push(self.output.extension().unwrap_or("glass".as_ref()));
        self.output.with_extension(extension)
    }

    fn number_of(&self, name: OsString) -> Option<u64> {
        let number =
            Path::new(Path::new(&name).file_stem()?).extension()?.to_str()?.parse().ok()?;
        (self.path(number).file_name()? == name).then_some(number)
    }
}

/// The recorder that wrote this file under this name, as part of a series.
fn recorder_of(path: &Path) -> Option<u32> {
    let mut mark = [0; 512];
    let length = lgetxattr(path, MARK, &mut mark).ok()?;
    let pid = mark[..length].strip_suffix(path.file_name()?.as_bytes())?.strip_suffix(b" ")?;
    str::from_utf8(pid).ok()?.parse().ok()
}
