//! Chooses between a thread's two series of samples, where there are no perf events.
//!
//! - The **tick** stops a thread exactly where it is, but always at the same point of any work that
//!   keeps step with the kernel's tick.
//! - The **beat** comes at random times, but takes some microseconds to reach the thread's core. A
//!   thread that makes a system call in that time stops there, so frequent calls draw the beat's
//!   samples away from the code between them.
//!
//! The beat is kept unless it finds more kernel time than the tick does. Even then it is kept if the
//! work is in step with the tick. The time of each sample that is dropped goes to the next that is
//! kept, so the totals stay as they are.

use std::time::Duration;

use nix::time::ClockId;
use stackglass_analysis::model::FunctionKind;

use super::recording::Recording;
use super::rows::{Rows, SampleRow};
use super::stacks::{AddressStacks, Frame, Node};
use crate::event::Origin;

/// The whole stack of time for which the tick gave the only samples.
const UNKNOWN: &str = "[unknown: sampled only on the kernel's tick]";
/// A thread's work changes, so each stretch of about this many samples is judged by itself.
const STRETCH: usize = 3000;
/// Threads with fewer samples are judged together.
const FEW_SAMPLES: usize = 150;
/// Where the chosen series has no sample for this many of its usual gaps, the other's are kept.
const LONGEST_GAP: u64 = 8;

/// Times are microseconds, as in rows.
struct Pace {
    /// The period of the kernel's tick.
    tick: u64,
    /// The time between samples that was asked for.
    interval: u64,
}

impl Pace {
    fn usual_gap(&self, origin: Origin) -> u64 {
        if origin == Origin::Tick { self.interval.max(self.tick) } else { self.interval }
    }
}

impl Recording {
    /// Makes every row final. With `lacks_beat`, no thread could be sampled on the beat.
    /// Says whether some time was left with no known stack.
    pub fn choose_samples(&mut self, lacks_beat: bool) -> bool {
        // The coarse clock advances on the tick.
        let tick = ClockId::CLOCK_MONOTONIC_COARSE.res().map_or(Duration::ZERO, Duration::from);
        let pace = Pace { tick: (tick.as_micros() as u64).max(1), interval: self.period / 1000 };
        let undecided = || self.threads.values().filter(|thread| thread.account.rows.has_choice);
        let samples_of = |rows: &Rows| rows.iter().filter(is_sample).collect::<Vec<_>>();
        let short = undecided().map(|thread| samples_of(&thread.account.rows));
        let mut short: Vec<SampleRow> =
            short.filter(|it| it.len() < FEW_SAMPLES).flatten().collect();
        short.sort_by_key(|row| row.start + row.length);
        let for_short = choose(&short, &self.stacks, &pace);

        let mut has_unknown = false;
        for thread in self.threads.values_mut().filter(|thread| thread.account.rows.has_choice) {
            let mut rows: Vec<SampleRow> =
                std::mem::take(&mut thread.account.rows).iter().collect();
            let places: Vec<usize> = (0..rows.len()).filter(|&at| is_sample(&rows[at])).collect();
            let stretches = (places.len() / STRETCH).max(1);
            let mut start = 0;
            for stretch in 1..=stretches {
                let end =
                    places.get(places.len() * stretch / stretches).copied().unwrap_or(rows.len());
                let part = &mut rows[std::mem::replace(&mut start, end)..end];
                let samples: Vec<SampleRow> = part.iter().copied().filter(is_sample).collect();
                if (lacks_beat || thread.lacks_beat) && is_mostly_tick(&samples) {
                    forget_stacks(
                        part,
                        self.stacks.push_label(None, UNKNOWN, FunctionKind::Runtime),
                    );
                    has_unknown = true;
                    continue;
                }
                let kept = match places.len() < FEW_SAMPLES {
                    true => for_short,
                    false => choose(&samples, &self.stacks, &pace),
                };
                keep(part, kept, LONGEST_GAP * pace.usual_gap(kept));
            }
            let mut joins = false;
            for row in rows {
                thread
                    .account
                    .rows
                    .push_microseconds(SampleRow { origin: Origin::Final, ..row }, joins);
                // A row that has lost its sample and the one that it has gone to are one.
                joins = row.origin != Origin::Final && row.samples == 0;
            }
        }
        has_unknown
    }
}

fn is_sample(row: &SampleRow) -> bool {
    row.origin != Origin::Final && row.samples > 0
}

