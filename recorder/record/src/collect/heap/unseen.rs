//! Says which memory heap mode cannot see.

use std::collections::BTreeSet;

use object::{Object, ObjectSection, ObjectSymbol};
use rustc_hash::FxHashSet;
use stackglass_analysis::model::{ProfileBuilder, WarningKind, base_name, is_allocator_library};

use crate::unwind::modules::ModuleTable;

/// Allocators, each with the text that its messages begin with, which stripping leaves.
const ALLOCATORS: [(&str, &str); 3] =
    [("jemalloc", "<jemalloc>: "), ("mimalloc", "mimalloc: "), ("tcmalloc", "tcmalloc: ")];
const REBUILD: &str =
    "Build it with the system's allocator, or load its allocator as a shared library.";

/// A function that a virtual machine exports, whose objects it keeps apart, and what sees those.
const MANAGED_HEAPS: [(&str, &str, &str); 3] = [
    ("JVM_GC", "Java", "A JFR recording has them, and stackglass opens it."),
    ("_ZN2v87Isolate10GetCurrentEv", "JavaScript", "`node --heap-prof` samples them."),
    ("rb_gc_count", "Ruby", "`--mode object` counts them."),
];

/// `programs` are the libraries that were run.
pub fn warn_of_allocators(
    builder: &mut ProfileBuilder,
    modules: &ModuleTable,
    programs: &FxHashSet<u32>,
) {
    for (library, index) in modules.libraries.iter().zip(0..) {
        let name = base_name(&library.path);
        let is_exempt = library.is_agent() || is_allocator_library(name);
        let bytes = library.elf().filter(|_| !is_exempt).and_then(|elf| elf.bytes());
        let Some(Ok(file)) = bytes.as_deref().map(object::File::parse) else { continue };
        let exports = file.dynamic_symbols().filter(ObjectSymbol::is_definition);
        let exports: FxHashSet<&str> = exports.filter_map(|it| it.name().ok()).collect();
        for (_, language, remedy) in MANAGED_HEAPS.iter().filter(|it| exports.contains(it.0)) {
            builder.warn_of(WarningKind::NotRecorded,
                format!("{language} objects lie in a heap of their own, whose pages count only as `mapped`. What they get from malloc is seen."),
                *remedy,
            );
        }
        // The agent sees what Python's own copy of mimalloc serves.
        if programs.contains(&index)
            && !exports.contains("PyMem_SetAllocator")
            && let Some(allocator) = linked_allocator(&file, &exports)
        {
            builder.warn_of(WarningKind::NotRecorded,
                format!("{name} has an allocator linked in ({allocator}). The blocks that it serves cannot be seen, and are in no figure here."),
                REBUILD,
            );
        }
    }
}

fn linked_allocator(file: &object::File, exports: &FxHashSet<&str>) -> Option<&'static str> {
    let constants =
        file.section_by_name(".rodata").and_then(|it| it.data().ok()).unwrap_or_default();
    // A program that only speaks of an allocator, as this one does, has the text once.
    let has_text = |text: &str| memchr::memmem::find_iter(constants, text).nth(1).is_some();
    let known = ALLOCATORS.iter().find(|(_, text)| has_text(text)).map(|(name, _)| *name);
    let is_own_malloc =
        |it: object::Symbol| it.is_definition() && it.name().is_ok_and(|name| name == "malloc");
    let has_malloc = || exports.contains("malloc") || file.symbols().any(is_own_malloc);
    known.or_else(|| has_malloc().then_some("its own malloc"))
}

pub fn warn_of_programs(builder: &mut ProfileBuilder, names: &BTreeSet<&str>) {
    const MOST_NAMES: usize = 5;
    if !names.is_empty() {
        let listed: Vec<&str> = names.iter().take(MOST_NAMES).copied().collect();
        let more = if names.len() > MOST_NAMES { " and others" } else { "" };
        builder.warn_of(WarningKind::NotRecorded,
            format!("The allocators of some processes cannot be seen: {}{more}.", listed.join(", ")),
            "Heap mode cannot enter a program that is linked statically, is written in Go or is in a sandbox.",
        );
    }
}
