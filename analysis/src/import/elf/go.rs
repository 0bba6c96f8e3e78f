//! Go's own table of functions, which its runtime needs and so `-ldflags='-s -w'` leaves in.
//!
//! The layout is that of `pcHeader`, `moduledata`, `_func` and `inlinedCall` in the sources of Go's
//! runtime, for 64-bit little-endian programs of Go 1.18 and later.

use std::ops::Range;

use bytes::Bytes;
use object::{Object, ObjectSection, ObjectSegment};

use super::SymbolFrame;

const MAGIC_OF_GO_1_18: u32 = 0xffff_fff0;
const MAGIC_OF_GO_1_20: u32 = 0xffff_fff1;

/// Which 64-bit word of the table's header holds what. From `NAMES` on they are offsets.
mod header {
    pub const FUNCTION_COUNT: usize = 1;
    pub const NAMES: usize = 4;
    pub const UNIT_FILES: usize = 5;
    pub const FILE_NAMES: usize = 6;
    pub const VALUES: usize = 7;
    pub const FUNCTIONS: usize = 8;
}

/// Which 32-bit word of a function's record holds what.
mod field {
    pub const NAME: usize = 1;
    pub const STACK_DEPTHS: usize = 4;
    pub const FILES: usize = 5;
    pub const LINES: usize = 6;
    pub const TABLE_COUNT: usize = 7;
    pub const UNIT: usize = 8;
}

pub struct GoTable {
    table: Bytes,
    /// The address from which functions' offsets count.
    text: u64,
    /// The data from which the offsets of the trees of inlined calls count.
    function_data: Bytes,
    /// Go 1.20 added a word to a function's record, and changed that of an inlined call.
    is_since_1_20: bool,
}

/// What unwinding needs to know of an address.
pub struct GoFrame {
    /// The bytes between the stack pointer and the return address.
    pub size: u32,
    /// The function is the first of its stack.
    pub is_root: bool,
}

struct Function<'a> {
    addresses: Range<u64>,
    record: &'a [u8],
}

impl GoTable {
    /// `keep` makes a part of `file` outlive it.
    pub fn read(file: &object::File, keep: impl Fn(&[u8]) -> Bytes) -> Option<Self> {
        let (address, table) = find_table(file)?;
        let is_since_1_20 = u32_at(table, 0)? == MAGIC_OF_GO_1_20;
        let module = Module::find(file, address, table)?;
        // The fields between these two are bounds of sections, and Go 1.20 added a pair.
        let (text, function_data) = (22, if is_since_1_20 { 40 } else { 38 });
        let function_data = module.word(function_data).and_then(|at| rest_of_section(file, at));
        Some(Self {
            table: keep(table),
            text: module.word(text)?,
            function_data: function_data.map(&keep).unwrap_or_default(),
            is_since_1_20,
        })
    }

    pub fn extent_at(&self, address: u64) -> Option<Range<u64>> {
        Some(self.function_at(address)?.addresses)
    }

    pub fn frame_at(&self, address: u64) -> Option<GoFrame> {
        const TOP_FRAME: u32 = 1 << 8;
        let function = self.function_at(address)?;
        let depths = u32_at(function.record, field::STACK_DEPTHS)?;
        Some(GoFrame {
            size: self.value(&function, depths, address)?,
            is_root: u32_at(function.record, self.flags_field())? & TOP_FRAME != 0,
        })
    }

    /// The frames at `address`, outermost first.
    pub(super) fn frames(&self, mut address: u64) -> Option<Vec<SymbolFrame>> {
        /// A damaged tree may lead in a circle.
        const DEEPEST: usize = 256;
        let function = self.function_at(address)?;
        let mut frames = Vec::new();
        while frames.len() < DEEPEST
            && let Some((name, call_site)) = self.inlined_call(&function, address)
        {
            frames.push(self.frame(&function, name, address)?);
            address = call_site;
        }
        frames.push(self.frame(&function, u32_at(function.record, field::NAME)?, address)?);
        frames.reverse();
        Some(frames)
    }

