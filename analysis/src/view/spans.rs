//! Requests and other spans: how long they took, and on what.

use std::borrow::Cow;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::diff::{Change, Comparison};
pub use super::split::Split;
use super::split::Splitter;
use super::tally::Map;
use crate::model::*;
use crate::query::{Query, SpanFilter, SpanPick};
use crate::select::{Selection, SpanNames, is_mostly_in, picked_spans, route_of};

/// The spans of one name, or of one route.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpanGroup {
    pub name: String,
    pub durations: Distribution,
    /// The durations at [`PERCENTILES`], by nearest rank.
    pub percentiles: [f64; 4],
    /// The mean of the spans whose split is known, and how many those are.
    pub split: Split,
    pub split_count: u64,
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

/// The names that took the most time come first, after any that hung for longer than others took.
pub fn groups(selection: &Selection) -> Vec<SpanGroup> {
    grouped_by(selection, |name| name.into())
}

/// Like [`groups`], with one for all the names that differ only in their ids.
pub fn routes(selection: &Selection) -> Vec<SpanGroup> {
    grouped_by(selection, route_of)
}

fn grouped_by(selection: &Selection, group_of: fn(&str) -> Cow<str>) -> Vec<SpanGroup> {
    let profile = selection.profile();
    let mut by_name = Map::<StrId, Vec<&Span>>::default();
    kept(selection).for_each(|(span, _)| by_name.entry(span.name).or_default().push(span));
    if by_name.is_empty() {
        return Vec::new();
    }
    let mut by_group = Map::<Cow<str>, Vec<&Span>>::default();
    for (name, spans) in by_name {
        by_group.entry(group_of(&profile.strings[name])).or_default().extend(spans);
    }
    let splitter = Splitter::new(profile);
    let groups = by_group.into_iter().map(|(name, mut spans)| {
        spans.sort_by_key(|span| span.duration);
        let (sum, split_count) = Split::sum(spans.iter().map(|span| splitter.split(span)));
        let durations: Distribution = spans.iter().map(|span| span.duration as f64).collect();
        SpanGroup {
            name: name.into(),
            percentiles: PERCENTILES
                .map(|rank| spans[(spans.len() * rank).div_ceil(100) - 1].duration as f64),
            split: match split_count {
                0 => Split { duration: durations.mean, ..sum },
                count => sum.divided_by(count as f64),
            },
            split_count,
            durations,
        }
    });
    let mut groups: Vec<_> = groups.collect();
    groups.sort_by(|a, b| b.durations.sum().total_cmp(&a.durations.sum()));
    let is_finished = |group: &SpanGroup| !group.name.ends_with(UNFINISHED_MARK);
    let finished = groups.iter().filter(|it| is_finished(it)).map(|it| it.durations.max);
    let slowest_finished = finished.fold(0.0, f64::max);
    groups.sort_by_key(|it| is_finished(it) || it.durations.max < slowest_finished);
    groups
}

/// The `most` slowest spans, of one name, route or pattern, or of any.
pub fn slowest(selection: &Selection, name: Option<&str>, most: usize) -> Vec<SpanRow> {
    let profile = selection.profile();
    let mut names = name.map(|name| SpanNames::new(profile, name));
    let named =
        kept(selection).filter(|(span, _)| names.as_mut().is_none_or(|names| names.matches(span)));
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
pub(super) fn kept(selection: &Selection) -> impl Iterator<Item = (&Span, u32)> {
    let (profile, query) = (selection.profile(), selection.query());
    let picked: Option<FxHashSet<*const Span>> = query.spans.as_ref().map(|filter| {
        picked_spans(profile, filter, query.range).into_iter().map(std::ptr::from_ref).collect()
    });
    let mut seen = Map::<StrId, u32>::default();
    let numbered = profile.spans.iter().map(move |span| {
        (span, *seen.entry(span.name).and_modify(|number| *number += 1).or_insert(1))
    });
    numbered.filter(move |&(span, _)| match span.work {
        Work::Whole => selection.filter().part(span.thread, span.start, span.duration) > 0.5,
        Work::Turns | Work::Unknown => {
            selection.keeps_thread(span.thread)
                && is_mostly_in(span, query.range)
                && picked.as_ref().is_none_or(|picked| picked.contains(&std::ptr::from_ref(span)))
        }
    })
}

/// What the slowest tenth of one name's spans did that the middle half did not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contrast {
    /// How many spans are typical, and how many slow.
    pub counts: [usize; 2],
    /// Self costs per span, typical as `before` and slow as `after`; the largest change first.
    pub functions: Vec<(FunctionId, Change)>,
}

/// Of the spans in the query's range. `None` if there are too few to have both kinds, or the work
/// of some is unknown.
pub fn slow_against_typical(selection: &Selection, name: &str) -> Option<Contrast> {
    let (profile, range) = (selection.profile(), selection.query().range);
    let filter = |pick| SpanFilter { name: name.into(), pick };
    let all = picked_spans(profile, &filter(SpanPick::All), range);
    if all.iter().filter(|span| is_mostly_in(span, range)).count() < 2 {
        return None;
    }
    let side = |pick| {
        let spans = picked_spans(profile, &filter(pick), range);
        let query =
            Query { spans: Some(filter(pick)), threads: vec![], ..selection.query().clone() };
        let is_known = spans.iter().all(|span| span.work != Work::Unknown);
        Some((is_known.then(|| selection.requery(&query))?.ok()?, spans.len()))
    };
    let ((typical, typical_count), (slow, slow_count)) =
        (side(SpanPick::Typical)?, side(SpanPick::Slow)?);
    let mut comparison = Comparison::new(&typical, &slow, false).ok()?;
    comparison.scale = slow_count as f64 / typical_count as f64;
    let per_span = |change: Change| Change {
        before: change.before / slow_count as f64,
        after: change.after / slow_count as f64,
        ..change
    };
    let changed =
        comparison.functions().into_iter().filter(|change| change.own.difference() != 0.0);
    let mut functions: Vec<_> =
        changed.map(|change| (comparison.function_of(&change).1, per_span(change.own))).collect();
    // Each thread of a pool waits at an address of its own, so one such wait may only replace another.
    let is_at_address = |function| {
        let target = profile.wait(function).and_then(|wait| wait.target.as_ref());
        target.is_some_and(|target| matches!(target.kind, TargetKind::FutexAt(_)))
    };
    let at_addresses = functions.iter().filter(|it| is_at_address(it.0));
    let together: f64 = at_addresses.map(|it| it.1.difference()).sum();
    functions.retain(|it| !is_at_address(it.0) || together / it.1.difference() >= 0.5);
    Some(Contrast { counts: [typical_count, slow_count], functions })
}
