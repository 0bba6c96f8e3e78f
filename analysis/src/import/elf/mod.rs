//! Names addresses and finds machine code, from the bytes of an ELF file. The recorder and the
//! importers both name their addresses here.

mod code;
mod debug_files;
mod demangle;
mod dwarf;
mod frames;
mod go;
mod load;
mod symbols;
mod variables;
mod words;

use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use object::{Object, ObjectSection, ObjectSegment};

pub use code::attach_code;
pub use debug_files::{DebugFiles, NoDebugFiles, installed_debug_file};
pub use demangle::demangle;
use dwarf::DebugInfo;
pub(crate) use frames::unnamed;
pub use frames::{PLT, SymbolFrame};
pub use go::{GoFrame, GoTable};
pub(crate) use load::load;
pub(crate) use symbols::Symbol;
use symbols::SymbolTable;
pub(crate) use words::Words;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BinaryError {
    #[error("it is not an ELF executable or library ({0})")]
    NotElf(String),
    #[error("it is another build than the one that was profiled (its build id differs)")]
    OtherBuild,
}

/// What an ELF file and its debug files say about its code. Addresses are as the file states them.
pub struct Binary {
    bytes: Bytes,
    /// Its separate debug file.
    separate: Option<Bytes>,
    build_id: Vec<u8>,
    segments: Vec<Segment>,
    stubs: Vec<Range<u64>>,
    symbols: SymbolTable,
    debug_info: Option<DebugInfo>,
    go: Option<GoTable>,
    /// The form of its addresses.
    pub(crate) words: Words,
    is_x86_64: bool,
}

struct Segment {
    address: u64,
    offset: u64,
    size: u64,
}

impl Binary {
    /// Reads a binary without its debug files.
    pub fn parse(bytes: impl Into<Bytes>) -> Result<Self, BinaryError> {
        Self::open(bytes.into(), Path::new(""), &mut NoDebugFiles)
    }

