//! `--save-every`: numbered files, of which only the newest are kept.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::files::Output;

const DIGITS: usize = 6;

/// For `app.glass`: `app.000001.glass` and on. It continues an earlier run's numbers, so that a
/// service that restarts overwrites nothing and stays within the cap.
pub struct Series {
    output: PathBuf,
    interval: Duration,
    keep: NonZeroUsize,
    numbers: BTreeSet<u64>,
    due: Instant,
}

impl Series {
    pub fn new(output: &Path, interval: Duration, keep: NonZeroUsize) -> Result<Self> {
        let mut series = Self {
            output: output.into(),
            interval,
            keep,
            numbers: BTreeSet::new(),
            due: Instant::now() + interval,
        };
        series.next()?;
        let first = std::path::absolute(series.path(1))?;
        let folder = first.parent().unwrap_or(&first);
        let names =
            fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
        series.numbers =
            names.filter_map(|file| series.number_of(file.ok()?.file_name())).collect();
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

    pub fn next(&self) -> Result<Output> {
        Output::create(self.path(self.next_number()))
    }

    /// Call it once the [`Series::next`] file is whole. Only then does the oldest go.
    pub fn advance(&mut self) {
        self.numbers.insert(self.next_number());
        while self.numbers.len() > self.keep.get()
            && let Some(oldest) = self.numbers.pop_first()
        {
            let _ = fs::remove_file(self.path(oldest));
        }
    }

    /// What a shell expands to the whole series.
    pub fn pattern(&self) -> PathBuf {
        self.labelled("*")
    }

    fn next_number(&self) -> u64 {
        self.numbers.last().map_or(1, |last| last.saturating_add(1))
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
