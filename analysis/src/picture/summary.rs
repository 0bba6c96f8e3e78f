//! How much of the profile a query shows, and the threads that it could show.

use serde::{Deserialize, Serialize};

use crate::model::{FunctionKind, Id, Profile, Table, ThreadId, Unit};
use crate::select::Selection;
use crate::words;

/// A picker is no use beyond this many.
const MOST_THREADS: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// `412 ms of 12.4 s`.
    pub showing: String,
    pub explanation: String,
    pub is_empty: bool,
    /// The query's range, in words.
    pub range: Option<String>,
    /// Busiest first.
    pub threads: Vec<ThreadChoice>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadChoice {
    /// What a query calls it.
    pub name: String,
    pub label: String,
    pub busy: String,
}

impl Summary {
    pub fn of(selection: &Selection) -> Self {
        let (profile, metric, query) = (selection.profile(), selection.metric(), selection.query());
        let shown = words::quantity(selection.whole(), metric);
        let everything = selection.metric_index().map(|column| match &profile.edges {
            Some(edges) => edges.own_costs.columns[column].iter().sum(),
            None => profile.samples.costs.columns[column].iter().sum::<f64>(),
        });
        let showing = match everything.filter(|all| selection.whole() < all * (1.0 - 1e-9)) {
            Some(all) => {
                let part = words::amount(selection.whole(), metric.unit);
                format!("{part} of {}", words::quantity(all, metric))
            }
            None => shown.clone(),
        };
        let mut explanation = format!("{}: {shown}", words::metric_label(metric));
        if let Some(samples) = selection.samples().filter(|_| metric.unit != Unit::Samples) {
            explanation += &format!(", from {}", words::counted(samples, "sample"));
        }
        explanation += ". Every share on this page is a share of this.";
        if metric.name == "wall" {
            explanation +=
                " Wall time counts waiting as well as running, and each thread adds its own.";
        }
        let time = |nanoseconds| words::amount(nanoseconds as f64, Unit::Nanoseconds);
        Self {
            showing,
            explanation,
            is_empty: selection.whole() == 0.0 && selection.rows().all(|row| row.cost == 0.0),
            range: query.range.map(|range| {
                format!(
                    "{} from {}",
                    time(range.end.saturating_sub(range.start)),
                    time(range.start)
                )
            }),
            threads: threads(selection),
        }
    }
}

fn threads(selection: &Selection) -> Vec<ThreadChoice> {
    let profile = selection.profile();
    let column = selection.metric_index().unwrap_or(profile.meta.default_metric);
    let busy = running_costs(profile, column);
    let mut order: Vec<ThreadId> = profile.threads.ids().collect();
    order.sort_by(|&one, &other| busy[other].total_cmp(&busy[one]));
    let choices = order.into_iter().take(MOST_THREADS).filter_map(|id| {
        let thread = profile.threads[id];
        let name = match thread.tid {
            0 => profile.strings[thread.name].to_string(),
            tid => tid.to_string(),
        };
        let busy = words::amount(busy[id], profile.metrics.get(column)?.unit);
        (!name.is_empty()).then(|| ThreadChoice { name, label: thread_label(profile, id), busy })
    });
    choices.collect()
}

/// Each thread's cost, less its waiting.
fn running_costs(profile: &Profile, column: usize) -> Table<ThreadId, f64> {
    let mut busy = profile.threads.with(0.0);
    if let Some(edges) = &profile.edges {
        for (block, cost) in edges.own.iter().zip(&edges.own_costs.columns[column]) {
            busy[block.thread] += cost;
        }
    } else if profile.threads.len() > 1 {
        let samples = &profile.samples;
        for (row, cost) in samples.costs.columns[column].iter().enumerate() {
            let kind = profile.functions[profile.leaf(samples.stack[row])].kind;
            if !matches!(kind, FunctionKind::Wait | FunctionKind::Runnable) {
                busy[samples.thread[row]] += cost;
            }
        }
    }
    busy
}

pub(super) fn thread_label(profile: &Profile, id: ThreadId) -> String {
    let thread = profile.threads[id];
    let names = [&profile.strings[thread.name], &profile.strings[thread.process]];
    match (names.into_iter().find(|name| !name.is_empty()), thread.tid) {
        (Some(name), 0) => name.into(),
        (Some(name), tid) => format!("{name} ({tid})"),
        (None, 0) => format!("Thread {}", id.index() + 1),
        (None, tid) => format!("Thread {tid}"),
    }
}
