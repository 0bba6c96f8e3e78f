//! Finds a row of a table by its content.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// Ids by their rows' hashes. It keeps each hash, so that growing reads no row: that would be a
/// cache miss for each.
pub(crate) struct Interned<I>(HashTable<(u32, I)>);

impl<I> Default for Interned<I> {
    fn default() -> Self {
        Self(HashTable::new())
    }
}

impl<I: Copy> Interned<I> {
    #[inline]
    /// The id of the row that `is_it`, or else `new`, which the caller must then add.
    pub fn find_or_add(&mut self, key: impl Hash, is_it: impl Fn(I) -> bool, new: I) -> I {
        // The table reads both ends of a hash.
        let spread = |hash: u32| u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let hash = FxBuildHasher.hash_one(key) as u32;
        let is_equal = |&(other, id): &(u32, I)| other == hash && is_it(id);
        self.0.entry(spread(hash), is_equal, |entry| spread(entry.0)).or_insert((hash, new)).get().1
    }
}
