//! One side of a comparison is drawn; this looks up the other.

use rustc_hash::FxHashMap;

use super::Colour;
use crate::explorer::selections::Paint;
use crate::model::{FunctionId, Table};
use crate::select::{CallCost, Selection};
use crate::view::diff::{Change, Comparison};

pub(super) struct OtherSide<'s> {
    pub comparison: &'s Comparison<'s>,
    /// Before is the side that is drawn.
    pub flipped: bool,
    pub drawn: &'s Selection,
    pub other: &'s Selection,
    /// For each function of the drawn side, the same one on the other.
    twins: Table<FunctionId, Option<FunctionId>>,
    other_calls: FxHashMap<(FunctionId, FunctionId), Option<f64>>,
}

impl<'s> OtherSide<'s> {
    pub fn new(comparison: &'s Comparison<'s>, flipped: bool) -> Self {
        let Comparison { before, after, matches, .. } = comparison;
        let (drawn, other, twins) = if flipped {
            (before, after, matches.clone())
        } else {
            let mut twins = after.functions().with(None);
            for (old, new) in matches.entries() {
                new.iter().for_each(|&new| twins[new] = Some(old));
            }
            (after, before, twins)
        };
        let other_calls = other.calls().iter().map(|c| ((c.caller, c.callee), c.cost)).collect();
        Self { comparison, flipped, drawn, other, twins, other_calls }
    }

    pub fn own(&self, function: FunctionId) -> Change {
        let other = self.twins[function].map_or(0.0, |twin| self.other.functions()[twin].own);
        self.change(self.drawn.functions()[function].own, other)
    }

    /// `None` where either side has only a lower bound.
    pub fn total(&self, function: FunctionId) -> Option<Change> {
        let drawn = self.drawn.functions()[function];
        let other =
            self.twins[function].map(|twin| self.other.functions()[twin]).unwrap_or_default();
        drawn.cycle.or(other.cycle).is_none().then(|| self.change(drawn.total, other.total))
    }

    pub fn call(&self, call: &CallCost) -> Option<Change> {
        let twins = self.twins[call.caller].zip(self.twins[call.callee]);
        let other = twins.and_then(|twins| self.other_calls.get(&twins));
        Some(self.change(call.cost?, other.copied().unwrap_or(Some(0.0))?))
    }

    /// The functions that have a cost on the other side alone, with their totals there.
    pub fn absent(&self) -> Vec<(FunctionId, f64)> {
        let mut totals = self.other.functions().map(|cost| cost.total);
        for (id, cost) in self.drawn.functions().entries() {
            self.twins[id].iter().filter(|_| !cost.is_empty()).for_each(|&twin| totals[twin] = 0.0);
        }
        totals.entries().map(|(id, &total)| (id, total)).filter(|&(_, total)| total > 0.0).collect()
    }

    /// The size of a change beyond noise, in the drawn side's unit.
    pub fn size(&self, change: Change) -> f64 {
        let scale = if self.flipped { self.comparison.scale } else { 1.0 };
        if change.is_noise { 0.0 } else { change.difference().abs() / scale }
    }

    fn change(&self, drawn: f64, other: f64) -> Change {
        let (before, after) = if self.flipped { (drawn, other) } else { (other, drawn) };
        self.comparison.change(before, after)
    }
}

pub(super) fn edge_colour(change: Change) -> Colour {
    match Paint::of_change(change) {
        Paint::MORE => Colour::MoreLine,
        Paint::LESS => Colour::LessLine,
        _ => Colour::Line,
    }
}
