//! One side of a comparison is drawn; this looks up the other.

use rustc_hash::FxHashMap;

use super::call_index::CallIndex;
use super::links::Link;
use super::prune::ShownFunctions;
use super::{Colour, indirect_calls};
use crate::explorer::selections::Paint;
use crate::model::{FunctionId, Table};
use crate::pairing::Side;
use crate::select::{CallCost, Selection};
use crate::view::diff::{Change, Comparison};

pub(super) struct OtherSide<'s> {
    pub comparison: &'s Comparison<'s>,
    /// Before is the side that is drawn.
    pub flipped: bool,
    pub drawn: &'s Selection,
    pub other: &'s Selection,
    /// For each function of the drawn side, the same one on the other.
    partners: Table<FunctionId, Option<FunctionId>>,
    other_calls: FxHashMap<(FunctionId, FunctionId), Option<f64>>,
}

impl<'s> OtherSide<'s> {
    pub fn new(comparison: &'s Comparison<'s>, flipped: bool) -> Self {
        let Comparison { before, after, pairing, .. } = comparison;
        let (drawn, other, side) =
            if flipped { (before, after, Side::Before) } else { (after, before, Side::After) };
        let partners =
            drawn.functions().ids().map(|id| pairing.functions.partner(side, id)).collect();
        let other_calls = other.calls().iter().map(|c| ((c.caller, c.callee), c.cost)).collect();
        Self { comparison, flipped, drawn, other, partners, other_calls }
    }

    pub fn own(&self, function: FunctionId) -> Change {
        let other =
            self.partners[function].map_or(0.0, |partner| self.other.functions()[partner].own);
        self.change(self.drawn.functions()[function].own, other)
    }

    /// `None` where either side has only a lower bound.
    pub fn total(&self, function: FunctionId) -> Option<Change> {
        let drawn = self.drawn.functions()[function];
        let other = self.partners[function]
            .map(|partner| self.other.functions()[partner])
            .unwrap_or_default();
        drawn.cycle.or(other.cycle).is_none().then(|| self.change(drawn.total, other.total))
    }

    pub fn call(&self, call: &CallCost) -> Option<Change> {
        let partners = self.partners[call.caller].zip(self.partners[call.callee]);
        let other = partners.and_then(|partners| self.other_calls.get(&partners));
        Some(self.change(call.cost?, other.copied().unwrap_or(Some(0.0))?))
    }

    /// Whether the other side has no cost for a function that is drawn.
    pub fn lacks(&self, function: FunctionId) -> bool {
        self.partners[function].is_none_or(|partner| self.other.functions()[partner].is_empty())
    }

    /// The change of each path through hidden functions, in the order of `links`. The other side is
    /// measured with the same functions shown. Only stacks can tell.
    pub fn indirect_calls(&self, choice: &ShownFunctions, links: &[Link]) -> Vec<Option<Change>> {
        let has_stacks = !self.drawn.tree_is_estimate() && !self.other.tree_is_estimate();
        if !has_stacks || links.iter().all(|link| link.skips == 0) {
            return vec![None; links.len()];
        }
        let functions: Vec<_> =
            choice.functions.iter().filter_map(|&id| self.partners[id]).collect();
        let mut node_of = self.other.functions().with(None);
        functions.iter().zip(0..).for_each(|(&id, node)| node_of[id] = Some(node));
        let same = ShownFunctions {
            functions,
            node_of,
            minimum: 0.0,
            centre: None,
            named: Vec::new(),
            above: Vec::new(),
            rests: Vec::new(),
        };
        let others = indirect_calls::find(&CallIndex::of(self.other), &same);
        let change = |Link { call, skips, .. }: &Link| {
            let ends = self.partners[call.caller].zip(self.partners[call.callee]);
            let other = ends
                .and_then(|ends| others.get(&ends))
                .map_or(0.0, |indirect_call| indirect_call.cost);
            call.cost.filter(|_| *skips > 0).map(|cost| self.change(cost, other))
        };
        links.iter().map(change).collect()
    }

    /// The functions that have a cost on the other side alone, with their totals there.
    pub fn absent(&self) -> Vec<(FunctionId, f64)> {
        let mut totals = self.other.functions().map(|cost| cost.total);
        for (id, cost) in self.drawn.functions().entries() {
            self.partners[id]
                .iter()
                .filter(|_| !cost.is_empty())
                .for_each(|&partner| totals[partner] = 0.0);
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
