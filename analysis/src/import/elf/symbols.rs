//! The functions of an ELF file, by its symbol and unwind tables.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use gimli::UnwindSection;
use object::{Object, ObjectSection, ObjectSymbol, SectionFlags, SymbolKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::demangle::without_clone_suffix;

pub(crate) struct Symbol {
    pub start: u64,
    /// For a symbol that states no size, the furthest that it can reach.
    end: u64,
    /// Mangled.
    pub name: Box<str>,
    has_size: bool,
    /// It is from `.symtab`, which lists every function, and not only from `.dynsym`.
    is_from_full_table: bool,
    pub(super) is_global: bool,
    /// Other names share its address.
    pub(super) is_one_of_aliases: bool,
    /// The source file of a local symbol, without its folder.
    file: Option<Arc<str>>,
    /// The index of the symbol that this one lies inside.
    enclosing: Option<usize>,
}

pub(super) struct SymbolTable {
    /// In address order, one to an address.
    pub symbols: Vec<Symbol>,
    /// The file that holds the code.
    image: Bytes,
    /// The extents of functions by the unwind tables, which stripping leaves. In address order.
    unwound: OnceCell<Vec<Range<u64>>>,
    /// The names that local functions of several source files have.
    shared_names: OnceCell<FxHashSet<Box<str>>>,
}

impl SymbolTable {
    /// `files` are the file in `image` and those that hold its debug information.
    pub fn read(image: Bytes, files: &[&object::File]) -> Self {
        let mut found = Vec::new();
        for file in files {
            collect(file, file.symbols(), true, &mut found);
            collect(file, file.dynamic_symbols(), false, &mut found);
        }
        found.sort_unstable_by_key(|candidate| candidate.start);
        let mut symbols: Vec<Symbol> = Vec::new();
        let mut open: Vec<usize> = Vec::new();
        for aliases in found.chunk_by(|a, b| a.start == b.start) {
            let Some(best) = aliases.iter().min_by_key(|alias| alias.rank()) else { continue };
            if let Some(last) = symbols.last_mut().filter(|last| !last.has_size) {
                last.end = last.end.min(best.start);
            }
            while open.pop_if(|index| symbols[*index].end <= best.start).is_some() {}
            // A label inside a function does not start another.
            if best.size == 0 && !best.is_function && !open.is_empty() {
                continue;
            }
            let enclosing = open.last().copied();
            let furthest = enclosing.map_or(best.section_end, |index| symbols[index].end);
            open.push(symbols.len());
            symbols.push(Symbol {
                start: best.start,
                end: if best.size == 0 { furthest } else { best.start.saturating_add(best.size) },
                name: best.name.into(),
                has_size: best.size != 0,
                is_from_full_table: aliases.iter().any(|alias| alias.is_from_full_table),
                is_global: !best.is_local,
                is_one_of_aliases: aliases.iter().any(|alias| alias.name != best.name),
                file: best.file.clone(),
                enclosing,
            });
        }
        Self { symbols, image, unwound: OnceCell::new(), shared_names: OnceCell::new() }
    }

    pub fn is_full(&self) -> bool {
        self.symbols.iter().any(|symbol| symbol.is_from_full_table)
    }

    /// The innermost symbol that covers `address`.
    pub fn at(&self, address: u64) -> Option<&Symbol> {
        /// Real symbols nest once or twice. A damaged table must not make each lookup slow.
        const DEEPEST: usize = 16;
        let last = self.symbols.partition_point(|symbol| symbol.start <= address).checked_sub(1);
        let outwards = std::iter::successors(last, |&index| self.symbols[index].enclosing);
        let mut symbols = outwards.take(DEEPEST).map(|index| &self.symbols[index]);
        symbols.find(|symbol| address < self.end_of(symbol))
    }

    /// Assembly often states no size. Then the unwind tables show where the function ends, or
    /// where another begins.
    fn end_of(&self, symbol: &Symbol) -> u64 {
        if symbol.has_size {
            return symbol.end;
        }
        let unwound = self.unwound();
        let next = unwound.get(unwound.partition_point(|extent| extent.end <= symbol.start));
        symbol.end.min(match next {
            Some(own) if own.start <= symbol.start => own.end,
            // Any number of functions without a symbol may follow.
            _ if !symbol.is_from_full_table => symbol.start.saturating_add(1),
            Some(next) => next.start,
            None => u64::MAX,
        })
    }

    /// The function around `address`, named or not.
    pub fn extent_at(&self, address: u64) -> Option<Range<u64>> {
        self.at(address).map(|symbol| symbol.start..self.end_of(symbol)).or_else(|| {
            let unwound = self.unwound();
            let after = unwound.partition_point(|extent| extent.start <= address);
            unwound[..after].last().filter(|extent| address < extent.end).cloned()
        })
    }

    /// The source file of `symbol`, if only that tells it from another function.
    pub fn distinguishing_file(&self, symbol: &Symbol) -> Option<Arc<str>> {
        let file = symbol.file.as_ref()?;
        let shared_names = self.shared_names.get_or_init(|| {
            let (mut files, mut shared) = (FxHashMap::default(), FxHashSet::default());
            for symbol in &self.symbols {
                let name = without_clone_suffix(&symbol.name);
                if let Some(file) = &symbol.file
                    && *files.entry(name).or_insert(file) != file
                {
                    shared.insert(name.into());
                }
            }
            shared
        });
        shared_names.contains(without_clone_suffix(&symbol.name)).then(|| file.clone())
    }

    fn unwound(&self) -> &[Range<u64>] {
        self.unwound.get_or_init(|| unwound_extents(&self.image).unwrap_or_default())
    }
}

struct Candidate<'data> {
    start: u64,
    size: u64,
    section_end: u64,
    name: &'data str,
    file: Option<Arc<str>>,
    is_function: bool,
    is_local: bool,
    is_weak: bool,
    is_from_full_table: bool,
}

