//! Names addresses and finds machine code, from the bytes of an ELF file.

mod code;
mod symbols;
mod words;

use std::borrow::Cow;
use std::rc::Rc;

use object::{Object, ObjectSection, ObjectSegment};

use super::error::quote;
use super::{OpenOptions, WantedBinary};
use crate::model::{
    Function, FunctionKind, LibraryId, Location, LocationId, Place, ProfileBuilder,
};
pub use code::attach_code;
pub(crate) use symbols::Symbol;
pub use symbols::demangle;
pub(crate) use words::Words;

type Reader = gimli::EndianRcSlice<gimli::RunTimeEndian>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BinaryError {
    #[error("it is not an ELF executable or library ({0})")]
    NotElf(String),
    #[error("it is another build than the one that was profiled (its build id differs)")]
    OtherBuild,
}

/// For each address, the names of the functions that are inlined there, outermost first, as the
/// debug information in `bytes` spells them.
pub fn inlined_names(bytes: &[u8], addresses: &[u64]) -> Result<Vec<Vec<String>>, BinaryError> {
    let binary = Binary::parse(bytes)?;
    let names = |&address: &u64| {
        binary.frames(address).into_iter().skip(1).filter_map(|frame| frame.name).collect()
    };
    Ok(addresses.iter().map(names).collect())
}

/// What an ELF file says about its code.
pub(crate) struct Binary {
    build_id: Vec<u8>,
    segments: Vec<Segment>,
    /// In address order, one to an address.
    symbols: Vec<Symbol>,
    /// The extents of functions by the unwind tables, which stripping leaves. In address order.
    extents: Vec<(u64, u64)>,
    dwarf: Option<addr2line::Context<Reader>>,
    /// The form of its addresses.
    pub words: Words,
    is_x86_64: bool,
}

struct Segment {
    address: u64,
    offset: u64,
    size: u64,
}

impl Binary {
    pub fn parse(bytes: &[u8]) -> Result<Self, BinaryError> {
        let file =
            object::File::parse(bytes).map_err(|error| BinaryError::NotElf(error.to_string()))?;
        let segments = file.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            Segment { address: segment.address(), offset, size }
        });
        Ok(Self {
            build_id: file.build_id().ok().flatten().unwrap_or_default().into(),
            segments: segments.collect(),
            symbols: symbols::read(&file),
            extents: symbols::unwound_extents(&file).unwrap_or_default(),
            dwarf: read_dwarf(&file),
            words: Words {
                size: if file.is_64() { 8 } else { 4 },
                little_endian: file.is_little_endian(),
            },
            is_x86_64: file.architecture() == object::Architecture::X86_64,
        })
    }

    fn check_build(&self, build_id: &[u8]) -> Result<(), BinaryError> {
        let fits = build_id.is_empty() || self.build_id.is_empty() || self.build_id == build_id;
        if fits { Ok(()) } else { Err(BinaryError::OtherBuild) }
    }

    /// Where distributions install the debug information that this file lacks.
    fn debug_file(&self) -> Option<String> {
        let (first, rest) = self.build_id.split_first().filter(|_| self.dwarf.is_none())?;
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        Some(format!("/usr/lib/debug/.build-id/{first:02x}/{rest}.debug"))
    }

    /// Takes names and lines from a separate debug file, if it is of the same build.
    fn add_debug_file(&mut self, bytes: &[u8]) {
        if let Ok(debug) = Self::parse(bytes)
            && debug.build_id == self.build_id
        {
            self.dwarf = debug.dwarf;
            if debug.symbols.len() > self.symbols.len() {
                self.symbols = debug.symbols;
            }
        }
    }

    /// The address of the first segment, from which library-relative addresses count.
    pub fn base(&self) -> u64 {
        self.segments.first().map_or(0, |segment| segment.address)
    }

    pub fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    pub fn address_at_offset(&self, offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| {
            let inside = offset.checked_sub(segment.offset).filter(|&at| at < segment.size)?;
            segment.address.checked_add(inside)
        })
    }

    /// Whether the loader could have mapped `length` bytes of code from `offset` in this file.
    pub fn could_map(&self, offset: u64, length: u64) -> bool {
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

    pub fn symbol_at(&self, address: u64) -> Option<&Symbol> {
        let after = self.symbols.partition_point(|symbol| symbol.start <= address);
        self.symbols[..after].last().filter(|symbol| address < symbol.end)
    }

    /// The start and end of the function around `address`, named or not.
    fn extent_at(&self, address: u64) -> Option<(u64, u64)> {
        self.symbol_at(address).map(|symbol| (symbol.start, symbol.end)).or_else(|| {
            let after = self.extents.partition_point(|&(start, _)| start <= address);
            self.extents[..after].last().copied().filter(|&(_, end)| address < end)
        })
    }

    /// The frames at `address`, outermost first: its function, then those inlined there.
    pub fn locations(
        &self,
        builder: &mut ProfileBuilder,
        library: LibraryId,
        address: u64,
    ) -> Vec<LocationId> {
        let mut frames = self.frames(address).into_iter();
        let outer = frames.next().unwrap_or_default();
        let start = self.extent_at(address).map_or(address, |(start, _)| start);
        let symbol = self.symbol_at(address).map(|symbol| symbol.original_name());
        let function = match symbol.or(outer.name.as_deref()) {
            Some(name) => Function {
                library: Some(library),
                file: self.place(builder, start).file,
                ..Function::named(builder.string(&demangle(name)))
            },
            None => unnamed_function(builder, library, start),
        };
        let function = builder.function(function);
        let place = outer.place(builder, address);
        let mut locations = vec![builder.location(Location { function, place, inlined: false })];
        for frame in frames {
            let Some(name) = &frame.name else { continue };
            let place = frame.place(builder, address);
            let name = builder.string(&demangle(name));
            let function =
                Function { library: Some(library), file: place.file, ..Function::named(name) };
            let function = builder.function(function);
            locations.push(builder.location(Location { function, place, inlined: true }));
        }
        locations
    }

    /// Where `address` is in the source of the function that holds it, whatever is inlined there.
    pub fn place(&self, builder: &mut ProfileBuilder, address: u64) -> Place {
        self.frames(address).into_iter().next().unwrap_or_default().place(builder, address)
    }

    /// Outermost first. Damaged debug information gives fewer frames.
    fn frames(&self, address: u64) -> Vec<Frame<'_>> {
        let mut frames = Vec::new();
        if let Some(dwarf) = self.dwarf.as_ref().filter(|_| address < u64::MAX)
            && let Ok(mut found) = dwarf.find_frames(address).skip_all_loads()
        {
            while let Ok(Some(frame)) = found.next() {
                let name =
                    frame.function.and_then(|name| name.raw_name().ok().map(Cow::into_owned));
                let (file, line) = frame.location.map_or((None, None), |at| (at.file, at.line));
                frames.push(Frame { name, file, line: line.unwrap_or(0) });
            }
        }
        frames.reverse();
        frames
    }
}

