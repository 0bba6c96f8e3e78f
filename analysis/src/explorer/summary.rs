//! How much of the profile a query shows, and the threads that it could show.

use serde::{Deserialize, Serialize};

use crate::model::{FunctionKind, HeapMetric, Profile, Table, ThreadId, Unit};
use crate::query::Query;
use crate::select::Selection;
use crate::view::{explain, memory};
use crate::words;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// `412 ms of 12.4 s`.
    pub showing: String,
    pub explanation: String,
    /// If the query keeps nothing, the part to blame.
    pub culprit: Option<Chip>,
    /// The query's range, in words.
    pub range: Option<String>,
    /// Busiest first.
    pub threads: Vec<ThreadChoice>,
    /// How many more there are than were asked for.
    pub more_threads: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadChoice {
    /// What a query calls it.
    pub name: String,
    pub label: String,
    pub busy: String,
}

/// A part of a query that can be removed alone.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Chip {
    Threads,
    IdleThreads,
    Spans,
    Range,
    Transform(usize),
}

impl Chip {
    pub fn all(query: &Query) -> Vec<Self> {
        let filters = [
            (Self::Threads, !query.threads.is_empty()),
            (Self::IdleThreads, query.hide_idle_threads),
            (Self::Spans, query.spans.is_some()),
            (Self::Range, query.range.is_some()),
        ];
        let filters = filters.into_iter().filter_map(|(chip, present)| present.then_some(chip));
        filters.chain((0..query.transforms.len()).map(Self::Transform)).collect()
    }

    pub fn remove_from(self, query: &mut Query) {
        match self {
            Self::Threads => query.threads.clear(),
            Self::IdleThreads => query.hide_idle_threads = false,
            Self::Spans => query.spans = None,
            Self::Range => query.range = None,
            Self::Transform(index) if index < query.transforms.len() => {
                query.remove_transform(index);
            }
            Self::Transform(_) => {}
        }
    }
}

impl Summary {
    pub fn of(selection: &Selection, most_threads: usize) -> Self {
        let (profile, metric, query) = (selection.profile(), selection.metric(), selection.query());
        let shown = words::quantity(selection.whole(), metric);
        let everything = selection.metric_index().map(|column| match &profile.edges {
            Some(edges) => edges.own_costs.columns[column].iter().sum(),
            None => profile.samples.costs.columns[column].iter().sum::<f64>(),
        });
        // What was held at another moment is no part of the peak, nor of what is left at the end.
        let is_level = selection.heap_metric().is_some_and(HeapMetric::is_level);
        let everything =
            everything.filter(|_| !is_level || query.range.is_none() && query.threads.is_empty());
        let showing = match everything.filter(|all| selection.whole() < all * (1.0 - 1e-9)) {
            Some(all) => {
                let part = words::amount(selection.whole(), metric.unit);
                format!("{part} of {}", words::quantity(all, metric))
            }
            None => shown.clone(),
        };
        let shown = match selection.uncertainty() {
            Some(it) => memory::with_margin(selection.whole(), it.margin(), metric),
            None => shown,
        };
        let mut explanation = format!("{}: {shown}", words::metric_label(metric));
        if let Some(samples) = selection.samples().filter(|_| metric.unit != Unit::Samples) {
            explanation += &format!(", from {}", words::counted(samples, "sample"));
        }
        explanation += ". Every share on this page is a share of this.";
        match &*metric.name {
            "wall" => explanation += &format!(" {}", explain::WALL_TIME),
            "cpu" => explanation += &format!(" {}", explain::CPU_TIME),
            _ => {}
        }
        if let Some(metric) = selection.heap_metric() {
            explanation += &format!(" {}", explain::heap_metric(metric));
        }
        let time = |nanoseconds| words::amount(nanoseconds as f64, Unit::Nanoseconds);
        Self {
            showing,
            explanation,
            culprit: culprit(selection),
            range: query.range.map(|range| match range.end.saturating_sub(range.start) {
                1 => format!("at {}", time(range.start)),
                length => format!("{} from {}", time(length), time(range.start)),
            }),
            threads: threads(selection, most_threads),
            more_threads: profile.threads.len().saturating_sub(most_threads),
        }
    }
}

/// The last part without which something would show, or else simply the last.
fn culprit(selection: &Selection) -> Option<Chip> {
    let is_empty = |selection: &Selection| {
        selection.whole() == 0.0 && selection.rows().all(|row| row.cost == 0.0)
    };
    let chips = Some(Chip::all(selection.query())).filter(|_| is_empty(selection))?;
    let helps = |chip: &&Chip| {
        let mut query = selection.query().clone();
        chip.remove_from(&mut query);
        selection.requery(&query).is_ok_and(|wider| !is_empty(&wider))
    };
    chips.iter().rfind(helps).or(chips.last()).copied()
}

fn threads(selection: &Selection, most: usize) -> Vec<ThreadChoice> {
    let profile = selection.profile();
    let column = selection.metric_index().unwrap_or(profile.meta.default_metric);
    let busy = running_costs(profile, column);
    let mut order: Vec<ThreadId> = profile.threads.ids().collect();
    order.sort_by(|&one, &other| busy[other].total_cmp(&busy[one]));
    let choices = order.into_iter().take(most).filter_map(|id| {
        let name = query_name(profile, id);
        let busy = words::amount(busy[id], profile.metrics.get(column)?.unit);
        Some(ThreadChoice { name, label: profile.thread_label(id), busy })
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

/// What a query calls the thread.
pub(super) fn query_name(profile: &Profile, thread: ThreadId) -> String {
    match profile.threads[thread].tid {
        0 => profile.thread_label(thread),
        tid => tid.to_string(),
    }
}
