//! A timeline as a chart. The work is one pass over the visible samples, and one stack walk for
//! each few pixels.

use super::{Event, EventKind, PlacedLane, Stretch, Timeline, duration};
use crate::explorer::chart::*;
use crate::explorer::selections::Paint;
use crate::model::{FunctionId, Id, NodeId, Unit};
use crate::select::{CallTree, Category};

/// How much of a statement is shown.
const STATEMENT_CHARACTERS: usize = 300;

/// Samples narrower than this many pixels are drawn together with their neighbours.
pub(super) const CELL: f64 = 1.5;

/// Neighbouring samples that are drawn as one.
pub(super) struct Cell {
    pub start: u64,
    pub end: u64,
    pub joined: bool,
    /// As of its last sample.
    pub pause: u32,
    /// The longest sample of the paint that took the most time.
    pub typical: NodeId,
    /// How many frames, from the root, all its samples have in common.
    pub shared: u32,
}

/// A box that the next cell may make longer.
#[derive(Clone, Copy)]
struct Growing {
    node: NodeId,
    start: u64,
    end: u64,
    /// All its samples have this node; otherwise it only stands for the most common paint.
    exact: bool,
}

impl Timeline {
    pub fn chart(&self, window: Window, emphasis: &Emphasis, toggled: &[String]) -> Chart {
        let (mut tiler, mut headings, mut rows) = (Tiler::new(window), Vec::new(), 0);
        for placed in self.placed_lanes(toggled) {
            rows = placed.end();
            if rows > window.top && placed.heading < window.bottom {
                let label =
                    Label { name: placed.lane.label.clone(), note: placed.lane.note.clone() };
                headings.push(Heading { row: placed.heading, label, open: placed.open });
                self.draw_stacks(&mut tiler, placed, emphasis);
                for (row, events) in (placed.first_event_row()..).zip(&placed.lane.events) {
                    self.draw_events(&mut tiler, row, events);
                }
            }
        }
        let axis = Axis {
            start: (self.start - self.zero()) as f64,
            extent: (self.end - self.start) as f64,
            unit: Unit::Nanoseconds,
        };
        tiler.finish(rows, headings, axis)
    }

    fn draw_events(&self, tiler: &mut Tiler, row: u32, events: &[Event]) {
        let (first, last) = (self.time(tiler.window.from), self.time(tiler.window.to));
        let pixel = (tiler.window.pixel * (self.end - self.start) as f64) as u64;
        let mut later = &events[events.partition_point(|event| event.end < first)..];
        while let Some(event) = later.split_off_first().filter(|event| event.start <= last) {
            // Those that end within this one's pixel add nothing to the picture.
            let hidden = later.partition_point(|next| next.end < event.start.saturating_add(pixel));
            let end = later[..hidden].last().map_or(event.end, |last| last.end.max(event.end));
            later = &later[hidden..];
            let span = (self.position(event.start), self.position(end));
            let paint = match event.kind {
                EventKind::Span => Paint::SAME,
                EventKind::Query => Category::Waiting.into(),
                EventKind::IoCall => Category::Kernel.into(),
            };
            if let Some(tile) = tiler.add(row, span, paint, Look::Plain) {
                tiler.label(tile, &self.event_name(event), duration(event.end - event.start));
            }
        }
    }

    pub(super) fn event_name(&self, event: &Event) -> String {
        let profile = self.selections.after.profile();
        if event.kind == EventKind::Query {
            let text =
                profile.exchanges[event.index].text.map_or("", |text| &profile.strings[text]);
            return text.chars().take(STATEMENT_CHARACTERS).collect();
        }
        if event.kind == EventKind::Span {
            return profile.strings[profile.spans[event.index].name].into();
        }
        let call = &profile.io_calls[event.index];
        let target = call.target.map_or("", |target| &profile.strings[target.name]);
        format!("{} {target}", &profile.strings[call.call]).trim_end().into()
    }

