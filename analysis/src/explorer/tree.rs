//! A flame as an outline, of which some branches are open.

use std::ops::Range;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::chart::Emphasis;
use super::flame::{Flame, TRUNK};
use super::selections::{OneSided, Paint};
use super::table_page::{Cell, Column, Line, TablePage, TreePosition};
use crate::query::FunctionKey;
use crate::view::explain::{self, Figure};

/// "Expand all" opens no further branch once there are this many rows.
const MOST_ROWS: usize = 200_000;
/// The heaviest path is followed for so many rows, and while it has this share of its root.
const HEAVY_ROWS: u32 = 200;
const HEAVY_SHARE: f64 = 0.05;

/// Which branches are open, beyond the heaviest path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OpenBranches {
    pub all: bool,
    /// By path.
    pub opened: Vec<u64>,
    pub closed: Vec<u64>,
}

pub struct TreeRows {
    rows: Vec<VisibleBranch>,
}

struct VisibleBranch {
    branch: usize,
    parent: Option<usize>,
    open: bool,
}

impl TreeRows {
    /// The branches above `revealed`, a function and its path, are open too.
    pub fn new(
        flame: &mut Flame,
        openness: &OpenBranches,
        revealed: Option<&(FunctionKey, Option<u64>)>,
    ) -> Self {
        let mut open: FxHashSet<u64> = openness.opened.iter().copied().collect();
        open.extend(heaviest_path(flame));
        let revealed =
            revealed.and_then(|(key, path)| flame.locate(flame.selections.find(key)?, *path));
        let above = revealed.into_iter().flat_map(|branch| flame.ancestry(branch).skip(1));
        open.extend(above.map(|branch| flame.branches[branch].path));

        let mut rows = Vec::new();
        let mut pending: Vec<_> =
            flame.children(TRUNK).rev().map(|branch| (branch, None)).collect();
        while let Some((branch, parent)) = pending.pop() {
            let path = flame.branches[branch].path;
            let wanted = open.contains(&path) || openness.all && rows.len() < MOST_ROWS;
            let open = wanted && !openness.closed.contains(&path);
            if open {
                pending.extend(flame.children(branch).rev().map(|child| (child, Some(rows.len()))));
            }
            rows.push(VisibleBranch { branch, parent, open });
        }
        Self { rows }
    }

    pub fn page(&self, flame: &Flame, wanted: Range<usize>, emphasis: &Emphasis) -> TablePage {
        let branches = || self.rows.iter().map(|row| &flame.branches[row.branch]);
        let is_function = |function| Some(function) == emphasis.function;
        let selected = branches()
            .position(|branch| is_function(branch.function) && Some(branch.path) == emphasis.path)
            .or_else(|| {
                let places =
                    branches().enumerate().filter(|(_, branch)| is_function(branch.function));
                places
                    .min_by(|(_, one), (_, other)| other.total[0].total_cmp(&one.total[0]))
                    .map(|(row, _)| row)
            });
        let shown = self.rows.iter().take(wanted.end).skip(wanted.start);
        TablePage {
            columns: columns(flame),
            lines: shown.map(|row| line(flame, row, emphasis)).collect(),
            first: wanted.start,
            count: self.rows.len(),
            selected,
            note: None,
        }
    }
}

fn heaviest_path(flame: &mut Flame) -> Vec<u64> {
    let (mut paths, mut next) = (Vec::new(), flame.children(TRUNK).next());
    let least = next.map_or(0.0, |root| flame.branches[root].total[0] * HEAVY_SHARE);
    while let Some(at) = next
        .filter(|&at| flame.branches[at].total[0] >= least && flame.branches[at].depth < HEAVY_ROWS)
    {
        paths.push(flame.branches[at].path);
        next = flame.children(at).next();
    }
    paths
}

fn columns(flame: &Flame) -> Vec<Column> {
    let total = match flame.is_upward() {
        true => "How much of the first row's self cost came through this chain of callers.",
        false => explain::TOTAL,
    };
    match flame.selections.before() {
        None => vec![Column::new("Total", total, true), Column::new("Self", explain::SELF, true)],
        Some(_) => vec![
            Column::new("Before", total, false),
            Column::new("After", total, false),
            Column::new(
                "Change",
                "After, less Before. Grey where sampling alone could explain it.",
                true,
            ),
        ],
    }
}

fn line(flame: &Flame, row: &VisibleBranch, emphasis: &Emphasis) -> Line {
    let (selections, branch) = (&flame.selections, &flame.branches[row.branch]);
    let (function, explain) = (branch.function, |figure| flame.explain(row.branch, figure));
    let cost = |cost: f64, figure| {
        let mut cell = Cell::cost(&selections.after, cost, explain(figure));
        if selections.after.tree_is_estimate() && cost != 0.0 && !cell.amount.starts_with('≈') {
            cell.amount.insert(0, '≈');
        }
        cell
    };
    let cells = match flame.change(branch.total) {
        Some(change) => Cell::compared(selections, change, explain(Figure::Total)).into(),
        None if flame.is_upward() && branch.depth > 1 => {
            vec![cost(branch.total[0], Figure::Total), Cell::default()]
        }
        None => vec![cost(branch.total[0], Figure::Total), cost(branch.own[0], Figure::Own)],
    };
    let (home, id) = selections.home(function);
    let paint: Paint = flame.paint(row.branch);
    Line {
        name: selections.name(function).into(),
        origin: selections.origin(function),
        paint,
        function: selections.key(function),
        recursive: home.functions()[id].recursive,
        dimmed: emphasis.dims(function, paint),
        found: emphasis.search.has(function),
        source: None,
        group: None,
        one_sided: flame.change(branch.total).and_then(OneSided::of),
        position: Some(TreePosition {
            path: branch.path,
            level: branch.depth,
            open: flame.has_children(row.branch).then_some(row.open),
            parent_row: row.parent,
        }),
        cells,
    }
}
