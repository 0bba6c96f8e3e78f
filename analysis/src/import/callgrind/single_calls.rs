//! Statistics of single calls, for files that have a block and a `calls=1` line for each call.

use super::functions::Written;
use crate::model::{Distribution, FunctionId, Id, ProfileBuilder, Table};

#[derive(Default)]
pub(super) struct SingleCalls {
    /// By function as written.
    functions: Vec<Seen>,
    /// Some line stood for several calls.
    summed: bool,
}

/// Distributions by metric.
#[derive(Clone, Default)]
struct Seen {
    /// From the callers' lines, which is where totals come from too.
    called: Vec<Distribution>,
    /// From its own blocks, for a function that nothing calls.
    blocks: Vec<Distribution>,
}

impl SingleCalls {
    pub fn call(&mut self, callee: FunctionId, count: u64, costs: &[f64]) {
        self.summed |= count != 1;
        if let Some(seen) = self.seen(callee) {
            add(&mut seen.called, costs.iter().copied());
        }
    }

    pub fn block(&mut self, function: FunctionId, inclusive: impl ExactSizeIterator<Item = f64>) {
        if let Some(seen) = self.seen(function).filter(|seen| seen.called.is_empty()) {
            add(&mut seen.blocks, inclusive);
        }
    }

    fn seen(&mut self, function: FunctionId) -> Option<&mut Seen> {
        if self.summed {
            return None;
        }
        self.functions.resize(self.functions.len().max(function.index() + 1), Seen::default());
        self.functions.get_mut(function.index())
    }

    /// Whether the counts show a block for each call, in a file whose writer is not known.
    pub fn match_blocks(&self, written: &[Written]) -> bool {
        let mut counts = (self.functions.iter().zip(written))
            .filter_map(|(seen, row)| Some((seen.called.first()?.count, row.blocks)));
        counts.clone().any(|(calls, _)| calls > 1) && counts.all(|(calls, blocks)| calls == blocks)
    }

    pub fn keep(self, builder: &mut ProfileBuilder, ids: &Table<FunctionId, FunctionId>) {
        for (seen, &function) in self.functions.iter().zip(ids.iter()).filter(|_| !self.summed) {
            let by_metric = if seen.called.is_empty() { &seen.blocks } else { &seen.called };
            for (metric, costs) in by_metric.iter().enumerate() {
                builder.call_stats_of(function, metric).costs.merge(costs);
            }
        }
    }
}

fn add(by_metric: &mut Vec<Distribution>, costs: impl ExactSizeIterator<Item = f64>) {
    by_metric.resize(by_metric.len().max(costs.len()), Distribution::default());
    by_metric.iter_mut().zip(costs).for_each(|(distribution, cost)| distribution.add(cost));
}
