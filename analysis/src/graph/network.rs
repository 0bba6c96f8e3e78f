//! A selection's calls, indexed by function and weighed for pruning.

use crate::model::{FunctionId, Table};
use crate::select::{CallCost, Selection};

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

pub(super) struct Network<'s> {
    pub selection: &'s Selection,
    /// How much a function matters: its total, or more where that is only a lower bound.
    pub weights: Table<FunctionId, f64>,
    /// For each side, the rows of the calls, by function and then the heaviest first.
    rows: [Vec<u32>; 2],
}

impl<'s> Network<'s> {
    pub fn of(selection: &'s Selection) -> Self {
        let (functions, calls) = (selection.functions(), selection.calls());
        let mut weights = functions.map(|cost| cost.total.abs().max(cost.own.abs()));
        for call in calls.iter().filter(|call| functions[call.callee].cycle.is_some()) {
            weights[call.callee] = weights[call.callee].max(call.cost.unwrap_or(0.0));
        }
        for cycle in selection.cycles().iter().filter(|cycle| cycle.members.len() <= PORTION) {
            cycle.members.iter().for_each(|&member| weights[member] = cycle.total);
        }
        let mut network = Self { selection, weights, rows: Default::default() };
        network.rows = [Side::Callees, Side::Callers].map(|owner| {
            // The bits of a positive number sort as it does.
            let key = |call| (owner.end(call), !network.weight(call).to_bits());
            let mut keyed: Vec<_> = calls.iter().map(key).zip(0..).collect();
            keyed.sort_unstable();
            keyed.into_iter().map(|(_, row)| row).collect()
        });
        network
    }

    /// Its cost, or where that is unknown the most that it could be.
    pub fn weight(&self, call: &CallCost) -> f64 {
        call.cost.map_or(self.weights[call.caller].min(self.weights[call.callee]), f64::abs)
    }

    /// The calls that join `function` to others on one side, the heaviest first.
    pub fn calls(&self, function: FunctionId, side: Side) -> impl Iterator<Item = &'s CallCost> {
        let (rows, calls) = (&self.rows[side as usize], self.selection.calls());
        let owner = Side::BOTH[1 - side as usize];
        let start = rows.partition_point(|&row| owner.end(&calls[row as usize]) < function);
        let rest = rows[start..].iter().map(move |&row| &calls[row as usize]);
        let own = rest.take_while(move |call| owner.end(call) == function);
        own.filter(|call| call.caller != call.callee)
    }
}
