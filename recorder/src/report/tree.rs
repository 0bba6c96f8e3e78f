//! `report --tree`.

use std::io::{self, Write};

use serde::Serialize;
use stackglass_analysis::select::Selection;
use stackglass_analysis::view::call_tree::{self, Direction, Subject, TreeRow};
use stackglass_analysis::words::counted;

use super::grid::{DIM, Grid, GridRow};
use super::json::{Cost, Name};
use super::tables::cells;
use super::{describe_function, function_name, header};

/// Which tree to print.
#[derive(Clone, Copy)]
pub struct Tree {
    pub direction: Direction,
    /// The share of the whole under which a branch is left out.
    pub least: f64,
}

pub fn write(
    selection: &Selection,
    tree: Tree,
    most: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let rest = header::write_for_ranking(selection, header::Findings::LeftOut, out)?;
    let selection = rest.as_ref().unwrap_or(selection);
    let profile = selection.profile();
    if selection.tree_is_estimate() {
        writeln!(out, "This file records calls, not stacks, so the tree is an estimate.\n")?;
    }
    let all = call_tree::rows(selection, tree.direction, tree.least);
    if all.is_empty() && selection.whole() != 0.0 {
        return writeln!(out, "No branch is that costly. Give a lower --min-cost.");
    }
    let rows = call_tree::costliest(&all, most).into_iter().map(|row| {
        let (name, note) = match row.subject {
            Subject::Function(id) => (function_name(profile, id), describe_function(profile, id)),
            other => (format!("… {}", left_out(other)), String::new()),
        };
        let own = cells(selection, row.own.filter(|&own| own != 0.0));
        GridRow {
            figures: cells(selection, Some(row.cost)).into_iter().chain(own).collect(),
            name: "  ".repeat(row.depth) + &name,
            note,
            style: if matches!(row.subject, Subject::Function(_)) { <_>::default() } else { DIM },
        }
    });
    let headings = match tree.direction {
        Direction::TopDown => ["Total", "", "Self", "", "Function, and under it what it calls"],
        Direction::BottomUp => ["Self", "", "", "", "Function, and under it its callers"],
    };
    Grid::new(&headings, rows).followed_by(all.len().saturating_sub(most)).write(most, out)
}

fn left_out(subject: Subject) -> String {
    match subject {
        Subject::Smaller(count) => counted(count as f64, "smaller one"),
        Subject::Skipped(count) => counted(count as f64, "more frame"),
        Subject::Deeper | Subject::Function(_) => "further callers".into(),
    }
}

#[derive(Serialize)]
pub struct Json<'p> {
    depth: usize,
    #[serde(flatten)]
    name: Option<Name<'p>>,
    /// In place of the name: what the row stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    left_out: Option<String>,
    total: Cost,
    #[serde(rename = "self")]
    own: Option<Cost>,
}

pub fn json(selection: &Selection, tree: Tree) -> Vec<Json<'_>> {
    let row = |TreeRow { depth, subject, cost, own }| {
        let (name, left_out) = match subject {
            Subject::Function(id) => (Some(Name::of(selection.profile(), id)), None),
            other => (None, Some(left_out(other))),
        };
        Json { depth, name, left_out, total: Cost(cost), own: own.map(Cost) }
    };
    call_tree::rows(selection, tree.direction, tree.least).into_iter().map(row).collect()
}
