//! Memory: allocations with a birth and a death, and the resident size of processes.
//!
//! A profile that has allocations has one sample for each, in the same order, and those samples are
//! derived from them. Their costs are the figures of the whole profile.

mod allocator_frames;
mod lifetimes;

use std::ops::Range;

pub use allocator_frames::is_allocator_library;
pub use lifetimes::{Lifetimes, LiveBlock};

use super::{Costs, Metric, Profile, Samples, StackId, ThreadId, Unit};

/// A level is what is held at one moment, so levels of two times do not add up. The others are
/// flows, which do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum HeapMetric {
    /// A level: the bytes held at the heap's highest point.
    Peak,
    /// A level: the bytes that were not freed by the end.
    Live,
    Allocated,
    Allocations,
    /// The blocks that were freed before their thread's next allocation.
    Temporary,
    /// A level: the bytes of anonymous mappings that were not unmapped by the end.
    Mapped,
}

impl HeapMetric {
    pub const ALL: [Self; 6] =
        [Self::Peak, Self::Live, Self::Allocated, Self::Allocations, Self::Temporary, Self::Mapped];

    pub fn name(self) -> &'static str {
        ["peak", "live", "allocated", "allocations", "temporary", "mapped"][self as usize]
    }

    pub fn unit(self) -> Unit {
        if matches!(self, Self::Allocations | Self::Temporary) { Unit::Count } else { Unit::Bytes }
    }

    pub fn metric(self) -> Metric {
        Metric { name: self.name().into(), unit: self.unit() }
    }

    pub fn of(metric: &Metric) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == metric.name && it.unit() == metric.unit)
    }

    pub fn is_level(self) -> bool {
        matches!(self, Self::Peak | Self::Live | Self::Mapped)
    }
}

/// One block, or several from one stack that came and went at about the same times. Times are
/// nanoseconds from the profile's start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allocation {
    pub stack: StackId,
    pub thread: ThreadId,
    pub kind: AllocationKind,
    /// When it was allocated, or when one of its blocks was. It is negative before the profile.
    pub born: i64,
    /// It counts as held from this time until just before `until`. Where blocks share a row, both
    /// are rounded down.
    pub from: u64,
    pub until: u64,
    pub fate: Fate,
    pub weight: Weight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AllocationKind {
    Block,
    /// A block that is held here, but whose allocation another file of a series counts.
    EarlierBlock,
    /// Pages from an anonymous `mmap`.
    Mapping,
}

/// What happened at [`Allocation::until`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fate {
    Freed,
    /// Its process ended without freeing it.
    Abandoned,
    /// The profile ended first.
    Held,
}

/// What an allocation stands for. Where blocks were sampled, these are estimates.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Weight {
    pub bytes: f64,
    pub blocks: f64,
    /// How many of the blocks were temporary.
    pub temporary: f64,
    /// That of `bytes`, or 0 if it is exact.
    pub variance: f64,
    pub samples: u64,
}

impl Weight {
    pub fn exact(size: u64) -> Self {
        Self { bytes: size as f64, blocks: 1.0, temporary: 0.0, variance: 0.0, samples: 1 }
    }

    /// That of a block of `size` bytes that was picked by sampling one byte in `interval`.
    ///
    /// The chance of that is p = 1 - e^(-size/interval). So it stands for 1/p blocks, and the
    /// estimate w = size/p adds w²(1 - p) to the variance of a sum (Horvitz and Thompson).
    pub fn sampled(size: u64, interval: u64) -> Self {
        if interval <= 1 {
            return Self::exact(size);
        }
        // A block of no bytes is sampled as one of one byte.
        let chance = -(-(size.max(1) as f64) / interval as f64).exp_m1();
        let bytes = (size as f64 / chance).round();
        let variance = (bytes * bytes * (1.0 - chance)).round();
        Self { bytes, blocks: 1.0 / chance, temporary: 0.0, variance, samples: 1 }
    }

    fn add(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.blocks += other.blocks;
        self.temporary += other.temporary;
        self.variance += other.variance;
        self.samples += other.samples;
    }
}

impl Allocation {
    /// Its cost where it counts. A level counts it only at some moments.
    pub fn cost(&self, metric: HeapMetric) -> f64 {
        use {AllocationKind::*, HeapMetric::*};
        match (metric, self.kind) {
            (Peak | Live, Block | EarlierBlock) | (Allocated, Block) | (Mapped, Mapping) => {
                self.weight.bytes
            }
            (Allocations, Block) => self.weight.blocks,
            (Temporary, Block) => self.weight.temporary,
            _ => 0.0,
        }
    }

