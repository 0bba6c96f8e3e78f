//! Gives each function in the debug information a name that tells it from the others.
//!
//! Most have a linkage name, which is their symbol. GCC writes none for a C++ function that only
//! its own file can call, such as a lambda, so that name is put together from the function's
//! scopes and parameters.

use std::cell::RefCell;
use std::sync::Arc;

use gimli::{AttributeValue, UnitOffset};
use rustc_hash::FxHashMap;

use super::entries::{Entry, UnitKey, Units};
use super::sections::Reader;
use crate::import::elf::demangle::{function_name, without_clone_suffix};
use crate::import::elf::symbols::SymbolTable;
use crate::model::base_name;

/// How many scopes and types one name may take, so that a damaged file cannot make it endless.
const STEPS_FOR_A_NAME: u32 = 200;

#[derive(Clone)]
pub(in crate::import::elf) struct DescribedFunction {
    pub name: Arc<str>,
    /// Its linkage name, or else its name without any scope.
    pub symbol: Arc<str>,
    /// The file that it is declared in.
    pub file: Option<Arc<str>>,
}

#[derive(Default)]
pub struct FunctionCache {
    described: RefCell<FxHashMap<(UnitKey, UnitOffset), Option<DescribedFunction>>>,
    /// For each unit without types, how many of its functions have each name.
    name_counts: RefCell<FxHashMap<UnitKey, FxHashMap<String, u32>>>,
    /// For each path, and for each path without its `..` parts, the first spelling of it.
    paths: RefCell<FxHashMap<String, Arc<str>>>,
}

impl FunctionCache {
    /// One spelling for each file, so that a function in `a/../common.h` and in `b/../common.h` is
    /// one function. It keeps its `..`, since that may follow a symbolic link.
    pub fn share_path(&self, path: &str) -> Arc<str> {
        let mut paths = self.paths.borrow_mut();
        paths.get(path).cloned().unwrap_or_else(|| {
            let first = paths.entry(without_dots(path)).or_insert_with(|| path.into()).clone();
            paths.insert(path.into(), first.clone());
            first
        })
    }
}

fn without_dots(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/').filter(|&part| part != ".") {
        if part != ".." || parts.pop_if(|last| !matches!(*last, "" | "..")).is_none() {
            parts.push(part);
        }
    }
    parts.join("/")
}

pub struct Functions<'a, 'data> {
    pub context: &'a addr2line::Context<Reader<'data>>,
    pub units: &'a Units<'data>,
    pub symbols: &'a SymbolTable,
    pub cache: &'a FunctionCache,
}

#[derive(PartialEq)]
enum Language {
    Cpp,
    Rust,
    Other,
}

impl<'a, 'data> Functions<'a, 'data> {
    /// `entry` is a function, or a place where one is inlined.
    pub(in crate::import::elf) fn describe(
        &self,
        entry: Entry<'a, 'data>,
    ) -> Option<DescribedFunction> {
        let origin = self.units.follow(entry, gimli::DW_AT_abstract_origin).unwrap_or(entry);
        let key = (origin.unit_key(), origin.offset);
        if let Some(known) = self.cache.described.borrow().get(&key) {
            return known.clone();
        }
        let entries = self.units.with_origins(entry);
        let described = linkage_name(&entries).or_else(|| short_name(&entries)).map(|symbol| {
            let file = entries.iter().find_map(|&entry| self.units.declaring_file(entry));
            let mut steps = STEPS_FOR_A_NAME;
            let name = self.function_name(&entries, &mut steps);
            DescribedFunction {
                name: name.as_deref().unwrap_or(&symbol).into(),
                symbol: symbol.into(),
                file: file.map(|path| self.cache.share_path(&path)),
            }
        });
        self.cache.described.borrow_mut().insert(key, described.clone());
        described
    }

