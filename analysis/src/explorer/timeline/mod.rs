//! Each thread's stacks in order of time, with its spans, queries and I/O calls above them.

mod draw;
mod hit;

use std::rc::Rc;

use super::selections::ComparedSelections;
use crate::model::*;
use crate::select::{Category, picked_spans};
use crate::view::queries;
use crate::words;

/// Spans nested deeper than this are not drawn.
const SPAN_ROWS: usize = 6;
/// Nor are queries beyond this many at once.
const QUERY_ROWS: usize = 4;
/// Lanes start open while they fit in this many rows, which leaves the closed ones in sight. The
/// first always does.
const OPEN_ROWS: u32 = 20;
/// A box carries on over a pause of up to so many sampling intervals, such as another process's
/// turn on the core. The band of states shows the pause.
const BRIDGED: u64 = 50;

pub struct Timeline {
    selections: Rc<ComparedSelections>,
    /// The busiest first.
    lanes: Vec<Lane>,
    /// The times of the chart's two ends.
    start: u64,
    end: u64,
}

#[derive(Default)]
struct Lane {
    label: String,
    note: String,
    /// The cost while running, and while waiting.
    costs: [f64; 2],
    stretches: Vec<Stretch>,
    /// How many rows its deepest stack takes.
    depth: u32,
    /// A row for each level of nesting, then rows of queries, and then one of I/O calls.
    events: Vec<Vec<Event>>,
    /// How many spans, and how many queries, found no row.
    hidden_spans: usize,
    hidden_queries: usize,
}

/// One row of samples.
#[derive(Clone, Copy)]
struct Stretch {
    start: u64,
    end: u64,
    node: NodeId,
    /// How much of it, at its end, is a pause without samples.
    pause: u32,
    /// It follows the one before without a long pause, and no span starts or ends between them.
    joined: bool,
}

#[derive(Clone, Copy)]
struct Event {
    start: u64,
    end: u64,
    kind: EventKind,
    /// Its row in the profile's table of that kind.
    index: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum EventKind {
    Span,
    Query,
    IoCall,
}

/// Where a lane is in the chart.
#[derive(Clone, Copy)]
struct PlacedLane<'a> {
    lane: &'a Lane,
    open: bool,
    heading: u32,
}

impl Timeline {
    pub fn new(selections: Rc<ComparedSelections>) -> Self {
        let selection = &selections.after;
        let (profile, tree) = (selection.profile(), selection.tree());
        // Growing by doubling would leave as much again behind, which a page never gives back.
        let mut counts = profile.threads.with(0);
        selection.rows().for_each(|row| counts[row.thread] += usize::from(row.cost != 0.0));
        let mut lanes =
            counts.map(|&count| Lane { stretches: Vec::with_capacity(count), ..Lane::default() });
        for row in selection.rows().filter(|row| row.cost != 0.0) {
            let (lane, node) = (&mut lanes[row.thread], tree.nodes[row.node]);
            let end = row.time.saturating_add(row.length);
            lane.stretches.push(Stretch {
                start: row.time,
                end,
                node: row.node,
                pause: 0,
                joined: false,
            });
            let waits = selection.category(node.function) == Category::Waiting;
            lane.costs[usize::from(waits)] += row.cost;
            lane.depth = lane.depth.max(node.depth + 1);
        }
        let is_sampled = selection.samples().is_some();
        lanes.iter_mut().for_each(|lane| lane.close_gaps(profile.meta.interval, is_sampled));
        let (start, end) = bounds(&selections, &lanes);
        add_events(&selections, &mut lanes, start, end);
        for id in profile.threads.ids() {
            let lane = &mut lanes[id];
            lane.break_at_spans();
            lane.label = profile.thread_label(id);
            let [running, waiting] =
                lane.costs.map(|cost| words::quantity(cost, selection.metric()));
            lane.note = match lane.costs {
                [_, 0.0] => running,
                [0.0, _] => format!("{waiting} waiting"),
                _ => format!("{running} running, {waiting} waiting"),
            };
            for (hidden, noun) in [(lane.hidden_spans, "span"), (lane.hidden_queries, "statement")]
            {
                if hidden > 0 {
                    lane.note += &format!(", {} not drawn", words::counted(hidden as f64, noun));
                }
            }
        }
        let mut lanes: Vec<Lane> = lanes
            .iter_mut()
            .map(std::mem::take)
            .filter(|lane| !lane.stretches.is_empty())
            .collect();
        lanes.sort_by(|one, other| other.costs[0].total_cmp(&one.costs[0]));
        Self { selections, lanes, start, end }
    }

    /// `toggled` names the lanes that the user has opened or closed.
    fn placed_lanes<'a>(&'a self, toggled: &'a [String]) -> impl Iterator<Item = PlacedLane<'a>> {
        let (mut next, mut if_all_open) = (0, 0);
        self.lanes.iter().map(move |lane| {
            if_all_open += PlacedLane { lane, open: true, heading: 0 }.end();
            let open = (next == 0 || if_all_open <= OPEN_ROWS) != toggled.contains(&lane.label);
            let placed = PlacedLane { lane, open, heading: next };
            next = placed.end();
            placed
        })
    }

    /// The time that the axis counts from. A range is on the profile's clock, as its chip is, and a
    /// request on its own.
    fn zero(&self) -> u64 {
        if self.selections.after.query().range.is_some() { 0 } else { self.start }
    }

    fn position(&self, time: u64) -> f64 {
        (time.clamp(self.start, self.end) - self.start) as f64 / (self.end - self.start) as f64
    }

