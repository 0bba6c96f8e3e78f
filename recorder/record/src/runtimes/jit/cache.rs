//! Remembers what was read of a virtual machine's objects, whose memory it frees and uses again.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::rc::Rc;

use rustc_hash::FxBuildHasher;

use crate::now;

/// Nanoseconds after which an object is looked at again. Samples are about as old when they are read.
const TRUSTED_FOR: u64 = 10_000_000;

/// By the address at which each object starts.
pub struct ObjectCache<T>(BTreeMap<u64, Entry<T>>);

struct Entry<T> {
    end: u64,
    fingerprint: u64,
    checked: u64,
    value: Rc<T>,
}

/// Condenses the fields that tell an object from another at its address.
pub fn fingerprint(fields: impl Hash) -> u64 {
    FxBuildHasher.hash_one(fields)
}

impl<T> Default for ObjectCache<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> ObjectCache<T> {
    /// The object that starts at `address`.
    pub fn at(
        &mut self,
        address: u64,
        fingerprint: impl Fn(u64) -> Option<u64>,
        read: impl FnOnce() -> Option<T>,
    ) -> Option<Rc<T>> {
        self.around(address, || Some(address), fingerprint, |_| Some((read()?, address + 1)))
    }

    /// The object that holds `address`. `find_start` searches for it, and `read` gives it with its
    /// end. If nothing is there any more, as when the process has ended, it is the one last seen.
    pub fn around(
        &mut self,
        address: u64,
        find_start: impl FnOnce() -> Option<u64>,
        fingerprint: impl Fn(u64) -> Option<u64>,
        read: impl FnOnce(u64) -> Option<(T, u64)>,
    ) -> Option<Rc<T>> {
        let (time, mut last_seen) = (now(), None);
        let before = self.0.range_mut(..=address).next_back();
        if let Some((&start, entry)) = before.filter(|(_, entry)| address < entry.end) {
            if time - entry.checked < TRUSTED_FOR {
                return Some(entry.value.clone());
            }
            if fingerprint(start) == Some(entry.fingerprint) {
                entry.checked = time;
                return Some(entry.value.clone());
            }
            last_seen = Some(entry.value.clone());
        }
        let Some((start, fingerprint)) = find_start().and_then(|it| Some((it, fingerprint(it)?)))
        else {
            return last_seen;
        };
        let (value, end) = read(start).filter(|&(_, end)| (start..end).contains(&address))?;
        while let Some((&old, _)) = self.0.range(..end).next_back().filter(|it| it.1.end > start) {
            self.0.remove(&old);
        }
        let value = Rc::new(value);
        self.0.insert(start, Entry { end, fingerprint, checked: time, value: value.clone() });
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_its_present_object_or_else_its_last() {
        let mut cache = ObjectCache::default();
        let mut look = |address, there: Option<(u64, u64, &'static str)>| {
            cache.0.values_mut().for_each(|entry: &mut Entry<_>| entry.checked = 0);
            let mark = |start| there.filter(|it| it.0 == start).map(|it| fingerprint(it.2));
            let read = |_| there.map(|it| (it.2, it.1));
            cache.around(address, || there.map(|it| it.0), mark, read).map(|it| *it)
        };
        assert_eq!(look(15, Some((10, 20, "first"))), Some("first"));
        assert_eq!(look(15, Some((10, 20, "second"))), Some("second"));
        assert_eq!(look(12, None), Some("second"));
        assert_eq!(look(25, Some((18, 30, "third"))), Some("third"));
        assert_eq!(look(12, None), None);
    }
}
