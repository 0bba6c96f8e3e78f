//! Finds and describes one box of a timeline.

use std::ops::Range;

use super::{Event, EventKind, PlacedLane, Stretch, Timeline, duration};
use crate::explorer::chart::*;

use crate::model::{FunctionId, Id, NodeId, Unit};
use crate::query::{SpanFilter, SpanPick};
use crate::view::queries;
use crate::words;

impl Timeline {
    pub fn hit(&self, wanted: &HitQuery, toggled: &[String]) -> Option<Hit> {
        match *wanted {
            HitQuery::At { row, x, pixel } => self.at(row, x, pixel, toggled),
            HitQuery::First => self.at(0, 0.0, 0.0, toggled),
            HitQuery::Function { ref key, .. } => {
                self.longest_run(self.selections.find(key)?, toggled)
            }
            HitQuery::Beside { row, x, direction } => self.beside(row, x, direction, toggled),
        }
    }

    fn placed<'a>(&'a self, row: u32, toggled: &'a [String]) -> Option<PlacedLane<'a>> {
        self.placed_lanes(toggled).find(|placed| row < placed.end())
    }

    fn at(&self, row: u32, x: f64, pixel: f64, toggled: &[String]) -> Option<Hit> {
        let (placed, time) = (self.placed(row, toggled)?, self.time(x));
        let (lane, near) = (placed.lane, self.time(x + pixel));
        if row == placed.heading {
            let verb = if placed.open { "hide" } else { "show" };
            let text = format!("{}\n{}. Click to {verb} its stacks.", lane.label, lane.note);
            return Some(Hit {
                row,
                from: 0.0,
                to: 1.0,
                text,
                target: Target::Lane(lane.label.clone()),
            });
        }
        if let Some(events) = lane.events.get((row - placed.first_event_row()) as usize) {
            let event = events.get(events.partition_point(|event| event.end <= time))?;
            return (event.start <= near).then(|| self.event_hit(row, event));
        }
        let index = lane.stretches.partition_point(|stretch| stretch.end <= time);
        lane.stretches.get(index).filter(|stretch| stretch.start <= near)?;
        self.run_hit(placed, row, index)
    }

