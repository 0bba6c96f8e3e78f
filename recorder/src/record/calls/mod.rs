//! Adds up the tables in which agents count the calls of instrumented functions.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use stackglass_analysis::model::{Distribution, Unit};
use stackglass_ring::Plain;
use stackglass_ring::calls::{
    Frame, Head, MAX_DEPTH, MAX_TALLIES, Tally, frame_offset, tally_offset,
};

use super::assemble::ProfileAssembler;
use super::recording::{Recording, ThreadKey};
use super::shared::Shared;
use super::stacks::Node;

#[derive(Default)]
pub struct Calls {
    ended: Totals,
    /// By slot, what the tables that are still in use held at the last look.
    live: FxHashMap<usize, (Arc<Shared>, Totals)>,
}

#[derive(Default)]
struct Totals {
    functions: FxHashMap<Node, Figures>,
    missed: u64,
}

#[derive(Default)]
struct Figures {
    durations: Distribution,
    slowest: Option<(ThreadKey, u64)>,
}

impl Calls {
    /// Reads the table in slot `number`. With an `end`, it is the last look, and the calls that
    /// are still open last until then.
    pub fn read(
        &mut self,
        shared: &Arc<Shared>,
        number: usize,
        end: Option<u64>,
        recording: &mut Recording,
    ) {
        self.live.remove(&number);
        let totals = match end {
            Some(_) => &mut self.ended,
            None => &mut self.live.entry(number).or_insert((shared.clone(), Totals::default())).1,
        };
        let slot = shared.slot(number);
        let (pid, tid) = (slot.pid.load(Relaxed), slot.tid.load(Relaxed));
        let Some(head) = rows::<Head>(shared, number, 0, 1).pop() else { return };
        let mut tallies = Vec::new();
        // Otherwise they are in an earlier profile.
        if slot.answered.load(Relaxed) == 0 {
            tallies = rows(shared, number, tally_offset(0), MAX_TALLIES.min(head.tallies as usize));
            totals.missed = totals.missed.saturating_add(head.missed);
        }
        if let Some((end, deepest)) = end.zip(MAX_DEPTH.min(head.depth as usize).checked_sub(1)) {
            let open = rows::<Frame>(shared, number, frame_offset(deepest), deepest + 1);
            tallies.extend(open.iter().map(|frame| {
                let mut tally = Tally::new(frame.function);
                tally.add(frame.began, if head.left == 0 { end } else { head.left });
                tally
            }));
        }
        let thread = recording.thread(pid, tid);
        for tally in tallies.iter().filter(|tally| tally.count > 0) {
            let frame =
                recording.code_frame_in(pid, tally.function.epoch as u32, tally.function.address);
            let figures = totals.functions.entry(recording.stacks.push(None, frame)).or_default();
            if tally.max as f64 >= figures.durations.max {
                figures.slowest = Some((thread, tally.slowest_began));
            }
            figures.durations.merge(&distribution(tally));
        }
    }

    pub fn add_to(&self, naming: &mut ProfileAssembler) {
        let all = || self.live.values().map(|(_, totals)| totals).chain([&self.ended]);
        let Some(time) = naming.builder.metrics.iter().position(|it| it.unit == Unit::Nanoseconds)
        else {
            return;
        };
        for (&node, figures) in all().flat_map(|totals| &totals.functions) {
            // A function may begin with code that was inlined into it.
            let stack = naming.stack(node);
            let Some(outermost) = naming.builder.stacks.frames(stack).last() else { continue };
            let function = naming.builder.locations[outermost].function;
            let slowest =
                figures.slowest.map(|(thread, began)| (naming.thread(thread), naming.time(began)));
            let stats = naming.builder.call_stats_of(function, time);
            if figures.durations.max >= stats.costs.max {
                stats.slowest = slowest;
            }
            stats.costs.merge(&figures.durations);
        }
        if let missed @ 1.. = all().fold(0, |sum, totals| totals.missed.saturating_add(sum)) {
            naming.builder.warn(
                format!(
                    "{missed} calls are missing from the call counts: they were nested more than \
                     {MAX_DEPTH} deep, or there was no room for their thread's table."
                ),
                "Compile the deeply recursive function with __attribute__((no_instrument_function)).",
            );
        }
    }

    /// Has the agents count from zero again.
    pub fn forget(&mut self) {
        for (number, (shared, _)) in std::mem::take(self).live {
            shared.slot(number).answered.store(1, Relaxed);
        }
    }
}

fn rows<T: Plain>(shared: &Shared, number: usize, offset: usize, count: usize) -> Vec<T> {
    let bytes = shared.copy(number, offset, count * size_of::<T>());
    let mut rest = &bytes[..];
    std::iter::from_fn(|| T::take(&mut rest)).collect()
}

fn distribution(tally: &Tally) -> Distribution {
    let used = tally.buckets.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1);
    // In integers, the difference of two large sums loses nothing.
    let (count, squared_sum) = (u128::from(tally.count), u128::from(tally.sum).pow(2));
    let whole = tally.squares().saturating_sub(squared_sum / count);
    Distribution {
        count: tally.count,
        min: tally.min as f64,
        max: tally.max as f64,
        mean: tally.sum as f64 / tally.count as f64,
        squares: (whole as f64 - (squared_sum % count) as f64 / count as f64).max(0.0),
        buckets: tally.buckets[..used].iter().map(|&count| count.into()).collect(),
    }
}

#[test]
fn a_tally_agrees_with_adding_each_call() {
    let durations = [0, 1, 2, 900, 1_000_000_007, 1_000_000_009];
    let mut tally = Tally::new(stackglass_ring::calls::Function { address: 1, epoch: 0 });
    durations.iter().for_each(|duration| tally.add(5, 5 + duration));
    let (found, expected) =
        (distribution(&tally), Distribution::from_iter(durations.map(|it| it as f64)));
    assert_eq!((found.count, found.min, found.max), (6, expected.min, expected.max));
    assert_eq!(found.buckets, expected.buckets);
    assert!(
        (found.mean - expected.mean).abs() < 1e-3
            && (found.stdev() - expected.stdev()).abs() < 1e-3
    );
}
