//! Turns a stream of allocations and frees into rows, in memory that does not grow with its length.
//!
//! Each freed block is a row at first. When there are too many, those of one site that began in one
//! slot of time and ended in one are joined, and the slots widen as the run goes on. The slot of the
//! peak is divided at the peak, so what was held then stays exact.

use std::hash::Hash;

use indexmap::IndexMap;
use indexmap::map::Entry;
use rustc_hash::FxBuildHasher;

use super::{Allocation, AllocationKind, Fate, Level, Weight};
use crate::model::{StackId, ThreadId};

/// Slots widen until there are no more rows than this.
const ROWS: usize = 100_000;
/// But the run is never divided into fewer slots than half of this.
const FEWEST_SLOTS: u64 = 512;
/// Joining begins with this many slots, since finer ones would join next to nothing.
const MOST_SLOTS: u64 = 1 << 14;

/// A block that has not been freed. A `Site` stands for its stack and its thread.
#[derive(Clone, Copy, Debug)]
pub struct LiveBlock<Site> {
    pub site: Site,
    pub kind: AllocationKind,
    /// When it was allocated, which can be before the profile began.
    pub born: u64,
    /// When it began to count here.
    from: u64,
    pub weight: Weight,
}

#[derive(Clone, Copy)]
struct Lifetime<Site> {
    block: LiveBlock<Site>,
    until: u64,
    fate: Fate,
}

/// Events are given in order of time, by any clock in nanoseconds.
#[derive(Clone)]
pub struct Lifetimes<Site> {
    start: u64,
    latest: u64,
    level: Level,
    /// The time of the highest point so far, and its [`Level::lower_bound`].
    peak: Option<(u64, f64)>,
    rows: Vec<Lifetime<Site>>,
    /// How many rows there may be before they are joined again.
    room: usize,
    /// Nanoseconds in a slot: a power of two.
    slot: u64,
    /// The state of a generator of random numbers.
    random: u64,
}

impl<Site: Copy + Hash + Eq> Lifetimes<Site> {
    /// `start` is the profile's time 0.
    pub fn new(start: u64) -> Self {
        let (level, rows) = (Level::default(), Vec::new());
        Self { start, latest: start, level, peak: None, rows, room: 2 * ROWS, slot: 1, random: 1 }
    }

    pub fn begin(
        &mut self,
        site: Site,
        kind: AllocationKind,
        time: u64,
        weight: Weight,
    ) -> LiveBlock<Site> {
        let from = self.advance(time);
        let block = LiveBlock { site, kind, born: from, from, weight };
        self.change_level(&block, 1.0);
        block
    }

    /// Takes on a block of the profile before. Call it before anything else happens.
    pub fn carry_over(&mut self, block: &mut LiveBlock<Site>) {
        if block.kind == AllocationKind::Block {
            block.kind = AllocationKind::EarlierBlock;
        }
        block.from = self.start;
        self.change_level(block, 1.0);
    }

    pub fn end(&mut self, block: LiveBlock<Site>, time: u64, fate: Fate) {
        let until = self.advance(time);
        self.change_level(&block, -1.0);
        self.push(Lifetime { block, until, fate });
    }

    /// Like [`end`](Self::end), for a block that was freed before its thread's next allocation.
    pub fn end_temporary(&mut self, mut block: LiveBlock<Site>, time: u64) {
        block.weight.temporary = block.weight.blocks;
        self.end(block, time, Fate::Freed);
    }

    /// The rows, with the blocks that are still `held` when the profile ends at `end`. `place` gets
    /// a site and a time at which it allocated.
    pub fn finish(
        mut self,
        held: impl IntoIterator<Item = LiveBlock<Site>>,
        end: u64,
        mut place: impl FnMut(Site, u64) -> (StackId, ThreadId),
    ) -> Vec<Allocation> {
        let end = end.max(self.latest + 1);
        for block in held {
            self.push(Lifetime { block, until: end, fate: Fate::Held });
        }
        if self.slot > 1 || self.rows.len() > ROWS {
            self.join_rows();
        }
        let allocation = |&Lifetime { block, until, fate }: &Lifetime<Site>| {
            let (stack, thread) = place(block.site, block.born);
            Allocation {
                stack,
                thread,
                kind: block.kind,
                born: block.born.wrapping_sub(self.start) as i64,
                from: self.slot_of(block.from),
                until: if fate == Fate::Held { end - self.start } else { self.slot_of(until) },
                fate,
                weight: block.weight,
            }
        };
        self.rows.iter().map(allocation).collect()
    }

    /// The time of the next event. What follows the peak must be later than it.
    fn advance(&mut self, time: u64) -> u64 {
        self.latest = time.max(self.latest).max(self.peak.map_or(0, |(peak, _)| peak + 1));
        self.latest
    }

    fn change_level(&mut self, block: &LiveBlock<Site>, sign: f64) {
        if block.kind == AllocationKind::Mapping {
            return;
        }
        self.level.change(&block.weight, sign);
        let height = self.level.lower_bound();
        if self.level.bytes > 0.0 && self.peak.is_none_or(|(_, highest)| height > highest) {
            self.peak = Some((self.latest, height));
        }
    }

    /// When the slot of `time` begins, from the profile's start.
    fn slot_of(&self, time: u64) -> u64 {
        let begins = (time - self.start) & !(self.slot - 1);
        match self.peak {
            Some((peak, _)) if time > peak => begins.max(peak + 1 - self.start),
            _ => begins,
        }
    }

    fn push(&mut self, row: Lifetime<Site>) {
        self.rows.push(row);
        if self.rows.len() >= self.room {
            self.join_rows();
            self.room = 2 * self.rows.len().max(ROWS);
        }
    }

    fn join_rows(&mut self) {
        let elapsed = self.latest - self.start;
        self.slot = self.slot.max((elapsed / MOST_SLOTS).next_power_of_two());
        self.join_within_slots();
        while self.rows.len() > ROWS && self.slot < elapsed / FEWEST_SLOTS {
            self.slot *= 2;
            self.join_within_slots();
        }
    }

    fn join_within_slots(&mut self) {
        let mut joined = IndexMap::<_, Lifetime<Site>, FxBuildHasher>::default();
        for row in std::mem::take(&mut self.rows) {
            let LiveBlock { site, kind, from, born, weight } = row.block;
            match joined.entry((site, kind, row.fate, self.slot_of(from), self.slot_of(row.until)))
            {
                Entry::Vacant(entry) => _ = entry.insert(row),
                Entry::Occupied(entry) => {
                    let sum = &mut entry.into_mut().block;
                    sum.weight.add(weight);
                    // A birth that is drawn by weight gives each request its fair part of the rows.
                    if self.next_fraction() * sum.weight.bytes < weight.bytes {
                        sum.born = born;
                    }
                }
            }
        }
        self.rows = joined.into_values().collect();
    }

    /// From 0 to 1, by Knuth's linear congruential generator.
    fn next_fraction(&mut self) -> f64 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.random >> 11) as f64 / (1u64 << 53) as f64
    }
}
