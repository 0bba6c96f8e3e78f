//! Reads the Ruby stack of a thread that stands still, from outside its process. It serves where there
//! is no agent, and for I/O calls. The records are like the agent's.

pub mod binary;
mod frames;
mod layout;
mod objects;

use rustc_hash::FxHashMap;
use stackglass_ring::ruby::CUT;

use super::stacks::Name;
use crate::runtimes::remote_memory::RemoteMemory;
use binary::Binary;
use frames::{RawFrame, find_context, frames_of};
pub use layout::VERSIONS;
use objects::Objects;

const MOST_FRAMES: usize = 1 << 14;
/// With this many known frames, a new table is begun.
const MOST_KNOWN: usize = 1 << 17;
/// The innermost frames are named afresh every time, and the others in turn.
const THOROUGH_FRAMES: usize = 2;
const THOROUGH_EVERY: usize = 32;
/// Nanoseconds for which a thread that has never run Ruby is not searched again.
const SEARCH_EVERY: u64 = 20_000_000;

/// For one image of one process.
pub struct OutsideReader {
    binary: Binary,
    names: Option<u64>,
    /// By thread id, its last context or 0, and when it may next be searched for one.
    contexts: FxHashMap<u32, (u64, u64)>,
    table: u64,
    /// Each frame's slot and line, as a record has them.
    known: FxHashMap<RawFrame, Option<u64>>,
    slots: FxHashMap<Name, u32>,
    turn: usize,
}

/// The payloads of records.
#[derive(Default)]
pub struct Reading {
    pub new_names: Vec<Vec<u8>>,
    pub stack: Option<Vec<u8>>,
}

impl OutsideReader {
    pub fn new(binary: Binary) -> Self {
        let (contexts, known, slots) = Default::default();
        Self { binary, names: None, contexts, table: 0, known, slots, turn: 0 }
    }

    pub fn read(&mut self, tid: u32, sp: u64, time: u64) -> Reading {
        if self.table == 0 || self.known.len() + self.contexts.len() > MOST_KNOWN {
            *self = Self { table: time, names: self.names, ..Self::new(self.binary.clone()) };
        }
        let mut new_names = Vec::new();
        let stack = self.stack(tid, sp, time, &mut new_names);
        Reading { new_names, stack }
    }

    fn stack(
        &mut self,
        tid: u32,
        sp: u64,
        time: u64,
        new_names: &mut Vec<Vec<u8>>,
    ) -> Option<Vec<u8>> {
        let (layout, memory) = (self.binary.layout?, &mut RemoteMemory::new(tid));
        let (context, due) = self.contexts.entry(tid).or_default();
        if frames_of(*context, sp, layout, memory).is_none() {
            (*context != 0 || time >= *due).then(|| *due = time + SEARCH_EVERY)?;
            *context = find_context(sp, layout, memory)?;
        }
        let (context, addresses) = (*context, frames_of(*context, sp, layout, memory)?);
        let objects = &mut Objects { memory, layout, names: self.names.unwrap_or(0), context };
        self.names = Some(self.names.or_else(|| objects.find_names(self.binary.data.clone()))?);
        self.turn = self.turn.wrapping_add(1);

        let mut words = vec![self.table, 0];
        for (depth, address) in addresses.enumerate() {
            if depth == MOST_FRAMES {
                words[1] = CUT;
                break;
            }
            let is_thorough = depth < THOROUGH_FRAMES
                || depth.wrapping_add(self.turn).is_multiple_of(THOROUGH_EVERY);
            let frame = RawFrame::read(address, depth == 0, layout, objects.memory)
                .and_then(|frame| self.number(frame, is_thorough, objects, new_names));
            match frame {
                Some(word) => words.extend(word),
                // Ruby is halfway through pushing it.
                None if depth == 0 => {}
                None => return None,
            }
        }
        (words.len() > 2).then(|| words.into_iter().flat_map(u64::to_ne_bytes).collect())
    }

    fn number(
        &mut self,
        frame: RawFrame,
        is_thorough: bool,
        objects: &mut Objects,
        new_names: &mut Vec<Vec<u8>>,
    ) -> Option<Option<u64>> {
        if let Some(&known) = self.known.get(&frame).filter(|_| !is_thorough) {
            return Some(known);
        }
        let word = frame.describe(objects)?.map(|(name, line)| {
            let next = self.slots.len() as u32;
            let slot = *self.slots.entry(name).or_insert_with_key(|name| {
                new_names.push(name.payload(self.table, next));
                next
            });
            u64::from(line) << 32 | u64::from(slot)
        });
        self.known.insert(frame, word);
        Some(word)
    }
}
