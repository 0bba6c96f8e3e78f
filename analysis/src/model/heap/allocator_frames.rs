//! Ends the stack of an allocation at the code that asked for the memory.

use crate::model::{FunctionId, Profile, StackId, Table};

/// How the file names of the allocators and of the heap profilers' own libraries start.
const LIBRARIES: [&str; 7] = [
    "libjemalloc",
    "libtcmalloc",
    "libmimalloc",
    "libsnmalloc",
    "libtbbmalloc",
    "libheaptrack_",
    "vgpreload_",
];
const FUNCTIONS: [&str; 11] = [
    "malloc",
    "calloc",
    "realloc",
    "reallocarray",
    "memalign",
    "posix_memalign",
    "aligned_alloc",
    "valloc",
    "pvalloc",
    "__libc_reallocarray",
    "__GI___libc_reallocarray",
];
/// How the names of the other entrances to an allocator start.
const ENTRANCES: &[&str] = &[
    "operator new(",
    "operator new[](",
    "__rust_alloc",
    "__rust_realloc",
    "__rdl_",
    "__rustc::__rust_alloc",
    "__rustc::__rust_realloc",
    "__rustc::__rdl_",
    "std::sys::alloc::",
    "<std::alloc::System as ",
    "je_prof_",
    "_rjem_",
    "PyMem_",
    "_PyMem_",
    "PyObject_Malloc",
    "PyObject_Calloc",
    "PyObject_Realloc",
    "_PyObject_Malloc",
    "_PyObject_Calloc",
    "_PyObject_Realloc",
];

pub fn is_allocator_library(name: &str) -> bool {
    LIBRARIES.iter().any(|start| name.starts_with(start))
}

impl Profile {
    /// Moves samples and allocations to the allocator's caller. Otherwise one function would have
    /// the self cost of a whole program.
    pub fn leave_out_allocator_frames(&mut self) {
        let trimmed = without_allocator_frames(self);
        let of_allocations = self.allocations.iter_mut().map(|allocation| &mut allocation.stack);
        for stack in self.samples.stack.iter_mut().chain(of_allocations) {
            *stack = trimmed[*stack];
        }
    }
}

fn without_allocator_frames(profile: &Profile) -> Table<StackId, StackId> {
    let is_allocator = |id: FunctionId| {
        let (name, library) = (profile.name(id), profile.functions[id].library);
        FUNCTIONS.contains(&name)
            || matches!(name, "operator new" | "operator new[]")
            || ENTRANCES.iter().any(|start| name.starts_with(start))
            || library.is_some_and(|library| is_allocator_library(profile.library_name(library)))
    };
    let is_allocator: Table<FunctionId, bool> = profile.functions.ids().map(is_allocator).collect();
    let mut trimmed = Table::<StackId, StackId>::default();
    for (id, stack) in profile.stacks.entries() {
        let caller = stack.caller.filter(|_| is_allocator[profile.leaf(id)]);
        trimmed.push(caller.map_or(id, |caller| trimmed[caller]));
    }
    trimmed
}
