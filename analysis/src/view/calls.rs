//! How long a function's single calls took.

use serde::{Deserialize, Serialize};

use crate::model::*;
use crate::query::TimeRange;
use crate::select::Selection;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallFigures {
    /// Real calls, over the whole profile whatever the query. Otherwise these are unbroken runs
    /// of samples, and one run may be many calls.
    pub exact: bool,
    /// The calls were timed on the clock, waits included, though the profile has CPU time.
    pub elapsed: bool,
    pub unit: Unit,
    pub costs: Distribution,
    pub slowest: Option<(ThreadId, TimeRange)>,
}

/// `None` where the file has neither single calls nor timestamps.
pub fn of(selection: &Selection, function: FunctionId) -> Option<CallFigures> {
    exact(selection, function).or_else(|| runs(selection, function))
}

fn exact(selection: &Selection, function: FunctionId) -> Option<CallFigures> {
    let profile = selection.profile();
    let own = profile.call_stats.iter().filter(|stats| stats.function == function);
    let stats = own.min_by_key(|stats| Some(stats.metric) != selection.metric_index())?;
    let unit = profile.metrics[stats.metric].unit;
    let range = |start: u64| TimeRange { start, end: start.saturating_add(stats.costs.max as u64) };
    let slowest = stats
        .slowest
        .filter(|_| unit == Unit::Nanoseconds)
        .map(|(thread, start)| (thread, range(start)));
    Some(CallFigures {
        exact: true,
        elapsed: profile.meta.mode == Some(Mode::Cpu),
        unit,
        costs: stats.costs.clone(),
        slowest,
    })
}

fn runs(selection: &Selection, function: FunctionId) -> Option<CallFigures> {
    let profile = selection.profile();
    if !profile.has_timestamps() || selection.metric_index().is_none() {
        return None;
    }
    let nodes = &selection.tree().nodes;
    let mut outermost = nodes.with(None);
    for (id, node) in nodes.entries() {
        outermost[id] = node
            .parent
            .and_then(|parent| outermost[parent])
            .or((node.function == function).then_some(id));
    }
    let mut figures = CallFigures {
        exact: false,
        elapsed: false,
        unit: selection.metric().unit,
        costs: Distribution::default(),
        slowest: None,
    };
    let mut close = |thread: ThreadId, run: Run| {
        if figures.costs.count == 0 || run.cost > figures.costs.max {
            figures.slowest = Some((thread, run.range));
        }
        figures.costs.add(run.cost);
    };
    // A row that the query drops breaks a run too, so runs go by each row's successor.
    let (mut next, mut latest) =
        (vec![usize::MAX; profile.samples.thread.len()], profile.threads.with(None::<usize>));
    for (row, &thread) in profile.samples.thread.iter().enumerate() {
        latest[thread].replace(row).into_iter().for_each(|before| next[before] = row);
    }
    let mut open = profile.threads.with(None::<Run>);
    for row in selection.rows() {
        let (node, end) = (outermost[row.node], row.time + row.length);
        if let Some(run) = open[row.thread]
            .take_if(|run| Some(run.node) != node || next[run.last_row] != row.index)
        {
            close(row.thread, run);
        }
        if let Some(node) = node {
            let range = TimeRange { start: row.time, end };
            let run = open[row.thread].get_or_insert(Run { node, last_row: 0, range, cost: 0.0 });
            (run.last_row, run.range.end, run.cost) = (row.index, end, run.cost + row.cost);
        }
    }
    open.entries().for_each(|(thread, run)| run.iter().for_each(|&run| close(thread, run)));
    (figures.costs.count > 0).then_some(figures)
}

#[derive(Clone, Copy)]
struct Run {
    node: NodeId,
    last_row: usize,
    range: TimeRange,
    cost: f64,
}
