//! Finds a row of a table by its content.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use super::Id;

/// Ids by their rows' hashes. It keeps each hash, so that growing reads no row: that would be a
/// cache miss for each.
pub(crate) struct Interned<I>(HashTable<(u32, I)>);

impl<I> Default for Interned<I> {
    fn default() -> Self {
        Self(HashTable::new())
    }
}

impl<I: Copy> Interned<I> {
    /// The id of the row that `is_it`, or else `new`, which the caller must then add.
    #[inline]
    pub fn find_or_add(&mut self, key: impl Hash, is_it: impl Fn(I) -> bool, new: I) -> I {
        let hash = FxBuildHasher.hash_one(key) as u32;
        let is_equal = |&(other, id): &(u32, I)| other == hash && is_it(id);
        self.0.entry(spread(hash), is_equal, |entry| spread(entry.0)).or_insert((hash, new)).get().1
    }
}

/// A table reads both ends of a hash.
#[inline]
pub(crate) fn spread(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// For rows that each have an owner, and are mostly its only one: a name's function, a node's child.
/// An owner's first row needs no hashing, and new owners come in order, which suits the cache.
pub(crate) struct ByOwner<I> {
    first: Vec<Option<I>>,
    later: Interned<I>,
}

impl<I> Default for ByOwner<I> {
    fn default() -> Self {
        Self { first: Vec::new(), later: Interned::default() }
    }
}

impl<I: Id> ByOwner<I> {
    /// Like [`Interned::find_or_add`].
    #[inline]
    pub fn find_or_add(
        &mut self,
        owner: usize,
        key: impl Hash,
        is_it: impl Fn(I) -> bool,
        new: I,
    ) -> I {
        if owner >= self.first.len() {
            self.first.resize(owner + 1, None);
        }
        match *self.first[owner].get_or_insert(new) {
            first if first.index() == new.index() || is_it(first) => first,
            _ => self.later.find_or_add(key, is_it, new),
        }
    }
}
