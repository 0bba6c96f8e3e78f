//! Remembers what pieces of a file were found to mean.

use std::hash::Hasher;

use hashbrown::HashTable;
use rustc_hash::FxHasher;

use crate::model::spread;

/// The keys lie end to end in one buffer, so that millions cost no more allocations than a few.
pub(super) struct ByteMap<V> {
    keys: Vec<u8>,
    entries: HashTable<Entry<V>>,
}

struct Entry<V> {
    /// Kept, so that growing reads no key.
    hash: u32,
    length: u32,
    start: usize,
    value: V,
}

impl<V> Default for ByteMap<V> {
    fn default() -> Self {
        Self { keys: Vec::new(), entries: HashTable::new() }
    }
}

impl<V: Copy> ByteMap<V> {
    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<V> {
        let hash = hash(key);
        let is_it = |entry: &Entry<V>| {
            entry.hash == hash && self.keys[entry.start..][..entry.length as usize] == *key
        };
        self.entries.find(spread(hash), is_it).map(|entry| entry.value)
    }

    /// `key` must be new, and no longer than a line may be.
    pub fn insert(&mut self, key: &[u8], value: V) -> V {
        let (hash, length, start) = (hash(key), key.len() as u32, self.keys.len());
        self.keys.extend_from_slice(key);
        let entry = Entry { hash, length, start, value };
        self.entries.insert_unique(spread(hash), entry, |entry| spread(entry.hash));
        value
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn clear(&mut self) {
        self.keys.clear();
        self.entries.clear();
    }
}

#[inline]
fn hash(key: &[u8]) -> u32 {
    let mut hasher = FxHasher::default();
    hasher.write(key);
    hasher.finish() as u32
}
