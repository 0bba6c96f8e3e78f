//! One of the kernel's ring buffers.

use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use linux_perf_data::linux_perf_event_reader::RawData;
use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page;
use stackglass_ring::PAGE;

use super::open::{Attributes, Core, PerfEvent, Subject};

/// A record starts with its type, some flags and its length.
const HEADER: usize = 8;

pub struct Buffer {
    /// An event of the recorder's own, so that the buffer outlives any recorded thread.
    pub holder: PerfEvent,
    /// A page of control fields, and then the ring.
    memory: MmapRaw,
    pub size: usize,
}

impl Buffer {
    /// `size` is a power of two. Fails with EPERM past the limit on locked memory.
    pub fn new(core: &Core, size: usize) -> io::Result<Self> {
        let holder = Attributes::of_buffer(size as u32 / 4).open(Subject::Nobody, core)?;
        let memory = MmapOptions::new().len(PAGE + size).map_raw(&holder.0)?;
        Ok(Self { holder, memory, size })
    }

    /// Gives each new record's type, flags and body to `take`. Returns how little room there was
    /// left by the end.
    pub fn read(&self, mut take: impl FnMut(u32, u16, RawData)) -> usize {
        let page = self.memory.as_mut_ptr().cast::<perf_event_mmap_page>();
        // SAFETY: the mapping starts with this structure, and both fields are aligned.
        let (head, tail) = unsafe {
            let (head, tail) = (&raw mut (*page).data_head, &raw mut (*page).data_tail);
            (AtomicU64::from_ptr(head), AtomicU64::from_ptr(tail))
        };
        let (mut position, end) = (tail.load(Acquire), head.load(Acquire));
        let mut fullest = 0;
        while position < end {
            // Records are aligned to 8 bytes, so a header never wraps.
            let header = self.bytes(position, HEADER).0;
            let kind = u32::from_ne_bytes([header[0], header[1], header[2], header[3]]);
            let [flags, length] = [4, 6].map(|at| u16::from_ne_bytes([header[at], header[at + 1]]));
            let length = usize::from(length).max(HEADER);
            match self.bytes(position + HEADER as u64, length - HEADER) {
                (body, []) => take(kind, flags, RawData::Single(body)),
                (first, second) => take(kind, flags, RawData::Split(first, second)),
            }
            fullest = fullest.max(head.load(Acquire) - position);
            position += length as u64;
            tail.store(position, Release);
        }
        self.size.saturating_sub(fullest as usize)
    }

    /// The bytes up to the end of the ring, and those that wrap around.
    fn bytes(&self, position: u64, length: usize) -> (&[u8], &[u8]) {
        let (start, length) = (position as usize % self.size, length.min(self.size));
        let first = length.min(self.size - start);
        // SAFETY: both parts lie inside the ring. They are between its tail and its head, where the
        // kernel does not write.
        unsafe {
            let ring = self.memory.as_ptr().add(PAGE);
            let part = std::slice::from_raw_parts;
            (part(ring.add(start), first), part(ring, length - first))
        }
    }
}
