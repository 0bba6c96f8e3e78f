//! An ELF file that a profiled process has mapped, held open so that it cannot change under us.

use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use bytes::Bytes;
use object::{Object, ObjectSegment};
use stackglass_analysis::import::elf::stubs;
use stackglass_analysis::model::base_name;

use super::Tables;
use super::address_space::Mapping;
use crate::memory_file::memory_file;
use crate::rights::Rights;
use crate::runtimes::library_kind::LibraryKind;
use crate::symbols::{ElfSymbols, JitSymbols, map_file};

pub const VDSO: &str = "[vdso]";

pub struct Library {
    pub path: String,
    pub contents: Contents,
    /// Those of the first process that had it mapped and was still running when we looked.
    pub rights: Option<Rights>,
    /// Filled by [`LibraryKind::of`].
    pub kind: OnceLock<LibraryKind>,
}

pub enum Contents {
    Elf(Box<Elf>),
    /// Code that this process generated. Its addresses are the process's own.
    Generated(Box<JitSymbols>),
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
    stamp: Stamp,
    pub build_id: Vec<u8>,
    pub modified: Option<SystemTime>,
    pub entry: u64,
    /// The stubs through which calls reach other libraries.
    pub stubs: Vec<Range<u64>>,
    pub tables: Tables,
    pub symbols: ElfSymbols,
    segments: Vec<Segment>,
}

struct Segment {
    offsets: Range<u64>,
    /// Of its first byte, as the file states it.
    address: u64,
    is_code: bool,
}

impl Segment {
    /// What to add to an address in `mapping` to get the file's, if it maps this segment.
    fn bias(&self, mapping: &Mapping) -> u64 {
        let of_offsets = self.address.wrapping_sub(self.offsets.start);
        of_offsets.wrapping_add(mapping.offset).wrapping_sub(mapping.addresses.start)
    }

    fn overlap(&self, mapping: &Mapping) -> u64 {
        let end = mapping.offset.saturating_add(mapping.addresses.end - mapping.addresses.start);
        self.offsets.end.min(end).saturating_sub(self.offsets.start.max(mapping.offset))
    }
}

impl Elf {
    pub fn open(mut file: File, path: &str) -> Option<Self> {
        /// The user's own programs are copied, since `cp` and some linkers overwrite in place.
        const LARGEST_COPY: u64 = 16 << 20;
        const ALL_COPIES: u64 = 256 << 20;
        static COPIED: AtomicU64 = AtomicU64::new(0);
        let (original, mut magic) = (file.metadata().ok()?, [0; 4]);
        file.read_exact_at(&mut magic, 0).ok().filter(|()| magic == object::elf::ELFMAG)?;
        if !is_installed(path)
            && original.len() <= LARGEST_COPY
            && COPIED.fetch_add(original.len(), Relaxed) < ALL_COPIES
            && let Ok(mut copy) = memory_file("stackglass-copy")
            && io::copy(&mut file, &mut copy).is_ok()
        {
            file = copy;
        }
        let bytes = map_file(&file)?;
        let object = object::File::parse(&*bytes).ok()?;
        let segments = object.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            Segment {
                offsets: offset..offset.saturating_add(size),
                address: segment.address(),
                is_code: segment.permissions().executable(),
            }
        });
        Some(Self {
            stamp: Stamp::of(&file.metadata().ok()?),
            build_id: object.build_id().ok().flatten().unwrap_or_default().into(),
            modified: original.modified().ok(),
            entry: object.entry(),
            stubs: stubs(&object),
            tables: Tables::read(&object),
            symbols: ElfSymbols::default(),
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

    /// What to add to an address in a mapping of code to get the address that the file states.
    /// Segments may share a page of the file, so the code that it overlaps most decides.
    pub fn bias(&self, mapping: &Mapping) -> Option<u64> {
        let fit = |it: &&Segment| (it.is_code && it.overlap(mapping) > 0, it.overlap(mapping));
        Some(self.segments.iter().max_by_key(fit)?.bias(mapping))
    }

    /// The same for any mapping of the file: one for each segment that it may be of.
    pub fn possible_biases(&self, mapping: &Mapping) -> impl Iterator<Item = u64> {
        self.segments.iter().filter(|it| it.overlap(mapping) > 0).map(|it| it.bias(mapping))
    }

    /// The addresses of its code, as the file states them.
    pub fn code_segments(&self) -> impl Iterator<Item = Range<u64>> {
        let code = self.segments.iter().filter(|segment| segment.is_code);
        code.map(|it| it.address..it.address.saturating_add(it.offsets.end - it.offsets.start))
    }

    pub fn code_at<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let offset =
            self.segments.iter().find_map(|Segment { offsets, address: start, .. }| {
                Some(offsets.start.checked_add(address.checked_sub(*start)?)?)
                    .filter(|at| offsets.contains(at))
            })?;
        let mut bytes = [0; N];
        self.file.read_at(&mut bytes, offset).ok().map(|_| bytes)
    }

    /// Whether `file` still holds what the process mapped.
    pub fn is_intact(&self) -> bool {
        self.file.metadata().is_ok_and(|now| Stamp::of(&now) == self.stamp)
    }

    /// The whole file, if it is intact.
    pub fn bytes(&self) -> Option<Bytes> {
        self.is_intact().then(|| map_file(&self.file))?
    }
}

/// Package managers replace a file by renaming, and never overwrite it.
pub fn is_installed(path: &str) -> bool {
    path.starts_with("/usr/") || path.starts_with("/lib")
}

impl Library {
    /// With these, the files that its contents name are to be opened.
    pub fn rights(&self) -> Rights {
        self.rights.clone().unwrap_or_else(Rights::of_nobody)
    }

    pub fn elf(&self) -> Option<&Elf> {
        match &self.contents {
            Contents::Elf(elf) => Some(elf),
            _ => None,
        }
    }

    /// Whether it is a part of the C library, its loader, or the vDSO.
    pub fn is_of_the_c_library(&self) -> bool {
        const NAMES: [&str; 7] = ["libc", "libm", "libpthread", "libdl", "librt", "ld", VDSO];
        let stem = base_name(&self.path).split(['.', '-']).next();
        stem.is_some_and(|stem| NAMES.contains(&stem))
    }

    pub fn is_agent(&self) -> bool {
        self.path.starts_with("/memfd:stackglass-agent") || self.path.ends_with("/libstackglass.so")
    }
}
