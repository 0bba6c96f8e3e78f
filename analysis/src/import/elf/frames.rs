//! The functions, files and lines at an address of a binary.

use std::sync::Arc;

use super::Binary;
use super::demangle::{function_name, without_clone_suffix};
use super::dwarf::{DescribedFunction, DwarfFrame};
use super::symbols::Symbol;
use crate::model::{
    Function, FunctionKind, LibraryId, Location, LocationId, Place, ProfileBuilder,
};

/// The name of the stubs through which calls reach other libraries.
pub const PLT: &str = "[plt]";

/// One of the functions at an address: the one that holds it, or one that is inlined there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SymbolFrame {
    pub name: Arc<str>,
    /// The file that the function is declared in. Its lines may come from several.
    pub function_file: Option<Arc<str>>,
    /// The line that it is declared on, where only that tells it from a namesake. Otherwise 0.
    pub function_line: u32,
    /// Where the address is.
    pub file: Option<Arc<str>>,
    pub line: u32,
}

impl SymbolFrame {
    /// A frame of which only the name is known.
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), function_file: None, function_line: 0, file: None, line: 0 }
    }

    /// The locations of `frames`, which are those at `address`, outermost first.
    pub fn locations(
        frames: &[Self],
        builder: &mut ProfileBuilder,
        library: LibraryId,
        address: u64,
    ) -> Vec<LocationId> {
        let locate = |(depth, frame): (usize, &Self)| {
            let file = frame.function_file.as_ref().map(|path| builder.file(path));
            let named = Function::named(builder.string(&frame.name));
            let function = builder.function(Function {
                library: Some(library),
                file,
                line: frame.function_line,
                ..named
            });
            let place = frame.place(builder, address);
            builder.location(Location { function, place, inlined: depth > 0 })
        };
        frames.iter().enumerate().map(locate).collect()
    }

    fn place(&self, builder: &mut ProfileBuilder, address: u64) -> Place {
        Place { file: self.file.as_ref().map(|path| builder.file(path)), line: self.line, address }
    }
}

impl Binary {
    /// The frames at `address`, outermost first. There are none where no function is known to
    /// cover it.
    pub fn frames(&self, address: u64) -> Vec<SymbolFrame> {
        if self.stubs.iter().any(|stubs| stubs.contains(&address)) {
            return vec![SymbolFrame::named(PLT)];
        }
        if let Some(frames) = self.go.as_ref().and_then(|table| table.frames(address)) {
            return frames;
        }
        let mut described = self.dwarf_frames(address).into_iter();
        let (function, file, line) =
            described.next().map_or((None, None, 0), |it| (it.function, it.file, it.line));
        let symbol = self.symbols.at(address);
        let Some(name) = outer_name(symbol, function.as_ref()) else { return Vec::new() };
        let function_file = function.and_then(|function| function.file).or_else(|| {
            let first = self.dwarf_frames(symbol?.start).into_iter().next();
            first.and_then(|it| it.file).or_else(|| self.symbols.distinguishing_file(symbol?))
        });
        let inlined = described.filter_map(|DwarfFrame { function, file, line }| {
            let DescribedFunction { name, file: declared, .. } = function?;
            let function_file = declared.or(file.clone());
            Some(SymbolFrame { name, function_file, function_line: 0, file, line })
        });
        let outer = SymbolFrame { name, function_file, function_line: 0, file, line };
        std::iter::once(outer).chain(inlined).collect()
    }

    fn dwarf_frames(&self, address: u64) -> Vec<DwarfFrame> {
        let debug_info = self.debug_info.as_ref().filter(|_| address < u64::MAX);
        debug_info.map(|it| it.frames(address, &self.symbols)).unwrap_or_default()
    }

    /// The locations at `address`, outermost first. There is at least one.
    pub(crate) fn locations(
        &self,
        builder: &mut ProfileBuilder,
        library: LibraryId,
        address: u64,
    ) -> Vec<LocationId> {
        let frames = self.frames(address);
        if !frames.is_empty() {
            return SymbolFrame::locations(&frames, builder, library, address);
        }
        let start = self.extent_at(address).map_or(address, |extent| extent.start);
        let function = unnamed_function(builder, library, start);
        let function = builder.function(function);
        let place = Place { address, ..Place::default() };
        vec![builder.location(Location { function, place, inlined: false })]
    }

    /// Where `address` is in the source of the function that holds it, whatever is inlined there.
    pub(crate) fn place(&self, builder: &mut ProfileBuilder, address: u64) -> Place {
        match self.frames(address).first() {
            Some(frame) => frame.place(builder, address),
            None => Place { address, ..Place::default() },
        }
    }
}

/// The name of the function that holds an address. The symbol is what callers know it by, and the
/// debug information decides where the symbol says too little.
fn outer_name(symbol: Option<&Symbol>, described: Option<&DescribedFunction>) -> Option<Arc<str>> {
    let Some(symbol) = symbol else { return Some(described?.name.clone()) };
    let name = without_clone_suffix(&symbol.name);
    let is_described = |function: &&DescribedFunction| {
        // Compilers number the local functions that share a name: `helper.12`.
        let number = name.strip_prefix(&*function.symbol).and_then(|rest| rest.strip_prefix('.'));
        name == &*function.symbol
            || number.is_some_and(|number| number.parse::<u64>().is_ok())
            || symbol.is_one_of_aliases && !symbol.is_global
    };
    Some(
        described
            .filter(is_described)
            .map_or_else(|| function_name(name).into(), |it| it.name.clone()),
    )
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
