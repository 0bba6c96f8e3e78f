//! Reads the sections of debug information, and hides from them the code that the linker dropped.

use std::borrow::Cow;
use std::cell::Cell;

use bytes::Bytes;
use gimli::{EndianSlice, RelocateReader, RunTimeEndian, SectionId};
use object::{Object, ObjectSection};

use crate::import::elf::endian;

pub type Reader<'data> = RelocateReader<EndianSlice<'data, RunTimeEndian>, DroppedCode>;

/// Holds files and inflated sections for as long as readers point into them.
pub type Storage = typed_arena::Arena<Bytes>;

/// Linkers leave the debug information of a function that they dropped at an address near 0, from
/// where it may overlap real code. This turns such an address into the one that DWARF reserves for
/// dropped code.
#[derive(Clone, Copy, Debug)]
pub struct DroppedCode {
    /// The address of the first code that the file has.
    below: u32,
}

thread_local! {
    static IS_READING_UNIT_HEADERS: Cell<bool> = const { Cell::new(false) };
}

/// Runs `read`, which reads the first entries of units. There 0 is a real address: the one from
/// which the unit's ranges count.
pub fn reading_unit_headers<T>(read: impl FnOnce() -> T) -> T {
    IS_READING_UNIT_HEADERS.set(true);
    let result = read();
    IS_READING_UNIT_HEADERS.set(false);
    result
}

impl gimli::Relocate for DroppedCode {
    fn relocate_address(&self, _: usize, address: u64) -> gimli::Result<u64> {
        let is_dropped = address < self.below.into() && !IS_READING_UNIT_HEADERS.get();
        Ok(if is_dropped { u64::MAX } else { address })
    }

    fn relocate_offset(&self, _: usize, offset: usize) -> gimli::Result<usize> {
        Ok(offset)
    }
}

/// The sections of one ELF file.
pub struct Sections<'data> {
    pub file: object::File<'data>,
    storage: &'data Storage,
}

impl<'data> Sections<'data> {
    pub fn new(storage: &'data Storage, bytes: Bytes) -> Option<Self> {
        let bytes: &'data Bytes = storage.alloc(bytes);
        Some(Self { file: object::File::parse(&**bytes).ok()?, storage })
    }

    /// `code_start` is the address of the binary's first code.
    pub fn dwarf(&self, code_start: u64) -> Option<gimli::Dwarf<Reader<'data>>> {
        let read = |id: SectionId| {
            // In lists of ranges, 0 is also a base or the end of a list.
            let states_addresses =
                matches!(id, SectionId::DebugInfo | SectionId::DebugAddr | SectionId::DebugLine);
            let below = if states_addresses { code_start.min(u32::MAX.into()) as u32 } else { 0 };
            Ok::<_, gimli::Error>(self.reader(self.bytes(id, Some(id.name())), below))
        };
        gimli::Dwarf::load(read).ok()
    }

    /// Of a `.dwo` file.
    pub fn split_dwarf(&self) -> Option<gimli::Dwarf<Reader<'data>>> {
        gimli::Dwarf::load(|id| self.split_section(id)).ok()
    }

    /// Of a `.dwp` file.
    pub fn package(&self) -> Option<gimli::DwarfPackage<Reader<'data>>> {
        gimli::DwarfPackage::load(|id| self.split_section(id), self.reader(&[], 0)).ok()
    }

    fn split_section(&self, id: SectionId) -> gimli::Result<Reader<'data>> {
        Ok(self.reader(self.bytes(id, id.dwo_name()), 0))
    }

    fn reader(&self, bytes: &'data [u8], below: u32) -> Reader<'data> {
        Reader::new(EndianSlice::new(bytes, endian(&self.file)), DroppedCode { below })
    }

    fn bytes(&self, id: SectionId, name: Option<&str>) -> &'data [u8] {
        use SectionId::*;
        // These are large, and say nothing of functions or lines. A package's index points into
        // all of its sections, though.
        let is_needed = !matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro)
            || self.file.section_by_name(".debug_cu_index").is_some();
        // With `-fdebug-types-section`, a `.dwo` file has a section of this name for each type.
        let is_named = |section: &object::Section| is_needed && section.name().ok() == name;
        let section = self.file.sections().filter(is_named).last().or_else(|| {
            // This also finds the older form of compressed sections, `.zdebug_info`.
            self.file.section_by_name(name.filter(|_| is_needed)?)
        });
        match section.filter(inflates_plausibly).map(|section| section.uncompressed_data()) {
            Some(Ok(Cow::Borrowed(bytes))) => bytes,
            Some(Ok(Cow::Owned(bytes))) => self.storage.alloc(bytes.into()),
            _ => &[],
        }
    }
}

/// A compressed section states its own size, and `object` allocates that much at once.
fn inflates_plausibly(section: &object::Section) -> bool {
    const BEST_DEFLATE_RATIO: u64 = 1032;
    section
        .compressed_data()
        .is_ok_and(|data| data.uncompressed_size / BEST_DEFLATE_RATIO <= data.data.len() as u64)
}
