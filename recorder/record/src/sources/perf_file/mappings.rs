//! Follows what the processes of a recording mapped, from perf's records of each change.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::event::{Event, EventSink, Sampler, SpaceId};
use crate::procfs;
use crate::unwind::address_space::{Mapping, MemoryMap};
use crate::unwind::library::VDSO;

/// Code that a process mapped.
#[derive(Clone)]
pub struct Mapped {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub path: String,
    /// Where that build is now.
    pub file: Option<PathBuf>,
    /// That of the file at `path`, in a recording that is under way.
    pub inode: Option<u64>,
}

#[derive(Default)]
pub struct Mappings {
    images: FxHashMap<u32, Image>,
    /// The recorded path of each file that is read from elsewhere.
    pub moved: FxHashMap<String, String>,
}

#[derive(Default)]
struct Image {
    /// By address, and apart. A child shares its parent's until either maps something.
    mapped: Arc<BTreeMap<u64, Mapped>>,
    /// The collector has this map.
    is_sent: bool,
}

impl Mappings {
    pub fn map(&mut self, pid: u32, new: Mapped) {
        let image = self.images.entry(pid).or_default();
        image.is_sent = false;
        let mapped = Arc::make_mut(&mut image.mapped);
        let Range { start, end } = new.addresses;
        let covered = mapped.range(..end).rev().take_while(|(_, old)| old.addresses.end > start);
        for old in covered.map(|(_, old)| old.clone()).collect::<Vec<_>>() {
            let Range { start: old_start, end: old_end } = old.addresses;
            mapped.remove(&old_start);
            if old_end > end {
                let offset = old.offset.wrapping_add(end - old_start);
                mapped.insert(end, Mapped { addresses: end..old_end, offset, ..old.clone() });
            }
            if old_start < start {
                mapped.insert(old_start, Mapped { addresses: old_start..start, ..old });
            }
        }
        if let Some(file) = new.file.as_ref().filter(|file| **file != *new.path) {
            self.moved.insert(file.to_string_lossy().into(), new.path.clone());
        }
        mapped.insert(start, new);
    }

    pub fn exec(&mut self, pid: u32) {
        self.images.remove(&pid);
    }

    pub fn fork(&mut self, parent: u32, child: u32) {
        let mapped = self.images.get(&parent).map(|image| image.mapped.clone()).unwrap_or_default();
        self.images.insert(child, Image { mapped, is_sent: false });
    }

    /// Brings the collector's map of a process up to date. Most changes are never sampled, so it is
    /// sent only when a stack needs it.
    pub fn space(&mut self, pid: u32, sink: &mut dyn EventSink) -> SpaceId {
        let (image, space) =
            (self.images.entry(pid).or_default(), SpaceId { pid, sampler: Sampler::Perf });
        if !std::mem::replace(&mut image.is_sent, true) {
            let map = MemoryMap::new(image.mapped.values().map(Mapped::to_mapping).collect(), 0);
            sink.take(Event::Mapped { space, epoch: 0, map });
        }
        space
    }
}

impl Mapped {
    /// The code that a running process has mapped.
    pub fn of_running(pid: u32) -> Vec<Self> {
        // A thread that has exited has no map, though its process goes on.
        let read = |tid| procfs::maps(pid, tid);
        let text = procfs::threads(pid).into_iter().filter_map(read).find(|text| !text.is_empty());
        let mapped = |Mapping { addresses, offset, inode, path, .. }| Self {
            addresses,
            offset,
            path,
            file: None,
            inode: Some(inode),
        };
        Mapping::parse_code(&text.unwrap_or_default()).into_iter().map(mapped).collect()
    }

    /// No file has the inode that is given for a lost one.
    pub fn to_mapping(&self) -> Mapping {
        let is_file = self.path.starts_with('/') && !self.path.starts_with("//");
        let (path, inode) =
            match self.file.as_ref().and_then(|file| Some((file, file.metadata().ok()?))) {
                Some((file, facts)) => (file.to_string_lossy(), facts.ino()),
                // The vDSO of another kernel has other functions than ours.
                None if self.path == VDSO && self.inode.is_none() => {
                    ("linux-vdso.so.1".into(), u64::MAX)
                }
                None => (
                    self.path.as_str().into(),
                    self.inode.unwrap_or(if is_file { u64::MAX } else { 0 }),
                ),
            };
        let path = path.strip_suffix(" (deleted)").unwrap_or(&path);
        Mapping::of_code(self.addresses.clone(), self.offset, inode, path.into())
    }
}
