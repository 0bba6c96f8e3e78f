//! What a profile says about itself.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Run;
use super::Warning;

/// The name of the metric that counts samples, beside metrics that weigh them.
pub const SAMPLES: &str = "samples";
/// The [`Meta::format`] of what `stackglass record` sampled.
pub const RECORDING: &str = "stackglass";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meta {
    /// A short name, such as the program's. May be empty.
    pub title: String,
    pub command: Vec<String>,
    /// The format that it first came from, for people: `stackglass`, `Callgrind`.
    pub format: String,
    pub mode: Option<Mode>,
    pub run: Run,
    /// The name of the machine that it was recorded on. Empty if unknown.
    pub host: String,
    /// What its maker said of the whole profile, such as its commit.
    pub labels: BTreeMap<String, String>,
    /// An index into the metrics.
    pub default_metric: usize,
    /// The wall clock at time 0, in nanoseconds since 1970. It lines up the files of a series.
    pub started: Option<u64>,
    /// Elapsed nanoseconds, or 0 if unknown.
    pub duration: u64,
    /// Part of the elapsed time is left out, so the total says nothing of how busy the program was.
    pub has_gaps: bool,
    /// Nanoseconds between samples as asked for, or 0 if unknown.
    pub interval: u64,
    /// Samples that were due and are not in the profile.
    pub lost: u64,
    /// Samples whose stack stops short of the thread's entry point.
    pub cut_stacks: u64,
    /// The folder whose sources are "my code". May be empty.
    pub project: String,
    /// Facts that the tables cannot show. Lost samples, cut stacks, unnamed functions, few samples
    /// and unrecorded waiting need none: views derive those.
    pub warnings: Vec<Warning>,
    /// What a user chose to leave out of this profile. It stays out of every copy that is sent on.
    pub withheld: BTreeSet<Part>,
}

/// Something that can be left out of a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Part {
    /// Source text and machine code.
    Source,
    /// The source text outside the sampled functions.
    UnsampledSource,
    /// The folders in every path. File names stay.
    Paths,
    Command,
    /// The files and peers of I/O calls and waits.
    IoTargets,
    /// The text of database statements.
    Queries,
    /// All that the query does not show.
    Unselected,
    /// The machine's name.
    Host,
    /// The profile's labels, and those of its samples.
    Labels,
    /// When the recording started, and how its command ended.
    Run,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    Cpu,
    Wall,
    Exact,
    /// Ruby's objects, as they are allocated.
    Object,
    /// Blocks of memory, from their allocation until they are freed.
    Heap,
}

impl Mode {
    pub fn name(self) -> &'static str {
        ["cpu", "wall", "exact", "object", "heap"][self as usize]
    }
}

/// Something measured. A recording has `cpu` or `wall` in nanoseconds, then [`SAMPLES`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metric {
    /// As the file names it.
    pub name: String,
    pub unit: Unit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    /// Every time, whatever its unit in the file.
    Nanoseconds,
    Bytes,
    /// Events, counted or estimated.
    Count,
    /// A number of samples, which has a sampling error.
    Samples,
}
