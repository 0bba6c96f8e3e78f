//! Pairs of rows of two tables, in which no row is twice.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::Side;
use crate::model::{Id, Table};

pub struct Matching<I> {
    /// By side, each row's partner on the other.
    partners: [Table<I, Option<I>>; 2],
}

impl<I: Id> Matching<I> {
    /// For tables of these lengths, with no pairs yet.
    pub(super) fn new(lengths: [usize; 2]) -> Self {
        Self { partners: lengths.map(|length| vec![None; length].into()) }
    }

    /// The row of the other side that `id` of `side` is paired with.
    pub fn partner(&self, side: Side, id: I) -> Option<I> {
        self.partners[side as usize][id]
    }

    /// An id that a pair shares and no other row has: After's own, or one past all of After's.
    pub fn common(&self, side: Side, id: I) -> I {
        let unpaired = || I::at(self.partners[Side::After as usize].len() + id.index());
        match side {
            Side::After => id,
            Side::Before => self.partner(side, id).unwrap_or_else(unpaired),
        }
    }

    /// Each pair, Before's row first.
    pub fn pairs(&self) -> impl Iterator<Item = (I, I)> {
        self.partners[Side::Before as usize].entries().filter_map(|(old, &new)| Some((old, new?)))
    }

    pub(super) fn join(&mut self, old: I, new: I) {
        self.partners[Side::Before as usize][old] = Some(new);
        self.partners[Side::After as usize][new] = Some(old);
    }

    /// The unpaired rows of both sides that have a key in common, for each such key.
    pub(super) fn candidates<K: Hash + Eq>(
        &self,
        key: impl Fn(Side, I) -> Option<K>,
    ) -> Vec<[Vec<I>; 2]> {
        let mut groups = FxHashMap::<K, [Vec<I>; 2]>::default();
        for side in Side::BOTH {
            for (id, _) in self.partners[side as usize].entries().filter(|(_, it)| it.is_none()) {
                if let Some(key) = key(side, id) {
                    groups.entry(key).or_default()[side as usize].push(id);
                }
            }
        }
        groups.into_values().filter(|[old, new]| !old.is_empty() && !new.is_empty()).collect()
    }

    /// Pairs the unpaired rows that are alone with their key on both sides.
    pub(super) fn join_unique<K: Hash + Eq>(&mut self, key: impl Fn(Side, I) -> Option<K>) {
        for [old, new] in self.candidates(key) {
            if let (&[old], &[new]) = (&old[..], &new[..]) {
                self.join(old, new);
            }
        }
    }

    /// Pairs the first of one side with the first of the other, and so on.
    pub(super) fn join_in_order<K: Ord>(
        &mut self,
        mut rows: [Vec<I>; 2],
        rank: impl Fn(Side, I) -> K,
    ) {
        for side in Side::BOTH {
            rows[side as usize].sort_by_key(|&id| rank(side, id));
        }
        let [old, new] = rows;
        for (old, new) in old.into_iter().zip(new) {
            self.join(old, new);
        }
    }
}