    fn frame(&self, function: &Function, name: u32, address: u64) -> Option<SymbolFrame> {
        let value = |field| self.value(function, u32_at(function.record, field)?, address);
        let file = value(field::FILES).and_then(|file| {
            let index = u32_at(function.record, field::UNIT)?.checked_add(file)?;
            self.string(header::FILE_NAMES, u32_at(self.part(header::UNIT_FILES)?, index as usize)?)
        });
        Some(SymbolFrame {
            name: self.string(header::NAMES, name)?,
            function_file: file.clone(),
            function_line: 0,
            file,
            line: value(field::LINES).unwrap_or(0),
        })
    }

    /// The name of the innermost function that is inlined at `address`, and an address whose line
    /// is that of the call.
    fn inlined_call(&self, function: &Function, address: u64) -> Option<(u32, u64)> {
        const INDEX_TABLE: usize = 2;
        const TREE: usize = 3;
        let Function { record, addresses } = function;
        // Offsets of tables follow the flags, and offsets of data follow those.
        let (flags, tables) = (self.flags_field(), u32_at(record, field::TABLE_COUNT)? as usize);
        let data_count = (u32_at(record, flags)? >> 24) as usize;
        if tables <= INDEX_TABLE || data_count <= TREE {
            return None;
        }
        let index = self.value(function, u32_at(record, flags + 1 + INDEX_TABLE)?, address)?;
        let tree = u32_at(record, tables.checked_add(flags + 1 + TREE)?)?;
        let (words, name) = if self.is_since_1_20 { (4, 1) } else { (5, 3) };
        let call = self.function_data.get(tree as usize..)?;
        let call = call.get((index as usize).checked_mul(words * 4)?..)?;
        Some((u32_at(call, name)?, addresses.start.checked_add(u32_at(call, name + 1)?.into())?))
    }

    fn flags_field(&self) -> usize {
        if self.is_since_1_20 { 10 } else { 9 }
    }

    fn function_at(&self, address: u64) -> Option<Function<'_>> {
        let offset = u32::try_from(address.checked_sub(self.text)?).ok()?;
        let functions = self.part(header::FUNCTIONS)?;
        let count = usize::try_from(u64_at(&self.table, header::FUNCTION_COUNT)?).ok()?;
        // Pairs of a function's offset and its record's. The end of the last function follows.
        let index = functions.as_chunks::<8>().0.get(..=count)?;
        let after = index.partition_point(|pair| u32_at(pair, 0) <= Some(offset));
        let (own, next) = (index.get(after.checked_sub(1)?)?, index.get(after)?);
        let start_of = |pair: &[u8; 8]| self.text.checked_add(u32_at(pair, 0)?.into());
        let function = Function {
            addresses: start_of(own)?..start_of(next)?,
            record: functions.get(u32_at(own, 1)? as usize..)?,
        };
        // Padding and C code may lie between two functions. They have no lines.
        self.value(&function, u32_at(function.record, field::LINES)?, address)?;
        Some(function)
    }

    /// The addresses at which the line changes, in the function around `address`.
    pub(super) fn line_starts(&self, address: u64) -> Vec<u64> {
        let Some(function) = self.function_at(address) else { return Vec::new() };
        let lines = u32_at(function.record, field::LINES).and_then(|it| self.rows(&function, it));
        lines.into_iter().flatten().map(|(addresses, _)| addresses.start).collect()
    }

    /// What the table at `offset` says of `address`.
    fn value(&self, function: &Function, offset: u32, address: u64) -> Option<u32> {
        let (_, value) = self.rows(function, offset)?.find(|row| address < row.0.end)?;
        u32::try_from(value).ok()
    }

    /// A table is a list of pairs of variable-length numbers: how the value changes, and for how
    /// many instructions it then holds.
    fn rows(
        &self,
        function: &Function,
        offset: u32,
    ) -> Option<impl Iterator<Item = (Range<u64>, i32)> + use<'_>> {
        const INSTRUCTION_SIZE: usize = 6;
        let table = self.part(header::VALUES)?.get(offset as usize..).filter(|_| offset != 0)?;
        let mut table = gimli::EndianSlice::new(table, gimli::LittleEndian);
        let mut number = move || u32::try_from(gimli::Reader::read_uleb128(&mut table).ok()?).ok();
        let (first, step) = (function.addresses.start, u64::from(self.table[INSTRUCTION_SIZE]));
        let (mut value, mut end) = (-1i32, first);
        Some(std::iter::from_fn(move || {
            let change = number().filter(|&change| change != 0 || end == first)?;
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            let start = end;
            end = end.checked_add(u64::from(number()?) * step)?;
            Some((start..end, value))
        }))
    }

    fn part(&self, word: usize) -> Option<&[u8]> {
        self.table.get(usize::try_from(u64_at(&self.table, word)?).ok()?..)
    }

    fn string(&self, part: usize, offset: u32) -> Option<std::sync::Arc<str>> {
        let bytes = self.part(part)?.get(offset as usize..)?;
        Some(String::from_utf8_lossy(&bytes[..memchr::memchr(0, bytes)?]).into())
    }
}

