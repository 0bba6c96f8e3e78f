//! Which library, file, function, line and thread of one profile is which of another.
//!
//! A comparison has one [`Pairing`]. Every view takes its pairs from it, and the names in a query
//! are looked up through it, so that a filter acts on the same things on both sides.

mod align;
mod functions;
mod lines;
mod matching;
mod paths;
mod threads;

use std::sync::{Arc, OnceLock};

use crate::model::*;
use crate::query::{MyCode, Query};
use crate::select::{self, QueryError, Selection};
use crate::view::diff;
pub use lines::LinePairing;
pub use matching::Matching;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Before,
    After,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Before, Self::After];

    pub fn other(self) -> Self {
        match self {
            Self::Before => Self::After,
            Self::After => Self::Before,
        }
    }
}

pub struct Pairing {
    profiles: [Arc<Profile>; 2],
    pub libraries: Matching<LibraryId>,
    pub files: Matching<FileId>,
    pub functions: Matching<FunctionId>,
    pub threads: Matching<ThreadId>,
    /// By Before's file. Each is worked out when it is first asked for.
    lines: Table<FileId, OnceLock<LinePairing>>,
    function_starts: OnceLock<Table<FileId, lines::Starts>>,
}

impl Pairing {
    pub fn new(before: Arc<Profile>, after: Arc<Profile>) -> Arc<Self> {
        let sides = [&*before, &*after];
        let namesakes = functions::with_unique_names(sides);
        let libraries = paths::pair(
            sides.map(|it| it.libraries.ids().map(|id| it.library_path(id)).collect()),
            namesakes.pairs().filter_map(|(old, new)| {
                before.functions[old].library.zip(after.functions[new].library)
            }),
        );
        let files = paths::pair(
            sides.map(|it| it.files.ids().map(|id| it.file_path(id)).collect()),
            namesakes
                .pairs()
                .filter_map(|(old, new)| before.functions[old].file.zip(after.functions[new].file)),
        );
        Arc::new(Self {
            functions: functions::pair(sides, &libraries, &files),
            threads: threads::pair(sides),
            libraries,
            files,
            lines: before.files.map(|_| OnceLock::new()),
            function_starts: OnceLock::new(),
            profiles: [before, after],
        })
    }

    pub fn profile(&self, side: Side) -> &Arc<Profile> {
        &self.profiles[side as usize]
    }

    /// One side under `query`, whose names may be those of either side.
    pub fn select(self: &Arc<Self>, side: Side, query: &Query) -> Result<Selection, QueryError> {
        Selection::paired(self.clone(), side, query)
    }

    /// How the lines of a file of `side` pair with those of its partner, if it has one.
    pub fn lines(&self, side: Side, file: FileId) -> Option<&LinePairing> {
        let partner = self.files.partner(side, file)?;
        let (old, new) = if side == Side::Before { (file, partner) } else { (partner, file) };
        let [before, after] = self.sides();
        Some(self.lines[old].get_or_init(|| {
            LinePairing::by_text(&before.files[old], &after.files[new]).unwrap_or_else(|| {
                let find = || lines::all_starts(self.sides(), &self.files, &self.functions);
                LinePairing::by_position(&self.function_starts.get_or_init(find)[old])
            })
        }))
    }

    /// The metrics that a query may name: those that both sides have.
    pub fn metrics(&self) -> Vec<Metric> {
        let [before, mut after] = self.sides().map(select::metrics);
        after.retain(|metric| before.iter().any(|old| old.name == metric.name));
        after
    }

    /// The metric to compare when a query names none, if the sides' own defaults do not compare.
    /// Two formats may start from different metrics and still have one in common.
    pub fn fallback_metric(&self) -> Option<String> {
        let [before, after] = self.sides();
        let [old, new] = self.sides().map(|it| it.metrics.get(it.meta.default_metric));
        let compare = |old, new| diff::scale((before, old), (after, new)).is_some();
        if compare(old?, new?) {
            return None;
        }
        let is_common = |metric: &&Metric| before.metrics.contains(metric);
        let mut common = after.metrics.iter().filter(is_common);
        common.find(|metric| compare(metric, metric)).map(|metric| metric.name.clone())
    }

    /// `rule`, with the folders that stand on `side` for those that it names on the other.
    pub(crate) fn my_code(&self, side: Side, rule: &MyCode) -> MyCode {
        let (here, there) = (self.profile(side), self.profile(side.other()));
        let mut moved = rule.clone();
        for folder in &rule.folders {
            let counterpart = there.files.ids().find_map(|file| {
                let rest = there.file_path(file).strip_prefix(folder.trim_end_matches('/'))?;
                let partner = here.file_path(self.files.partner(side.other(), file)?);
                partner.strip_suffix(rest).filter(|it| rest.starts_with('/') && !it.is_empty())
            });
            moved.folders.extend(counterpart.map(String::from));
        }
        moved
    }

    fn sides(&self) -> [&Profile; 2] {
        self.profiles.each_ref().map(|profile| &**profile)
    }
}
