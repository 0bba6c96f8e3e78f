//! Adds up the tables in which agents count the calls of instrumented functions.

use rustc_hash::FxHashMap;
use stackglass_analysis::model::{Distribution, Unit};
use stackglass_ring::calls::{MAX_DEPTH, Tally};

use super::recording::Recording;
use super::stacks::Node;
use crate::assemble::ProfileAssembler;
use crate::event::{CallTable, Sampler, SpaceId, ThreadKey};

#[derive(Default)]
pub struct Calls {
    ended: Totals,
    /// By slot, what the tables that are still in use held at the last look.
    live: FxHashMap<usize, Totals>,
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
    pub fn add(&mut self, table: &CallTable, recording: &mut Recording) {
        self.live.remove(&table.number);
        let totals = if table.is_last {
            &mut self.ended
        } else {
            self.live.entry(table.number).or_default()
        };
        totals.missed = totals.missed.saturating_add(table.missed);
        let thread = recording.thread(table.pid, table.tid);
        let space = SpaceId { pid: table.pid, sampler: Sampler::Agent };
        for tally in table.tallies.iter().filter(|tally| tally.count > 0) {
            let epoch = Some(tally.function.epoch as u32);
            let frame = recording.code_frame(space, epoch, tally.function.address);
            let figures = totals.functions.entry(recording.stacks.push(None, frame)).or_default();
            if tally.max as f64 >= figures.durations.max {
                figures.slowest = Some((thread, tally.slowest_began));
            }
            figures.durations.merge(&distribution(tally));
        }
    }

    pub fn add_to(&self, assembler: &mut ProfileAssembler) {
        let all = || self.live.values().chain([&self.ended]);
        let Some(time) =
            assembler.builder.metrics.iter().position(|it| it.unit == Unit::Nanoseconds)
        else {
            return;
        };
        for (&node, figures) in all().flat_map(|totals| &totals.functions) {
            // A function may begin with code that was inlined into it.
            let stack = assembler.stack(node);
            let Some(outermost) = assembler.builder.stacks.frames(stack).last() else { continue };
            let function = assembler.builder.locations[outermost].function;
            let slowest = figures
                .slowest
                .map(|(thread, began)| (assembler.thread(thread), assembler.time(began)));
            let stats = assembler.builder.call_stats_of(function, time);
            if figures.durations.max >= stats.costs.max {
                stats.slowest = slowest;
            }
            stats.costs.merge(&figures.durations);
        }
        if let missed @ 1.. = all().fold(0, |sum, totals| totals.missed.saturating_add(sum)) {
            assembler.builder.warn(
                format!(
                    "{missed} calls are missing from the call counts: they were nested more than \
                     {MAX_DEPTH} deep, or there was no room for their thread's table."
                ),
                "Compile the deeply recursive function with __attribute__((no_instrument_function)).",
            );
        }
    }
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