    /// Reads the binary that is or was at `path`, and asks `files` for what it lacks.
    pub fn open(
        bytes: Bytes,
        path: &Path,
        files: &mut dyn DebugFiles,
    ) -> Result<Self, BinaryError> {
        let file =
            object::File::parse(&*bytes).map_err(|error| BinaryError::NotElf(error.to_string()))?;
        let segments = file.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            Segment { address: segment.address(), offset, size }
        });
        let has_own_dwarf = debug_files::has_dwarf(&file);
        let separate = if has_own_dwarf { None } else { debug_files::separate(&file, path, files) };
        let embedded = if separate.is_some() { None } else { debug_files::embedded(&file) };
        let other = separate.as_ref().map(|(bytes, _)| &**bytes).or(embedded.as_deref());
        let other = other.and_then(|bytes| object::File::parse(bytes).ok());
        let with_dwarf = match &separate {
            Some((bytes, path)) if other.as_ref().is_some_and(debug_files::has_dwarf) => {
                Some((bytes.clone(), &**path))
            }
            _ => has_own_dwarf.then(|| (bytes.clone(), path)),
        };
        let code = file.sections().filter(symbols::is_code);
        let code_start = code.map(|section| section.address()).min().unwrap_or(0);
        let with_symbols: Vec<_> = std::iter::once(&file).chain(&other).collect();
        Ok(Self {
            build_id: debug_files::build_id(&file).into(),
            segments: segments.collect(),
            stubs: stubs(&file),
            symbols: SymbolTable::read(bytes.clone(), &with_symbols),
            debug_info: with_dwarf.and_then(|it| DebugInfo::read(it, path, code_start, files)),
            go: GoTable::read(&file, |part| bytes.slice_ref(part)),
            words: Words {
                size: if file.is_64() { 8 } else { 4 },
                little_endian: file.is_little_endian(),
            },
            is_x86_64: file.architecture() == object::Architecture::X86_64,
            bytes: bytes.clone(),
            separate: separate.as_ref().map(|(bytes, _)| bytes.clone()),
        })
    }

    /// Reads the `.dwo` or `.dwp` file for the code at `address`, if it has one. This must come
    /// before the first call of [`frames`](Self::frames) for that code.
    pub fn load_split_units(&mut self, address: u64, files: &mut dyn DebugFiles) {
        if let Some(debug_info) = self.debug_info.as_mut().filter(|_| address < u64::MAX) {
            debug_info.load_split_units(address, files);
        }
    }

    /// The first `.dwo` file that was needed and not found.
    pub fn missing_split_file(&self) -> Option<PathBuf> {
        self.debug_info.as_ref()?.missing_split_file()
    }

    /// Whether it names no more than the functions that it exports.
    pub fn is_stripped(&self) -> bool {
        !self.symbols.is_full() && !self.has_debug_info()
    }

    /// Whether it has the lines of any code.
    pub fn has_debug_info(&self) -> bool {
        self.debug_info.is_some() || self.go.is_some()
    }

    /// Compilers name themselves in a section that stripping leaves.
    pub fn is_built_by_rustc(&self) -> bool {
        let file = object::File::parse(&*self.bytes).ok();
        let comment = file.and_then(|file| file.section_by_name(".comment")?.data().ok());
        memchr::memmem::find(comment.unwrap_or_default(), b"rustc version").is_some()
    }

    pub(crate) fn build_id(&self) -> &[u8] {
        &self.build_id
    }

    fn check_build(&self, build_id: &[u8]) -> Result<(), BinaryError> {
        let fits = build_id.is_empty() || self.build_id.is_empty() || self.build_id == build_id;
        if fits { Ok(()) } else { Err(BinaryError::OtherBuild) }
    }

    /// The address of the first segment, from which library-relative addresses count.
    pub(crate) fn base(&self) -> u64 {
        self.segments.first().map_or(0, |segment| segment.address)
    }

    pub(crate) fn symbols(&self) -> &[Symbol] {
        &self.symbols.symbols
    }

    pub(crate) fn address_at_offset(&self, offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| {
            let inside = offset.checked_sub(segment.offset).filter(|&at| at < segment.size)?;
            segment.address.checked_add(inside)
        })
    }

    /// Whether the loader could have mapped `length` bytes of code from `offset` in this file.
    pub(crate) fn could_map(&self, offset: u64, length: u64) -> bool {
        const LARGEST_PAGE: u64 = 64 << 10;
        self.segments.iter().any(|segment| {
            let (start, end) = (segment.offset, segment.offset.saturating_add(segment.size));
            let is_in_pages = |page: u64| {
                offset >= start - start % page
                    && offset.saturating_add(length).saturating_sub(page) < end
            };
            is_in_pages(4096) || !self.is_x86_64 && is_in_pages(LARGEST_PAGE)
        })
    }

    fn offset_of_address(&self, address: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| {
            let inside = address.checked_sub(segment.address).filter(|&at| at < segment.size)?;
            segment.offset.checked_add(inside)
        })
    }

    pub(crate) fn symbol_at(&self, address: u64) -> Option<&Symbol> {
        self.symbols.at(address)
    }

    /// The function around `address`, named or not.
    fn extent_at(&self, address: u64) -> Option<Range<u64>> {
        self.symbols.extent_at(address).or_else(|| self.go.as_ref()?.extent_at(address))
    }
}

/// The stubs through which calls reach other libraries.
pub fn stubs(file: &object::File) -> Vec<Range<u64>> {
    let names = [".plt", ".plt.got", ".plt.sec", ".iplt"];
    names.iter().filter_map(|name| Some(addresses_of(&file.section_by_name(name)?))).collect()
}

fn addresses_of(section: &object::Section) -> Range<u64> {
    section.address()..section.address().saturating_add(section.size())
}

fn endian(file: &object::File) -> gimli::RunTimeEndian {
    if file.is_little_endian() { gimli::RunTimeEndian::Little } else { gimli::RunTimeEndian::Big }
}
