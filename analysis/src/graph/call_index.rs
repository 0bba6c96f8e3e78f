//! A selection's calls, indexed by function and weighed for pruning.

use std::borrow::Cow;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{Options, iterators};
use crate::model::{FunctionId, Table};
use crate::select::{CallCost, Cycle, Selection};

/// A recursive group of up to so many functions is shown whole, and a larger one in such portions.
pub(super) const PORTION: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Side {
    Callers,
    Callees,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Callers, Self::Callees];

    /// The function that `call` has on this side.
    pub fn end(self, call: &CallCost) -> FunctionId {
        if self == Self::Callers { call.caller } else { call.callee }
    }
}

pub(super) struct CallIndex<'s> {
    pub selection: &'s Selection,
    pub all_calls: Cow<'s, [CallCost]>,
    /// How much a function matters: its total, or its group's where it speaks for that.
    pub weights: Table<FunctionId, f64>,
    /// The hidden members of each recursive group that is drawn, the heaviest first. That one has
    /// the calls of them all.
    rests: Vec<Vec<FunctionId>>,
    /// For each side, the rows of the calls, by function and then the heaviest first.
    rows: [Vec<u32>; 2],
}

impl<'s> CallIndex<'s> {
    pub fn of(selection: &'s Selection) -> Self {
        let mut weights = selection.functions().map(|cost| cost.total.abs().max(cost.own.abs()));
        for Cycle { members, total, .. } in selection.cycles() {
            let heaviest = members.iter().copied().max_by_key(|&id| weights[id].to_bits());
            let speaks = |&&id: &&FunctionId| members.len() <= PORTION || Some(id) == heaviest;
            members.iter().filter(speaks).for_each(|&id| weights[id] = *total);
        }
        Self::indexed(selection, selection.calls().into(), weights, Vec::new())
    }

    /// The calls with each of `rests` as one function. Calls into and out of a recursive group do
    /// not nest, so their sums are exact.
    pub fn joined(self, rests: Vec<Vec<FunctionId>>) -> Self {
        if rests.is_empty() {
            return self;
        }
        let Self { selection, all_calls, mut weights, .. } = self;
        let mut stand_in: Table<FunctionId, _> = weights.ids().collect();
        for rest in &rests {
            rest.iter().for_each(|&id| stand_in[id] = rest[0]);
            weights[rest[0]] = rest.iter().map(|&id| selection.functions()[id].total).sum();
        }
        let mut calls = IndexMap::<_, CallCost, FxBuildHasher>::default();
        for call in all_calls.iter() {
            let (caller, callee) = (stand_in[call.caller], stand_in[call.callee]);
            let add = |sum: &mut CallCost| {
                sum.cost = sum.cost.zip(call.cost).map(|(sum, cost)| sum + cost);
                sum.count = sum.count.zip(call.count).map(|(sum, count)| sum.saturating_add(count));
            };
            calls.entry((caller, callee)).and_modify(add).or_insert(CallCost {
                caller,
                callee,
                ..*call
            });
        }
        Self::indexed(selection, calls.into_values().collect(), weights, rests)
    }

    /// The calls past the [iterators] that were not asked for, which then weigh nothing. `None` if there
    /// are none.
    pub fn past_iterators(&self, options: &Options) -> Option<Self> {
        let mut is_skipped = iterators::skipped(self);
        let asked_for = options.around.iter().chain(&options.also);
        for id in asked_for.filter_map(|key| self.selection.find(key)) {
            is_skipped[id] = false;
        }
        is_skipped.ids().any(|id| is_skipped[id]).then(|| {
            let weight = |(id, &weight)| if is_skipped[id] { 0.0 } else { weight };
            let weights = self.weights.entries().map(weight).collect();
            let calls = iterators::calls_past(self, &is_skipped);
            Self::indexed(self.selection, calls.into(), weights, Vec::new())
        })
    }

    fn indexed(
        selection: &'s Selection,
        all_calls: Cow<'s, [CallCost]>,
        weights: Table<FunctionId, f64>,
        rests: Vec<Vec<FunctionId>>,
    ) -> Self {
        let mut call_index =
            Self { selection, all_calls, weights, rests, rows: Default::default() };
        call_index.rows = [Side::Callees, Side::Callers].map(|owner| {
            // The bits of a positive number sort as it does.
            let key = |call| (owner.end(call), !call_index.weight(call).to_bits());
            let mut keyed: Vec<_> = call_index.all_calls.iter().map(key).zip(0..).collect();
            keyed.sort_unstable();
            keyed.into_iter().map(|(_, row)| row).collect()
        });
        call_index
    }

    /// The hidden members of a group that `function` stands for.
    pub fn rest(&self, function: FunctionId) -> Option<&[FunctionId]> {
        self.rests.iter().find(|rest| rest[0] == function).map(Vec::as_slice)
    }

    /// Its cost, or where that is unknown the most that it could be.
    pub fn weight(&self, call: &CallCost) -> f64 {
        call.cost.map_or(self.weights[call.caller].min(self.weights[call.callee]), f64::abs)
    }

    /// The calls that join `function` to others on one side, the heaviest first.
    pub fn calls(&self, function: FunctionId, side: Side) -> impl Iterator<Item = &CallCost> {
        let (rows, calls) = (&self.rows[side as usize], &self.all_calls);
        let owner = Side::BOTH[1 - side as usize];
        let start = rows.partition_point(|&row| owner.end(&calls[row as usize]) < function);
        let rest = rows[start..].iter().map(move |&row| &calls[row as usize]);
        let own = rest.take_while(move |call| owner.end(call) == function);
        own.filter(|call| call.caller != call.callee)
    }
}
