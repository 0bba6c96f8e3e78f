//! The query's threads, time range and spans.

use std::ops::Range;
use std::sync::OnceLock;

use super::QueryError;
use super::metric::{Measurement, Reader, Source};
use super::resolver::Resolver;
use crate::model::*;
use crate::query::{Query, SpanFilter, SpanPick, TimeRange};

pub struct Filter {
    pub threads: Table<ThreadId, bool>,
    /// For each thread, the stretches to keep: in order and apart. `None` keeps all time.
    windows: Option<Table<ThreadId, Vec<TimeRange>>>,
    /// The query's range, or all time.
    pub(super) range: Range<u64>,
    pub(super) has_spans: bool,
    /// When the heap is highest.
    pub(super) peak_time: OnceLock<Option<u64>>,
}

impl Filter {
    pub(super) fn new(
        resolver: Resolver,
        query: &Query,
        source: Source,
    ) -> Result<Self, QueryError> {
        let profile = resolver.profile;
        let mut threads = profile.threads.with(query.threads.is_empty());
        for name in &query.threads {
            let find = |it: &Profile| -> Table<ThreadId, bool> {
                it.threads.ids().map(|id| is_named(it, id, name)).collect()
            };
            let named = resolver.pick(|pairing| &pairing.threads, find);
            if !named.contains(&true)
                && !resolver.other().is_some_and(|it| find(it).contains(&true))
            {
                return Err(QueryError::NoThread(name.clone()));
            }
            threads.iter_mut().zip(named.iter()).for_each(|(kept, named)| *kept |= named);
        }
        if query.hide_idle_threads && query.threads.is_empty() && query.spans.is_none() {
            threads = resolver.idle_threads().map(|idle| !idle);
        }
        let mut windows = query.range.map(|range| profile.threads.with(vec![range]));
        if let Some(spans) = &query.spans {
            // What only the other side of a comparison has costs nothing on this one.
            let is_elsewhere =
                || resolver.other().is_some_and(|it| !picked_spans(it, spans).is_empty());
            windows = Some(match span_windows(profile, spans, query.range) {
                Err(_) if is_elsewhere() => profile.threads.with(Vec::new()),
                found => found?,
            });
        }
        let has_costs = profile.edges.is_some() || source.rows(profile) > 0;
        if windows.is_some() && has_costs && !source.is_io() && !profile.has_timestamps() {
            return Err(QueryError::NoTimes);
        }
        let range = query.range.map_or(0..u64::MAX, |range| range.start..range.end);
        let has_spans = query.spans.is_some();
        Ok(Self { threads, windows, range, has_spans, peak_time: OnceLock::new() })
    }

    /// Keeps the time inside any span.
    pub fn any_span(profile: &Profile) -> Self {
        let windows = Some(windows(profile, profile.spans.iter(), None));
        Self {
            threads: profile.threads.with(true),
            windows,
            range: 0..u64::MAX,
            has_spans: true,
            peak_time: OnceLock::new(),
        }
    }

    /// The rows that are kept, each with the part of its cost that is.
    pub(super) fn measurements<'a>(&'a self, profile: &'a Profile, source: Source) -> Kept<'a> {
        let (reader, unit) = (source.reader(profile), source.unit(profile));
        // Without a choice of threads or times, the samples have the levels already.
        let is_narrowed = self.windows.is_some() || self.threads.contains(&false);
        let level = source.level(profile).filter(|_| is_narrowed).map(|level| (profile, level));
        Kept { filter: self, reader, unit, level, rows: 0..source.rows(profile) }
    }

    /// How much of a stretch of `thread`'s time is kept, from 0 to 1.
    #[inline(always)]
    pub fn part(&self, thread: ThreadId, start: u64, length: u64) -> f64 {
        let Some(windows) = self.windows.as_ref().filter(|_| self.threads[thread]) else {
            return f64::from(self.threads[thread]);
        };
        let end = start + length.max(1);
        match windows[thread][..] {
            [only] if only.start <= start && end <= only.end => 1.0,
            [only] if only.end <= start || end <= only.start => 0.0,
            _ => {
                self.pieces(thread, start, end).map(|it| it.end - it.start).sum::<u64>() as f64
                    / (end - start) as f64
            }
        }
    }

