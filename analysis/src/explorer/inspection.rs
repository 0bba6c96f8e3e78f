//! Everything that the inspector says about one function.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::functions::{calls_cell, function_cell};
use super::selections::{ComparedSelections, Paint};
use super::table_page::Cell;
use crate::listing::{Listing, Options};
use crate::model::{FunctionId, base_name};
use crate::query::{FunctionKey, TimeRange};
use crate::select::{FunctionCost, Selection};
use crate::view::calls;
use crate::view::diff::{Change, Comparison};
use crate::view::explain::{self, Figure};
use crate::view::histogram::{Bin, bins};
use crate::view::neighbours::{self, Neighbour};
use crate::words;

const MOST_NEIGHBOURS: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inspection {
    pub function: FunctionKey,
    pub paint: Paint,
    /// Its category, library and file.
    pub about: String,
    pub recursive: bool,
    /// Why it has no cost here, if it has none.
    pub absence: Option<String>,
    pub figures: Vec<(String, Cell)>,
    pub callers: NeighbourList,
    pub callees: NeighbourList,
    pub hottest: Option<HotLine>,
    pub spread: Option<SingleCalls>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NeighbourList {
    /// The costliest of `count`.
    pub listed: Vec<NeighbourRow>,
    pub count: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NeighbourRow {
    pub function: FunctionKey,
    pub paint: Paint,
    pub cell: Cell,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HotLine {
    pub file: String,
    pub line: u32,
    /// Empty without the source.
    pub code: String,
    pub cell: Cell,
}

/// How single calls vary, or else unbroken runs of samples.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SingleCalls {
    pub exact: bool,
    /// Timed on the clock, waits included, though the profile has CPU time.
    pub elapsed: bool,
    /// Each figure's label and value.
    pub figures: Vec<(String, String)>,
    pub bins: Vec<Bin>,
    /// Its thread, as a query names it, and its time.
    pub slowest: Option<(String, TimeRange)>,
}

impl Inspection {
    pub fn new(selections: &ComparedSelections, function: FunctionId) -> Self {
        let key = selections.key(function);
        let present = selections
            .in_after(function)
            .filter(|&id| !selections.after.functions()[id].is_empty());
        let old = selections.before().zip(selections.in_before(function));
        let old = old.filter(|(before, id)| !before.functions()[*id].is_empty());
        let origin = key.file.as_ref().map(|_| selections.origin(function));
        let is_new = selections.before().is_some() && old.is_none() && present.is_some();
        let about = [
            is_new.then(|| "New in After".into()),
            Some(selections.category(function).label().into()),
            key.library.clone(),
            origin,
        ];
        let (home, id) = selections.home(function);
        Self {
            paint: selections.paint(function),
            about: about.into_iter().flatten().collect::<Vec<String>>().join(" · "),
            recursive: home.functions()[id].recursive,
            absence: present.is_none().then(|| match old {
                Some(_) => "It is gone in After.".into(),
                None => "It has no cost in what is showing.".into(),
            }),
            figures: figures(selections, present, old, &key.name),
            callers: relatives(selections, function, Relation::Callers),
            callees: relatives(selections, function, Relation::Callees),
            hottest: present.and_then(|id| hottest(&selections.after, id)),
            spread: present.and_then(|id| spread(&selections.after, id)),
            function: key,
        }
    }
}

fn figures(
    selections: &ComparedSelections,
    new: Option<FunctionId>,
    old: Option<(&Selection, FunctionId)>,
    name: &str,
) -> Vec<(String, Cell)> {
    let mut figures = Vec::new();
    if let Some(id) = new {
        figures.push(("Total".into(), function_cell(selections, id, Figure::Total)));
        figures.push(("Self".into(), function_cell(selections, id, Figure::Own)));
        let FunctionCost { calls, cycle, .. } = selections.after.functions()[id];
        if let Some(group) = cycle.map(|cycle| &selections.after.cycles()[cycle as usize]) {
            let members = words::counted(group.members.len() as f64, "function");
            let explanation =
                format!("It is in a recursive group of {members}. {}", explain::CYCLE);
            figures.push((
                "Its group".into(),
                Cell::cost(&selections.after, group.total, explanation),
            ));
        }
        figures.extend(calls.map(|calls| ("Times called".into(), calls_cell(name, calls))));
    }
    if let Some(comparison) = selections.comparison() {
        let was = old.map(|(before, id)| before.functions()[id]).unwrap_or_default();
        let is = new.map(|id| selections.after.functions()[id]).unwrap_or_default();
        let is_bound = was.cycle.or(is.cycle).is_some();
        for (label, was, is) in [("Total", was.total, is.total), ("Self", was.own, is.own)] {
            if is_bound && label == "Total" {
                figures.push(("Total change".into(), Cell::unknown(explain::BOUND_CHANGE)));
                continue;
            }
            let change = comparison.change(was, is);
            let subject =
                format!("The {} cost of {}", label.to_lowercase(), words::short_name(name, 60));
            let cell = Cell::change(selections, change, comparison.explain(&subject, change));
            figures.push((format!("{label} change"), cell));
        }
    }
    figures
}

#[derive(Clone, Copy)]
enum Relation {
    Callers,
    Callees,
}

impl Relation {
    fn of(self, selection: &Selection, function: Option<FunctionId>) -> Vec<Neighbour> {
        function.map_or_else(Vec::new, |function| match self {
            Self::Callers => neighbours::callers(selection, function),
            Self::Callees => neighbours::callees(selection, function),
        })
    }

    /// The caller and the callee.
    fn call(self, function: FunctionId, relative: FunctionId) -> (FunctionId, FunctionId) {
        match self {
            Self::Callers => (relative, function),
            Self::Callees => (function, relative),
        }
    }
}

fn relatives(
    selections: &ComparedSelections,
    function: FunctionId,
    relation: Relation,
) -> NeighbourList {
    let selection = &selections.after;
    let all = relation.of(selection, selections.in_after(function));
    if let Some(comparison) = selections.comparison() {
        return changed_relatives(selections, &comparison, function, relation, all);
    }
    let relative = |&Neighbour { function: other, cost, calls }: &Neighbour| {
        let (caller, callee) = relation.call(function, other);
        let explanation = explain::call(selection, caller, callee, cost, calls);
        let cell = match cost {
            Some(cost) => Cell::cost(selection, cost, explanation),
            None => {
                let amount =
                    calls.map_or("–".into(), |calls| words::counted(calls as f64, "call"));
                Cell { amount, explanation, ..Cell::default() }
            }
        };
        NeighbourRow { function: selections.key(other), paint: selections.paint(other), cell }
    };
    NeighbourList {
        listed: all.iter().take(MOST_NEIGHBOURS).map(relative).collect(),
        count: all.len(),
    }
}

/// The relatives on either side, each with the change in the cost of its calls, the largest first.
fn changed_relatives(
    selections: &ComparedSelections,
    comparison: &Comparison,
    function: FunctionId,
    relation: Relation,
    in_after: Vec<Neighbour>,
) -> NeighbourList {
    let mut costs = IndexMap::<_, _, FxBuildHasher>::default();
    for new in in_after {
        costs.insert(new.function, (Some(0.0), new.cost));
    }
    for old in relation.of(comparison.before, selections.in_before(function)) {
        costs.entry(selections.of_before(old.function)).or_insert((None, Some(0.0))).0 = old.cost;
    }
    let changes = costs
        .into_iter()
        .map(|(id, (old, new))| (id, old.zip(new).map(|(old, new)| comparison.change(old, new))));
    let mut changes: Vec<_> = changes.collect();
    let size = |change: Option<Change>| change.map_or(0.0, |change| change.difference().abs());
    changes.sort_by(|one, other| size(other.1).total_cmp(&size(one.1)));
    let relative = |&(other, change): &(FunctionId, Option<Change>)| {
        let (caller, callee) = relation.call(function, other);
        let [caller, callee] =
            [caller, callee].map(|id| words::short_name(selections.name(id), 60));
        let subject = format!("The calls from {caller} to {callee}");
        NeighbourRow {
            function: selections.key(other),
            paint: change.map_or(Paint::SAME, Paint::of_change),
            cell: match change {
                Some(change) => {
                    Cell::change(selections, change, comparison.explain(&subject, change))
                }
                None => Cell::unknown(
                    "Inside a recursion, this file does not say what these calls cost.",
                ),
            },
        }
    };
    NeighbourList {
        listed: changes.iter().take(MOST_NEIGHBOURS).map(relative).collect(),
        count: changes.len(),
    }
}

fn hottest(selection: &Selection, function: FunctionId) -> Option<HotLine> {
    // A transform's estimate has no lines.
    if selection.is_estimate() || selection.profile().files.is_empty() {
        return None;
    }
    let listing = Listing::new(selection, function, &Options::default());
    let (file, line) = listing.hottest()?;
    let (file, cost) = (listing.files[file].path.clone(), line.cost.total);
    let name = format!("{}:{}", base_name(&file), line.number);
    let mut cell =
        Cell::cost(selection, cost, explain::cost(selection, &name, Figure::Total, cost, None));
    if line.cost.at_least {
        cell.amount.insert(0, '≥');
    }
    Some(HotLine { file, line: line.number, code: line.text().trim().into(), cell })
}

fn spread(selection: &Selection, function: FunctionId) -> Option<SingleCalls> {
    let found = calls::of(selection, function).filter(|found| found.costs.count > 0)?;
    let (costs, profile) = (&found.costs, selection.profile());
    let amounts = [
        ("Least", costs.min),
        ("Mean", costs.mean),
        ("Most", costs.max),
        ("Std. dev.", costs.stdev()),
    ];
    let amounts = amounts.map(|(label, value)| (label.into(), words::amount(value, found.unit)));
    let count = ("Count".into(), words::count(costs.count as f64));
    Some(SingleCalls {
        exact: found.exact,
        elapsed: found.elapsed,
        figures: [count].into_iter().chain(amounts).collect(),
        bins: if costs.count > 1 { bins(costs, found.unit) } else { Vec::new() },
        slowest: found
            .slowest
            .map(|(thread, range)| (super::summary::query_name(profile, thread), range)),
    })
}

/// The file and line of the costliest call from `caller` to `callee`.
pub fn call_site(
    selection: &Selection,
    caller: &FunctionKey,
    callee: &FunctionKey,
) -> Option<(String, u32)> {
    let listing = Listing::new(selection, selection.find(caller)?, &Options::default());
    let lines = listing.files.iter().flat_map(|file| file.lines().map(move |line| (file, line)));
    let sites = lines.filter_map(|(file, line)| {
        let call = line
            .cost
            .calls
            .iter()
            .find(|call| selection.find(&call.callee) == selection.find(callee))?;
        Some((call.cost.unwrap_or(0.0), &file.path, line.number))
    });
    sites.max_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, file, line)| (file.clone(), line))
}