    /// `entries` are a function's entry and its origins.
    fn function_name(&self, entries: &[Entry<'a, 'data>], steps: &mut u32) -> Option<String> {
        let declaration = *entries.last()?;
        if let Some(symbol) = linkage_name(entries) {
            // glibc calls its own functions by a hidden alias.
            let name = function_name(without_clone_suffix(symbol.trim_start_matches("__GI_")));
            return Some(self.with_numbered_closures(&name, declaration).unwrap_or(name.into()));
        }
        let (name, language) = (short_name(entries)?, language(entries));
        if language == Language::Other {
            return Some(name);
        }
        if let Some(symbol) = self.symbol_of_whole_copy(entries, &name) {
            return Some(function_name(symbol).into());
        }
        let scope = self.units.scope(declaration);
        if scope.is_none() && !self.units.outline(declaration).has_types {
            return Some(self.with_place_if_shared(name, declaration));
        }
        let is_external = || entries.iter().any(|entry| entry.has(gimli::DW_AT_external));
        let is_extern_c = scope.is_none() && is_external() && !name.contains('<');
        let mut name = self.qualified(declaration, &name, steps);
        if language == Language::Cpp && !is_extern_c {
            name += &self.parameters(declaration, steps);
        }
        Some(name)
    }

    /// A function that is inlined in one place and called in another must have one name.
    fn symbol_of_whole_copy(&self, entries: &[Entry<'a, 'data>], name: &str) -> Option<&'a str> {
        let identifier = name.split(['<', ' ']).next()?.trim_start_matches('~');
        entries.iter().find_map(|&entry| {
            let copy = self.units.outline(entry).whole_copies.get(&entry.offset).copied();
            let is_function = entry.tag()? == gimli::DW_TAG_subprogram;
            let own = if is_function { entry.first_address() } else { None };
            let address = own.or_else(|| entry.at(copy?).first_address())?;
            let symbol = self.symbols.at(address).filter(|symbol| symbol.start == address)?;
            // The linker may have folded it into another function with the same code.
            let is_own = !symbol.is_one_of_aliases || symbol.name.contains(identifier);
            is_own.then(|| without_clone_suffix(&symbol.name))
        })
    }

    /// `name` behind the scopes that `entry` is declared in.
    pub(super) fn qualified(&self, entry: Entry<'a, 'data>, name: &str, steps: &mut u32) -> String {
        match self.units.scope(entry).and_then(|scope| self.scope_name(scope, steps)) {
            Some(scope) => format!("{scope}::{name}"),
            None => name.into(),
        }
    }

    /// The qualified name of a namespace, a type or a function.
    pub(super) fn scope_name(&self, entry: Entry<'a, 'data>, steps: &mut u32) -> Option<String> {
        *steps = steps.checked_sub(1)?;
        let entries = self.units.with_origins(entry);
        let name = match entry.tag()? {
            gimli::DW_TAG_subprogram => return self.function_name(&entries, steps),
            gimli::DW_TAG_namespace => {
                short_name(&entries).unwrap_or("(anonymous namespace)".into())
            }
            _ => short_name(&entries).unwrap_or_else(|| unnamed_type(entry)),
        };
        Some(self.qualified(*entries.last()?, &name, steps))
    }

    /// Rust's older symbols call every closure `{{closure}}`. The debug information numbers them.
    fn with_numbered_closures(&self, name: &str, function: Entry<'a, 'data>) -> Option<String> {
        const UNNUMBERED: &str = "{{closure}}";
        let count = Some(name.matches(UNNUMBERED).count()).filter(|&count| count > 0)?;
        let scopes = std::iter::successors(Some(function), |&entry| self.units.scope(entry));
        let names = scopes.filter_map(|scope| scope.string(gimli::DW_AT_name));
        let mut numbered: Vec<String> = names
            .filter(|name| name.starts_with('{') && !name.starts_with("{impl"))
            .filter_map(|name| Some(name[..=name.find('}')?].into()))
            .collect();
        numbered.reverse();
        let replace = |name: String, closure: &String| name.replacen(UNNUMBERED, closure, 1);
        (numbered.len() == count).then(|| numbered.iter().fold(name.into(), replace))
    }

    /// Line tables alone give a function no scope, so only its place tells it from a namesake.
    fn with_place_if_shared(&self, name: String, function: Entry<'a, 'data>) -> String {
        let outline = self.units.outline(function);
        let mut name_counts = self.cache.name_counts.borrow_mut();
        let counts = name_counts.entry(function.unit_key()).or_insert_with(|| {
            let mut counts = FxHashMap::default();
            let functions = outline.functions.iter().map(|&offset| function.at(offset));
            for name in functions.filter_map(|function| function.string(gimli::DW_AT_name)) {
                *counts.entry(name).or_default() += 1;
            }
            counts
        });
        let declared = || {
            Some((self.units.declaring_file(function)?, function.number(gimli::DW_AT_decl_line)?))
        };
        let first_inlined = || {
            let copy = function.at(*outline.inlined_copies.get(&function.offset)?);
            let mut frames =
                self.context.find_frames(copy.first_address()?).skip_all_loads().ok()?;
            let mut frames = std::iter::from_fn(|| frames.next().ok()?);
            let at = frames.find(|frame| frame.dw_die_offset == Some(copy.offset))?.location?;
            Some((at.file?.to_owned(), at.line.unwrap_or(0).into()))
        };
        let is_shared = counts.get(&name).is_some_and(|&count| count > 1);
        match is_shared.then(|| declared().or_else(first_inlined)).flatten() {
            Some((file, line)) => format!("{name} [{}:{line}]", base_name(&file)),
            None => name,
        }
    }
}

