//! Totals from a file that has calls and no stacks.
//!
//! As in KCachegrind, a function's total is the cost of the calls to it, and only a function that
//! nothing calls gets its self cost plus its own calls.

use super::Filter;
use super::graph::{CallCost, Cycle, FunctionCost, Graph};
use crate::model::*;

/// One function on one thread: it may be a root on one and called on another.
#[derive(Default)]
struct Tally {
    own: f64,
    /// The cost of the calls to it, if there are any.
    incoming: Option<f64>,
    outgoing: f64,
    stated: Option<f64>,
}

#[derive(Default)]
struct Tallies {
    rows: Vec<((FunctionId, ThreadId), Tally)>,
    ids: ByOwner<RowId>,
}

impl Tallies {
    #[inline]
    fn of(&mut self, key: (FunctionId, ThreadId)) -> &mut Tally {
        let new = RowId::at(self.rows.len());
        let row =
            self.ids.find_or_add(key.0.index(), key, |row| self.rows[row.index()].0 == key, new);
        if row == new {
            self.rows.push((key, Tally::default()));
        }
        &mut self.rows[row.index()].1
    }
}

pub fn graph(profile: &Profile, edges: &Edges, metric: usize, filter: &Filter) -> Graph {
    let kept_calls = || {
        let calls = edges.calls.iter().zip(edges.call_costs.columns[metric].iter().copied());
        calls.filter(|(call, _)| filter.threads[call.thread])
    };
    let mut functions = profile.functions.with(FunctionCost::default());
    let (mut calls, weights) = joined(kept_calls(), edges.counts_calls, functions.len());
    let links = calls.iter().map(|call| (call.caller, call.callee));
    let groups = if edges.marks_recursion { Vec::new() } else { cycles(functions.len(), links) };
    let mut group_of = functions.with(None);
    for (group, members) in (0u32..).zip(&groups) {
        members.iter().for_each(|&member| group_of[member] = Some(group));
    }
    let is_inner = |caller: FunctionId, callee: FunctionId| {
        caller == callee || group_of[caller].is_some() && group_of[caller] == group_of[callee]
    };

    let mut tallies = Tallies::default();
    for (block, cost) in edges.own.iter().zip(&edges.own_costs.columns[metric]) {
        tallies.of((block.function, block.thread)).own += cost;
    }
    for (&key, cost) in edges.stated.iter().zip(&edges.stated_costs.columns[metric]) {
        *tallies.of(key).stated.get_or_insert(0.0) += cost;
    }
    for (call, cost) in kept_calls() {
        let callee = &mut functions[call.callee];
        if edges.counts_calls {
            callee.calls = Some(callee.calls.unwrap_or(0).saturating_add(call.count));
        }
        callee.recursive |= call.nested || is_inner(call.caller, call.callee);
        if !call.nested && !is_inner(call.caller, call.callee) {
            *tallies.of((call.callee, call.thread)).incoming.get_or_insert(0.0) += cost;
            tallies.of((call.caller, call.thread)).outgoing += cost;
        }
    }

    let mut cycles: Vec<_> =
        groups.into_iter().map(|members| Cycle { members, own: 0.0, total: 0.0 }).collect();
    for &((id, _), ref tally) in
        tallies.rows.iter().filter(|((_, thread), _)| filter.threads[*thread])
    {
        let (function, from_below) = (&mut functions[id], tally.own + tally.outgoing);
        if let Some(group) = group_of[id] {
            cycles[group as usize].own += tally.own;
            cycles[group as usize].total += from_below;
            function.cycle = function.cycle.or(tally.stated.is_none().then_some(group));
        }
        let from_above = tally.incoming.filter(|_| group_of[id].is_none());
        function.own += tally.own;
        function.total += tally.stated.or(from_above).unwrap_or(from_below).max(tally.own);
    }
    for call in calls.iter_mut().filter(|call| is_inner(call.caller, call.callee)) {
        call.cost = None;
    }
    let total = functions.iter().fold(0.0, |sum, function| sum + function.own);
    // Valgrind's outermost call includes the last few events of a run, which its lines lack.
    const UNFINISHED: f64 = 8.0;
    let is_counted = profile.metrics[metric].unit == Unit::Count && edges.counts_calls;
    for function in functions.iter_mut().filter(|function| is_counted && function.calls.is_none()) {
        if function.total <= total + UNFINISHED {
            function.total = function.total.min(total);
        }
    }
    let whole = functions.iter().map(|function| function.total).fold(total, f64::max);
    // Calls that leave a cycle can be counted once for every level inside it.
    cycles.iter_mut().for_each(|cycle| cycle.total = cycle.total.min(whole));
    calls.iter_mut().flat_map(|call| &mut call.cost).for_each(|cost| *cost = cost.min(whole));
    Graph { functions, calls, weights, cycles, whole }
}

/// One row for each caller and callee, and its weight.
fn joined<'e>(
    calls: impl Iterator<Item = (&'e Call, f64)>,
    counted: bool,
    functions: usize,
) -> (Vec<CallCost>, Vec<f64>) {
    let mut joined: Vec<CallCost> = Vec::new();
    // With each caller's calls together, a callee's latest row is the only one that can match.
    let mut calls: Vec<_> = calls.map(|(call, cost)| (call.caller, call, cost)).collect();
    calls.sort_by_key(|&(caller, ..)| caller);
    let mut latest = vec![usize::MAX; functions];
    for (caller, &Call { callee, count, nested, .. }, cost) in calls {
        let row = &mut latest[callee.index()];
        if joined.get(*row).is_none_or(|known| known.caller != caller) {
            *row = joined.len();
            joined.push(CallCost { caller, callee, cost: None, count: counted.then_some(0) });
        }
        let call = &mut joined[*row];
        call.count = call.count.map(|sum| sum.saturating_add(count));
        if !nested {
            *call.cost.get_or_insert(0.0) += cost;
        }
    }
    let weights = joined.iter().map(|call| call.cost.unwrap_or(0.0)).collect();
    (joined, weights)
}
