//! Profiles that know calls and not stacks: Callgrind, gprof, Stackprof without `raw`.

use std::ops::Range;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::{Costs, FunctionId, Id, Place, PlaceCosts, ThreadId};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Edges {
    /// Self costs, a row of `own_costs` each. A function may have several blocks.
    pub own: Vec<OwnBlock>,
    pub own_costs: Costs,
    /// The blocks' self costs by line and instruction.
    pub places: PlaceCosts,
    /// Calls, with their inclusive cost in the same row of `call_costs`.
    pub calls: Vec<Call>,
    pub call_costs: Costs,
    pub jumps: Vec<Jump>,
    /// Totals that the file states or implies, a row of `stated_costs` each. They add up, and
    /// replace what the calls would give for that function on that thread.
    pub stated: Vec<(FunctionId, ThreadId)>,
    pub stated_costs: Costs,
    /// `Call::count` and `Jump` counts are real, and not sample counts.
    pub counts_calls: bool,
    /// Every call into a function that was already running has `nested` set, so totals are exact.
    pub marks_recursion: bool,
}

impl Edges {
    pub(super) fn has_cycles(&self, functions: usize) -> bool {
        let calls = self.calls.iter().map(|call| (call.caller, call.callee));
        calls.clone().any(|(caller, callee)| caller == callee)
            || !cycles(functions, calls).is_empty()
    }
}

/// The groups of two or more functions that all call each other, directly or not.
pub(crate) fn cycles(
    functions: usize,
    calls: impl Iterator<Item = (FunctionId, FunctionId)>,
) -> Vec<Vec<FunctionId>> {
    let mut graph = DiGraph::<(), ()>::with_capacity(functions, 0);
    graph.extend_with_edges(calls.map(|(from, to)| (from.index() as u32, to.index() as u32)));
    let function = |node: NodeIndex| FunctionId::at(node.index());
    let groups = kosaraju_scc(&graph).into_iter().filter(|group| group.len() > 1);
    groups.map(|group| group.into_iter().map(function).collect()).collect()
}

#[derive(Clone, Debug, PartialEq)]
pub struct OwnBlock {
    pub function: FunctionId,
    pub thread: ThreadId,
    /// A block of [`Edges::places`]; it may be empty.
    pub places: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub caller: FunctionId,
    pub callee: FunctionId,
    pub thread: ThreadId,
    pub site: Place,
    pub count: u64,
    /// The callee was already on the stack (Callgrind's `f'2`), so its total has this cost.
    pub nested: bool,
    /// It is `nested`, and the caller's outermost activation made it, so no other such call holds it.
    pub enters_recursion: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Jump {
    pub function: FunctionId,
    pub thread: ThreadId,
    pub from: Place,
    pub to: Place,
    pub taken: u64,
    /// How often a conditional jump was reached. `None` for an unconditional one.
    pub executed: Option<u64>,
}