    /// Where a stretch of `thread`'s time meets the range or the spans, if the query has any.
    pub fn pieces(
        &self,
        thread: ThreadId,
        start: u64,
        end: u64,
    ) -> impl Iterator<Item = TimeRange> {
        let windows = self.windows.as_ref().map_or(&[][..], |windows| &windows[thread]);
        let later = &windows[windows.partition_point(|window| window.end <= start)..];
        let overlapping = later.iter().take_while(move |window| window.start < end);
        let pieces = overlapping
            .map(move |it| TimeRange { start: it.start.max(start), end: it.end.min(end) });
        pieces.filter(|piece| piece.start < piece.end)
    }
}

pub(super) struct Kept<'a> {
    filter: &'a Filter,
    reader: Reader<'a>,
    unit: Unit,
    level: Option<(&'a Profile, HeapMetric)>,
    rows: Range<usize>,
}

impl Iterator for Kept<'_> {
    type Item = Measurement;

    #[inline(always)]
    fn next(&mut self) -> Option<Measurement> {
        loop {
            let Some(mut row) = self.reader.measurement(self.rows.next()?) else { continue };
            if let Some((profile, level)) = self.level {
                let Some(cost) = self.filter.level(profile, row.index, level) else { continue };
                return Some(Measurement { cost, ..row });
            }
            let part = self.filter.part(row.thread, row.time, row.length);
            match self.unit {
                _ if part == 1.0 => {}
                _ if part == 0.0 => continue,
                Unit::Nanoseconds => row.cost *= part,
                Unit::Samples => row.cost = (row.cost * part).round(),
                // An event cannot be split: it goes where most of it lies.
                _ if part < 0.5 => continue,
                _ => {}
            }
            return Some(row);
        }
    }
}

fn is_named(profile: &Profile, id: ThreadId, name: &str) -> bool {
    let thread = &profile.threads[id];
    // A main thread's id is also its process's, and means the thread alone.
    let by_number = |number: u32| match number == thread.tid {
        true => true,
        false => number == thread.pid && !profile.threads.iter().any(|other| other.tid == number),
    };
    name.parse().is_ok_and(by_number)
        || &profile.strings[thread.name] == name
        || &profile.strings[thread.process] == name
        || profile.thread_label(id) == name
}

/// In order of start.
pub fn picked_spans<'p>(profile: &'p Profile, filter: &SpanFilter) -> Vec<&'p Span> {
    let named = profile.spans.iter().filter(|span| profile.strings[span.name] == filter.name);
    let mut spans: Vec<&Span> = named.collect();
    let count = spans.len();
    let by_duration = match filter.pick {
        SpanPick::All => return spans,
        SpanPick::Number(number) => {
            return spans.get((number as usize).wrapping_sub(1)).copied().into_iter().collect();
        }
        SpanPick::Slow => count - count.div_ceil(10)..count,
        SpanPick::Typical => {
            count / 4..(count - count / 4).min(count.saturating_sub(1).max(1)).min(count)
        }
    };
    spans.sort_by_key(|span| span.duration);
    spans = spans[by_duration].into();
    spans.sort_by_key(|span| span.start);
    spans
}

fn span_windows(
    profile: &Profile,
    filter: &SpanFilter,
    range: Option<TimeRange>,
) -> Result<Table<ThreadId, Vec<TimeRange>>, QueryError> {
    let spans = picked_spans(profile, filter);
    if spans.is_empty() {
        return Err(QueryError::NoSpan(match filter.pick {
            SpanPick::Number(number) => format!("{} #{number}", filter.name),
            _ => filter.name.clone(),
        }));
    }
    Ok(windows(profile, spans.into_iter(), range))
}

fn windows<'p>(
    profile: &Profile,
    spans: impl Iterator<Item = &'p Span>,
    range: Option<TimeRange>,
) -> Table<ThreadId, Vec<TimeRange>> {
    let range = range.unwrap_or(TimeRange { start: 0, end: u64::MAX });
    let mut windows = profile.threads.with(Vec::<TimeRange>::new());
    for span in spans {
        let (start, end) = (span.start.max(range.start), range.end.min(span.start + span.duration));
        match windows[span.thread].last_mut() {
            _ if start >= end => {}
            Some(last) if start <= last.end => last.end = last.end.max(end),
            _ => windows[span.thread].push(TimeRange { start, end }),
        }
    }
    windows
}