impl Candidate<'_> {
    /// Of the names for one address, the least is the one that programs call it by: `malloc`, not
    /// `__GI___libc_malloc`.
    fn rank(&self) -> impl Ord {
        let name = self.name;
        let underscores = name.len() - name.trim_start_matches('_').len();
        // glibc keeps this name for `free`, for old programs.
        let is_obsolete = name == "cfree";
        let kind = (self.size == 0, !self.is_function, self.is_local);
        (kind, underscores, is_obsolete, self.is_weak, name.len(), name)
    }
}

fn collect<'data>(
    file: &object::File<'data>,
    table: impl Iterator<Item = impl ObjectSymbol<'data>>,
    is_from_full_table: bool,
    found: &mut Vec<Candidate<'data>>,
) {
    let code: FxHashMap<_, _> = (file.sections().filter(is_code))
        .map(|section| (section.index(), super::addresses_of(&section)))
        .collect();
    let mut source_file = None;
    for symbol in table {
        let kind = symbol.kind();
        // The local symbols of each source file follow a symbol with that file's name.
        if kind == SymbolKind::File {
            source_file = symbol.name().ok().filter(|name| !name.is_empty()).map(Arc::from);
        }
        let Some(section) = symbol.section_index().and_then(|index| code.get(&index)) else {
            continue;
        };
        let name = symbol.name().unwrap_or_default();
        let name = name.split_once('@').map_or(name, |(unversioned, _)| unversioned);
        let is_function = kind == SymbolKind::Text;
        // Assembly need not give a symbol a type. `$x` and `.L1` are the assembler's own marks.
        let is_label = kind == SymbolKind::Unknown && !name.starts_with(['$', '.']);
        if (is_function || is_label) && !name.is_empty() && section.contains(&symbol.address()) {
            found.push(Candidate {
                start: symbol.address(),
                size: symbol.size(),
                section_end: section.end,
                name,
                file: source_file.clone().filter(|_| symbol.is_local()),
                is_function,
                is_local: symbol.is_local(),
                is_weak: symbol.is_weak(),
                is_from_full_table,
            });
        }
    }
}

/// A separate debug file keeps the flags of the sections whose contents it leaves out.
pub(super) fn is_code(section: &object::Section) -> bool {
    let executable = object::elf::SHF_EXECINSTR;
    matches!(section.flags(), SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(executable))
}

fn unwound_extents(image: &[u8]) -> Option<Vec<Range<u64>>> {
    let file = object::File::parse(image).ok()?;
    let section = file.section_by_name(".eh_frame")?;
    let mut table = gimli::EhFrame::new(section.data().ok()?, super::endian(&file));
    table.set_address_size(if file.is_64() { 8 } else { 4 });
    let bases = gimli::BaseAddresses::default().set_eh_frame(section.address());
    let (mut entries, mut extents) = (table.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let gimli::CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(gimli::EhFrame::cie_from_offset)
            // The linker leaves the entries of functions that it dropped at 0.
            && function.initial_address() != 0
        {
            extents.push(function.initial_address()..function.end_address());
        }
    }
    extents.sort_unstable_by_key(|extent| extent.start);
    Some(extents)
}
