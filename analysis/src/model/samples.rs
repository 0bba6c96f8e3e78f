//! Stacks, and the costs measured on them.

use super::{LocationId, StackId, StrId, Table, ThreadId};

/// A node of the prefix tree of stacks. A caller's id is lower than its callees'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stack {
    pub caller: Option<StackId>,
    pub location: LocationId,
}

impl Table<StackId, Stack> {
    /// The frames of `stack`, innermost first.
    pub fn frames(&self, stack: StackId) -> impl Iterator<Item = LocationId> {
        std::iter::successors(Some(stack), |&id| self[id].caller).map(|id| self[id].location)
    }
}

/// Ids of 0 and empty names are unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    pub name: StrId,
    pub process: StrId,
}

/// Rows of costs, stored as a column for each of the profile's metrics.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Costs {
    pub columns: Vec<Vec<f64>>,
    rows: usize,
}

impl Costs {
    /// Every column must have `rows` values.
    pub fn from_columns(columns: Vec<Vec<f64>>, rows: usize) -> Self {
        Self { columns, rows }
    }

    /// Appends a row. Missing trailing costs are 0, and so are a new metric's earlier ones.
    #[inline]
    pub fn push(&mut self, costs: &[f64]) {
        self.widen(costs.len());
        for (metric, column) in self.columns.iter_mut().enumerate() {
            column.push(costs.get(metric).copied().unwrap_or(0.0));
        }
        self.rows += 1;
    }

    /// Adds `costs` to an existing row.
    #[inline]
    pub fn add(&mut self, row: usize, costs: &[f64]) {
        self.widen(costs.len());
        for (column, cost) in self.columns.iter_mut().zip(costs) {
            column[row] += cost;
        }
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = f64> {
        self.columns.iter().map(move |column| column[row])
    }

    #[inline]
    pub(crate) fn widen(&mut self, metrics: usize) {
        while self.columns.len() < metrics {
            self.columns.push(vec![0.0; self.rows]);
        }
    }
}

/// A row is one sample, or several alike: the `samples` metric says how many.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Samples {
    pub stack: Vec<StackId>,
    pub thread: Vec<ThreadId>,
    /// When the stretch that the row stands for began, in nanoseconds from the profile's start.
    /// Empty if the format has no real timestamps. Each thread's rows are in time order.
    /// [`Profile::sample_length`](super::Profile::sample_length) gives the stretch's length.
    pub time: Vec<u64>,
    pub costs: Costs,
}

#[derive(Clone, Copy)]
pub(crate) struct SampleLengths<'p> {
    /// Empty if no metric is a time.
    pub(super) clock: &'p [f64],
    pub(super) interval: u64,
}

impl SampleLengths<'_> {
    #[inline(always)]
    pub fn of(&self, row: usize) -> u64 {
        // The signed conversion is a single instruction.
        let measured = self.clock.get(row).map(|&length| (length as i64).max(0) as u64);
        measured.unwrap_or(self.interval).min(super::validate::MAX_TIME)
    }
}