#[derive(Default)]
struct Frame<'dwarf> {
    name: Option<String>,
    file: Option<&'dwarf str>,
    line: u32,
}

impl Frame<'_> {
    fn place(&self, builder: &mut ProfileBuilder, address: u64) -> Place {
        Place { file: self.file.map(|path| builder.file(path)), line: self.line, address }
    }
}

/// Asks the caller for the file at `path`, and for its separate debug file. If it `is_program`,
/// it may have been renamed, so any executable that the user gave will do. Returns its bytes too.
pub(crate) fn load(
    options: &mut OpenOptions,
    builder: &mut ProfileBuilder,
    wanted: (&str, &[u8]),
    is_program: bool,
) -> Option<(Binary, Vec<u8>)> {
    let (path, build_id) = wanted;
    let mut bytes = options.binary(path, build_id);
    if bytes.is_none() && is_program && !path.is_empty() {
        bytes = (options.binaries)(&WantedBinary::default());
        options.missing.pop_if(|_| bytes.is_some());
    }
    let bytes = bytes?;
    let mut binary = Binary::parse(&bytes)
        .and_then(|binary| binary.check_build(build_id).map(|()| binary))
        .inspect_err(|error| {
            let text = format!("The file given for {} was not used: {error}.", quote(path));
            builder.warn(text, "Give the very file that was profiled.");
        })
        .ok()?;
    let wanted = |path| WantedBinary { path, build_id: Vec::new() };
    if let Some(debug) = binary.debug_file().and_then(|path| (options.binaries)(&wanted(path))) {
        binary.add_debug_file(&debug);
    }
    Some((binary, bytes))
}

/// The frame for an address in a library whose file is not at hand.
pub(crate) fn unnamed(
    builder: &mut ProfileBuilder,
    library: LibraryId,
    address: u64,
) -> LocationId {
    let function = unnamed_function(builder, library, address);
    let function = builder.function(function);
    let place = Place { address, ..Place::default() };
    builder.location(Location { function, place, inlined: false })
}

fn unnamed_function(builder: &mut ProfileBuilder, library: LibraryId, address: u64) -> Function {
    let name = format!("{}+{address:#x}", builder.library_name(library));
    let named = Function::named(builder.string(&name));
    Function { library: Some(library), kind: FunctionKind::Unnamed, ..named }
}

fn read_dwarf(file: &object::File) -> Option<addr2line::Context<Reader>> {
    file.section_by_name(".debug_info")?;
    let dwarf = gimli::Dwarf::load(|id| {
        let section = file.section_by_name(id.name()).filter(|section| inflates_plausibly(section));
        let bytes = section.and_then(|section| section.uncompressed_data().ok());
        Ok::<_, gimli::Error>(Reader::new(Rc::from(&*bytes.unwrap_or_default()), endian(file)))
    });
    addr2line::Context::from_dwarf(dwarf.ok()?).ok()
}

/// A compressed section states its own size, and `object` allocates that much at once.
fn inflates_plausibly(section: &object::Section) -> bool {
    const BEST_DEFLATE_RATIO: u64 = 1032;
    section
        .compressed_data()
        .is_ok_and(|data| data.uncompressed_size / BEST_DEFLATE_RATIO <= data.data.len() as u64)
}

fn endian(file: &object::File) -> gimli::RunTimeEndian {
    if file.is_little_endian() { gimli::RunTimeEndian::Little } else { gimli::RunTimeEndian::Big }
}