    /// The variance of a `cost` that it has in some metric.
    pub fn variance_of(&self, cost: f64) -> f64 {
        self.weight.variance * (cost / self.weight.bytes.max(1.0)).powi(2)
    }

    /// Its time among the samples.
    pub fn time(&self) -> u64 {
        (self.born.max(0) as u64).max(self.from)
    }

    pub fn is_held_at(&self, time: u64) -> bool {
        (self.from..self.until).contains(&time)
    }

    /// Whether it was allocated before `time`, and not freed before it.
    pub fn is_unfreed_at(&self, time: u64) -> bool {
        self.from < time && (self.fate != Fate::Freed || self.until >= time)
    }
}

/// How much of the heap is held.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Level {
    pub bytes: f64,
    pub variance: f64,
}

impl Level {
    /// What the level surely is: two standard errors below its estimate.
    ///
    /// Moments are compared by this. In a tight loop one sample stands for thousands of blocks that
    /// never existed together, and by the estimate alone its brief life would be the peak.
    pub fn lower_bound(self) -> f64 {
        self.bytes - 2.0 * self.variance.max(0.0).sqrt()
    }

    fn change(&mut self, weight: &Weight, sign: f64) {
        self.bytes += sign * weight.bytes;
        self.variance += sign * weight.variance;
    }
}

/// Each time at which the heap of these allocations changes, with its level from then on.
pub fn levels<'a>(allocations: impl Iterator<Item = &'a Allocation>) -> Vec<(u64, Level)> {
    let held = allocations.filter(|it| it.kind != AllocationKind::Mapping && it.from < it.until);
    let mut changes: Vec<_> =
        held.flat_map(|it| [(it.from, &it.weight, 1.0), (it.until, &it.weight, -1.0)]).collect();
    changes.sort_unstable_by_key(|change| change.0);
    let mut level = Level::default();
    let apply = |changes: &[(u64, &Weight, f64)]| {
        for (_, weight, sign) in changes {
            level.change(weight, *sign);
        }
        (changes[0].0, level)
    };
    changes.chunk_by(|a, b| a.0 == b.0).map(apply).collect()
}

/// The first moment of `times` at which the heap is highest, and its level, if it holds anything.
pub fn highest_point(levels: &[(u64, Level)], times: Range<u64>) -> Option<(u64, Level)> {
    let first = levels.partition_point(|level| level.0 <= times.start).saturating_sub(1);
    let within = levels[first..].iter().take_while(|level| level.0 < times.end);
    let held = within.filter(|(_, level)| level.bytes > 0.0);
    let highest =
        held.reduce(|best, it| if it.1.lower_bound() > best.1.lower_bound() { it } else { best });
    highest.map(|&(time, level)| (time.max(times.start), level))
}

/// A process's resident size from this time on. It is 0 once the process has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResidentSize {
    /// Any thread of the process.
    pub thread: ThreadId,
    pub time: u64,
    pub bytes: u64,
}

impl Profile {
    /// Replaces the samples by those of the allocations, if there are any.
    pub(crate) fn derive_samples_of_allocations(&mut self) {
        if self.allocations.is_empty() {
            return;
        }
        self.allocations.sort_by_key(Allocation::time);
        let rows = &self.allocations;
        let peak = highest_point(&levels(rows.iter()), 0..u64::MAX).map(|(time, _)| time);
        let cost = |row: &Allocation, metric: HeapMetric| match metric {
            HeapMetric::Peak if !peak.is_some_and(|peak| row.is_held_at(peak)) => 0.0,
            HeapMetric::Live | HeapMetric::Mapped if row.fate == Fate::Freed => 0.0,
            _ => row.cost(metric),
        };
        let column = |metric: &Metric| {
            let metric = HeapMetric::of(metric);
            rows.iter().map(|row| metric.map_or(0.0, |metric| cost(row, metric))).collect()
        };
        self.samples = Samples {
            stack: rows.iter().map(|row| row.stack).collect(),
            thread: rows.iter().map(|row| row.thread).collect(),
            time: rows.iter().map(Allocation::time).collect(),
            costs: Costs::from_columns(self.metrics.iter().map(column).collect(), rows.len()),
        };
    }

    /// For a file of a series that is added to a later one, which has again what is still held. That
    /// begins at `next`, by another clock than this one's end, and the two must not overlap.
    pub(super) fn hand_held_blocks_on(&mut self, next: u64) {
        for allocation in &mut self.allocations {
            allocation.until = allocation.until.min(next).max(allocation.from);
            if allocation.fate == Fate::Held {
                allocation.fate = Fate::Freed;
            }
        }
    }
}