fn is_mostly_tick(samples: &[SampleRow]) -> bool {
    samples.iter().filter(|row| row.origin == Origin::Tick).count() * 2 > samples.len()
}

fn forget_stacks(rows: &mut [SampleRow], unknown: Node) {
    rows.iter_mut().filter(|row| row.origin != Origin::Final).for_each(|row| row.node = unknown);
}

/// Gives the rows of the other origin the stack of the next sample of `kept`, or failing that of the
/// one before, if that is within `reach` microseconds of CPU time.
fn keep(rows: &mut [SampleRow], kept: Origin, reach: u64) {
    fn spread<'a>(rows: impl Iterator<Item = &'a mut SampleRow>, kept: Origin, reach: u64) {
        let mut source = None;
        for row in rows.filter(|row| row.origin != Origin::Final) {
            match &mut source {
                _ if row.origin == kept => source = Some((row.node, 0)),
                Some((node, distance)) if *distance < reach => {
                    *distance += row.length;
                    *row = SampleRow { node: *node, samples: 0, origin: kept, ..*row };
                }
                _ => {}
            }
        }
    }
    spread(rows.iter_mut().rev(), kept, reach);
    spread(rows.iter_mut(), kept, reach);
}

/// `samples` are in time order.
fn choose(samples: &[SampleRow], stacks: &AddressStacks, pace: &Pace) -> Origin {
    /// How much more of the beat's samples than of the tick's may be in the kernel.
    const TOLERANCE: f64 = 0.02;
    let (beats, ticks): (Vec<SampleRow>, Vec<SampleRow>) =
        samples.iter().partition(|it| it.origin == Origin::Beat);
    let in_kernel = |samples: &[SampleRow]| {
        let is_in_kernel = |row: &&SampleRow| match stacks.get(row.node).1 {
            Frame::Label(label) => stacks.label_text(label).1 == FunctionKind::Kernel,
            _ => false,
        };
        samples.iter().filter(is_in_kernel).count() as f64 / samples.len().max(1) as f64
    };
    let is_beat_sound =
        beats.len() >= ticks.len() && in_kernel(&beats) <= in_kernel(&ticks) + TOLERANCE;
    // Work that always runs between two ticks is never met by one.
    let due = samples.iter().map(|row| row.length).sum::<u64>() / pace.usual_gap(Origin::Tick);
    let evades_tick = due >= 20 && (ticks.len() as u64) < due / 2;
    match is_beat_sound || evades_tick || is_in_step(&beats, stacks, pace.tick) {
        true => Origin::Beat,
        false => Origin::Tick,
    }
}

/// Whether samples that are a whole number of ticks apart have more alike stacks than other pairs.
fn is_in_step(beats: &[SampleRow], stacks: &AddressStacks, tick: u64) -> bool {
    /// Each sample is paired with this many before it.
    const NEIGHBOURS: usize = 128;
    /// The least difference that counts, in frames and in standard errors.
    const LEAST_FRAMES: f64 = 0.05;
    const LEAST_ERRORS: f64 = 5.0;
    let (mut in_step, mut others) = (Mean::default(), Mean::default());
    for (index, later) in beats.iter().enumerate() {
        for (back, earlier) in beats[..index].iter().rev().take(NEIGHBOURS).enumerate() {
            let apart = (later.start + later.length).saturating_sub(earlier.start + earlier.length);
            let from_tick = (apart % tick).min(tick - apart % tick);
            let pairs = match from_tick <= tick / 32 {
                _ if apart < tick / 2 => continue,
                true => &mut in_step,
                // There are fifteen times as many of these, so some are enough.
                false if (index + back) % 8 == 0 => &mut others,
                false => continue,
            };
            pairs.add(distance(stacks, earlier.node, later.node).into());
        }
    }
    let error = (in_step.squared_error() + others.squared_error()).sqrt();
    in_step.count >= 100.0
        && others.mean() - in_step.mean() > LEAST_FRAMES.max(LEAST_ERRORS * error)
}

/// How many frames two stacks have beyond those that they share.
fn distance(stacks: &AddressStacks, one: Node, other: Node) -> u32 {
    const FARTHEST: u32 = 48;
    let (mut one, mut other, mut steps) = (Some(one), Some(other), 0);
    while one != other && steps < FARTHEST {
        // A caller's index is lower than its callees'.
        let deeper =
            if one.map(Node::index) > other.map(Node::index) { &mut one } else { &mut other };
        *deeper = deeper.and_then(|node| stacks.get(node).0);
        steps += 1;
    }
    steps
}

