//! Costs by thread and by what the thread was doing.

use serde::{Deserialize, Serialize};

use crate::model::*;
use crate::query::{FunctionKey, Query, Transform};
use crate::select::{Selection, idle_threads};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Running,
    Kernel,
    /// Ready to run, and waiting for a core.
    Runnable,
    /// Ready to run, and held by the recorder's tracer.
    Stopped,
    Blocked,
}

impl State {
    pub const ALL: [Self; 5] =
        [Self::Running, Self::Kernel, Self::Runnable, Self::Stopped, Self::Blocked];

    /// What a thread was doing on a stack as it was recorded.
    pub fn of(profile: &Profile, stack: StackId) -> Self {
        Self::in_function(profile, profile.leaf(stack))
    }

    /// What a thread is doing if `leaf` is its innermost function.
    pub(super) fn in_function(profile: &Profile, leaf: FunctionId) -> Self {
        match profile.functions[leaf].kind {
            FunctionKind::Kernel => Self::Kernel,
            FunctionKind::Runnable if profile.name(leaf) == STOPPED_BY_RECORDER => Self::Stopped,
            FunctionKind::Runnable => Self::Runnable,
            FunctionKind::Wait => Self::Blocked,
            _ => Self::Running,
        }
    }

    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Runnable | Self::Stopped | Self::Blocked)
    }

    pub fn label(self) -> &'static str {
        ["On CPU", "In the kernel", "Waiting for a core", "Stopped by the recorder", "Blocked"]
            [self as usize]
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadRow {
    pub thread: ThreadId,
    /// By [`State`].
    pub states: [f64; State::ALL.len()],
}

impl ThreadRow {
    pub fn total(&self) -> f64 {
        self.states.iter().sum()
    }

    /// Its cost while it was not blocked.
    pub fn busy(&self) -> f64 {
        self.states[..State::Blocked as usize].iter().sum()
    }
}

/// The threads that have a cost, the busiest first.
pub fn rows(selection: &Selection) -> Vec<ThreadRow> {
    let profile = selection.profile();
    let mut states = profile.threads.with([0.0; State::ALL.len()]);
    for row in selection.measurements() {
        states[row.thread][State::of(profile, row.stack) as usize] += row.cost;
    }
    let edges = profile.edges.as_ref().filter(|_| !selection.is_estimate());
    if let Some((edges, metric)) = edges.zip(selection.metric_index()) {
        let blocks = edges.own.iter().zip(&edges.own_costs.columns[metric]);
        for (block, cost) in blocks.filter(|(block, _)| selection.keeps_thread(block.thread)) {
            states[block.thread][State::Running as usize] += cost;
        }
    }
    let rows = states.entries().map(|(thread, &states)| ThreadRow { thread, states });
    let mut rows: Vec<_> = rows.filter(|row| row.total() != 0.0).collect();
    rows.sort_by(|a, b| b.busy().total_cmp(&a.busy()).then(b.total().total_cmp(&a.total())));
    rows
}

/// The rest of a selection, if waiting for a core is most of it. That waiting depends on what else
/// the machine ran, and would push the program's own costs down every ranking.
pub fn without_waiting_for_a_core(selection: &Selection) -> Option<Selection> {
    let key = FunctionKey::named(WAITING_FOR_A_CORE);
    let waited = selection.functions()[key.find(selection.profile())?].own;
    if waited <= selection.total() / 2.0 {
        return None;
    }
    let mut query = selection.query().clone();
    query.transforms.insert(0, Transform::Exclude(key));
    selection.requery(&query).ok().filter(|rest| rest.total() > 0.0)
}

/// How many threads [`Query::hide_idle_threads`] leaves out.
pub fn idle_count(profile: &Profile) -> usize {
    idle_threads(profile).iter().filter(|&&idle| idle).count()
}

/// The query that a profile opens with for people: without idle threads where they are many or have
/// much of the time, since their waiting would drown the work.
pub fn opening_query(profile: &Profile) -> Query {
    let (idle, lengths) = (idle_threads(profile), profile.sample_lengths());
    let count = idle.iter().filter(|&&idle| idle).count();
    let has_much_time = || {
        let mut times = [0.0; 2];
        for (row, &thread) in profile.samples.thread.iter().enumerate() {
            times[usize::from(idle[thread])] += lengths.of(row) as f64;
        }
        times[1] >= times[0] / 2.0
    };
    let hide_idle_threads = count > 2 && (count * 2 >= idle.len() || has_much_time());
    Query { hide_idle_threads, ..Query::default() }
}
