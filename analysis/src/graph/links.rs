//! The edges among the chosen functions: calls, paths through hidden functions, and stubs.

use rustc_hash::FxHashSet;

use super::call_index::{CallIndex, PORTION, Side};
use super::indirect_calls::{self, IndirectCalls};
use super::prune::ShownFunctions;
use crate::model::{FunctionId, FunctionKind, Id};
use crate::select::CallCost;

/// A call is drawn if it costs this much of what a function must, and a stub if it costs this much.
const CALL_MINIMUM: f64 = 0.25;
const STUB_MINIMUM: f64 = 0.5;
/// A path through hidden functions is drawn if it carries this much of its callee's cost.
const DETOUR_SHARE: f64 = 0.1;
/// The most edges for each node, beyond those that keep the graph together.
const SPARE_EDGES: f64 = 0.8;

/// A call, or all the paths from one shown function to another through hidden ones.
pub(super) struct Link {
    pub call: CallCost,
    pub weight: f64,
    pub is_estimate: bool,
    /// How many functions the heaviest of those paths skips, and the last of them. 0 for a call.
    pub skips: usize,
    pub hidden: Vec<FunctionId>,
}

/// The callers or callees of a function that nothing else in the picture stands for.
pub(super) struct Stub {
    pub function: FunctionId,
    pub side: Side,
    pub count: usize,
    /// `None` inside a recursion that the file counts once for every level.
    pub cost: Option<f64>,
    pub is_estimate: bool,
    /// The heaviest of them.
    pub hidden: Vec<FunctionId>,
}

pub(super) struct Links {
    /// The heaviest first.
    pub drawn: Vec<Link>,
    pub stubs: Vec<Stub>,
    /// How many calls between shown functions are too light to draw.
    pub omitted: usize,
}

pub(super) fn between(call_index: &CallIndex, choice: &ShownFunctions) -> Links {
    let is_shown = |id: FunctionId| choice.node_of[id].is_some();
    let calls = call_index.all_calls.iter();
    let is_within_a_rest =
        |call: &CallCost| call.caller == call.callee && call_index.rest(call.caller).is_some();
    let calls = calls
        .filter(|call| is_shown(call.caller) && is_shown(call.callee) && !is_within_a_rest(call));
    let link = |&call| Link {
        call,
        weight: call_index.weight(&call),
        is_estimate: false,
        skips: 0,
        hidden: Vec::new(),
    };
    let mut links: Vec<Link> = calls.map(link).collect();
    let calls = links.len();
    let functions = &call_index.selection.profile().functions;
    let is_built_in = |&id: &FunctionId| functions[id].kind == FunctionKind::Runtime;
    let mut indirect_calls = IndirectCalls::default();
    if choice.centre.is_none() || functions.ids().any(|id| is_built_in(&id)) {
        indirect_calls = indirect_calls::find(call_index, choice);
    }
    // Around one function, only a path through an iterator is as near as a call.
    indirect_calls.retain(|_, it| choice.centre.is_none() || it.hidden.iter().all(is_built_in));
    links.extend(indirect_calls.iter().map(|(&(caller, callee), indirect_call)| {
        let [from, to] = [caller, callee].map(|id| call_index.selection.functions()[id].cycle);
        let cost = (from.is_none() || from != to).then_some(indirect_call.cost);
        Link {
            call: CallCost { caller, callee, cost, count: None },
            weight: indirect_call.cost.abs(),
            is_estimate: indirect_call.is_estimate,
            skips: indirect_call.skips,
            hidden: indirect_call.hidden.clone(),
        }
    }));
    links.sort_by(|one, other| other.weight.total_cmp(&one.weight));

    let drawn = thinned(call_index, choice, links);
    let mut explained = FxHashSet::default();
    for Link { call, .. } in drawn.iter().filter(|link| link.skips > 0) {
        let doors = &indirect_calls[&(call.caller, call.callee)].doors;
        explained.extend(doors.iter().map(|&door| (call.caller, door)));
    }
    let omitted = calls - drawn.iter().filter(|link| link.skips == 0).count();
    Links { stubs: stubs(call_index, choice, &drawn, &explained), drawn, omitted }
}

