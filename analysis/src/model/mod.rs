//! A profile in memory: tables joined by typed indices.
//!
//! Every index is valid once a profile has been built or has passed [`Profile::validate`].

mod builder;
mod call_stats;
mod code;
mod edges;
mod events;
mod heap;
mod interned;
mod labels;
mod locks;
mod merge;
mod merged_threads;
mod merged_totals;
mod meta;
mod packages;
mod places;
mod processes;
mod remap;
mod requests;
mod run;
mod samples;
mod source_file;
mod table;
mod validate;
mod waits;
mod warning;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub use builder::ProfileBuilder;
pub use call_stats::{CallStats, Distribution};
pub use code::*;
pub(crate) use edges::cycles;
pub use edges::{Call, Edges, Jump, OwnBlock};
pub use events::{IoCall, Span};
pub use heap::*;
pub(crate) use interned::{ByOwner, Interned, spread};
pub use labels::{LabelValue, SampleLabel};
pub use locks::{Hold, LockKind, is_parking_lot_lock};
pub use merge::MergeError;
pub(crate) use merged_threads::thread_of_run;
pub use meta::{Meta, Metric, Mode, Part, RECORDING, SAMPLES, Unit};
pub use places::PlaceCosts;
pub use processes::Process;
pub(crate) use remap::{Remapper, Subset, Translation};
pub use requests::*;
pub use run::{Exit, Run};
pub(crate) use samples::SampleLengths;
pub use samples::{Costs, Samples, Stack, Thread};
pub use source_file::SourceFile;
pub use table::*;
pub use validate::Invalid;
pub use waits::{Endpoint, Target, TargetKind, Wait, WaitKind};
pub use warning::{Warning, WarningKind};

/// The most frames that a stack may have.
pub const MAX_DEPTH: usize = 100_000;

/// A profile from any source. Its costs are in `samples` or in `edges`, never both.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub meta: Meta,
    pub metrics: Vec<Metric>,
    pub strings: Strings,
    pub libraries: Table<LibraryId, Library>,
    pub files: Table<FileId, SourceFile>,
    pub functions: Table<FunctionId, Function>,
    /// One for each function of the kind [`FunctionKind::Wait`].
    pub waits: BTreeMap<FunctionId, Wait>,
    pub locations: Table<LocationId, Location>,
    pub stacks: Table<StackId, Stack>,
    pub threads: Table<ThreadId, Thread>,
    pub samples: Samples,
    /// In the order of their samples.
    pub sample_labels: Vec<SampleLabel>,
    pub edges: Option<Edges>,
    /// By start, the longer first.
    pub spans: Vec<Span>,
    /// By start.
    pub turns: Vec<Turn>,
    /// By start.
    pub exchanges: Vec<Exchange>,
    /// A parent comes before its children.
    pub processes: Vec<Process>,
    /// By start.
    pub io_calls: Vec<IoCall>,
    pub call_stats: Vec<CallStats>,
    /// If there are any, `samples` has a row for each.
    pub allocations: Vec<Allocation>,
    /// By time.
    pub resident_sizes: Vec<ResidentSize>,
    /// By start.
    pub holds: Vec<Hold>,
}

impl Profile {
    pub fn name(&self, function: FunctionId) -> &str {
        &self.strings[self.functions[function].name]
    }

    pub fn file_path(&self, file: FileId) -> &str {
        &self.strings[self.files[file].path]
    }

    pub fn library_path(&self, library: LibraryId) -> &str {
        &self.strings[self.libraries[library].path]
    }

    /// The library's file name, without its folder. A Node.js package keeps its scope.
    pub fn library_name(&self, library: LibraryId) -> &str {
        let path = self.library_path(library);
        let in_modules = path.rsplit_once("node_modules/").map(|(_, name)| name);
        let scoped = in_modules.filter(|it| it.starts_with('@') && it.matches('/').count() == 1);
        scoped.unwrap_or(base_name(path))
    }

    /// The innermost function of `stack`.
    #[inline]
    pub fn leaf(&self, stack: StackId) -> FunctionId {
        self.locations[self.stacks[stack].location].function
    }

    pub fn has_timestamps(&self) -> bool {
        !self.samples.time.is_empty()
    }

    /// The metric that says how many samples stand behind the costs of `metric`, if any do.
    pub fn sample_count_metric(&self, metric: usize) -> Option<usize> {
        match self.metrics[metric].unit {
            Unit::Samples => Some(metric),
            _ => (self.metrics.iter().position(|other| other.name == SAMPLES))
                .filter(|&counts| !self.are_separate_events(metric, counts)),
        }
    }