    fn time(&self, position: f64) -> u64 {
        self.start + (position.clamp(0.0, 1.0) * (self.end - self.start) as f64) as u64
    }
}

impl PlacedLane<'_> {
    fn first_event_row(&self) -> u32 {
        self.heading + 1
    }

    /// In a closed lane, the one row of states.
    fn first_stack_row(&self) -> u32 {
        self.first_event_row() + self.lane.events.len() as u32
    }

    fn end(&self) -> u32 {
        self.first_stack_row() + if self.open { self.lane.depth } else { 1 }
    }
}

impl Lane {
    /// Samples are never quite evenly spaced, so each lasts until the next unless that is far off.
    fn close_gaps(&mut self, interval: u64, is_sampled: bool) {
        let mut interval = interval;
        // perf's files state no interval. Calls that were timed exactly have none, and their gaps are real.
        if interval == 0
            && (is_sampled || self.stretches.iter().all(|stretch| stretch.start == stretch.end))
        {
            let mut gaps: Vec<_> = self
                .stretches
                .windows(2)
                .take(1001)
                .map(|pair| pair[1].start - pair[0].start)
                .collect();
            gaps.sort_unstable();
            interval = gaps.get(gaps.len() / 2).map_or(1, |&gap| gap.max(1));
        }
        for index in 0..self.stretches.len() {
            let next = self.stretches.get(index + 1).map(|next| next.start);
            let this = &mut self.stretches[index];
            if this.end == this.start {
                this.end = this.end.saturating_add(interval);
            }
            let longest = interval.saturating_mul(BRIDGED).min(u32::MAX.into());
            if let Some(next) = next.filter(|next| next.saturating_sub(this.end) <= longest) {
                let pause = next.saturating_sub(this.end);
                (this.end, this.pause) = (next, if pause > interval { pause as u32 } else { 0 });
                self.stretches[index + 1].joined = true;
            }
        }
    }

    /// Puts an event in the first row of its kind that is free, and says whether there was one.
    fn place(&mut self, event: Event, most_rows: usize) -> bool {
        let first = self.events.iter().take_while(|row| row[0].kind != event.kind).count();
        let rows = &mut self.events[first..];
        let has_room = rows.len() < most_rows;
        match rows.iter_mut().find(|row| row.last().is_none_or(|last| last.end <= event.start)) {
            Some(free) => free.push(event),
            None if has_room => self.events.push(vec![event]),
            None => return false,
        }
        true
    }

    fn break_at_spans(&mut self) {
        let spans = self.events.iter().flatten().filter(|event| event.kind == EventKind::Span);
        for edge in spans.flat_map(|span| [span.start, span.end]) {
            let after = self.stretches.partition_point(|stretch| stretch.start < edge);
            self.stretches.get_mut(after).into_iter().for_each(|stretch| stretch.joined = false);
        }
    }
}

/// The time that the query asks about.
fn bounds(selections: &ComparedSelections, lanes: &[Lane]) -> (u64, u64) {
    let (profile, query) = (selections.after.profile(), selections.after.query());
    let spans = query.spans.as_ref().map(|filter| picked_spans(profile, filter, query.range));
    let (mut start, mut end) = match spans {
        Some(spans) => (
            spans.iter().map(|span| span.start).min(),
            spans.iter().map(|span| span.start.saturating_add(span.duration)).max(),
        ),
        None if query.range.is_some() => (None, Some(u64::MAX)),
        None => (None, lanes.iter().filter_map(|lane| Some(lane.stretches.last()?.end)).max()),
    };
    if let Some(range) = query.range {
        (start, end) = (start.max(Some(range.start)), end.min(Some(range.end)));
    }
    let start = start.unwrap_or(0).min(u64::MAX - 1);
    (start, end.unwrap_or(0).max(start + 1))
}

fn add_events(
    selections: &ComparedSelections,
    lanes: &mut Table<ThreadId, Lane>,
    first: u64,
    last: u64,
) {
    let (selection, profile) = (&selections.after, selections.after.profile());
    let event = |index, kind, start: u64, duration| {
        let end = start.saturating_add(duration);
        (end >= first && start < last).then_some(Event { start, end, kind, index })
    };
    let is_kept = |thread, start, duration| selection.filter().part(thread, start, duration) > 0.0;
    for (index, span) in profile.spans.iter().enumerate() {
        if let Some(event) = event(index, EventKind::Span, span.start, span.duration)
            && is_kept(span.thread, span.start, span.duration)
            && !lanes[span.thread].place(event, SPAN_ROWS)
        {
            lanes[span.thread].hidden_spans += 1;
        }
    }
    for (index, query) in profile.exchanges.iter().enumerate() {
        if let Some(event) = event(index, EventKind::Query, query.start, query.duration)
            && query.text.is_some()
            && queries::is_kept(selection, query)
            && !lanes[query.thread].place(event, QUERY_ROWS)
        {
            lanes[query.thread].hidden_queries += 1;
        }
    }
    for (index, call) in profile.io_calls.iter().enumerate() {
        let call_event = event(index, EventKind::IoCall, call.start, call.duration);
        let Some(call_event) =
            call_event.filter(|_| is_kept(call.thread, call.start, call.duration))
        else {
            continue;
        };
        let rows = &mut lanes[call.thread].events;
        match rows.last_mut().filter(|row| row[0].kind == EventKind::IoCall) {
            Some(row) => row.push(call_event),
            None => rows.push(vec![call_event]),
        }
    }
}

fn duration(nanoseconds: u64) -> String {
    words::amount(nanoseconds as f64, Unit::Nanoseconds)
}