    fn beside(&self, row: u32, x: f64, direction: Direction, toggled: &[String]) -> Option<Hit> {
        let (placed, here) = (self.placed(row, toggled)?, self.at(row, x, 0.0, toggled));
        let (from, to) = here.map_or((x, x), |here| (here.from, here.to));
        let rows: Box<dyn Iterator<Item = u32>> = match direction {
            Direction::Up => Box::new((0..row).rev()),
            Direction::Down => Box::new(row + 1..=placed.end()),
            Direction::Left | Direction::Right => {
                let events =
                    placed.lane.events.get(row.checked_sub(placed.first_event_row())? as usize);
                let is_next = |start, end| match direction {
                    Direction::Right => self.position(start) >= to,
                    _ => self.position(end) <= from,
                };
                let pick =
                    |mut found: Box<dyn DoubleEndedIterator<Item = usize> + '_>| match direction {
                        Direction::Right => found.next(),
                        _ => found.next_back(),
                    };
                if let Some(events) = events {
                    let found =
                        (0..events.len()).filter(|&at| is_next(events[at].start, events[at].end));
                    return Some(self.event_hit(row, &events[pick(Box::new(found))?]));
                }
                let (stretches, tree) = (&placed.lane.stretches, self.selections.after.tree());
                let reaches = |stretch: &Stretch| {
                    tree.nodes[stretch.node].depth >= row - placed.first_stack_row()
                };
                let found = (0..stretches.len()).filter(|&at| {
                    is_next(stretches[at].start, stretches[at].end) && reaches(&stretches[at])
                });
                return self.run_hit(placed, row, pick(Box::new(found))?);
            }
        };
        // The first box that overlaps this one, in the nearest row that has any.
        rows.into_iter().find_map(|row| {
            self.at(row, x, 0.0, toggled).or_else(|| self.at(row, from, to - from, toggled))
        })
    }

    /// If only closed lanes have the function, this is the heading of the first of them.
    fn longest_run(&self, function: FunctionId, toggled: &[String]) -> Option<Hit> {
        let tree = self.selections.after.tree();
        let places = tree.nodes.ids().filter(|&node| tree.nodes[node].function == function);
        let node = places.max_by(|&one, &other| tree.total[one].total_cmp(&tree.total[other]))?;
        let mut lanes: Vec<_> = self.placed_lanes(toggled).collect();
        lanes.sort_by_key(|placed| !placed.open);
        lanes.into_iter().find_map(|placed| {
            let stretches = &placed.lane.stretches;
            let (mut index, mut best) = (0, None::<(u64, usize)>);
            while let Some(skipped) =
                stretches[index..].iter().position(|stretch| self.is_under(stretch, node))
            {
                let run = self.run(stretches, index + skipped, node);
                best = best.max(Some((
                    stretches[run.end - 1].end - stretches[run.start].start,
                    run.start,
                )));
                index = run.end;
            }
            let (_, index) = best?;
            match placed.open {
                true => {
                    self.run_hit(placed, placed.first_stack_row() + tree.nodes[node].depth, index)
                }
                false => self.at(placed.heading, 0.0, 0.0, toggled),
            }
        })
    }

    fn is_under(&self, stretch: &Stretch, node: NodeId) -> bool {
        (node.index()..self.selections.after.tree().nodes[node].end as usize)
            .contains(&stretch.node.index())
    }

    /// The samples around `index` that have `node` without a break.
    fn run(&self, stretches: &[Stretch], index: usize, node: NodeId) -> Range<usize> {
        let goes_on = |at: usize| {
            stretches[at].joined
                && self.is_under(&stretches[at], node)
                && self.is_under(&stretches[at - 1], node)
        };
        let start = (1..=index).rev().find(|&at| !goes_on(at)).unwrap_or(0);
        start..(index + 1..stretches.len()).find(|&at| !goes_on(at)).unwrap_or(stretches.len())
    }

    fn run_hit(&self, placed: PlacedLane, row: u32, index: usize) -> Option<Hit> {
        let (selections, stretches) = (&self.selections, &placed.lane.stretches);
        let (tree, leaf) = (selections.after.tree(), stretches[index].node);
        let is_in_row = |&node: &NodeId| {
            !placed.open || tree.nodes[node].depth == row - placed.first_stack_row()
        };
        let node = tree.ancestry(leaf).find(is_in_row)?;
        let run = self.run(stretches, index, node);
        let (start, end) =
            (stretches[run.start].start.max(self.start), stretches[run.end - 1].end.min(self.end));
        let frames: Vec<_> = tree.ancestry(node).map(|frame| tree.nodes[frame].function).collect();
        let path =
            frames.iter().rev().fold(0, |path, &function| selections.extend_path(path, function));
        let nature = match selections.after.samples() {
            _ if selections.after.heap_metric().is_some() => {
                " A box is consecutive allocations with this function on the stack, not one call."
            }
            Some(_) => {
                " A box is consecutive samples with this function on the stack, not one call."
            }
            None => " Calls that follow each other without a gap are one box.",
        };
        let text = format!(
            "{}\nLasted {}, from {}.{nature}\n{}",
            words::short_name(selections.name(frames[0]), 140),
            duration(end.saturating_sub(start)),
            duration(start - self.zero()),
            selections.origin(frames[0]),
        );
        let target = Target::Function { key: selections.key(frames[0]), path: Some(path) };
        Some(Hit {
            row,
            from: self.position(start),
            to: self.position(end),
            text: text.trim_end().into(),
            target,
        })
    }

    fn event_hit(&self, row: u32, event: &Event) -> Hit {
        let (profile, name) = (self.selections.after.profile(), self.event_name(event));
        let took = duration(event.end - event.start);
        let (text, target) = if event.kind == EventKind::Span {
            let earlier = profile.spans[..=event.index].iter();
            let number =
                earlier.filter(|span| span.name == profile.spans[event.index].name).count();
            let text = format!(
                "{name} #{number}\nThis span took {took}, timed exactly. Click to show only it."
            );
            (text, Target::Span(SpanFilter { name, pick: SpanPick::Number(number as u32) }))
        } else if event.kind == EventKind::Query {
            let query = &profile.exchanges[event.index];
            let from = queries::caller_label(&self.selections.after, query);
            let from = from.map_or(String::new(), |caller| format!(" It came from {caller}."));
            let system = query.peer.label();
            let repeats = match queries::executions(&self.selections.after, query) {
                (..=1, _) => String::new(),
                (count, time) => format!(
                    " The statement ran {} here, for {} in all.",
                    words::counted(count as f64, "time"),
                    words::amount(time, Unit::Nanoseconds)
                ),
            };
            (
                format!(
                    "{name}\nThis query to {system} took {took}, timed exactly.{from}{repeats}"
                ),
                Target::Nothing,
            )
        } else {
            let call = &profile.io_calls[event.index];
            let outcome = match call.bytes {
                _ if call.failed() => {
                    format!(" and failed with {}", words::error_name(call.result.unsigned_abs()))
                }
                0 => String::new(),
                bytes => format!(" and moved {}", words::amount(bytes as f64, Unit::Bytes)),
            };
            (format!("{name}\nThis system call took {took}{outcome}."), Target::Nothing)
        };
        Hit { row, from: self.position(event.start), to: self.position(event.end), text, target }
    }
}
