//! The recorder's side of the shared memory, and the file from which the agent is loaded.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, Release};

use anyhow::Result;
use memmap2::{MmapOptions, MmapRaw};
use nix::sys::resource::{Resource, getrlimit};
use stackglass_ring::image::{self, Image};
use stackglass_ring::{MAX_SLOTS, PROTOCOL, RING_BYTES, Ring, ring_offset, state};

use super::slot_table::{self, SlotTable};
use crate::memory_file::memory_file;
use crate::procfs::Status;

pub struct RingFile {
    file: File,
    agent: File,
    table: SlotTable,
    rings: Vec<OnceLock<Option<MmapRaw>>>,
}

impl RingFile {
    pub fn create(library: &[u8], period: u64, settings: u32) -> Result<Self> {
        // The file is sparse, yet its length counts against `ulimit -f`.
        let limit = getrlimit(Resource::RLIMIT_FSIZE)?.0 as usize;
        let capacity = (limit.saturating_sub(ring_offset(0)) / RING_BYTES).min(MAX_SLOTS);
        let (file, mut agent) =
            (memory_file(slot_table::FILE_NAME)?, memory_file("stackglass-agent")?);
        if capacity > 0 {
            file.set_len(ring_offset(capacity) as u64)?;
            agent.write_all(library)?;
        }
        let table = SlotTable::map(&file, std::process::id())?;
        let rings = (0..capacity).map(|_| OnceLock::new()).collect();
        let shared = Self { file, agent, table, rings };

        let header = shared.header();
        header.period.store(period, Relaxed);
        header.settings.store(settings, Relaxed);
        header.capacity.store(capacity as u32, Relaxed);
        header.recorder_pid.store(std::process::id(), Relaxed);
        let capabilities = Status::of(std::process::id()).map(|status| status.bits("CapPrm"));
        header.capabilities.store(capabilities.unwrap_or(0), Relaxed);
        header.agent_descriptor.store(shared.agent.as_raw_fd() as u32, Relaxed);
        header.agent_inode.store(shared.agent.metadata()?.ino(), Relaxed);
        if let Image::Dynamic(loader) = image::inspect(c"/proc/self/exe")
            && capacity > 1
        {
            header.loader_inode.store(loader.inode, Relaxed);
            header.agent_glibc.store(glibc_of_agent(library).unwrap_or(0), Relaxed);
        }
        header.protocol.store(PROTOCOL, Release);
        Ok(shared)
    }

    /// Moves what the ring of slot `number` holds to `out`.
    pub fn read(&self, number: usize, out: &mut Vec<u8>) {
        out.clear();
        let slot = self.slot(number);
        if slot.head.load(Relaxed) == slot.tail.load(Relaxed) {
            return;
        }
        let map = || {
            MmapOptions::new()
                .offset(ring_offset(number) as u64)
                .len(RING_BYTES)
                .map_raw(&self.file)
                .ok()
        };
        if let Some(bytes) = self.rings.get(number).and_then(|ring| ring.get_or_init(map).as_ref())
        {
            // SAFETY: that is the slot's ring, and it lives as long as `self`.
            let ring = unsafe { Ring::new(slot, bytes.as_mut_ptr()) };
            out.resize(ring.unread(), 0);
            ring.read(out);
        }
    }

    /// Part of the memory of slot `number`, for a slot that holds no ring.
    pub fn copy(&self, number: usize, offset: usize, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let read = self.file.read_exact_at(&mut bytes, (ring_offset(number) + offset) as u64);
        read.map_or(Vec::new(), |()| bytes)
    }

    /// Hands a slot whose writer is gone to the next one.
    pub fn free(&self, number: usize) {
        let slot = self.slot(number);
        for word in [
            &slot.head,
            &slot.tail,
            &slot.origin,
            &slot.period,
            &slot.huge_frame[0][0],
            &slot.python,
        ] {
            word.store(0, Relaxed);
        }
        for word in [
            &slot.pid,
            &slot.tid,
            &slot.answered,
            &slot.epoch,
            &slot.lost,
            &slot.timer,
            &slot.muted,
            &slot.beat_was_refused,
            &slot.beat_holds,
            &slot.visits,
        ] {
            word.store(0, Relaxed);
        }
        slot.state.store(state::FREE, Release);
    }

    pub fn ring_path(&self) -> String {
        path_of(&self.file)
    }

    pub fn agent_path(&self) -> String {
        path_of(&self.agent)
    }
}

impl std::ops::Deref for RingFile {
    type Target = SlotTable;

    fn deref(&self) -> &SlotTable {
        &self.table
    }
}

/// A path to an open file that this user's other processes can follow too.
pub fn path_of(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

/// The N of the newest glibc 2.N whose symbols the agent uses.
fn glibc_of_agent(library: &[u8]) -> Option<u32> {
    use object::{Object, ObjectSection};
    let names = object::File::parse(library).ok()?.section_by_name(".dynstr")?.data().ok()?;
    let versions = names.split(|&byte| byte == 0).filter_map(|name| name.strip_prefix(b"GLIBC_2."));
    versions.filter_map(|it| str::from_utf8(it).ok()?.split('.').next()?.parse().ok()).max()
}
