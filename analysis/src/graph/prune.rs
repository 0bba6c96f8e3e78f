//! Chooses the functions to show.
//!
//! Cost alone would fill the picture with the chain from `_start` down, all at 100%. So a function
//! earns its place by what happens at it: self cost, calls that branch, callers that merge.

use super::Options;
use super::call_index::{CallIndex, Side};
use super::other_side::OtherSide;
use crate::model::{FunctionId, Table};
use crate::query::FunctionKey;
use crate::select::Category;

/// Without a minimum, so many functions earn a place. Those that link them bring it to about 25.
const USUAL: usize = 21;
/// The most that a minimum lets in, and the most that can be asked for by name.
const MOST: usize = 150;
/// Without a minimum, nothing under this share of the whole, or of a sub-graph's centre, is shown.
const LEAST_SHARE: f64 = 0.005;

pub(super) struct ShownFunctions {
    /// The heaviest first.
    pub functions: Vec<FunctionId>,
    /// Where each function is among those.
    pub node_of: Table<FunctionId, Option<u32>>,
    /// The cost that it took to be shown.
    pub minimum: f64,
    pub centre: Option<FunctionId>,
    /// Those that were asked for by name.
    pub named: Vec<FunctionId>,
    /// The callers of the centre that are shown, and theirs.
    pub above: Vec<FunctionId>,
    /// Members of a recursive group that share the node of the first of them.
    pub rests: Vec<Vec<FunctionId>>,
}

pub(super) fn choose(
    call_index: &CallIndex,
    other_side: Option<&OtherSide>,
    options: &Options,
) -> ShownFunctions {
    let selection = call_index.selection;
    let find =
        |key: &FunctionKey| selection.find(key).filter(|&id| !selection.functions()[id].is_empty());
    let centre = options.around.as_ref().and_then(find);
    let reach = centre.map(|centre| {
        [(Side::Callers, options.up), (Side::Callees, options.down)]
            .map(|(side, levels)| reach(call_index, centre, side, levels))
    });
    // What was made faster is cheap now, and is what a comparison is about.
    let change = |id| other_side.map_or(0.0, |other_side| other_side.size(other_side.own(id)));
    let merits = call_index.weights.ids().filter_map(|id| match &reach {
        Some([up, down]) => Some((id, if up[id] > down[id] { up[id] } else { down[id] }?)),
        None => (!selection.functions()[id].is_empty())
            .then(|| (id, merit(call_index, id).max(change(id)))),
    });
    let mut ranked: Vec<(FunctionId, f64)> = merits.collect();
    heaviest_first(&mut ranked);

    let (least, most) = match options.minimum {
        Some(share) => (share.clamp(0.0, 1.0) * selection.whole(), MOST),
        None => {
            (LEAST_SHARE * centre.map_or(selection.whole(), |id| call_index.weights[id]), USUAL)
        }
    };
    ranked.retain(|&(_, merit)| merit >= least);
    let minimum = if ranked.len() > most { ranked[most - 1].1 } else { least };
    ranked.truncate(most);

    let named: Vec<FunctionId> = options.also.iter().rev().take(MOST).filter_map(find).collect();
    let mut shown = call_index.weights.with(false);
    ranked.iter().map(|&(id, _)| id).chain(centre).for_each(|id| shown[id] = true);
    if centre.is_none() {
        for id in go_betweens(call_index, &shown, minimum, 4 + ranked.len() / 5) {
            shown[id] = true;
        }
    }
    named.iter().for_each(|&id| shown[id] = true);
    let mut rests = if centre.is_none() { rests(call_index, &shown) } else { Vec::new() };
    rests.iter().for_each(|rest| shown[rest[0]] = true);
    rests.retain(|rest| rest.len() > 1);

    let mut ranked: Vec<_> =
        call_index.weights.entries().map(|(id, &weight)| (id, weight)).collect();
    ranked.retain(|&(id, _)| shown[id]);
    heaviest_first(&mut ranked);
    let functions: Vec<FunctionId> = ranked.into_iter().map(|(id, _)| id).collect();
    let mut node_of = shown.with(None);
    functions.iter().zip(0..).for_each(|(&id, node)| node_of[id] = Some(node));
    let is_above = |id: &FunctionId| reach.as_ref().is_some_and(|[up, _]| up[*id].is_some());
    let above = functions.iter().copied().filter(is_above).collect();
    ShownFunctions { functions, node_of, minimum, centre, named, above, rests }
}

