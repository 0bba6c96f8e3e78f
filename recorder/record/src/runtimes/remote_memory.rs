//! The memory of a thread that stands still, read from outside in blocks.

use rustc_hash::FxHashMap;
use stackglass_interpreters::{Memory, Output};

use crate::io::memory;

/// A system call costs about as much as copying this many bytes. It divides a page.
const BLOCK: usize = 2048;

pub struct RemoteMemory {
    tid: u32,
    /// By a block's number, its place in `bytes` if it could be read.
    blocks: FxHashMap<u64, Option<usize>>,
    bytes: Vec<u8>,
}

impl RemoteMemory {
    pub fn new(tid: u32) -> Self {
        Self { tid, blocks: FxHashMap::default(), bytes: Vec::with_capacity(32 * BLOCK) }
    }

    fn block(&mut self, number: u64) -> Option<&[u8]> {
        let start = (*self.blocks.entry(number).or_insert_with(|| {
            let block = memory::array::<BLOCK>(self.tid, number * BLOCK as u64)?;
            self.bytes.extend(block);
            Some(self.bytes.len() - BLOCK)
        }))?;
        Some(&self.bytes[start..start + BLOCK])
    }
}

impl Memory for RemoteMemory {
    fn read(&mut self, mut address: u64, mut buffer: &mut [u8]) -> Option<()> {
        while !buffer.is_empty() {
            let rest = &self.block(address / BLOCK as u64)?[address as usize % BLOCK..];
            let part = buffer.split_off_mut(..rest.len().min(buffer.len()))?;
            part.copy_from_slice(&rest[..part.len()]);
            address = address.checked_add(part.len() as u64)?;
        }
        Some(())
    }
}

/// The payload of a record that is made outside the recorded process.
#[derive(Default)]
pub struct Payload(pub Vec<u8>);

impl Output for Payload {
    fn push(&mut self, bytes: &[u8]) -> Option<()> {
        self.0.extend_from_slice(bytes);
        Some(())
    }
}
