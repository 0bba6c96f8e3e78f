//! The large parts of a connection's state, which must not pass through a small stack.

use super::{Stop, TextId};
use crate::sql::{MAX_TEXT, TextBuffer};

/// How many messages may await their replies at once.
const AWAITED: usize = 1 << 15;
const SETS: usize = 512;
const WAYS: usize = 8;

/// Any bytes are a valid value, so zeroed pages will do, and few of them are ever touched.
#[repr(C)]
pub struct Storage {
    pub(super) text: TextBuffer,
    pub(super) prepared: Prepared,
    pub(super) awaited: [u8; AWAITED],
}

impl Default for Storage {
    fn default() -> Self {
        let prepared = Prepared([[[0; 2]; WAYS]; SETS]);
        Self { text: [0; MAX_TEXT], prepared, awaited: [0; AWAITED] }
    }
}

/// The texts of prepared statements and portals, by the hashes of their names. A full set forgets
/// the one that was used longest ago.
#[repr(C)]
pub(super) struct Prepared([[[u64; 2]; WAYS]; SETS]);

impl Prepared {
    pub(super) fn insert(&mut self, name: u64, text: TextId) {
        let set = &mut self.0[(name >> 32) as usize % SETS];
        let way = set.iter().position(|entry| entry[0] == name).unwrap_or(WAYS - 1);
        for later in (1..=way).rev() {
            set[later] = set[later - 1];
        }
        set[0] = [name, text.0];
    }

    pub(super) fn get(&mut self, name: u64) -> Option<TextId> {
        let set = &self.0[(name >> 32) as usize % SETS];
        let text = TextId(set.iter().find(|entry| entry[0] == name)?[1]);
        self.insert(name, text);
        Some(text)
    }
}

/// Where a queue lies in [`Storage::awaited`].
#[derive(Default)]
pub(super) struct Queue {
    start: usize,
    length: usize,
}

impl Queue {
    pub(super) fn push(&mut self, kind: u8, storage: &mut Storage) -> Result<(), Stop> {
        if self.length == AWAITED {
            return Err(Stop::OutOfStep);
        }
        storage.awaited[(self.start + self.length) % AWAITED] = kind;
        self.length += 1;
        Ok(())
    }

    pub(super) fn front(&self, storage: &Storage) -> Option<u8> {
        (self.length > 0).then(|| storage.awaited[self.start])
    }

    pub(super) fn pop(&mut self) {
        self.length = self.length.saturating_sub(1);
        self.start = if self.length == 0 { 0 } else { (self.start + 1) % AWAITED };
    }

    pub(super) fn keep_only_front(&mut self) {
        self.length = self.length.min(1);
    }
}

/// FNV-1a, which gives the same result however the bytes are cut into pieces.
pub(super) fn hash(state: u64, bytes: &[u8]) -> u64 {
    const BASIS: u64 = 0xcbf2_9ce4_8422_2325;
    const PRIME: u64 = 0x100_0000_01b3;
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(PRIME);
    bytes.iter().fold(state ^ BASIS, step) ^ BASIS
}

/// The state with which to hash the names of one `kind` on one connection.
pub(super) fn namespace(connection: u64, kind: u8) -> u64 {
    hash(hash(0, &connection.to_le_bytes()), &[kind])
}
