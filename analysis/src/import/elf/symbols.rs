//! The functions of an ELF file, by its symbol and unwind tables.

use std::borrow::Cow;

use gimli::UnwindSection;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

pub(crate) struct Symbol {
    pub start: u64,
    pub end: u64,
    /// Mangled.
    pub name: String,
}

impl Symbol {
    /// The name of the function of which the compiler made this a copy or a part.
    pub fn original_name(&self) -> &str {
        const MARKS: [&str; 6] =
            [".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm."];
        let is_mark = |&at: &usize| {
            let mut rests = MARKS.iter().filter_map(|mark| self.name[at..].strip_prefix(mark));
            rests.any(|rest| !rest.starts_with(char::is_alphabetic))
        };
        let end = self.name.match_indices('.').map(|(at, _)| at).find(is_mark);
        &self.name[..end.unwrap_or(self.name.len())]
    }
}

/// Function symbols in address order. Of several names for one address, the most public stays.
pub(super) fn read(file: &object::File) -> Vec<Symbol> {
    let mut found: Vec<_> = (file.symbols().chain(file.dynamic_symbols()))
        .filter(|symbol| symbol.kind() == SymbolKind::Text)
        .filter_map(|symbol| {
            let section = file.section_by_index(symbol.section_index()?).ok()?;
            let name = symbol.name().ok().filter(|name| !name.is_empty())?;
            let name = name.split('@').next().unwrap_or(name);
            let underscores = name.len() - name.trim_start_matches('_').len();
            let rank = (symbol.size() == 0, symbol.is_local(), underscores, name.len());
            let section_end = section.address().saturating_add(section.size());
            Some((symbol.address(), rank, name, symbol.size(), section_end))
        })
        .collect();
    found.sort_unstable();
    found.dedup_by_key(|symbol| symbol.0);
    let next_starts = found.iter().skip(1).map(|symbol| symbol.0).chain([u64::MAX]);
    (found.iter().zip(next_starts))
        .map(|(&(start, _, name, size, section_end), next)| {
            // Hand-written assembly often states no size.
            let end = if size == 0 { section_end } else { start.saturating_add(size) };
            Symbol { start, end: end.min(next), name: name.into() }
        })
        .collect()
}

pub(super) fn unwound_extents(file: &object::File) -> Option<Vec<(u64, u64)>> {
    let section = file.section_by_name(".eh_frame")?;
    let mut table = gimli::EhFrame::new(section.data().ok()?, super::endian(file));
    table.set_address_size(if file.is_64() { 8 } else { 4 });
    let bases = gimli::BaseAddresses::default().set_eh_frame(section.address());
    let (mut entries, mut extents) = (table.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let gimli::CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(gimli::EhFrame::cie_from_offset)
        {
            extents.push((function.initial_address(), function.end_address()));
        }
    }
    extents.sort_unstable();
    Some(extents)
}

/// A Rust or C++ symbol as its language writes it. Any other name is returned as it is.
pub fn demangle(name: &str) -> Cow<'_, str> {
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}").into();
    }
    // Without this test a C function called `f` would be read as the type `float`.
    name.starts_with("_Z").then(|| demangle_cpp(name)).flatten().map_or(name.into(), Cow::Owned)
}

fn demangle_cpp(name: &str) -> Option<String> {
    let (symbol, unread) = cpp_demangle::Symbol::with_tail(name.as_bytes()).ok()?;
    let options = cpp_demangle::DemangleOptions::new().hide_expression_literal_types();
    // The library stops at GCC's form of `enable_if<A<T>::value>`, which comes after the name.
    let options = if unread.is_empty() { options } else { options.no_params().no_return_type() };
    symbol.demangle_with_options(&options).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_of_a_function_keep_its_name() {
        let original =
            |name: &str| Symbol { start: 0, end: 0, name: name.into() }.original_name().to_owned();
        assert_eq!(original("parse.part.0.cold"), "parse");
        assert_eq!(original("parse.cold"), "parse");
        assert_eq!(original("main.coldStart"), "main.coldStart");
    }

    #[test]
    fn only_mangled_names_change() {
        assert_eq!(demangle("f"), "f");
        let swap = "_ZSt4swapIiENSt9enable_ifIXsrSt6__and_IJiEE5valueEvE4typeERT_S5_";
        assert_eq!(demangle(swap), "std::swap<int>");
        assert_eq!(demangle("_ZN5SwarmIdLi3EEclEi"), "Swarm<double, 3>::operator()(int)");
        assert_eq!(demangle("_ZN4shop4load17h0123456789abcdefE"), "shop::load");
    }
}
