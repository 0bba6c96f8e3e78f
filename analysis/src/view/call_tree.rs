//! The call tree as rows of text, cut to the branches that matter.

use std::ops::Range;

use super::tally::Map;
use crate::model::{FunctionId, NodeId};
use crate::select::{CallTree, Category, Selection};

/// A chain of single calls that is longer than this loses its middle.
const LONGEST_CHAIN: usize = 30;
/// How many frames stay at each end of such a chain.
const CHAIN_ENDS: usize = 10;
/// The same two figures for a part of a chain that has none of the user's code, such as the frames
/// with which a runtime starts a thread.
const LONGEST_FOREIGN_CHAIN: usize = 6;
const FOREIGN_CHAIN_ENDS: usize = 2;
/// Each further level of callers takes a pass over the stacks that reach it.
const DEEPEST_CALLER: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the roots to what they call.
    TopDown,
    /// From the functions that have a self cost to their callers.
    BottomUp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TreeRow {
    /// How many rows it is nested under.
    pub depth: usize,
    pub subject: Subject,
    /// Top down, with what it calls. Bottom up, the part of the root's self cost on this path.
    pub cost: f64,
    /// Its self cost, top down.
    pub own: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    Function(FunctionId),
    /// So many siblings that are too small for a row each.
    Smaller(usize),
    /// So many frames from the middle of a long chain.
    Skipped(usize),
    /// Callers further out than are followed.
    Deeper,
}

/// The rows in reading order, the costliest sibling first. Each has at least the share `least` of
/// the whole.
pub fn rows(selection: &Selection, direction: Direction, least: f64) -> Vec<TreeRow> {
    let (tree, least) = (selection.tree(), selection.whole() * least);
    let rows = match direction {
        Direction::TopDown => top_down(tree, least),
        Direction::BottomUp => bottom_up(tree, least),
    };
    let is_mine = |row: &TreeRow| matches!(row.subject, Subject::Function(id) if selection.category(id) == Category::Mine);
    // Where no code is the user's, the libraries are the subject.
    let has_mine = rows.iter().any(is_mine);
    shorten_chains(&rows, |row| has_mine && !is_mine(row))
}

/// The `most` costliest of `rows`, in their order. No row loses the one that it is nested under.
pub fn costliest(rows: &[TreeRow], most: usize) -> Vec<TreeRow> {
    // Where costs can be negative, a row may outweigh its parent.
    let mut above: Vec<f64> = Vec::new();
    let weights = rows.iter().map(|row| {
        above.truncate(row.depth);
        let weight = above.last().map_or(row.cost.abs(), |parent| parent.min(row.cost.abs()));
        above.push(weight);
        weight
    });
    let mut ranked: Vec<(usize, f64)> = weights.enumerate().collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked.truncate(most);
    ranked.sort_by_key(|&(index, _)| index);
    ranked.into_iter().map(|(index, _)| rows[index]).collect()
}

/// Visits a tree depth first, without recursion. `children` gives the rows under a branch, or the
/// roots for `None`, each with the branch that continues under it.
fn outline<Branch>(
    least: f64,
    mut children: impl FnMut(Option<Branch>, usize) -> Vec<(TreeRow, Option<Branch>)>,
) -> Vec<TreeRow> {
    let mut expand = |branch, depth, pending: &mut Vec<_>| {
        let mut found = children(branch, depth);
        found.retain(|(row, _)| row.cost != 0.0);
        found.sort_by(|a, b| b.0.cost.abs().total_cmp(&a.0.cost.abs()));
        let small = found.split_off(found.partition_point(|(row, _)| row.cost.abs() >= least));
        let cost: f64 = small.iter().map(|(row, _)| row.cost).sum();
        if !small.is_empty() && cost.abs() >= least {
            let subject = Subject::Smaller(small.len());
            pending.push((TreeRow { depth, subject, cost, own: None }, None));
        }
        pending.extend(found.into_iter().rev());
    };
    let (mut rows, mut pending) = (Vec::new(), Vec::new());
    expand(None, 0, &mut pending);
    while let Some((row, branch)) = pending.pop() {
        rows.push(row);
        if branch.is_some() {
            expand(branch, row.depth + 1, &mut pending);
        }
    }
    rows
}

