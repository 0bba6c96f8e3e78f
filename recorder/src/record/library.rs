//! An ELF file that a profiled process has mapped, held open so that it cannot change under us.

use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSegment};

use super::shared::memory_file;
use super::unwind::Tables;

pub const VDSO: &str = "[vdso]";

pub struct Library {
    pub path: String,
    pub contents: Contents,
}

pub enum Contents {
    Elf(Box<Elf>),
    /// Code that this process generated. Its addresses are the process's own.
    Generated {
        pid: u32,
    },
    /// A file that was gone or replaced before we could open it. Its addresses are file offsets.
    Lost,
}

/// What tells one version of a file from another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stamp(u64, u64, u64, i64, i64);

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self(file.dev(), file.ino(), file.len(), file.mtime(), file.mtime_nsec())
    }
}

pub struct Elf {
    /// The file itself, or a copy in memory.
    pub file: File,
    /// Of the file that the process mapped, and of `file`.
    stamps: (Stamp, Stamp),
    pub build_id: Vec<u8>,
    pub modified: Option<SystemTime>,
    pub entry: u64,
    pub has_debug_info: bool,
    /// The stubs through which calls reach other libraries.
    pub stubs: Vec<Range<u64>>,
    pub tables: Tables,
    /// File offsets, and the address of the first.
    segments: Vec<(Range<u64>, u64)>,
}

impl Elf {
    pub fn open(mut file: File, path: &str) -> Option<Self> {
        /// The user's own programs are copied, since `cp` and some linkers overwrite in place.
        const LARGEST_COPY: u64 = 16 << 20;
        const ALL_COPIES: u64 = 256 << 20;
        static COPIED: AtomicU64 = AtomicU64::new(0);
        let original = file.metadata().ok()?;
        if !is_installed(path)
            && original.len() <= LARGEST_COPY
            && COPIED.fetch_add(original.len(), Relaxed) < ALL_COPIES
            && let Ok(mut copy) = memory_file("stackglass-copy")
            && io::copy(&mut file, &mut copy).is_ok()
        {
            file = copy;
        }
        // SAFETY: it is only read, and only until this returns.
        let bytes = unsafe { Mmap::map(&file) }.ok()?;
        let object = object::File::parse(&*bytes).ok()?;
        let segments = object.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            (offset..offset.saturating_add(size), segment.address())
        });
        let stubs =
            [".plt", ".plt.got", ".plt.sec"].iter().filter_map(|name| object.section_by_name(name));
        Some(Self {
            stamps: (Stamp::of(&original), Stamp::of(&file.metadata().ok()?)),
            build_id: object.build_id().ok().flatten().unwrap_or_default().into(),
            modified: original.modified().ok(),
            entry: object.entry(),
            has_debug_info: object.has_debug_symbols(),
            stubs: stubs.map(|it| it.address()..it.address().saturating_add(it.size())).collect(),
            tables: Tables::read(&object),
            segments: segments.collect(),
            file,
        })
    }

    /// The kernel maps the same vDSO into every process, so ours will do.
    pub fn vdso(length: u64) -> Option<Self> {
        // SAFETY: it only reads the auxiliary vector.
        let address = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) };
        let mut bytes = vec![0; length.min(1 << 20) as usize];
        File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, address).ok()?;
        let mut file = memory_file("stackglass-vdso").ok()?;
        file.write_all(&bytes).ok()?;
        Self::open(file, "/lib")
    }

    /// What to add to a file offset to get the address that the file states. A mapping starts on a
    /// page that it may share with the segment before, so the one that it overlaps most decides.
    pub fn bias(&self, mapped: Range<u64>) -> Option<u64> {
        let overlap =
            |it: &Range<u64>| it.end.min(mapped.end).saturating_sub(it.start.max(mapped.start));
        let (offsets, address) =
            self.segments.iter().max_by_key(|(offsets, _)| overlap(offsets))?;
        Some(address.wrapping_sub(offsets.start))
    }

    pub fn code_at<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let offset = self.segments.iter().find_map(|(offsets, start)| {
            Some(offsets.start.checked_add(address.checked_sub(*start)?)?)
                .filter(|at| offsets.contains(at))
        })?;
        let mut bytes = [0; N];
        self.file.read_at(&mut bytes, offset).ok().map(|_| bytes)
    }

    /// Whether `file` still holds what the process mapped.
    pub fn is_intact(&self) -> bool {
        self.file.metadata().is_ok_and(|now| Stamp::of(&now) == self.stamps.1)
    }

    pub fn is_still_at(&self, path: &str) -> bool {
        std::fs::metadata(path).is_ok_and(|now| Stamp::of(&now) == self.stamps.0)
    }

    /// The whole file, if it is intact.
    pub fn bytes(&self) -> Option<Mmap> {
        // SAFETY: it is only read, and has not changed since the process mapped it.
        self.is_intact().then(|| unsafe { Mmap::map(&self.file) }.ok())?
    }
}

/// Package managers replace a file by renaming, and never overwrite it.
pub fn is_installed(path: &str) -> bool {
    path.starts_with("/usr/") || path.starts_with("/lib")
}

impl Library {
    pub fn elf(&self) -> Option<&Elf> {
        match &self.contents {
            Contents::Elf(elf) => Some(elf),
            _ => None,
        }
    }

    pub fn is_agent(&self) -> bool {
        self.path.starts_with("/memfd:stackglass-agent") || self.path.ends_with("/libstackglass.so")
    }
}
