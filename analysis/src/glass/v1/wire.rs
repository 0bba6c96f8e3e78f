//! The sections of format version 1. **Frozen**: postcard stores no field names, so any change
//! here misreads released files. A new table is a new section.
//!
//! An id is a row number. An optional id is the row number plus one, or 0.

use serde::{Deserialize, Serialize};

use crate::glass::container::Tag;
use crate::model;

pub const SUMMARY: Tag = *b"summ";
pub const META: Tag = *b"meta";
pub const RUN: Tag = *b"run.";
/// A `Vec<String>`.
pub const STRINGS: Tag = *b"strs";
pub const LIBRARIES: Tag = *b"libs";
pub const FILES: Tag = *b"srcs";
pub const FUNCTIONS: Tag = *b"func";
pub const LOCATIONS: Tag = *b"locs";
pub const STACKS: Tag = *b"stks";
pub const THREADS: Tag = *b"thrd";
pub const SAMPLES: Tag = *b"smpl";
pub const EDGES: Tag = *b"edge";
/// A `Vec<u32>`: the calls that have `enters_recursion` set.
pub const RECURSION_ENTRIES: Tag = *b"rent";
pub const SPANS: Tag = *b"span";
pub const IO_CALLS: Tag = *b"ioca";
pub const CALL_STATS: Tag = *b"stat";
pub const OMISSIONS: Tag = *b"omit";
/// A `Vec<u16>`: ELF's `e_machine` for the code of each library. It comes after [`LIBRARIES`].
/// A file without it has only x86-64 code.
pub const ARCHITECTURES: Tag = *b"arch";
/// A `Vec<u8>`: the kind of each warning of [`META`], after which it comes.
pub const WARNING_KINDS: Tag = *b"warn";
pub const ORIGIN: Tag = *b"orig";
pub const SAMPLE_LABELS: Tag = *b"slbl";

/// Enums are stored as positions in these lists.
pub const UNITS: [model::Unit; 4] = {
    use model::Unit::*;
    [Nanoseconds, Bytes, Count, Samples]
};
pub const MODES: [Option<model::Mode>; 6] = {
    use model::Mode::*;
    [None, Some(Cpu), Some(Wall), Some(Exact), Some(Object), Some(Heap)]
};
pub const KINDS: [model::FunctionKind; 7] = {
    use model::FunctionKind::*;
    [Code, Unnamed, Runtime, Kernel, Gc, Wait, Runnable]
};
#[rustfmt::skip]
pub const WARNINGS: [model::WarningKind; 18] = {
    use model::WarningKind::*;
    [
        Other, Failure, IncompleteFile, MissingNames, MissingLines, NotRecorded, LostSamples,
        CutStacks, FewSamples, LimitedSampling, MostlyWaited, Paused, Selection, Estimated,
        LargerWhole, MyCode, SuspendedTasks, MissingQueries,
    ]
};
pub const PARTS: [model::Part; 8] = {
    use model::Part::*;
    [Source, Paths, Command, IoTargets, Host, Labels, Run, Queries]
};

#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub title: String,
    pub format: String,
    pub metric: (String, u8),
    pub total: f64,
    pub top: Vec<(String, f64)>,
}

#[derive(Serialize, Deserialize)]
pub struct Meta {
    pub title: String,
    pub command: Vec<String>,
    pub format: String,
    pub mode: u8,
    pub metrics: Vec<(String, u8)>,
    pub default_metric: u32,
    pub started: Option<u64>,
    pub duration: u64,
    pub has_gaps: bool,
    pub interval: u64,
    pub lost: u64,
    pub cut_stacks: u64,
    pub project: String,
    pub warnings: Vec<(String, String)>,
}

/// Comes after [`META`], and only if it says something.
#[derive(Serialize, Deserialize)]
pub struct Run {
    /// Whether a signal ended the command, and then that signal or else the exit status.
    pub exit: Option<(bool, u8)>,
    pub traced_io: bool,
    pub traced_requests: bool,
}

/// Comes after [`META`], and only if it says something.
#[derive(Serialize, Deserialize)]
pub struct Origin {
    pub host: String,
    pub labels: Vec<(String, String)>,
}