/// Keeps what holds the graph together, and then the heaviest of the rest.
fn thinned(call_index: &CallIndex, choice: &ShownFunctions, links: Vec<Link>) -> Vec<Link> {
    let count = choice.functions.len();
    let node = |id| choice.node_of[id].map_or(0, |node| node as usize);
    // Inside a recursive group a call says more than a path that was estimated.
    let mut order: Vec<usize> = (0..links.len()).collect();
    order.sort_by_key(|&link| links[link].call.cost.is_none() && links[link].skips > 0);

    let (mut has_caller, mut has_callee) = (vec![false; count], vec![false; count]);
    let mut part: Vec<usize> = (0..count).collect();
    let mut spare = 4 + (SPARE_EDGES * count as f64) as usize;
    let mut kept = vec![false; links.len()];
    for index in order {
        let Link { call, weight, skips, .. } = &links[index];
        let (from, to) = (node(call.caller), node(call.callee));
        let is_near = |id| Some(id) == choice.centre || choice.named.contains(&id);
        let needed = from == to
            || !has_caller[to] && (*skips == 0 || *weight > 0.0)
            || !has_callee[from] && choice.above.contains(&call.caller)
            || part[from] != part[to] && *skips == 0;
        let wanted = match skips {
            0 => {
                *weight >= CALL_MINIMUM * choice.minimum
                    || is_near(call.caller)
                    || is_near(call.callee)
            }
            _ => *weight >= choice.minimum.max(DETOUR_SHARE * call_index.weights[call.callee]),
        };
        kept[index] = needed || wanted && spare > 0;
        if kept[index] && from != to {
            spare -= usize::from(!needed);
            (has_callee[from], has_caller[to]) = (true, true);
            let (one, other) = (part[from], part[to]);
            part.iter_mut().filter(|part| **part == one).for_each(|part| *part = other);
        }
    }
    links.into_iter().zip(kept).filter_map(|(link, kept)| kept.then_some(link)).collect()
}

fn stubs(
    call_index: &CallIndex,
    choice: &ShownFunctions,
    drawn: &[Link],
    explained: &FxHashSet<(FunctionId, FunctionId)>,
) -> Vec<Stub> {
    let is_left_out = |side: Side, caller, callee| match side {
        Side::Callers => choice.node_of[caller].is_none(),
        Side::Callees => choice.node_of[callee].is_none() && !explained.contains(&(caller, callee)),
    };
    let sampled = sampled_costs(call_index, choice, is_left_out);
    let mut stubs = Vec::new();
    for (node, &function) in choice.functions.iter().enumerate() {
        let is_called = |link: &Link| link.call.callee == function && link.call.caller != function;
        let is_top = !drawn.iter().any(is_called);
        for side in Side::BOTH {
            if side == Side::Callers && !is_top && !choice.above.contains(&function) {
                continue;
            }
            let calls = call_index.calls(function, side);
            let calls: Vec<_> = calls.filter(|c| is_left_out(side, c.caller, c.callee)).collect();
            let weight: f64 = calls.iter().map(|call| call_index.weight(call)).sum();
            let matters = weight > 0.0 && weight >= STUB_MINIMUM * choice.minimum
                || side == Side::Callers && is_top
                || Some(function) == choice.centre;
            if calls.is_empty() || !matters {
                continue;
            }
            let cost = match &sampled {
                Some(costs) => Some(costs[node][side as usize]),
                None => calls.iter().map(|call| call.cost).sum(),
            };
            // Without stacks, a recursive function's calls may be inside one another.
            let whole = call_index.selection.functions()[function];
            let is_estimate =
                sampled.is_none() && whole.recursive && whole.cycle.is_none() && calls.len() > 1;
            let most = if is_estimate { whole.total } else { f64::INFINITY };
            let cost = cost.map(|cost| cost.min(most));
            let hidden = calls.iter().take(PORTION).map(|call| side.end(call)).collect();
            stubs.push(Stub { function, side, count: calls.len(), cost, is_estimate, hidden });
        }
    }
    stubs
}

/// What each node's stubs cost, if there are stacks. Under recursion one sample can pass several of
/// a stub's calls, so their sum would be too much.
fn sampled_costs(
    call_index: &CallIndex,
    choice: &ShownFunctions,
    is_left_out: impl Fn(Side, FunctionId, FunctionId) -> bool,
) -> Option<Vec<[f64; 2]>> {
    let tree = (!call_index.selection.tree_is_estimate()).then(|| call_index.selection.tree())?;
    let mut costs = vec![[0.0; 2]; choice.functions.len()];
    let mut counted_until = vec![[0; 2]; choice.functions.len()];
    for (id, child) in tree.nodes.entries().filter(|&(id, _)| tree.total[id] != 0.0) {
        let Some(parent) = child.parent else { continue };
        let (caller, callee) = (tree.nodes[parent].function, child.function);
        for (side, owner) in [(Side::Callers, callee), (Side::Callees, caller)] {
            let Some(node) = choice.node_of[owner] else { continue };
            let until = &mut counted_until[node as usize][side as usize];
            if id.index() as u32 >= *until && is_left_out(side, caller, callee) {
                costs[node as usize][side as usize] += tree.total[id];
                *until = child.end;
            }
        }
    }
    Some(costs)
}