    /// Whether both metrics have costs, but never in the same row, as in a JFR file.
    fn are_separate_events(&self, first: usize, second: usize) -> bool {
        let columns = &self.samples.costs.columns;
        let Some((first, second)) = columns.get(first).zip(columns.get(second)) else {
            return false;
        };
        let has_costs = |column: &[f64]| column.iter().any(|&cost| cost != 0.0);
        first.iter().zip(second).all(|(&first, &second)| first == 0.0 || second == 0.0)
            && has_costs(first)
            && has_costs(second)
    }

    /// How long a row of `samples` lasted: its cost in the first metric that is a time, or else
    /// the sampling interval.
    pub fn sample_length(&self, row: usize) -> u64 {
        self.sample_lengths().of(row)
    }

    /// [`sample_length`](Self::sample_length), for a loop over many rows.
    pub(crate) fn sample_lengths(&self) -> SampleLengths<'_> {
        let clock = self.metrics.iter().position(|metric| metric.unit == Unit::Nanoseconds);
        let column = clock.and_then(|clock| self.samples.costs.columns.get(clock));
        SampleLengths { clock: column.map_or(&[], |column| column), interval: self.meta.interval }
    }

    /// When the last thing that it timed ended, or its stated duration if that is longer.
    pub fn end(&self) -> u64 {
        let (samples, lengths) = (self.samples.time.iter().enumerate(), self.sample_lengths());
        let samples = samples.map(|(row, time)| time + lengths.of(row));
        let spans = self.spans.iter().map(|span| span.start + span.duration);
        let calls = self.io_calls.iter().map(|call| call.start + call.duration);
        samples.chain(spans).chain(calls).fold(self.meta.duration, u64::max)
    }

    /// `name (tid)`, after its process's name where that differs.
    pub fn thread_label(&self, thread: ThreadId) -> String {
        let Thread { pid, tid, name, process } = self.threads[thread];
        let name = match (&self.strings[process], &self.strings[name]) {
            ("", "") => "thread".into(),
            (process, name) if process.is_empty() || process == name => name.into(),
            (process, "") => process.into(),
            (process, name) => format!("{process}: {name}"),
        };
        match if tid == 0 { pid } else { tid } {
            0 => name,
            id => format!("{name} ({id})"),
        }
    }

    fn tidy(&mut self) {
        self.derive_samples_of_allocations();
        let metrics = self.metrics.len();
        self.samples.costs.widen(metrics);
        if let Some(edges) = &mut self.edges {
            for costs in [&mut edges.own_costs, &mut edges.call_costs, &mut edges.stated_costs] {
                costs.widen(metrics);
            }
        }
        if self.samples.time.len() != self.samples.stack.len() {
            self.samples.time = Vec::new();
        }
        if !self.samples_are_in_order() {
            self.sort_samples();
        }
        self.spans.sort_by_key(|span| (span.start, Reverse(span.duration)));
        self.turns.sort_by_key(|turn| turn.start);
        self.exchanges.sort_by_key(|exchange| exchange.start);
        processes::join_repeated(&mut self.processes);
        self.io_calls.sort_by_key(|call| call.start);
        self.resident_sizes.sort_by_key(|size| size.time);
        self.holds.sort_by_key(|hold| hold.start);
    }

    fn samples_are_in_order(&self) -> bool {
        let mut latest = self.threads.with(0);
        let mut rows = self.samples.thread.iter().zip(&self.samples.time);
        rows.all(|(&thread, &time)| std::mem::replace(&mut latest[thread], time) <= time)
    }

    fn sort_samples(&mut self) {
        fn arrange<T: Copy>(column: &mut Vec<T>, order: &[u32]) {
            *column = order.iter().map(|&row| column[row as usize]).collect();
        }
        let samples = &mut self.samples;
        let mut order: Vec<u32> = (0..samples.time.len() as u32).collect();
        order.sort_by_key(|&row| samples.time[row as usize]);
        arrange(&mut samples.stack, &order);
        arrange(&mut samples.thread, &order);
        arrange(&mut samples.time, &order);
        samples.costs.columns.iter_mut().for_each(|column| arrange(column, &order));
        self.move_sample_labels(&order);
    }
}

/// The last part of a path.
pub fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}
