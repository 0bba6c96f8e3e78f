//! A selection as stacks with self costs, which is all that most formats hold.

use std::io;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use crate::model::*;
use crate::select::Selection;

/// In a profile without stacks, the caller of the self cost that the estimated tree has no place
/// for.
const SMALLER_CALLS: &str = "[smaller calls]";

pub(super) struct Paths {
    /// A frame and its caller, which comes before it. No frame stands for [`SMALLER_CALLS`].
    pub nodes: Vec<(Option<Location>, Option<usize>)>,
    pub costs: Vec<PathCost>,
}

pub(super) struct PathCost {
    pub thread: Option<ThreadId>,
    pub node: usize,
    /// A row of the samples that has this path's labels, if it has any.
    pub labelled_like: Option<usize>,
    pub cost: f64,
}

impl Paths {
    /// All threads together, and frames with no lines.
    pub fn by_function(selection: &Selection) -> Self {
        let tree = selection.tree();
        let nodes = tree
            .nodes
            .iter()
            .map(|node| (Some(Location::of(node.function)), node.parent.map(Id::index)));
        let costs = tree.own.iter().enumerate().map(|(node, &cost)| PathCost {
            thread: None,
            node,
            labelled_like: None,
            cost,
        });
        let mut paths = Self { nodes: nodes.collect(), costs: costs.collect() };
        if selection.tree_is_estimate() {
            paths.add_smaller_calls(selection);
        }
        if selection.tree_is_estimate() || selection.metric().unit != Unit::Count {
            paths.round();
        }
        paths.costs.retain(|path| path.cost != 0.0);
        paths
    }

    /// Keeps threads and lines apart, where the profile has stacks. A node is then a stack's index.
    pub fn by_location(selection: &Selection) -> Self {
        Self::by_location_and_labels(selection, |_| None)
    }

    /// Also keeps apart the samples for which `labelled_like` gives different rows.
    pub fn by_location_and_labels(
        selection: &Selection,
        labelled_like: impl Fn(usize) -> Option<usize>,
    ) -> Self {
        if selection.tree_is_estimate() {
            return Self::by_function(selection);
        }
        let profile = selection.profile();
        let nodes = profile.stacks.entries().map(|(id, stack)| {
            (Some(profile.locations[stack.location]), selection.caller(id).map(Id::index))
        });
        let mut sums = IndexMap::<_, f64, FxBuildHasher>::default();
        for row in selection.rows().filter(|row| row.cost != 0.0) {
            if let Some(stack) = selection.transformed(row.stack) {
                *sums.entry((row.thread, stack, labelled_like(row.index))).or_default() += row.cost;
            }
        }
        let costs = sums.into_iter().map(|((thread, stack, labelled_like), cost)| PathCost {
            labelled_like,
            thread: Some(thread),
            node: stack.index(),
            cost,
        });
        Self { nodes: nodes.collect(), costs: costs.collect() }
    }

    /// The nodes from `node` to its root.
    pub fn outwards(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| self.nodes[node].1)
    }

    /// Makes every cost whole. The remainder is carried through one function after another, so
    /// that each keeps its sum to within 1, and the total is kept too.
    pub fn round(&mut self) {
        let Self { nodes, costs } = self;
        let mut fractions: Vec<_> =
            costs.iter_mut().filter(|path| path.cost.fract() != 0.0).collect();
        fractions.sort_by_key(|path| nodes[path.node].0.map(|frame| frame.function));
        let mut carried = 0.0;
        for path in fractions {
            let exact = path.cost + carried;
            path.cost = if path.cost > 0.0 { exact.round().max(0.0) } else { exact.round() };
            carried = exact - path.cost;
        }
    }

    fn add_smaller_calls(&mut self, selection: &Selection) {
        let tree = selection.tree();
        let mut rest = selection.functions().map(|function| function.own);
        for (node, own) in tree.nodes.iter().zip(tree.own.iter()) {
            rest[node.function] -= own;
        }
        let root = self.nodes.len();
        self.nodes.push((None, None));
        for (function, &cost) in rest.entries().filter(|(_, cost)| cost.abs() > 1e-3) {
            self.costs.push(PathCost {
                thread: None,
                node: self.nodes.len(),
                labelled_like: None,
                cost,
            });
            self.nodes.push((Some(Location::of(function)), Some(root)));
        }
    }
}

pub(super) fn name(profile: &Profile, function: Option<FunctionId>) -> &str {
    match function.map_or(SMALLER_CALLS, |function| profile.name(function)) {
        "" => "[unknown]",
        name => name,
    }
}

/// Fails for a format that has no negative costs, if there are any.
pub(super) fn all_positive(mut costs: impl Iterator<Item = f64>, format: &str) -> io::Result<()> {
    if costs.all(|cost| cost >= 0.0) {
        return Ok(());
    }
    let message = format!(
        "{format} cannot hold this metric's negative costs: choose another metric, or pprof"
    );
    Err(io::Error::new(io::ErrorKind::InvalidInput, message))
}

/// Fails for a format whose readers add costs up in 64 bits, if these would overflow them.
pub(super) fn fit_64_bits(costs: impl Iterator<Item = f64>, format: &str) -> io::Result<()> {
    if costs.map(f64::abs).sum::<f64>() < i64::MAX as f64 {
        return Ok(());
    }
    let message = format!(
        "the total is too large for {format}, which holds whole numbers under 2^63: choose glass or folded"
    );
    Err(io::Error::new(io::ErrorKind::InvalidInput, message))
}