fn top_down(tree: &CallTree, least: f64) -> Vec<TreeRow> {
    outline(least, |parent: Option<NodeId>, depth| {
        let row = |node: NodeId| {
            let subject = Subject::Function(tree.nodes[node].function);
            let (cost, own) = (tree.total[node], Some(tree.own[node]));
            (TreeRow { depth, subject, cost, own }, Some(node))
        };
        tree.children(parent).map(row).collect()
    })
}

/// A branch is some self costs, each with the frame that its stack has been followed out to.
fn bottom_up(tree: &CallTree, least: f64) -> Vec<TreeRow> {
    outline(least, |branch: Option<Vec<(NodeId, f64)>>, depth| {
        let outwards = |(node, cost): (NodeId, f64)| Some((tree.nodes[node].parent?, cost));
        let frames: Vec<(NodeId, f64)> = match branch {
            Some(frames) => frames.into_iter().filter_map(outwards).collect(),
            None => {
                tree.own.entries().map(|(id, &own)| (id, own)).filter(|it| it.1 != 0.0).collect()
            }
        };
        let sum = |frames: &[(NodeId, f64)]| frames.iter().map(|&(_, cost)| cost).sum();
        if depth > DEEPEST_CALLER {
            let row = TreeRow { depth, subject: Subject::Deeper, cost: sum(&frames), own: None };
            return vec![(row, None)];
        }
        let mut groups = Map::<FunctionId, Vec<_>>::default();
        for frame in frames {
            groups.entry(tree.nodes[frame.0].function).or_default().push(frame);
        }
        let row = |(function, frames): (_, Vec<_>)| {
            let subject = Subject::Function(function);
            (TreeRow { depth, subject, cost: sum(&frames), own: None }, Some(frames))
        };
        groups.into_iter().map(row).collect()
    })
}

/// Replaces the middle of each long chain of single calls, such as a deep recursion, by one row.
fn shorten_chains(rows: &[TreeRow], is_foreign: impl Fn(&TreeRow) -> bool) -> Vec<TreeRow> {
    let (mut children, mut above) = (vec![0; rows.len()], Vec::<usize>::new());
    for (index, row) in rows.iter().enumerate() {
        above.truncate(row.depth);
        if let Some(&parent) = above.last() {
            children[parent] += 1;
        }
        above.push(index);
    }
    // A frame with a self cost that shows is no mere link.
    let is_link = |index: usize| {
        children[index] == 1 && rows[index].own.unwrap_or(0.0).abs() < rows[index].cost.abs() / 20.0
    };
    // For each depth on the path to the present row, the depth at which its children are shown.
    let mut shown_depths = vec![0];
    let (mut kept, mut index) = (Vec::new(), 0);
    while index < rows.len() {
        let links = (index..rows.len()).take_while(|&index| is_link(index)).count();
        let mut middles = middles(&rows[index..index + links], &is_foreign).into_iter().peekable();
        shown_depths.truncate(rows[index].depth + 1);
        let mut depth = shown_depths[rows[index].depth];
        for (offset, &row) in rows[index..=index + links].iter().enumerate() {
            middles.next_if(|middle| middle.end == offset);
            let skipped = middles.peek().cloned().unwrap_or_default();
            if !skipped.contains(&offset) {
                kept.push(TreeRow { depth, ..row });
                depth += 1;
            } else if offset == skipped.start {
                let own = row.own.map(|_| row.cost - rows[index + skipped.end].cost);
                kept.push(TreeRow { depth, subject: Subject::Skipped(skipped.len()), own, ..row });
                depth += 1;
            }
            shown_depths.push(depth);
        }
        index += links + 1;
    }
    kept
}

/// The parts of a chain that are left out, in order.
fn middles(chain: &[TreeRow], is_foreign: impl Fn(&TreeRow) -> bool) -> Vec<Range<usize>> {
    let (mut middles, mut start) = (Vec::new(), 0);
    for part in chain.chunk_by(|a, b| is_foreign(a) && is_foreign(b)) {
        if part.len() > LONGEST_FOREIGN_CHAIN {
            middles.push(start + FOREIGN_CHAIN_ENDS..start + part.len() - FOREIGN_CHAIN_ENDS);
        }
        start += part.len();
    }
    let shown = chain.len() - middles.iter().map(|it| it.len() - 1).sum::<usize>();
    if shown > LONGEST_CHAIN {
        middles.clear();
        middles.push(CHAIN_ENDS..chain.len() - CHAIN_ENDS);
    }
    middles
}
