//! The paths that lead from one shown function to another through hidden ones.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::call_index::{CallIndex, Side};
use super::prune::ShownFunctions;
use crate::model::{FunctionId, Id, NodeId};
use crate::select::CallCost;

/// How many hidden functions a click on a dashed edge reveals.
const LISTED: usize = 24;
/// Without stacks, cost is traced back so many calls, and until it is so small a part of the callee.
const FARTHEST: usize = 200;
const SMALLEST_PART: f64 = 0.002;

type Map<K, V> = IndexMap<K, V, FxBuildHasher>;

/// By caller and callee.
pub(super) type IndirectCalls = Map<(FunctionId, FunctionId), IndirectCall>;

#[derive(Default)]
pub(super) struct IndirectCall {
    pub cost: f64,
    pub is_estimate: bool,
    /// How many functions the heaviest path skips, and the last of them.
    pub skips: usize,
    pub hidden: Vec<FunctionId>,
    /// The hidden functions that the paths start with.
    pub doors: Vec<FunctionId>,
    heaviest: f64,
}

impl IndirectCall {
    /// Notes a path from `door` on, whose hidden functions are given from the last to the first.
    fn note(
        &mut self,
        cost: f64,
        door: FunctionId,
        skips: usize,
        path: impl Iterator<Item = FunctionId>,
    ) {
        if cost.abs() > self.heaviest {
            (self.heaviest, self.skips) = (cost.abs(), skips);
            self.hidden = path.take(skips.min(LISTED)).collect();
            self.hidden.reverse();
        }
        if self.doors.last() != Some(&door) {
            self.doors.push(door);
        }
    }
}

pub(super) fn find(call_index: &CallIndex, choice: &ShownFunctions) -> IndirectCalls {
    let mut indirect_calls = match call_index.selection.tree_is_estimate() {
        true => traced(call_index, choice),
        false => sampled(call_index, choice),
    };
    // The mark on a recursive function already says that it comes back to itself.
    indirect_calls.retain(|(caller, callee), _| caller != callee);
    indirect_calls
}

/// Exactly, from stacks. A sample counts once for each pair, however often it passes between them.
fn sampled(call_index: &CallIndex, choice: &ShownFunctions) -> IndirectCalls {
    let tree = call_index.selection.tree();
    let mut indirect_calls = IndirectCalls::default();
    let mut counted_until = Vec::new();
    // The shown ancestors of the node at hand, each with its child on the way there.
    let mut above: Vec<(NodeId, FunctionId)> = Vec::new();
    for (id, node) in tree.nodes.entries().filter(|&(id, _)| tree.total[id] != 0.0) {
        while above.pop_if(|(top, _)| tree.nodes[*top].end as usize <= id.index()).is_some() {}
        let is_shown = choice.node_of[node.function].is_some();
        match above.last_mut() {
            Some((top, door)) if node.parent == Some(*top) => *door = node.function,
            Some(&mut (top, door)) if is_shown => {
                let entry = indirect_calls.entry((tree.nodes[top].function, node.function));
                let row = entry.index();
                let indirect_call = entry.or_default();
                counted_until.resize(counted_until.len().max(row + 1), 0);
                if id.index() as u32 >= counted_until[row] {
                    indirect_call.cost += tree.total[id];
                    counted_until[row] = node.end;
                }
                let skips = (node.depth - tree.nodes[top].depth - 1) as usize;
                let path = tree.ancestry(id).skip(1).map(|node| tree.nodes[node].function);
                indirect_call.note(tree.total[id], door, skips, path);
            }
            _ => {}
        }
        if is_shown {
            above.push((id, node.function));
        }
    }
    indirect_calls
}

/// Part of a shown function's cost, traced back to a hidden function.
#[derive(Clone, Copy)]
struct HiddenShare {
    function: FunctionId,
    cost: f64,
    /// It has passed a function with several callers.
    is_estimate: bool,
    /// The trace that most of it came from.
    from: Option<usize>,
}

/// From calls alone. The calls into a shown function are exact; each hidden function then shares
/// what reaches it among its callers, in the proportions of its own cost.
fn traced(call_index: &CallIndex, choice: &ShownFunctions) -> IndirectCalls {
    let selection = call_index.selection;
    // A call without a cost is either all that a cycle's member has, or inside one that is counted.
    let weight = |call: &CallCost| match call.cost.is_some()
        || selection.functions()[call.callee].cycle.is_some()
    {
        true => call_index.weight(call),
        false => 0.0,
    };
    let mut incoming = call_index.weights.with(0.0);
    for call in call_index.all_calls.iter().filter(|call| call.caller != call.callee) {
        incoming[call.callee] += weight(call);
    }
    let mut indirect_calls = IndirectCalls::default();
    for &callee in &choice.functions {
        let smallest = SMALLEST_PART * incoming[callee];
        let mut traces = vec![HiddenShare {
            function: callee,
            cost: incoming[callee],
            is_estimate: false,
            from: None,
        }];
        let mut start = 0;
        for skips in 0..FARTHEST {
            let mut next = Map::<FunctionId, HiddenShare>::default();
            for (index, trace) in traces.iter().enumerate().skip(start) {
                for call in call_index.calls(trace.function, Side::Callers) {
                    let part = weight(call) / incoming[trace.function];
                    let cost = trace.cost * part;
                    let is_estimate =
                        trace.is_estimate || skips > 0 && part < 1.0 || call.cost.is_none();
                    if cost.is_nan() || cost <= smallest {
                        continue;
                    }
                    if choice.node_of[call.caller].is_none() {
                        let blank = HiddenShare {
                            function: call.caller,
                            cost: 0.0,
                            is_estimate,
                            from: Some(index),
                        };
                        let sum = next.entry(call.caller).or_insert(blank);
                        sum.from = if cost > sum.cost { blank.from } else { sum.from };
                        sum.cost += cost;
                        sum.is_estimate |= is_estimate;
                    } else if skips > 0 {
                        let indirect_call =
                            indirect_calls.entry((call.caller, callee)).or_default();
                        indirect_call.cost += cost;
                        indirect_call.is_estimate |= is_estimate;
                        let steps =
                            std::iter::successors(Some(trace), |step| Some(&traces[step.from?]));
                        let path: Vec<_> = steps.take(skips).map(|step| step.function).collect();
                        indirect_call.note(cost, trace.function, skips, path.into_iter().rev());
                    }
                }
            }
            start = traces.len();
            traces.extend(next.into_values());
        }
    }
    for (&(caller, _), indirect_call) in &mut indirect_calls {
        let cost = &selection.functions()[caller];
        let most = cost.cycle.map_or(cost.total, |cycle| selection.cycles()[cycle as usize].total);
        // Beside several paths there may be lighter ones, which were not followed.
        indirect_call.is_estimate |=
            indirect_call.cost > most || indirect_call.heaviest != indirect_call.cost;
        indirect_call.cost = indirect_call.cost.min(most);
    }
    indirect_calls
}
