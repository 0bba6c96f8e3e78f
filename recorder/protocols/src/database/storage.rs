//! The large parts of a connection's state, which must not pass through a small stack.

use super::{Stop, TextId};
use crate::sql::{MAX_TEXT, TextBuffer};

/// How many runs of messages of one kind may await their replies at once.
const AWAITED: usize = 1 << 15;
const RECENT: usize = 128;
const SETS: usize = 512;
const WAYS: usize = 8;

/// Any bytes are a valid value, so zeroed pages will do, and few of them are ever touched.
/// What every statement uses lies in the first page.
#[repr(C)]
pub struct Storage {
    pub(super) recent: Recent,
    awaited: [Run; AWAITED],
    pub(super) text: TextBuffer,
    pub(super) prepared: Prepared,
}

impl Storage {
    /// Has each statement's text told again, when one could not be passed on.
    pub fn forget_texts(&mut self) {
        self.recent.0.fill([0; 2]);
    }
}

impl Default for Storage {
    fn default() -> Self {
        let prepared = Prepared([[[0; 2]; WAYS]; SETS]);
        let (recent, awaited) = (Recent([[0; 2]; RECENT]), [Run { kind: 0, count: 0 }; AWAITED]);
        Self { recent, awaited, text: [0; MAX_TEXT], prepared }
    }
}

/// The texts of recent messages, by their [`fingerprint`]s, so that one which is sent again need
/// not be read again.
#[repr(C)]
pub(super) struct Recent([[u64; 2]; RECENT]);

impl Recent {
    pub(super) fn insert(&mut self, fingerprint: u64, text: TextId) {
        self.0[fingerprint as usize % RECENT] = [fingerprint, text.0];
    }

    pub(super) fn get(&self, fingerprint: u64) -> Option<TextId> {
        let [known, text] = self.0[fingerprint as usize % RECENT];
        (known == fingerprint).then_some(TextId(text))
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

/// Messages of one kind in a row. A client may send a hundred thousand before it reads a reply.
#[derive(Clone, Copy)]
#[repr(C)]
struct Run {
    kind: u8,
    count: u8,
}

/// Where a queue lies in [`Storage::awaited`].
#[derive(Default)]
pub(super) struct Queue {
    start: usize,
    length: usize,
}

impl Queue {
    pub(super) fn push(&mut self, kind: u8, storage: &mut Storage) -> Result<(), Stop> {
        if self.length > 0
            && let last = &mut storage.awaited[(self.start + self.length - 1) % AWAITED]
            && last.kind == kind
            && last.count < u8::MAX
        {
            last.count += 1;
        } else if self.length < AWAITED {
            storage.awaited[(self.start + self.length) % AWAITED] = Run { kind, count: 1 };
            self.length += 1;
        } else {
            return Err(Stop::OutOfStep);
        }
        Ok(())
    }

    pub(super) fn front(&self, storage: &Storage) -> Option<u8> {
        (self.length > 0).then(|| storage.awaited[self.start].kind)
    }

    pub(super) fn pop(&mut self, storage: &mut Storage) {
        let front = &mut storage.awaited[self.start];
        front.count = front.count.saturating_sub(1);
        if front.count == 0 {
            self.length = self.length.saturating_sub(1);
            self.start = if self.length == 0 { 0 } else { (self.start + 1) % AWAITED };
        }
    }

    pub(super) fn keep_only_front(&mut self, storage: &mut Storage) {
        storage.awaited[self.start].count = 1;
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

/// A hash of bytes that came in one piece, which takes eight of them in a step.
pub(super) fn fingerprint(seed: u32, bytes: &[u8]) -> u64 {
    const MULTIPLIER: u128 = 0x9e37_79b9_7f4a_7c15;
    let mix = |state: u64, word: u64| {
        let product = u128::from(state ^ word) * MULTIPLIER;
        product as u64 ^ (product >> 64) as u64
    };
    let (words, rest) = bytes.as_chunks();
    let last = match bytes.last_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    let start = mix(u64::from(seed) << 32, bytes.len() as u64);
    mix(words.iter().fold(start, |state, &word| mix(state, u64::from_le_bytes(word))), last)
}

/// The state with which to hash the names of one `kind` on one connection.
pub(super) fn namespace(connection: u64, kind: u8) -> u64 {
    hash(hash(0, &connection.to_le_bytes()), &[kind])
}