/// Comes only if a sample has a label.
#[derive(Serialize, Deserialize)]
pub struct SampleLabels {
    pub key: Vec<u32>,
    /// Rows of [`SAMPLES`], as steps from the row before.
    pub sample: Numbers,
    pub text: Vec<u32>,
    /// `None` where the value is `text`. Otherwise `text` is this number's unit.
    pub number: Vec<Option<i64>>,
}

/// Whole numbers, each `unit` times its entry.
#[derive(Default, Serialize, Deserialize)]
pub struct Numbers {
    pub unit: u64,
    pub entries: Vec<i64>,
}

#[derive(Serialize, Deserialize)]
pub enum CostColumn {
    Whole(Numbers),
    Fractional(Vec<f64>),
}

/// Lines and addresses are steps from the row before.
#[derive(Default, Serialize, Deserialize)]
pub struct Places {
    pub file: Vec<u32>,
    pub line: Numbers,
    pub address: Numbers,
}

#[derive(Serialize, Deserialize)]
pub struct Library {
    pub path: u32,
    pub build_id: Vec<u8>,
    pub code: Vec<(u64, Vec<u8>, Places)>,
}

#[derive(Serialize, Deserialize)]
pub struct File {
    pub path: u32,
    pub text: Option<String>,
    pub changed: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Function {
    pub name: u32,
    pub library: u32,
    pub file: u32,
    pub line: u32,
    pub kind: u8,
}

#[derive(Serialize, Deserialize)]
pub struct Locations {
    pub function: Vec<u32>,
    pub place: Places,
    pub inlined: Vec<bool>,
}

#[derive(Serialize, Deserialize)]
pub struct Stacks {
    /// How many rows back the caller is; 0 for a root.
    pub caller: Vec<u32>,
    pub location: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    pub name: u32,
    pub process: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Samples {
    /// The step from the highest stack id so far, since a new stack is mostly just above it.
    pub stack: Vec<i64>,
    pub thread: Vec<u32>,
    /// The step from the same thread's row before. Empty without timestamps.
    pub time: Numbers,
    pub costs: Vec<CostColumn>,
}

#[derive(Serialize, Deserialize)]
pub struct Edges {
    /// Function, thread, and the start and end of its block in `places`.
    pub own: Vec<(u32, u32, u64, u64)>,
    pub own_costs: Vec<CostColumn>,
    pub places: Vec<u8>,
    /// Caller, callee, thread, count, nested.
    pub calls: Vec<(u32, u32, u32, u64, bool)>,
    pub call_sites: Places,
    pub call_costs: Vec<CostColumn>,
    /// Function, thread, taken, executed.
    pub jumps: Vec<(u32, u32, u64, Option<u64>)>,
    pub jumps_from: Places,
    pub jumps_to: Places,
    /// Function, thread.
    pub stated: Vec<(u32, u32)>,
    pub stated_costs: Vec<CostColumn>,
    pub counts_calls: bool,
    pub marks_recursion: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Spans {
    pub name: Vec<u32>,
    pub thread: Vec<u32>,
    /// Steps from the row before.
    pub start: Numbers,
    pub duration: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct IoCalls {
    pub call: Vec<u32>,
    pub target: Vec<u32>,
    pub thread: Vec<u32>,
    pub stack: Vec<u32>,
    /// Steps from the row before.
    pub start: Numbers,
    pub duration: Vec<u64>,
    pub bytes: Vec<u64>,
    pub result: Vec<i64>,
}

#[derive(Serialize, Deserialize)]
pub struct CallStats {
    pub function: u32,
    pub metric: u32,
    pub count: u64,
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    pub squares: f64,
    pub buckets: Vec<u64>,
    pub slowest: Option<(u32, u64)>,
}

/// Comes after [`META`] and [`FILES`], and only if something was left out.
#[derive(Serialize, Deserialize)]
pub struct Omissions {
    /// Positions in [`PARTS`].
    pub withheld: Vec<u8>,
    /// A file, and the first and last of its lines that are left out. In order and apart.
    pub lines: Vec<(u32, u32, u32)>,
}
