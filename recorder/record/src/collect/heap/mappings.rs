//! The anonymous mappings of one process, of which any part can be unmapped.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashSet;
use stackglass_analysis::model::{AllocationKind, Fate, Lifetimes, LiveBlock, Weight};

use super::Origin;

#[derive(Default)]
pub struct Mappings {
    /// By their starts. They never overlap.
    pieces: BTreeMap<u64, Piece>,
    /// When the calls of `mremap` began that are moving anonymous pages.
    moving: FxHashSet<u64>,
}

#[derive(Clone, Copy)]
struct Piece {
    end: u64,
    /// When the agent saw it mapped.
    time: u64,
    block: LiveBlock<Origin>,
}

impl Mappings {
    pub fn map(
        &mut self,
        pages: Range<u64>,
        origin: Origin,
        time: u64,
        all: &mut Lifetimes<Origin>,
    ) {
        self.unmap(pages.clone(), time, all);
        let weight = Weight::exact(pages.end - pages.start);
        let block = all.begin(origin, AllocationKind::Mapping, time, weight);
        self.pieces.insert(pages.start, Piece { end: pages.end, time, block });
    }

    /// It spares what was mapped after `time`, since the agent writes of it once the call is over.
    pub fn unmap(&mut self, pages: Range<u64>, time: u64, all: &mut Lifetimes<Origin>) {
        let covered = self.pieces.range(..pages.end).rev().take_while(|it| it.1.end > pages.start);
        let covered = covered.filter(|(_, piece)| piece.time < time && !pages.is_empty());
        for (start, piece) in covered.map(|(&start, &piece)| (start, piece)).collect::<Vec<_>>() {
            let part = |pages: Range<u64>| {
                let mut block = piece.block;
                block.weight = Weight::exact(pages.end - pages.start);
                Piece { end: pages.end, block, ..piece }
            };
            self.pieces.remove(&start);
            all.end(
                part(start.max(pages.start)..piece.end.min(pages.end)).block,
                time,
                Fate::Freed,
            );
            for rest in [start..pages.start, pages.end..piece.end] {
                if !rest.is_empty() {
                    self.pieces.insert(rest.start, part(rest));
                }
            }
        }
    }

    pub fn move_from(&mut self, pages: Range<u64>, time: u64, all: &mut Lifetimes<Origin>) {
        if self.pieces.range(..=pages.start).next_back().is_some_and(|it| it.1.end > pages.start) {
            self.moving.insert(time);
        }
        self.unmap(pages, time, all);
    }

    /// The pages count only if those that the call `began` with did: a file's do not.
    pub fn move_to(
        &mut self,
        pages: Range<u64>,
        origin: Origin,
        (began, time): (u64, u64),
        all: &mut Lifetimes<Origin>,
    ) {
        match self.moving.remove(&began) {
            true => self.map(pages, origin, time, all),
            false => self.unmap(pages, time, all),
        }
    }

    pub fn held(&self) -> impl Iterator<Item = LiveBlock<Origin>> {
        self.pieces.values().map(|piece| piece.block)
    }

    pub fn held_mut(&mut self) -> impl Iterator<Item = &mut LiveBlock<Origin>> {
        self.pieces.values_mut().map(|piece| &mut piece.block)
    }
}
