//! Empties the buffers, and puts their records in time order.
//!
//! Every sample takes the room of a whole stack, so a buffer may hold as little as 8 ms of them. A
//! thread that does nothing else therefore moves them to the heap, where each takes only what it uses.

use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use linux_perf_data::linux_perf_event_reader::{RawEventRecord, RecordParseInfo, RecordType};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};

use super::buffer::Buffer;
use super::open::{Core, LARGEST_STACK};
use super::records::{Body, Record, Stream};
use crate::{now, procfs};

/// Past so many bytes of waiting records the buffers are left to fill, and the kernel counts the loss.
const MOST_WAITING: usize = 256 << 20;
/// No record of a change is longer than a path and a few numbers.
const LONGEST_CHANGE: usize = 4300;

/// The two buffers of each core.
pub struct Buffers(pub Vec<CoreBuffers>);

pub struct CoreBuffers {
    pub samples: Buffer,
    pub changes: Buffer,
}

impl Buffers {
    /// The largest that are of use, or else that the limit on locked memory allows.
    pub fn new(cores: &[Core]) -> io::Result<Self> {
        const SMALLEST: usize = 64 << 10;
        let mut size = ((64 << 20) / cores.len().next_power_of_two()).clamp(1 << 20, 4 << 20);
        loop {
            let pair = |core| {
                let changes = Buffer::new(core, (size / 8).max(SMALLEST / 2))?;
                Ok(CoreBuffers { samples: Buffer::new(core, size)?, changes })
            };
            match cores.iter().map(pair).collect::<io::Result<_>>() {
                Err(error) if is_lack_of_memory(&error) && size > SMALLEST => size /= 2,
                all => return all.map(Self),
            }
        }
    }

    /// How much of a stack a sample may have, so that a buffer holds at least eight.
    pub fn room_for_stack(&self) -> u32 {
        self.0.iter().map(|core| core.samples.size as u32 / 8).fold(LARGEST_STACK, u32::min)
    }
}

pub fn is_lack_of_memory(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOMEM))
}

pub struct BufferReader {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
    /// Records that were too recent to hand over.
    recent: Vec<Record>,
}

struct Shared {
    buffers: Buffers,
    samples: RecordParseInfo,
    changes: RecordParseInfo,
    /// What to add to the kernel's times to get those of our time namespace.
    time_offset: i64,
    /// Whoever holds this may read the buffers.
    waiting: Mutex<Waiting>,
    stop: EventFd,
}

#[derive(Default)]
struct Waiting {
    records: Vec<Record>,
    bytes: usize,
}

impl BufferReader {
    /// `samples` and `changes` are the layouts of the two kinds of buffer.
    pub fn start(
        buffers: Buffers,
        samples: RecordParseInfo,
        changes: RecordParseInfo,
    ) -> io::Result<Self> {
        let (stop, time_offset) =
            (EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?, procfs::time_offset());
        let waiting = Mutex::default();
        let shared = Arc::new(Shared { buffers, samples, changes, time_offset, waiting, stop });
        let thread = thread::Builder::new().name("perf_buffers".into()).spawn({
            let shared = shared.clone();
            move || shared.read_until_stopped()
        })?;
        Ok(Self { shared, thread: Some(thread), recent: Vec::new() })
    }

    pub fn buffers(&self) -> &[CoreBuffers] {
        &self.shared.buffers.0
    }

    /// The new records up to `time`, in order.
    pub fn take_until(&mut self, time: u64) -> Vec<Record> {
        let mut waiting = self.shared.waiting();
        self.shared.read(&mut waiting);
        let mut new = std::mem::take(&mut *waiting).records;
        drop(waiting);
        let mut records = std::mem::take(&mut self.recent);
        records.append(&mut new);
        records.sort_by_key(|record| record.time);
        self.recent = records.split_off(records.partition_point(|record| record.time <= time));
        records
    }
}

impl Drop for BufferReader {
    fn drop(&mut self) {
        let _ = self.shared.stop.write(1);
        self.thread.take().map(JoinHandle::join);
    }
}

impl Shared {
    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn read_until_stopped(&self) {
        let buffers = self.buffers.0.iter().flat_map(|core| [&core.samples, &core.changes]);
        let descriptors =
            [self.stop.as_fd()].into_iter().chain(buffers.map(|it| it.holder.0.as_fd()));
        let mut polled: Vec<_> = descriptors.map(|it| PollFd::new(it, PollFlags::POLLIN)).collect();
        while polled[0].any() != Some(true) {
            let _ = poll(&mut polled, PollTimeout::NONE);
            let mut waiting = self.waiting();
            if waiting.bytes < MOST_WAITING {
                self.read(&mut waiting);
            }
        }
    }

    fn read(&self, waiting: &mut Waiting) {
        let longest_sample = (self.buffers.room_for_stack() as usize + 1400).min(1 << 16);
        for (core, CoreBuffers { samples, changes }) in self.buffers.0.iter().enumerate() {
            for (stream, buffer, layout, longest) in [
                (Stream::Changes, changes, self.changes, LONGEST_CHANGE),
                (Stream::Samples, samples, self.samples, longest_sample),
            ] {
                let mut latest = 0;
                let room = buffer.read(|kind, flags, body| {
                    let raw = RawEventRecord::new(RecordType(kind), flags, body, layout);
                    if let Some(mut record) = Record::parse(raw, core, stream) {
                        record.time = record.time.saturating_add_signed(self.time_offset);
                        latest = record.time;
                        waiting.bytes += record.size();
                        waiting.records.push(record);
                    }
                });
                // The kernel says how many records it has lost, but not since when.
                if room <= longest && latest != 0 {
                    for (time, is_full) in [(latest, true), (now(), false)] {
                        let body = Body::Full(stream, is_full);
                        waiting.records.push(Record { time, core, pid: 0, tid: 0, body });
                    }
                }
            }
        }
    }
}
