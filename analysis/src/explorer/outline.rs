//! What the page knows of a profile without asking.

use super::Session;
use crate::model::{Metric, Profile, Unit, Warning};
use crate::pairing::{Pairing, Side};
use crate::view::{locks, recording, threads, warnings};
use crate::{select, words};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    pub name: String,
    /// The name of Before, in a comparison.
    pub baseline: Option<String>,
    pub format: String,
    pub command: String,
    /// When and where it was recorded, its exit status and its labels.
    pub recording: Vec<String>,
    /// Elapsed time in words, where it is known.
    pub duration: Option<String>,
    /// That the command crashed or failed.
    pub failure: Option<Warning>,
    pub metrics: Vec<Named>,
    pub default_metric: String,
    pub has_timestamps: bool,
    /// It records calls and not stacks, so flames and trees are estimates.
    pub has_edges: bool,
    pub has_lines: bool,
    pub has_spans: bool,
    pub has_queries: bool,
    /// It has more than one.
    pub has_processes: bool,
    pub has_io: bool,
    pub has_locks: bool,
    /// Why the view of I/O calls, and that of spans, would be empty.
    pub no_io_calls: String,
    pub no_spans: String,
    pub idle_threads: usize,
    /// So many threads are idle that it opens without them.
    pub hides_idle_threads: bool,
    /// File names of binaries that would give more names. An empty one stands for the program.
    pub missing_binaries: Vec<String>,
}

/// A name for queries and its label for people.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Named {
    pub name: String,
    pub label: String,
}

impl Outline {
    pub fn of(
        session: &Session,
        name: String,
        baseline: Option<String>,
        missing_binaries: Vec<String>,
    ) -> Self {
        let (profile, pairing) = (session.profile(), session.pairing());
        let meta = &profile.meta;
        let before = pairing.map(|pairing| &**pairing.profile(Side::Before));
        let either = |has: fn(&Profile) -> bool| has(profile) || before.is_some_and(has);
        let own_default =
            profile.metrics.get(meta.default_metric).map(|metric| metric.name.clone());
        let default_metric =
            pairing.and_then(Pairing::fallback_metric).or(own_default).unwrap_or_default();
        let pids = || profile.threads.iter().map(|thread| thread.pid).filter(|&pid| pid != 0);
        let common = pairing.map(Pairing::metrics);
        let is_offered = |metric: &Metric| {
            metric.name == default_metric || common.as_ref().is_none_or(|it| it.contains(metric))
        };

        let metrics: Vec<Named> = (select::metrics(profile).into_iter().filter(is_offered))
            .map(|metric| Named { label: words::metric_label(&metric), name: metric.name })
            .collect();
        Self {
            name,
            baseline,
            format: meta.format.clone(),
            command: meta.command.join(" "),
            recording: recording::facts(meta),
            duration: (meta.duration > 0)
                .then(|| words::amount(meta.duration as f64, Unit::Nanoseconds)),
            default_metric,
            failure: warnings::failure(profile),
            metrics,
            has_timestamps: profile.has_timestamps(),
            has_edges: profile.edges.is_some(),
            has_lines: !profile.files.is_empty()
                || profile.libraries.iter().any(|library| !library.code.is_empty()),
            has_spans: either(|profile| !profile.spans.is_empty()),
            has_queries: either(|profile| profile.exchanges.iter().any(|it| it.text.is_some())),
            has_processes: pids().min() != pids().max(),
            has_io: either(|profile| !profile.io_calls.is_empty()),
            has_locks: either(locks::has_waits_for_locks),
            no_io_calls: warnings::no_io_calls(profile).into(),
            no_spans: warnings::no_spans(profile).into(),
            idle_threads: if profile.threads.len() > 1 { threads::idle_count(profile) } else { 0 },
            hides_idle_threads: profile.threads.len() > 1
                && threads::opening_query(profile).hide_idle_threads,
            missing_binaries,
        }
    }
}
