//! Nests a thread's duration events, which come in any order, into stacks.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::import::OpenError;
use crate::model::*;

/// Writers round a start and a length apart, and a float holds a time since 1970 only to a quarter
/// of a microsecond. So an end may be this many nanoseconds late.
const ROUNDING: i64 = 1000;
/// The end of a call that was under way when the trace ended, until that time is known.
const UNFINISHED: i64 = i64::MAX;

/// One thread's events. Times are in nanoseconds.
#[derive(Default)]
pub(super) struct Track {
    pub name: String,
    /// Its events were made from samples, so they say nothing of how often a function was called.
    pub is_sampled: bool,
    /// It holds asynchronous calls, and is no thread of the program.
    pub is_async: bool,
    edges: Vec<(i64, Edge)>,
    calls: Vec<Stretch>,
}

#[derive(Clone, Copy)]
enum Edge {
    Begin(LocationId),
    /// An end need not repeat the name.
    End(Option<LocationId>),
}

struct Stretch {
    start: i64,
    end: i64,
    frame: LocationId,
    /// Of two calls over the same time, the lower is the caller.
    rank: u32,
}

/// How many events broke the format's rules.
#[derive(Default)]
struct Faults {
    never_ended: usize,
    never_begun: usize,
    overlapping: usize,
}

/// Adds every call to the metric `time` or `async`, and to the figures for single calls.
pub(super) fn add(
    builder: &mut ProfileBuilder,
    mut tracks: Vec<(ThreadId, Track)>,
) -> Result<(), OpenError> {
    let mut faults = Faults::default();
    tracks.iter_mut().for_each(|(_, track)| track.pair_edges(&mut faults));
    let starts = tracks.iter().flat_map(|(_, track)| &track.calls).map(|call| call.start);
    let origin = starts.min().unwrap_or(0);
    for (thread, track) in tracks {
        let metric =
            builder.metric(if track.is_async { "async" } else { "time" }, Unit::Nanoseconds);
        let counts_calls = !track.is_sampled;
        Nest { builder, thread, metric, counts_calls, origin, now: origin, open: Vec::new() }
            .all(track.calls, &mut faults)?;
    }
    for (count, what) in [
        (faults.never_ended, "Calls that never end, and are counted to their thread's last event"),
        (faults.never_begun, "End events that match no open call, and are left out"),
        (faults.overlapping, "Calls that outlast their caller, and are cut at its end"),
    ] {
        if count > 0 {
            builder.warn(format!("{what}: {count}."), "");
        }
    }
    Ok(())
}

impl Track {
    pub fn begin(&mut self, time: i64, frame: LocationId) {
        self.edges.push((time, Edge::Begin(frame)));
    }

    pub fn end(&mut self, time: i64, frame: Option<LocationId>) {
        self.edges.push((time, Edge::End(frame)));
    }

    /// A call that had not ended has no `length`.
    pub fn whole(&mut self, start: i64, length: Option<i64>, frame: LocationId) {
        let rank = 1 << 31 | self.calls.len() as u32;
        self.calls.push(Stretch {
            start,
            end: length.map_or(UNFINISHED, |length| start.saturating_add(length)),
            frame,
            rank,
        });
    }

    pub fn is_empty(&self) -> bool {
        self.edges.is_empty() && self.calls.is_empty()
    }

