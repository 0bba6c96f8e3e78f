//! The query's threads, time range and spans.

use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::FxHashSet;

use super::QueryError;
use super::metric::{CostReader, Measurement, Source};
use super::resolver::Resolver;
use super::spans::{RequestKey, SpanIndex, picked_spans, request_of};
use crate::model::*;
use crate::query::{Query, SpanFilter, SpanPick, TimeRange};

pub struct Filter {
    pub threads: Table<ThreadId, bool>,
    /// For each thread, the stretches to keep: in order and apart. `None` keeps all time.
    windows: Option<Table<ThreadId, Vec<TimeRange>>>,
    /// The query's range, or all time.
    pub(super) range: Range<u64>,
    /// When the heap is highest.
    pub(super) peak_time: OnceLock<Option<u64>>,
    pub(super) has_spans: bool,
    /// The chosen spans, if the query names any.
    requests: Option<FxHashSet<RequestKey>>,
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
        let mut requests = None;
        if let Some(filter) = &query.spans {
            // What only the other side of a comparison has costs nothing on this one.
            let is_elsewhere =
                || resolver.other().is_some_and(|it| !picked_spans(it, filter, None).is_empty());
            let spans = match chosen_spans(profile, filter, query.range) {
                Err(_) if is_elsewhere() => Vec::new(),
                found => found?,
            };
            let index = SpanIndex::new(profile);
            let own_time = |span: &&Span| {
                index.own_time(span).map(|time| (span.thread, time)).collect::<Vec<_>>()
            };
            windows = Some(self::windows(profile, spans.iter().flat_map(own_time), query.range));
            requests = Some(spans.iter().map(|span| (span.thread, span.start)).collect());
        }
        let has_costs = profile.edges.is_some() || source.rows(profile) > 0;
        if windows.is_some() && has_costs && !source.is_io() && !profile.has_timestamps() {
            return Err(QueryError::NoTimes);
        }
        let range = query.range.map_or(0..u64::MAX, |range| range.start..range.end);
        let has_spans = query.spans.is_some();
        Ok(Self { threads, windows, range, has_spans, requests, peak_time: OnceLock::new() })
    }

    /// Keeps the time inside any span.
    pub fn any_span(profile: &Profile) -> Self {
        let extent = |span: &Span| TimeRange { start: span.start, end: span.start + span.duration };
        let extents = profile.spans.iter().map(|span| (span.thread, extent(span)));
        let windows = Some(windows(profile, extents, None));
        Self {
            threads: profile.threads.with(true),
            windows,
            range: 0..u64::MAX,
            has_spans: true,
            requests: None,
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

    /// Whether an exchange began in the time that is kept, or belongs to a chosen request.
    pub fn has_exchange(&self, exchange: &Exchange) -> bool {
        let Exchange { thread, start, .. } = *exchange;
        match self.requests.as_ref().zip(request_of(exchange)) {
            Some((chosen, request)) => {
                chosen.contains(&request) && self.threads[thread] && self.range.contains(&start)
            }
            None => self.part(thread, start, 0) > 0.0,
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
    reader: CostReader<'a>,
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

fn chosen_spans<'p>(
    profile: &'p Profile,
    filter: &SpanFilter,
    range: Option<TimeRange>,
) -> Result<Vec<&'p Span>, QueryError> {
    let spans = picked_spans(profile, filter, range);
    if spans.is_empty() {
        return Err(QueryError::NoSpan(match filter.pick {
            SpanPick::Number(number) => format!("{} #{number}", filter.name),
            _ => filter.name.clone(),
        }));
    }
    Ok(spans)
}

fn windows(
    profile: &Profile,
    times: impl Iterator<Item = (ThreadId, TimeRange)>,
    range: Option<TimeRange>,
) -> Table<ThreadId, Vec<TimeRange>> {
    let range = range.unwrap_or(TimeRange { start: 0, end: u64::MAX });
    let mut times: Vec<_> = times.collect();
    times.sort_by_key(|(_, time)| time.start);
    let mut windows = profile.threads.with(Vec::<TimeRange>::new());
    for (thread, time) in times {
        let (start, end) = (time.start.max(range.start), time.end.min(range.end));
        match windows[thread].last_mut() {
            _ if start >= end => {}
            Some(last) if start <= last.end => last.end = last.end.max(end),
            _ => windows[thread].push(TimeRange { start, end }),
        }
    }
    windows
}
