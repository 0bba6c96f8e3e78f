//! Finds CPython in an executable or a library. Addresses are those that the file states.

use std::ops::Range;

use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashMap;
use stackglass_analysis::model::base_name;
use stackglass_interpreters::python::{Interpreter, VERSIONS, minor_version};

pub struct Binary {
    /// `None` for a version that we cannot read.
    pub python: Option<Interpreter>,
    /// Such as `3.15`, where the file says.
    pub version: Option<String>,
    /// The evaluation loop, and the part of it that the compiler has moved away.
    pub evaluation: Vec<Range<u64>>,
    /// In a free-threaded build, the functions that collect garbage.
    pub collection: Vec<Range<u64>>,
    /// If Python is linked into another program, the stretches of code that are Python's, in order.
    own_code: Option<Vec<Range<u64>>>,
}

impl Binary {
    pub fn find(path: &str, bytes: &[u8]) -> Option<Self> {
        /// Searching more of every program's names would delay the first samples.
        const LARGEST_NAME_TABLE: usize = 8 << 20;
        let file = object::File::parse(bytes).ok()?;
        let mentions_python = |section| {
            let names = file.section_by_name(section).and_then(|it| it.data().ok());
            let names = names.filter(|it| it.len() <= LARGEST_NAME_TABLE).unwrap_or_default();
            memchr::memmem::find(names, b"PyEval_EvalFrameEx\0").is_some()
                || memchr::memmem::find(names, b"_PyEval_EvalFrameDefault\0").is_some()
        };
        if !mentions_python(".dynstr") && !mentions_python(".strtab") {
            return None;
        }
        let defined =
            || file.dynamic_symbols().chain(file.symbols()).filter(|it| it.is_definition());
        let symbols: FxHashMap<_, _> =
            defined().filter_map(|it| Some((it.name_bytes().ok()?, it))).collect();
        let symbol = |name: &str| symbols.get(name.as_bytes());
        symbol("_PyEval_EvalFrameDefault").or_else(|| symbol("PyEval_EvalFrameEx"))?;

        let stated = symbol("Py_Version").and_then(|it| {
            let section = file.section_by_index(it.section_index()?).ok()?;
            Some(u64::from_ne_bytes(section.data_range(it.address(), 8).ok()??.try_into().ok()?))
        });
        let minor = minor_version(stated, |name| symbols.contains_key(name.to_bytes()));
        let python = (symbol("_PyRuntime").zip(minor.filter(|it| VERSIONS.contains(it))))
            .map(|(runtime, minor)| Interpreter { runtime: runtime.address(), minor });
        let code_of = |wanted: &[&str]| {
            // A compiler's copies and parts have endings such as `.cold`.
            let is_wanted =
                |name: &str| name.split('.').next().is_some_and(|it| wanted.contains(&it));
            let found = symbols.values().filter(|it| it.name().is_ok_and(is_wanted));
            found.map(|it| it.address()..it.address().saturating_add(it.size())).collect()
        };
        let is_free_threaded = symbol("_Py_MergeZeroLocalRefcount").is_some();
        let collectors: &[&str] =
            if is_free_threaded { &["gc_collect_main", "_PyGC_Collect"] } else { &[] };
        let functions = defined().filter(|it| it.kind() == SymbolKind::Text && it.is_global());
        let functions =
            functions.map(|it| (it.address(), it.size(), it.name().unwrap_or_default()));
        Some(Self {
            python,
            version: stated.map(|it| format!("{}.{}", it >> 24, it >> 16 & 0xff)),
            evaluation: code_of(&["_PyEval_EvalFrameDefault"]),
            collection: code_of(collectors),
            own_code: (!is_named_as_python(path)).then(|| own_code(functions.collect())),
        })
    }

    /// Whether the code at `address` is the interpreter's.
    pub fn owns(&self, address: u64) -> bool {
        self.own_code.as_ref().is_none_or(|stretches| {
            let after = stretches.partition_point(|it| it.start <= address);
            stretches[..after].last().is_some_and(|it| it.contains(&address))
        })
    }
}

/// Such as `python3.12`, `libpython3.13t.so.1.0` or `platform-python`.
pub fn is_named_as_python(path: &str) -> bool {
    let name = base_name(path);
    let name = ["lib", "platform-"].iter().find_map(|it| name.strip_prefix(it)).unwrap_or(name);
    name.strip_prefix("python")
        .is_some_and(|rest| rest.chars().next().is_none_or(|it| it.is_ascii_digit()))
}

/// Python's global functions are known by their names. A linker keeps a file's functions together,
/// so the others lie between them.
fn own_code(mut functions: Vec<(u64, u64, &str)>) -> Vec<Range<u64>> {
    let is_python =
        |name: &str| name.trim_start_matches('_').starts_with("Py") && !name.starts_with("PyInit_");
    functions.retain(|(.., name)| !name.starts_with("PyInit_"));
    functions.sort_unstable();
    let runs = functions.chunk_by(|a, b| is_python(a.2) == is_python(b.2));
    let stretch = |run: &[(u64, u64, &str)]| {
        let (last, size, _) = run[run.len() - 1];
        run[0].0..last.saturating_add(size)
    };
    runs.filter(|run| is_python(run[0].2)).map(stretch).collect()
}