#[derive(Default)]
struct Mean {
    count: f64,
    sum: f64,
    squares: f64,
}

impl Mean {
    fn add(&mut self, value: f64) {
        self.count += 1.0;
        self.sum += value;
        self.squares += value * value;
    }

    fn mean(&self) -> f64 {
        self.sum / self.count
    }

    fn squared_error(&self) -> f64 {
        (self.squares / self.count - self.mean().powi(2)).max(0.0) / self.count
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::SmallRng};

    use super::*;

    const PACE: Pace = Pace { tick: 4000, interval: 1000 };

    /// Two seconds of a busy thread. `work` names what runs at a microsecond. A share `drawn` of the
    /// beat's samples lands in a system call beneath it instead.
    fn samples(
        stacks: &mut AddressStacks,
        drawn: f64,
        mut work: impl FnMut(u64) -> &'static str,
    ) -> Vec<SampleRow> {
        let mut random = SmallRng::seed_from_u64(1);
        let (mut rows, mut start, mut beat, mut tick) = (Vec::new(), 0, 700, 100);
        while start < 2_000_000 {
            let (time, origin) =
                if beat < tick { (beat, Origin::Beat) } else { (tick, Origin::Tick) };
            let mut node = stacks.push_label(None, work(time), FunctionKind::Code);
            if origin == Origin::Tick {
                tick += PACE.tick;
            } else {
                beat += random.random_range(500..1500);
                if random.random_bool(drawn) {
                    node = stacks.push_label(Some(node), "[kernel]", FunctionKind::Kernel);
                }
            }
            rows.push(SampleRow { node, start, length: time - start, samples: 1, origin });
            start = time;
        }
        rows
    }

    fn choice(drawn: f64, work: impl FnMut(u64) -> &'static str) -> Origin {
        let mut stacks = AddressStacks::default();
        choose(&samples(&mut stacks, drawn, work), &stacks, &PACE)
    }

    fn periodic(period: u64) -> impl FnMut(u64) -> &'static str {
        move |time| if time % period < period * 3 / 10 { "early" } else { "late" }
    }

    #[test]
    fn the_beat_is_kept_where_system_calls_do_not_draw_it() {
        assert_eq!(choice(0.0, periodic(70_123)), Origin::Beat);
    }

    #[test]
    fn the_tick_is_kept_where_they_do() {
        let mut random = SmallRng::seed_from_u64(2);
        let at_random = |_| if random.random_bool(0.3) { "parse" } else { "write" };
        assert_eq!(choice(0.5, at_random), Origin::Tick);
        assert_eq!(choice(0.5, periodic(700_000)), Origin::Tick);
    }

    #[test]
    fn work_in_step_with_the_tick_keeps_the_beat_all_the_same() {
        for period in [500, 1000, 1001, 2000, 4000, 8000] {
            assert_eq!(choice(0.5, periodic(period)), Origin::Beat, "{period}");
        }
    }

    #[test]
    fn the_kept_samples_take_all_the_time() {
        let mut stacks = AddressStacks::default();
        let mut rows = samples(&mut stacks, 0.0, periodic(4000));
        keep(&mut rows, Origin::Beat, 8000);
        let early = stacks.push_label(None, "early", FunctionKind::Code);
        let in_early: u64 = rows.iter().filter(|row| row.node == early).map(|row| row.length).sum();
        assert!((550_000..650_000).contains(&in_early), "{in_early}");
        assert!(rows.iter().all(|row| row.origin == Origin::Beat));
    }

    #[test]
    fn a_long_gap_in_the_kept_samples_keeps_the_others() {
        let mut stacks = AddressStacks::default();
        let [far, kept] = ["far", "kept"].map(|it| stacks.push_label(None, it, FunctionKind::Code));
        let row = |node, origin| SampleRow { node, start: 0, length: 4000, samples: 1, origin };
        let mut rows = vec![row(far, Origin::Tick); 5];
        rows.push(row(kept, Origin::Beat));
        keep(&mut rows, Origin::Beat, 8000);
        assert_eq!(
            rows.iter().map(|row| row.node).collect::<Vec<_>>(),
            [far, far, far, kept, kept, kept]
        );
    }
}
