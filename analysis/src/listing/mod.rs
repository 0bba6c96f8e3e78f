//! Annotated listings: source and machine code, with what each line and instruction cost.

mod assembly;
mod baseline;
mod bounds;
mod highlight;
mod loops;
mod places;
mod source;
#[cfg(test)]
mod tests;
mod text;

use serde::{Deserialize, Serialize};

use crate::model::{FunctionId, Metric};
use crate::query::{FunctionKey, Query};
use crate::select::{Category, Selection};
use crate::view::diff::{Change, Comparison};
pub use assembly::{Arrow, Assembly, Instruction};
use baseline::Baseline;
pub(crate) use bounds::FunctionFinder;
pub use highlight::Style;
pub(crate) use loops::is_in_loop;
pub(crate) use places::NumberedStacks;
use places::{CostsByPlace, Scope};
pub use text::left_out_lines;

/// How much to list. The default is the function's source, with cold stretches folded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Options {
    /// Every function of the function's file, and not it alone.
    pub whole_file: bool,
    pub assembly: bool,
    /// Lines to show although they are cold: a path, the first line and the last.
    pub unfolded: Vec<(String, u32, u32)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Listing {
    pub function: FunctionKey,
    pub own: f64,
    pub total: f64,
    /// The query's metric, then each other one that has a cost here.
    pub columns: Vec<Column>,

    /// The function's own file, then those that were inlined into it, the costliest first.
    pub files: Vec<File>,
    /// What has no line.
    pub unplaced: Cost,
    /// `None` unless it was asked for and the profile has addresses.
    pub assembly: Option<Assembly>,
    /// The profile has calls and no stacks, so the query's transforms were left out.
    pub untransformed: bool,
    /// In a comparison, the change in the function's total.
    pub change: Option<Change>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Column {
    pub metric: Metric,
    /// What shares are taken of.
    pub whole: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct File {
    pub path: String,
    pub text: Text,
    /// Without text, only the lines that have a cost.
    pub rows: Vec<ListingRow>,
    /// In a comparison, a side lacks the text, so lines were paired by their place in a function.
    pub is_pairing_guessed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Text {
    Present,
    /// It may not be what was compiled, so costs may stand beside the wrong lines.
    Changed,
    Missing,
    /// The profile's sender left all of it out.
    Withheld,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ListingRow {
    Line(Line),
    /// Lines that the profile's sender left out.
    LeftOut {
        first: u32,
        last: u32,
    },
    /// Lines that are folded away, and their self cost. That is 0 unless thousands of lines cost more.
    Fold {
        first: u32,
        last: u32,
        own: f64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Line {
    /// 0 for a line that only the baseline has.
    pub number: u32,
    /// Empty if the text is missing or left out.
    pub code: Vec<(Style, String)>,
    /// It has a cost, and the profile's sender left its text out.
    pub is_left_out: bool,
    pub cost: Cost,
    /// `None` without a baseline.
    pub before: Option<Before>,
}

/// The same line in the baseline, found by its text where the file was edited.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Before {
    /// 0 for a line that is new.
    pub number: u32,
    pub own: Change,
    pub total: Change,
    /// The baseline's total is a lower bound.
    pub at_least: bool,
}

/// What a line or an instruction cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cost {
    /// By column.
    pub own: Vec<f64>,
    /// With its calls, in the query's metric. A sample counts once.
    pub total: f64,
    /// The total is a lower bound: the file does not say what a recursive call from here cost.
    pub at_least: bool,
    /// The costliest first.
    pub calls: Vec<Call>,
    pub jumps: Vec<Jump>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Call {
    pub callee: FunctionKey,
    /// `None` inside a recursion that the file counts once for every level.
    pub cost: Option<f64>,
    pub count: Option<u64>,
    pub inlined: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Jump {
    /// The target's file, unless it is the same.
    pub file: Option<String>,
    pub line: u32,
    /// 0 in a source listing.
    pub address: u64,
    pub taken: u64,
    /// How often a conditional jump was reached.
    pub executed: Option<u64>,
}

impl Listing {
    pub fn new(selection: &Selection, function: FunctionId, options: &Options) -> Self {
        let plain = untransformed(selection);
        Self {
            untransformed: plain.is_some(),
            ..Self::build(plain.as_ref().unwrap_or(selection), None, function, options)
        }
    }

    /// Lists one of After's functions, with each line's cost in Before beside its own.
    pub fn compared(comparison: &Comparison, function: FunctionId, options: &Options) -> Self {
        let (before, after) = (untransformed(comparison.before), untransformed(comparison.after));
        let comparison = Comparison {
            before: before.as_ref().unwrap_or(comparison.before),
            after: after.as_ref().unwrap_or(comparison.after),
            pairing: comparison.pairing.clone(),
            ..*comparison
        };
        let baseline = Baseline::new(&comparison, function, options);
        Self {
            untransformed: after.is_some(),
            ..Self::build(comparison.after, Some(baseline), function, options)
        }
    }

    /// Lists a function that only Before has, with all of its costs as Before's.
    pub fn gone(comparison: &Comparison, function: FunctionId, options: &Options) -> Self {
        let options = Options { whole_file: false, assembly: false, ..options.clone() };
        let mut listing = Self::new(comparison.before, function, &options);
        for row in listing.files.iter_mut().flat_map(|file| &mut file.rows) {
            if let ListingRow::Line(line) = row {
                let cost = std::mem::take(&mut line.cost);
                line.before = Some(Before {
                    number: line.number,
                    own: comparison.change(cost.own(), 0.0),
                    total: comparison.change(cost.total, 0.0),
                    at_least: cost.at_least,
                });
            }
        }
        listing.columns.truncate(1);
        listing.columns[0] =
            Column { metric: comparison.after.metric().clone(), whole: comparison.after.whole() };
        let change = Some(comparison.change(listing.total, 0.0));
        Self { own: 0.0, total: 0.0, unplaced: Cost::default(), change, ..listing }
    }

    fn build(
        selection: &Selection,
        before: Option<Baseline>,
        function: FunctionId,
        options: &Options,
    ) -> Self {
        let mut places =
            CostsByPlace::by_line(selection, Scope::new(selection, function, options.whole_file));
        let costs = &selection.functions()[function];
        Self {
            function: selection.key(function),
            own: costs.own,
            total: costs.total,

            unplaced: places.take(&(None, 0)),
            assembly: options
                .assembly
                .then(|| assembly::list(selection, function, &places.metrics))
                .flatten(),
            columns: places.columns(),
            files: source::list(places, function, before.as_ref(), options),
            untransformed: false,
            change: before.map(|before| before.function_total),
        }
    }

    /// The line with the highest total, and the index of its file.
    pub fn hottest(&self) -> Option<(usize, &Line)> {
        let files = self.files.iter().enumerate();
        let lines = files.flat_map(|(index, file)| file.lines().map(move |line| (index, line)));
        lines
            .filter(|(_, line)| line.cost.total > 0.0)
            .min_by(|(_, a), (_, b)| b.cost.total.total_cmp(&a.cost.total))
    }
}

impl File {
    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.rows.iter().filter_map(|row| match row {
            ListingRow::Line(line) => Some(line),
            ListingRow::LeftOut { .. } | ListingRow::Fold { .. } => None,
        })
    }
}

impl Line {
    pub fn text(&self) -> String {
        self.code.iter().map(|(_, piece)| &**piece).collect()
    }
}

impl Cost {
    /// The self cost in the query's metric.
    pub fn own(&self) -> f64 {
        self.own.first().copied().unwrap_or(0.0)
    }

    pub fn is_empty(&self) -> bool {
        self.total == 0.0 && self.calls.is_empty() && self.own.iter().all(|&own| own == 0.0)
    }
}

/// The function to list when none is chosen: the costliest of the user's own that has source.
pub fn first_function(selection: &Selection) -> Option<FunctionId> {
    let (profile, costs) = (selection.profile(), selection.functions());
    let rank = |id: FunctionId| {
        let file = profile.functions[id].file.filter(|_| costs[id].own > 0.0);
        let has_text = file.is_some_and(|file| profile.files[file].text.is_some());
        (file.is_some() && selection.category(id) == Category::Mine, has_text, file.is_some())
    };
    let shown = costs.ids().filter(|&id| !costs[id].is_empty());
    shown.max_by(|&a, &b| rank(a).cmp(&rank(b)).then(costs[a].own.total_cmp(&costs[b].own)))
}

/// What a listing takes its figures from, if that is not `selection`: transforms on a profile of
/// calls give estimates for whole functions, and none for lines.
pub fn untransformed(selection: &Selection) -> Option<Selection> {
    let query = Query { transforms: Vec::new(), ..selection.query().clone() };
    selection.is_estimate().then(|| selection.requery(&query).ok()).flatten()
}