/// The table's address and bytes. In a position-independent program, the C linker may have merged
/// it into other data.
fn find_table<'data>(file: &object::File<'data>) -> Option<(u64, &'data [u8])> {
    const POINTER_SIZE: u8 = 8;
    let names = [".go.buildinfo", ".note.go.buildid"];
    names.iter().find_map(|name| file.section_by_name(name))?;
    let starts_table = |word: &[u8; 8]| {
        matches!(u32_at(word, 0), Some(MAGIC_OF_GO_1_18 | MAGIC_OF_GO_1_20))
            && matches!(word[4..], [0, 0, 1 | 2 | 4, POINTER_SIZE])
    };
    [".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"].iter().find_map(|name| {
        let section = file.section_by_name(name)?;
        let bytes = section.data().ok()?;
        let offset = 8 * bytes.as_chunks().0.iter().position(starts_table)?;
        Some((section.address().checked_add(offset as u64)?, &bytes[offset..]))
    })
}

/// The runtime's `moduledata`, which says where the code and the trees of inlined calls are.
struct Module<'a, 'data> {
    file: &'a object::File<'data>,
    address: u64,
    /// The pointers that the loader fills in, by address. Some linkers leave them 0 in the file.
    relocated: rustc_hash::FxHashMap<u64, u64>,
}

impl<'a, 'data> Module<'a, 'data> {
    /// It has no symbol. It begins with pointers to the table and to the table's names.
    fn find(file: &'a object::File<'data>, table_address: u64, table: &[u8]) -> Option<Self> {
        let names = table_address.checked_add(u64_at(table, header::NAMES)?)?;
        let relocations = file.dynamic_relocations().into_iter().flatten();
        let relocated = relocations.map(|(at, it)| (at, it.addend() as u64));
        let relocated = relocated.filter(|&(_, pointer)| pointer != 0).collect();
        let mut module = Self { file, address: 0, relocated };
        let by_loader = module.relocated.iter().filter(|(_, to)| **to == table_address);
        let mut candidates: Vec<u64> = by_loader.map(|(&at, _)| at).collect();
        for segment in file.segments().filter(|segment| segment.permissions().writable()) {
            let (bytes, pointer) =
                (segment.data().unwrap_or_default(), table_address.to_le_bytes());
            let offsets = memchr::memmem::find_iter(bytes, &pointer);
            candidates.extend(offsets.map(|at| segment.address().wrapping_add(at as u64)));
        }
        for candidate in candidates {
            module.address = candidate;
            if module.word(1) == Some(names) {
                return Some(module);
            }
        }
        None
    }

    fn word(&self, index: u64) -> Option<u64> {
        let address = self.address.checked_add(8 * index)?;
        let stored = || u64_at(rest_of_section(self.file, address)?, 0);
        self.relocated.get(&address).copied().or_else(stored)
    }
}

fn rest_of_section<'data>(file: &object::File<'data>, address: u64) -> Option<&'data [u8]> {
    file.sections().filter(|section| section.address() != 0).find_map(|section| {
        let offset = usize::try_from(address.checked_sub(section.address())?).ok()?;
        section.data().ok()?.get(offset..).filter(|rest| !rest.is_empty())
    })
}

fn u32_at(words: &[u8], index: usize) -> Option<u32> {
    words.as_chunks().0.get(index).copied().map(u32::from_le_bytes)
}

fn u64_at(words: &[u8], index: usize) -> Option<u64> {
    words.as_chunks().0.get(index).copied().map(u64::from_le_bytes)
}
