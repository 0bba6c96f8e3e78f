//! Built-in methods that call back into the program, such as Ruby's `Array#each`.
//!
//! One box for such a method would join every caller to every block, though each caller only ever
//! reaches its own. So the functions to show are chosen as if callers called their blocks directly.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::call_index::{CallIndex, Side};
use crate::model::{FunctionId, FunctionKind, Id, Table};
use crate::select::{CallCost, FunctionCost, Selection};

/// Which functions are iterators that several paths share, or that only lead back to their caller.
/// One that mostly works itself is neither.
pub(super) fn skipped(call_index: &CallIndex) -> Table<FunctionId, bool> {
    let selection = call_index.selection;
    if selection.tree_is_estimate() {
        return selection.functions().with(false);
    }
    let returning = cost_back_in_caller(selection);
    let kind = |id| selection.profile().functions[id].kind;
    let is_skipped = |(id, cost): (FunctionId, &FunctionCost)| {
        let is_script = |call: &&CallCost| {
            let callee = &selection.profile().functions[call.callee];
            callee.kind == FunctionKind::Runtime
                || callee.kind == FunctionKind::Code && callee.file.is_some()
        };
        let is_shared = || {
            call_index.calls(id, Side::Callers).nth(1).is_some()
                && call_index.calls(id, Side::Callees).filter(is_script).nth(1).is_some()
        };
        kind(id) == FunctionKind::Runtime
            && cost.own < cost.total / 2.0
            && (returning[id] > cost.total / 2.0 || is_shared())
    };
    selection.functions().entries().map(is_skipped).collect()
}

/// For each built-in, the cost of its calls back into the function that called it. A block has the
/// name of the method that it is written in, so a box for the built-in would draw a loop.
fn cost_back_in_caller(selection: &Selection) -> Table<FunctionId, f64> {
    /// The most built-ins in a row, as in `times.with_index.map`.
    const LONGEST_CHAIN: usize = 8;
    let (tree, functions) = (selection.tree(), &selection.profile().functions);
    let is_built_in = |function: &FunctionId| functions[*function].kind == FunctionKind::Runtime;
    let mut costs = functions.with(0.0);
    for (id, node) in tree.nodes.entries().filter(|(_, node)| !is_built_in(&node.function)) {
        let callers = || tree.ancestry(id).skip(1).map(|above| tree.nodes[above].function);
        if callers().take(LONGEST_CHAIN + 1).find(|it| !is_built_in(it)) == Some(node.function) {
            callers().take_while(is_built_in).for_each(|it| costs[it] += tree.total[id]);
        }
    }
    costs
}

/// The calls that there would be without those functions. A sample counts once for each.
pub(super) fn calls_past(
    call_index: &CallIndex,
    is_skipped: &Table<FunctionId, bool>,
) -> Vec<CallCost> {
    let tree = call_index.selection.tree();
    let mut calls = IndexMap::<_, (f64, u32), FxBuildHasher>::default();
    // For each node, the nearest function at or above it that is not skipped.
    let mut nearest = tree.nodes.with(None);
    for (id, node) in tree.nodes.entries().filter(|&(id, _)| tree.total[id] != 0.0) {
        let caller = node.parent.and_then(|parent| nearest[parent]);
        nearest[id] = if is_skipped[node.function] { caller } else { Some(node.function) };
        if let Some(caller) = caller.filter(|_| !is_skipped[node.function]) {
            let (cost, counted_until) = calls.entry((caller, node.function)).or_default();
            if id.index() as u32 >= *counted_until {
                (*cost, *counted_until) = (*cost + tree.total[id], node.end);
            }
        }
    }
    let call =
        |((caller, callee), (cost, _))| CallCost { caller, callee, cost: Some(cost), count: None };
    calls.into_iter().map(call).collect()
}
