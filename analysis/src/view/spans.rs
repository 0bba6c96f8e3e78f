//! Requests and other spans: how long they took, and on what.

use serde::{Deserialize, Serialize};

use super::diff::{Change, Comparison};
use super::resource::{Resource, Resources};
use super::tally::Map;
use crate::model::*;
use crate::query::{Query, SpanFilter, SpanPick};
use crate::select::{Selection, picked_spans};

/// Nanoseconds by [`Resource`]. A profile of CPU time has no waiting in it, so a span's parts may
/// add up to less than its duration.
pub type Split = [f64; Resource::ALL.len()];

/// The spans of one name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpanGroup {
    pub name: String,
    pub durations: Distribution,
    /// The durations at [`PERCENTILES`], by nearest rank.
    pub percentiles: [f64; 4],
    /// Added up over the spans.
    pub split: Split,
}

pub const PERCENTILES: [usize; 4] = [50, 90, 95, 99];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpanRow {
    pub name: String,
    /// Among the spans of its name, from 1, as [`SpanPick::Number`](crate::query::SpanPick) counts.
    pub number: u32,
    pub thread: String,
    pub start: u64,
    pub duration: u64,
    pub split: Split,
}

/// The names that took the most time come first.
pub fn groups(selection: &Selection) -> Vec<SpanGroup> {
    let profile = selection.profile();
    let mut by_name = Map::<StrId, Vec<&Span>>::default();
    kept(selection).for_each(|(span, _)| by_name.entry(span.name).or_default().push(span));
    let splitter = (!by_name.is_empty()).then(|| Splitter::new(profile));
    let groups = by_name.into_iter().map(|(name, mut spans)| {
        spans.sort_by_key(|span| span.duration);
        let mut split = Split::default();
        for part in spans.iter().filter_map(|span| Some(splitter.as_ref()?.split(span))) {
            split.iter_mut().zip(part).for_each(|(sum, time)| *sum += time);
        }
        SpanGroup {
            name: profile.strings[name].into(),
            durations: spans.iter().map(|span| span.duration as f64).collect(),
            percentiles: PERCENTILES
                .map(|rank| spans[(spans.len() * rank).div_ceil(100) - 1].duration as f64),
            split,
        }
    });
    let mut groups: Vec<_> = groups.collect();
    groups.sort_by(|a, b| b.durations.sum().total_cmp(&a.durations.sum()));
    groups
}

/// The `most` slowest spans, of one name or of any.
pub fn slowest(selection: &Selection, name: Option<&str>, most: usize) -> Vec<SpanRow> {
    let profile = selection.profile();
    let named = kept(selection)
        .filter(|(span, _)| name.is_none_or(|name| &profile.strings[span.name] == name));
    let mut spans: Vec<_> = named.collect();
    if spans.is_empty() {
        return Vec::new();
    }
    spans.sort_by_key(|(span, _)| std::cmp::Reverse(span.duration));
    let splitter = Splitter::new(profile);
    let row = |(span, number): (&Span, u32)| SpanRow {
        name: profile.strings[span.name].into(),
        number,
        thread: profile.thread_label(span.thread),
        start: span.start,
        duration: span.duration,
        split: splitter.split(span),
    };
    spans.into_iter().take(most).map(row).collect()
}

/// The spans that lie mostly inside the query, each with its number.
fn kept(selection: &Selection) -> impl Iterator<Item = (&Span, u32)> {
    let mut seen = Map::<StrId, u32>::default();
    let numbered = selection.profile().spans.iter().map(move |span| {
        (span, *seen.entry(span.name).and_modify(|number| *number += 1).or_insert(1))
    });
    numbered
        .filter(|(span, _)| selection.filter().part(span.thread, span.start, span.duration) > 0.5)
}

struct Splitter<'p> {
    profile: &'p Profile,
    resources: Resources<'p>,
    /// Each thread's rows of `samples`, in time order.
    rows: Table<ThreadId, Vec<u32>>,
}

impl<'p> Splitter<'p> {
    fn new(profile: &'p Profile) -> Self {
        let mut rows = profile.threads.with(Vec::new());
        let timed = profile.samples.thread.iter().take(profile.samples.time.len());
        (0..).zip(timed).for_each(|(row, &thread)| rows[thread].push(row));
        Self { profile, resources: Resources::new(profile), rows }
    }

    fn split(&self, span: &Span) -> Split {
        let (samples, rows) = (&self.profile.samples, &self.rows[span.thread]);
        let (mut split, end) = (Split::default(), span.start + span.duration);
        let first =
            rows.partition_point(|&row| samples.time[row as usize] <= span.start).saturating_sub(1);
        let mut counted_until = span.start;
        for row in
            rows[first..].iter().map(|&row| row as usize).take_while(|&row| samples.time[row] < end)
        {
            let (from, to) =
                (samples.time[row], samples.time[row] + self.profile.sample_length(row));
            let inside = to.min(end).saturating_sub(from.max(counted_until));
            counted_until = counted_until.max(to);
            split[self.resources.of(samples.stack[row], span.thread) as usize] += inside as f64;
        }
        split
    }
}

/// What the slowest tenth of one name's spans did that the middle half did not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contrast {
    /// How many spans are typical, and how many slow.
    pub counts: [usize; 2],
    /// Self costs per span, typical as `before` and slow as `after`; the largest change first.
    pub functions: Vec<(FunctionId, Change)>,
}

/// `None` if there are too few spans to have both kinds.
pub fn slow_against_typical(selection: &Selection, name: &str) -> Option<Contrast> {
    let side = |pick| {
        let spans = SpanFilter { name: name.into(), pick };
        let count = picked_spans(selection.profile(), &spans).len();
        let query =
            Query { spans: Some(spans), range: None, threads: vec![], ..selection.query().clone() };
        Some((selection.requery(&query).ok()?, count))
    };
    let ((typical, typical_count), (slow, slow_count)) =
        (side(SpanPick::Typical)?, side(SpanPick::Slow)?);
    let all =
        picked_spans(selection.profile(), &SpanFilter { name: name.into(), pick: SpanPick::All });
    let mut comparison = Comparison::new(&typical, &slow, false).ok().filter(|_| all.len() > 1)?;
    comparison.scale = slow_count as f64 / typical_count as f64;
    let per_span = |change: Change| Change {
        before: change.before / slow_count as f64,
        after: change.after / slow_count as f64,
        ..change
    };
    let changed =
        comparison.functions().into_iter().filter(|change| change.own.difference() != 0.0);
    let functions =
        changed.map(|change| (comparison.function_of(&change).1, per_span(change.own))).collect();
    Some(Contrast { counts: [typical_count, slow_count], functions })
}