    /// Turns the begin and end events into calls.
    fn pair_edges(&mut self, faults: &mut Faults) {
        let mut edges = std::mem::take(&mut self.edges);
        edges.sort_by_key(|&(time, _)| time);
        let ends = self
            .calls
            .iter()
            .map(|call| if call.end == UNFINISHED { call.start } else { call.end });
        let last = ends.chain(edges.last().map(|edge| edge.0)).max().unwrap_or(0);
        for call in self.calls.iter_mut().filter(|call| call.end == UNFINISHED) {
            call.end = last;
            faults.never_ended += 1;
        }
        // Rows of the calls that are open: from before this instant, and from it.
        let (mut older, mut newer): (Vec<usize>, Vec<usize>) = Default::default();
        let calls = &mut self.calls;
        for instant in edges.chunk_by(|a, b| a.0 == b.0) {
            let now = instant[0].0;
            // The events of one instant can be in any order, so an end may have to wait its turn.
            let mut waiting = FxHashMap::<LocationId, usize>::default();
            for &(_, edge) in instant {
                match edge {
                    Edge::Begin(frame) => {
                        newer.push(calls.len());
                        calls.push(Stretch {
                            start: now,
                            end: last,
                            frame,
                            rank: calls.len() as u32,
                        });
                    }
                    Edge::End(frame) => {
                        let open = if newer.is_empty() { &mut older } else { &mut newer };
                        let fits =
                            |row: &mut usize| frame.is_none_or(|frame| calls[*row].frame == frame);
                        match (open.pop_if(fits), frame) {
                            (Some(row), _) => calls[row].end = now,
                            (None, Some(frame)) => *waiting.entry(frame).or_default() += 1,
                            (None, None) => faults.never_begun += 1,
                        }
                    }
                }
            }
            let mut ends_now = |row: usize| {
                let ends = waiting.get_mut(&calls[row].frame).filter(|ends| **ends > 0);
                ends.map(|ends| (*ends, calls[row].end) = (*ends - 1, now)).is_some()
            };
            while older.pop_if(|row| ends_now(*row)).is_some() {}
            older.extend(newer.drain(..).filter(|&row| !ends_now(row)));
            faults.never_begun += waiting.values().sum::<usize>();
        }
        faults.never_ended += older.len();
    }
}

/// Walks through one thread's time, adding a row for each stretch with one stack.
struct Nest<'a> {
    builder: &'a mut ProfileBuilder,
    thread: ThreadId,
    metric: usize,
    counts_calls: bool,
    origin: i64,
    now: i64,
    /// The open calls, with their ends.
    open: Vec<(StackId, i64)>,
}

impl Nest<'_> {
    fn all(&mut self, mut calls: Vec<Stretch>, faults: &mut Faults) -> Result<(), OpenError> {
        calls.sort_unstable_by_key(|call| (call.start, Reverse(call.end), call.rank));
        for Stretch { start, end, frame, .. } in calls {
            let mut start = start.max(self.now);
            let end = end.max(start);
            self.advance(start);
            // A call that starts just before another ends, and lies mostly after it, follows it.
            while let Some(&(_, limit)) = self.open.last()
                && limit.saturating_sub(start) <= ROUNDING
                && end.saturating_sub(limit) > limit - start
            {
                start = limit;
                self.advance(start);
            }
            if self.open.len() == MAX_DEPTH {
                return Err(OpenError::too_deep());
            }
            let (caller, limit) =
                self.open.last().map_or((None, end), |&(stack, end)| (Some(stack), end));
            faults.overlapping += usize::from(end.saturating_sub(limit) > ROUNDING);
            let end = end.min(limit);
            self.open.push((self.builder.stack(caller, frame), end));
            let function = self.builder.locations[frame].function;
            let began = (self.thread, start.abs_diff(self.origin));
            if self.counts_calls {
                self.builder.single_call(function, self.metric, (end - start) as f64, Some(began));
            }
            self.builder.meta.duration = self.builder.meta.duration.max(end.abs_diff(self.origin));
        }
        self.advance(i64::MAX);
        Ok(())
    }

    /// Charges the time until `time`, and closes the calls that end by then.
    fn advance(&mut self, time: i64) {
        while let Some(&(stack, end)) = self.open.last() {
            let until = end.min(time);
            if until > self.now {
                let start = self.now.abs_diff(self.origin);
                let mut costs = [0.0; 2];
                costs[self.metric] = (until - self.now) as f64;
                self.builder.sample(stack, self.thread, Some(start), &costs[..=self.metric]);
                self.now = until;
            }
            if end > time {
                break;
            }
            self.open.pop();
        }
        self.now = time;
    }
}
