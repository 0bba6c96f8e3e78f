//! What the allocations of a profile cost under a query.
//!
//! A flow belongs to the time of the allocation, like any sample. A level is read at a moment, which
//! the query chooses.

use std::ops::Range;

use super::Filter;
use crate::model::*;

impl Filter {
    /// Whether the allocation is part of the heap whose highest point `peak` shows.
    fn is_in_heap(&self, allocation: &Allocation) -> bool {
        match self.has_spans {
            true => self.part(allocation.thread, allocation.time(), 0) > 0.0,
            false => self.threads[allocation.thread],
        }
    }

    /// The heap of the chosen threads and spans, over the whole recording.
    pub fn heap_levels(&self, profile: &Profile) -> Vec<(u64, Level)> {
        levels(profile.allocations.iter().filter(|it| self.is_in_heap(it)))
    }

    /// When that heap is highest within the range.
    pub fn peak_time(&self, profile: &Profile) -> Option<u64> {
        let find = || highest_point(&self.heap_levels(profile), self.range.clone());
        *self.peak_time.get_or_init(|| find().map(|(time, _)| time))
    }

    fn was_allocated_within(&self, allocation: &Allocation) -> bool {
        let Range { start, end } = self.range;
        // A row's slot of time can reach past the range's end.
        let time = (allocation.born.max(0) as u64).min(end.saturating_sub(1));
        allocation.from < end && time >= start && self.part(allocation.thread, time, 0) > 0.0
    }

    /// An allocation's cost in a level, or `None` if it does not count.
    pub(super) fn level(&self, profile: &Profile, row: usize, metric: HeapMetric) -> Option<f64> {
        let allocation = &profile.allocations[row];
        let counts = match metric {
            HeapMetric::Peak => {
                self.is_in_heap(allocation) && allocation.is_held_at(self.peak_time(profile)?)
            }
            _ => self.was_allocated_within(allocation) && allocation.is_unfreed_at(self.range.end),
        };
        counts.then(|| allocation.cost(metric))
    }

    /// The allocation in a profile of only what is selected, which has the same figures with the
    /// query and without it.
    pub fn cut_allocation(&self, allocation: &Allocation) -> Option<Allocation> {
        let Range { start, end } = self.range;
        let from = allocation.from.max(start);
        let mut cut =
            Allocation { from, until: allocation.until.min(end).max(from), ..*allocation };
        if !self.was_allocated_within(allocation) {
            let is_block = allocation.kind != AllocationKind::Mapping;
            let is_held = is_block && self.is_in_heap(allocation) && from < cut.until;
            (cut.kind, cut.fate) = (AllocationKind::EarlierBlock, Fate::Freed);
            return is_held.then_some(cut);
        }
        if allocation.until >= end {
            cut.fate = Fate::Held;
        }
        if allocation.time() >= end && cut.kind == AllocationKind::Block {
            cut.kind = AllocationKind::EarlierBlock;
        }
        Some(cut)
    }
}

/// How far sampling may have led a figure of the heap astray.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Uncertainty {
    pub variance: f64,
    /// The most variance that any of the selection's allocations has for a unit of its cost.
    most_per_unit: f64,
}

impl Uncertainty {
    /// Two standard errors: the true figure lies that close 19 times in 20.
    pub fn margin(self) -> f64 {
        2.0 * self.variance.sqrt()
    }
}

impl super::Selection {
    /// The heap's metric that the query shows, if it shows one.
    pub fn heap_metric(&self) -> Option<HeapMetric> {
        HeapMetric::of(self.metric()).filter(|_| self.profile.meta.mode == Some(Mode::Heap))
    }

    /// That of the total, if it is estimated from sampled allocations.
    pub fn uncertainty(&self) -> Option<Uncertainty> {
        *self.uncertainty.get_or_init(|| {
            let all = self.variances().fold(Uncertainty::default(), |sum, (row, variance)| {
                let most_per_unit = sum.most_per_unit.max(variance / row.cost.abs());
                Uncertainty { variance: sum.variance + variance, most_per_unit }
            });
            (all.variance > 0.0).then_some(all)
        })
    }

    /// Those of a function's self cost and of its total.
    pub fn uncertainty_in(&self, function: FunctionId) -> Option<[Uncertainty; 2]> {
        let all = self.function_variances.get_or_init(|| {
            let (shape, _) = self.shape().zip(self.uncertainty())?;
            let mut variances = self.profile.stacks.with(0.0);
            for (super::SelectedRow { stack, .. }, variance) in self.variances() {
                variances[shape.leaf(stack)?] += variance;
            }
            Some(shape.functions(&variances))
        });
        let (found, whole) = (&all.as_ref()?[function], self.uncertainty()?);
        Some([found.own, found.total].map(|variance| Uncertainty { variance, ..whole }))
    }

    /// The most that any part of the total with this cost can have. Its share would not do, since
    /// large blocks are exact and small ones carry all the error.
    pub fn uncertainty_behind(&self, cost: f64) -> Option<Uncertainty> {
        let whole = self.uncertainty()?;
        Some(Uncertainty {
            variance: whole.variance.min(cost.abs() * whole.most_per_unit),
            ..whole
        })
    }

    /// The variance of each kept allocation's cost.
    fn variances(&self) -> impl Iterator<Item = (super::SelectedRow, f64)> {
        let allocations = &self.profile.allocations;
        let rows = (!allocations.is_empty() && self.heap_metric().is_some()).then(|| self.rows());
        let rows = rows.into_iter().flatten().filter(|row| row.cost != 0.0);
        rows.map(|row| (row, allocations[row.index].variance_of(row.cost)))
    }
}