/// A lambda's type has no name, so it is called by its line and column.
fn unnamed_type(entry: Entry) -> String {
    let members = entry.children();
    let is_call = |member: &Entry| {
        member.string(gimli::DW_AT_name).is_some_and(|name| name.starts_with("operator()"))
    };
    let kind = if members.iter().any(is_call) { "lambda" } else { "unnamed type" };
    let place = std::iter::once(entry).chain(members).find_map(|entry| {
        Some((entry.number(gimli::DW_AT_decl_line)?, entry.number(gimli::DW_AT_decl_column)))
    });
    match place {
        Some((line, Some(column))) => format!("{{{kind} at {line}:{column}}}"),
        Some((line, None)) => format!("{{{kind} at {line}}}"),
        None => format!("{{{kind} {:#x}}}", entry.offset.0),
    }
}

fn linkage_name(entries: &[Entry]) -> Option<String> {
    entries.iter().find_map(|entry| {
        (entry.string(gimli::DW_AT_linkage_name))
            .or_else(|| entry.string(gimli::DW_AT_MIPS_linkage_name))
    })
}

fn short_name(entries: &[Entry]) -> Option<String> {
    entries.iter().find_map(|entry| entry.string(gimli::DW_AT_name))
}

/// After link-time optimisation, a function's code is in a unit of mixed languages. After `dwz`,
/// its declaration may be in a unit that states none.
fn language(entries: &[Entry]) -> Language {
    let stated = entries.iter().rev().find_map(|it| it.root().attribute(gimli::DW_AT_language));
    match stated {
        Some(AttributeValue::Language(gimli::DW_LANG_Rust)) => Language::Rust,
        Some(AttributeValue::Language(
            gimli::DW_LANG_C_plus_plus
            | gimli::DW_LANG_C_plus_plus_03
            | gimli::DW_LANG_C_plus_plus_11
            | gimli::DW_LANG_C_plus_plus_14
            | gimli::DW_LANG_C_plus_plus_17
            | gimli::DW_LANG_C_plus_plus_20,
        )) => Language::Cpp,
        _ => Language::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_keeps_its_first_spelling() {
        let paths = ["/app/a/../common.h", "/app/b/./../common.h", "/app/common.h", "../common.h"];
        let cache = FunctionCache::default();
        let shared = paths.map(|path| cache.share_path(path).to_string());
        assert_eq!(shared, [paths[0], paths[0], paths[0], paths[3]]);
    }
}
