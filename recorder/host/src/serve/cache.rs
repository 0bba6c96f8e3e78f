//! The bytes of recently fetched profiles. They never change, so there is nothing to invalidate;
//! whether a profile still exists is always asked of the store.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::id::Id;

const MAX_BYTES: usize = 64 << 20;
const MAX_ENTRIES: usize = 256;
const MAX_ENTRY_BYTES: u64 = 8 << 20;

pub struct Cache {
    /// The most recently used first.
    entries: Mutex<VecDeque<(Id, Bytes)>>,
    loading: Semaphore,
}

impl Default for Cache {
    fn default() -> Self {
        Self { entries: Mutex::default(), loading: Semaphore::new(4) }
    }
}

impl Cache {
    pub fn get(&self, id: Id) -> Option<Bytes> {
        let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        let position = entries.iter().position(|entry| entry.0 == id)?;
        let (_, bytes) = entries.remove(position)?;
        entries.push_front((id, bytes.clone()));
        Some(bytes)
    }

    /// Leave to hold a profile of this size whole. Without it, stream.
    pub fn may_load(&self, size: u64) -> Option<SemaphorePermit<'_>> {
        self.loading.try_acquire().ok().filter(|_| size <= MAX_ENTRY_BYTES)
    }

    pub fn insert(&self, id: Id, bytes: Bytes) {
        let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        entries.retain(|entry| entry.0 != id);
        entries.push_front((id, bytes));
        entries.truncate(MAX_ENTRIES);
        let mut held = 0;
        entries.retain(|(_, bytes)| {
            held += bytes.len();
            held <= MAX_BYTES
        });
    }
}
