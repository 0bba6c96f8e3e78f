//! The start of the shared memory: the header and the slots. The recorder and the tracer both map it.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use memmap2::{MmapOptions, MmapRaw};
use stackglass_ring::{Header, MAX_SLOTS, Slot, Table, state};

use crate::procfs::Stat;
use crate::unwind::address_space::Mapping;

pub const FILE_NAME: &str = "stackglass-rings";

pub struct SlotTable {
    memory: MmapRaw,
    inode: u64,
    recorder: u32,
}

impl SlotTable {
    /// `recorder` is the process that made the file. An empty file gives a table that nobody shares.
    pub fn map(file: &File, recorder: u32) -> io::Result<Self> {
        let (metadata, mut options) = (file.metadata()?, MmapOptions::new());
        options.len(size_of::<Table>());
        let memory =
            if metadata.len() > 0 { options.map_raw(file)? } else { options.map_anon()?.into() };
        Ok(Self { memory, inode: metadata.ino(), recorder })
    }

    fn table(&self) -> &Table {
        // SAFETY: the mapping is a table long, and a table is made of atomic integers.
        unsafe { &*self.memory.as_ptr().cast() }
    }

    pub fn header(&self) -> &Header {
        &self.table().header
    }

    pub fn slot(&self, number: usize) -> &Slot {
        &self.table().slots[number]
    }

    /// The number of the slot of the process that a thread's slot names.
    pub fn process_of(&self, thread: &Slot) -> usize {
        thread.process.load(Relaxed) as usize % MAX_SLOTS
    }

    /// The slots that a writer has finished setting up, with their numbers.
    pub fn published(&self) -> impl Iterator<Item = (usize, &Slot)> {
        let used = (self.header().used.load(Acquire) as usize).min(MAX_SLOTS);
        let is_published =
            |slot: &Slot| matches!(slot.state.load(Acquire), state::LIVE | state::ENDED);
        self.table().slots[..used].iter().enumerate().filter(move |(_, slot)| is_published(slot))
    }

    /// Proves that ids from a slot name a thread of the recorded program, before it is traced or
    /// signalled. They may be those of another pid namespace, or anything that the program wrote.
    ///
    /// The process has to descend from the recorder, or it or its parent has to have this memory mapped.
    pub fn is_recorded(&self, pid: u32, tid: u32) -> bool {
        const MOST_ANCESTORS: usize = 256;
        let Some(Stat { parent, .. }) = Stat::of(pid, tid).filter(|_| pid != self.recorder) else {
            return false;
        };
        let parent_of = |&pid: &u32| Some(Stat::of(pid, pid)?.parent);
        let mut ancestors = std::iter::successors(Some(parent), parent_of).take(MOST_ANCESTORS);
        ancestors.any(|ancestor| ancestor == self.recorder)
            || self.is_mapped_by(tid)
            || self.is_mapped_by(parent)
    }

    fn is_mapped_by(&self, tid: u32) -> bool {
        let maps = crate::procfs::maps(tid, tid).unwrap_or_default();
        let is_ours = |it: Mapping| it.inode == self.inode && it.path.contains(FILE_NAME);
        String::from_utf8_lossy(&maps).lines().filter_map(Mapping::parse).any(is_ours)
    }
}
