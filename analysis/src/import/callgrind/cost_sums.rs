//! Collects costs as they are read. What repeats is added up, so that a file with a block for
//! every call takes memory by the size of the program and not by the length of the run.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::single_calls::SingleCalls;
use crate::model::{Call, Edges, FunctionId, Interned, Jump, OwnBlock, Place, ThreadId};

#[derive(Default)]
pub(super) struct CostSums {
    edges: Edges,
    pub single_calls: SingleCalls,
    block: Option<Block>,
    /// The open block's self cost and the cost of its calls, by metric.
    own: Vec<i64>,
    called: Vec<f64>,
    /// The self costs of the blocks that repeat a function.
    repeated: IndexMap<(FunctionId, ThreadId, Place), Vec<i64>, FxBuildHasher>,
    /// Rows of `edges.calls`.
    calls: Interned<u32>,
    row: Vec<f64>,
    /// The first metric's self costs since [`Self::take_sum`].
    sum: i64,
}

#[derive(Clone, Copy)]
struct Block {
    function: FunctionId,
    thread: ThreadId,
    repeats: bool,
}

impl CostSums {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.block.is_some()
    }

    pub fn open(&mut self, function: FunctionId, thread: ThreadId, repeats: bool, metrics: usize) {
        self.block = Some(Block { function, thread, repeats });
        self.own.clear();
        self.own.resize(metrics, 0);
        self.called.clear();
        self.called.resize(metrics, 0.0);
    }

    pub fn close(&mut self) {
        let Some(Block { function, thread, repeats }) = self.block.take() else { return };
        self.sum = self.sum.saturating_add(self.own[0]);
        let inclusive = self.own.iter().zip(&self.called).map(|(&own, called)| own as f64 + called);
        self.single_calls.block(function, inclusive);
        if !repeats {
            self.end_block(function, thread);
        }
    }

    #[inline(always)]
    pub fn own(&mut self, place: Place, costs: &[i64]) {
        add(&mut self.own, costs);
        match self.block {
            Some(block) if block.repeats => self.own_repeated(block, place, costs),
            _ => self.edges.places.push(place, costs),
        }
    }

    fn own_repeated(&mut self, block: Block, place: Place, costs: &[i64]) {
        let sums = self.repeated.entry((block.function, block.thread, place)).or_default();
        sums.resize(self.own.len(), 0);
        add(sums, costs);
    }

    /// Only a call that `may_repeat` is added to an earlier row.
    pub fn call(
        &mut self,
        callee: FunctionId,
        site: Place,
        count: u64,
        costs: &[i64],
        may_repeat: bool,
    ) {
        let Some(Block { function: caller, thread, .. }) = self.block else { return };
        self.row.clear();
        self.row.extend(costs.iter().map(|&cost| cost as f64));
        self.row.resize(self.own.len(), 0.0);
        self.called.iter_mut().zip(&self.row).for_each(|(sum, cost)| *sum += cost);
        self.single_calls.call(callee, count, &self.row);

        let call =
            Call { caller, callee, thread, site, count, nested: false, enters_recursion: false };
        let key = |call: &Call| (call.caller, call.callee, call.thread, call.site);
        let (calls, is_it) = (&mut self.edges.calls, |other: &Call| key(other) == key(&call));
        let new = calls.len() as u32;
        let row = match may_repeat {
            true => self.calls.find_or_add(key(&call), |row| is_it(&calls[row as usize]), new),
            false => new,
        };
        if row != new {
            calls[row as usize].count = calls[row as usize].count.saturating_add(count);
            self.edges.call_costs.add(row as usize, &self.row);
        } else {
            calls.push(call);
            self.edges.call_costs.push(&self.row);
        }
    }

    pub fn jump(&mut self, from: Place, to: Place, taken: u64, executed: Option<u64>) {
        if let Some(Block { function, thread, .. }) = self.block {
            self.edges.jumps.push(Jump { function, thread, from, to, taken, executed });
        }
    }

    pub fn take_sum(&mut self) -> i64 {
        std::mem::take(&mut self.sum)
    }

    pub fn finish(mut self) -> (Edges, SingleCalls) {
        self.close();
        let mut repeated = Vec::from_iter(std::mem::take(&mut self.repeated));
        repeated.sort_unstable_by_key(|&(key, _)| key);
        for rows in repeated.chunk_by(|(a, _), (b, _)| (a.0, a.1) == (b.0, b.1)) {
            self.own.fill(0);
            for ((_, _, place), costs) in rows {
                self.own(*place, costs);
            }
            let (function, thread, _) = rows[0].0;
            self.end_block(function, thread);
        }
        (self.edges, self.single_calls)
    }

    fn end_block(&mut self, function: FunctionId, thread: ThreadId) {
        self.edges.own.push(OwnBlock { function, thread, places: self.edges.places.end_block() });
        self.row.clear();
        self.row.extend(self.own.iter().map(|&cost| cost as f64));
        self.edges.own_costs.push(&self.row);
    }
}

#[inline]
fn add(sums: &mut [i64], costs: &[i64]) {
    sums.iter_mut().zip(costs).for_each(|(sum, &cost)| *sum = sum.saturating_add(cost));
}