    fn draw_stacks(&self, tiler: &mut Tiler, placed: PlacedLane, emphasis: &Emphasis) {
        let window = tiler.window;
        let (first, last) = (self.time(window.from), self.time(window.to));
        let stretches = &placed.lane.stretches;
        let mut rest = &stretches[stretches.partition_point(|stretch| stretch.end < first)..];
        let first_row = placed.first_stack_row();
        let depths = window.top.saturating_sub(first_row)..window.bottom.saturating_sub(first_row);
        let mut growing: Vec<Option<Growing>> =
            vec![None; if placed.open { depths.len() } else { 0 }];
        let mut state = None;
        let (state_row, mut stack) =
            (if placed.open { placed.heading } else { first_row }, Vec::new());

        while rest.first().is_some_and(|next| next.start <= last) {
            let cell = self.next_cell(&mut rest, window.pixel, &mut stack);
            let grow = |slot: &mut Option<Growing>, node: Option<NodeId>, exact: bool, end: u64| {
                match slot {
                    Some(old)
                        if cell.joined
                            && old.end == cell.start
                            && old.exact == exact
                            && Some(old.node) == node =>
                    {
                        old.end = end;
                        return None;
                    }
                    _ => {}
                }
                let new = node.map(|node| Growing { node, start: cell.start, end, exact });
                std::mem::replace(slot, new)
            };
            let is_exact = cell.shared as usize == stack.len();
            if let Some(done) =
                grow(&mut state, Some(cell.typical), is_exact, cell.end - u64::from(cell.pause))
            {
                self.emit(tiler, state_row, done, placed.open, emphasis);
            }
            for (depth, slot) in depths.clone().zip(&mut growing) {
                if let Some(done) =
                    grow(slot, stack.get(depth as usize).copied(), depth < cell.shared, cell.end)
                {
                    self.emit(tiler, first_row + depth, done, false, emphasis);
                }
            }
        }
        state.into_iter().for_each(|done| self.emit(tiler, state_row, done, placed.open, emphasis));
        for (depth, done) in depths.zip(growing) {
            done.into_iter()
                .for_each(|done| self.emit(tiler, first_row + depth, done, false, emphasis));
        }
    }

    fn emit(&self, tiler: &mut Tiler, row: u32, done: Growing, is_band: bool, emphasis: &Emphasis) {
        let function: FunctionId = self.selections.after.tree().nodes[done.node].function;
        let paint = self.selections.paint(function);
        let look = match emphasis.look(function, None, paint) {
            _ if is_band => Look::Band,
            Look::Selected if !done.exact => Look::Plain,
            Look::Selected if self.selections.after.tree().nodes[done.node].nested => Look::Related,
            look => look,
        };
        let tile =
            tiler.add(row, (self.position(done.start), self.position(done.end)), paint, look);
        if let Some(tile) = tile.filter(|_| done.exact && !is_band) {
            tiler.name(tile, function, self.selections.name(function));
        }
    }

    /// Takes a cell's samples from the front of `rest`, and makes `stack` its typical one's.
    pub(super) fn next_cell(
        &self,
        rest: &mut &[Stretch],
        pixel: f64,
        stack: &mut Vec<NodeId>,
    ) -> Cell {
        let (tree, first) = (self.selections.after.tree(), rest[0]);
        let width = (CELL * pixel * (self.end - self.start) as f64) as u64;
        // Cells keep to a grid, so that they do not shimmer while the chart is panned.
        let limit = (first.start / width.max(1) + 1).saturating_mul(width.max(1));
        let is_narrow = |stretch: &Stretch| stretch.end - stretch.start < width;
        let count = match is_narrow(&first) {
            true => rest
                .iter()
                .take_while(|stretch| stretch.start < limit && is_narrow(stretch))
                .count()
                .max(1),
            false => 1,
        };
        let (own, later) = rest.split_at(count);
        *rest = later;

        let mut paints = [(0, first); Paint::COUNT];
        // A few dozen samples are enough to find the most common paint.
        for stretch in own.iter().step_by(count / 32 + 1) {
            let paint = self.selections.paint(tree.nodes[stretch.node].function);
            let (time, longest) = &mut paints[usize::from(paint.0)];
            if *time == 0 || stretch.end - stretch.start > longest.end - longest.start {
                *longest = *stretch;
            }
            *time += (stretch.end - stretch.start).max(1);
        }
        let typical =
            paints.iter().max_by_key(|(time, _)| *time).map_or(first.node, |most| most.1.node);
        retrace(tree, stack, typical);
        // A subtree is a range of ids, so a frame that has the lowest and the highest has them all.
        let (low, high) = own.iter().fold((first.node, first.node), |(low, high), stretch| {
            (low.min(stretch.node), high.max(stretch.node))
        });
        let shared = stack.partition_point(|&frame| {
            frame <= low && high.index() < tree.nodes[frame].end as usize
        });
        Cell {
            start: first.start,
            end: own[count - 1].end,
            joined: first.joined,
            pause: own[count - 1].pause,
            typical,
            shared: shared as u32,
        }
    }
}

/// Makes `stack` the frames of `leaf`, root first, walking only the part that differs.
fn retrace(tree: &CallTree, stack: &mut Vec<NodeId>, leaf: NodeId) {
    let known = stack.len();
    stack.resize(tree.nodes[leaf].depth as usize + 1, leaf);
    for (depth, frame) in (0..stack.len()).rev().zip(tree.ancestry(leaf)) {
        if depth < known && stack[depth] == frame {
            break;
        }
        stack[depth] = frame;
    }
}