pub(super) fn heaviest_first(ranked: &mut [(FunctionId, f64)]) {
    ranked.sort_by(|one, other| other.1.total_cmp(&one.1));
}

/// The function's weight, or less if nearly all of it comes from one caller and goes to one callee.
fn merit(call_index: &CallIndex, function: FunctionId) -> f64 {
    let weight = call_index.weights[function];
    let cost = &call_index.selection.functions()[function];
    if cost.cycle.is_some() {
        return weight;
    }
    let beside_the_heaviest = |side| {
        let heaviest = call_index.calls(function, side).next().map(|call| call_index.weight(call));
        heaviest.map(|heaviest| weight - heaviest)
    };
    let branching = beside_the_heaviest(Side::Callees).unwrap_or(weight).max(cost.own.abs());
    let merging = beside_the_heaviest(Side::Callers).unwrap_or(0.0);
    // Twice, so that a fork is shown no later than the several small callees that make it one.
    weight.min(2.0 * branching.max(merging))
}

/// Up to `room` functions that only pass cost on and still tell the story: the user's own, and
/// the doors from those into libraries.
fn go_betweens(
    call_index: &CallIndex,
    shown: &Table<FunctionId, bool>,
    minimum: f64,
    room: usize,
) -> Vec<FunctionId> {
    let is_start =
        |id| ["_start", "(below main)"].contains(&call_index.selection.profile().name(id));
    let is_mine = |id| call_index.selection.category(id) == Category::Mine && !is_start(id);
    let next = |id, side: Side| call_index.calls(id, side).next().map(|call| side.end(call));
    let costly = call_index.weights.entries().filter(|&(id, &weight)| {
        let tells = || is_mine(id) || next(id, Side::Callers).is_some_and(is_mine);
        !shown[id] && weight > 0.0 && weight >= minimum && tells()
    });
    let mut found: Vec<_> = costly.map(|(id, &weight)| (id, weight)).collect();
    if found.len() > room {
        let touches = |id, side| next(id, side).is_some_and(|other| shown[other]);
        found.retain(|&(id, _)| Side::BOTH.into_iter().any(|side| touches(id, side)));
    }
    heaviest_first(&mut found);
    found.into_iter().take(room).map(|(id, _)| id).collect()
}

/// For each function within `levels` calls of `centre`, the most cost that one path can carry
/// between them. It never grows along a path, so any minimum leaves a connected graph.
fn reach(
    call_index: &CallIndex,
    centre: FunctionId,
    side: Side,
    levels: u8,
) -> Table<FunctionId, Option<f64>> {
    let mut reach = call_index.weights.with(None);
    reach[centre] = Some(f64::INFINITY);
    let mut frontier = vec![(centre, f64::INFINITY)];
    for _ in 0..levels {
        let mut improved = Vec::new();
        for (function, carried) in frontier {
            for call in call_index.calls(function, side) {
                let (other, carried) = (side.end(call), carried.min(call_index.weight(call)));
                if reach[other] < Some(carried) {
                    reach[other] = Some(carried);
                    improved.push((other, carried));
                }
            }
        }
        improved.retain(|&(id, carried)| reach[id] == Some(carried));
        frontier = improved;
    }
    reach
}

/// The hidden members of each recursive group that has a member in the picture, the heaviest first.
fn rests(call_index: &CallIndex, shown: &Table<FunctionId, bool>) -> Vec<Vec<FunctionId>> {
    let cycles = call_index.selection.cycles().iter();
    let rests = cycles.filter(|cycle| cycle.members.iter().any(|&id| shown[id])).map(|cycle| {
        let hidden = cycle.members.iter().filter(|&&id| !shown[id]);
        let mut hidden: Vec<_> = hidden.map(|&id| (id, call_index.weights[id])).collect();
        heaviest_first(&mut hidden);
        hidden.into_iter().map(|(id, _)| id).collect::<Vec<_>>()
    });
    rests.filter(|rest| !rest.is_empty()).collect()
}
