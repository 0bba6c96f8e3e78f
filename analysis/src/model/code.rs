//! The program's code: libraries, source files, functions and places in them.

use serde::{Deserialize, Serialize};

use super::{FileId, FunctionId, LibraryId, StrId};

/// The library of every [`FunctionKind::Kernel`] function that has no module of its own.
pub const KERNEL: &str = "[kernel]";
/// The leaf of a sample whose thread was ready to run and had no core.
pub const WAITING_FOR_A_CORE: &str = "[waiting for a core]";
/// The leaf of a sample whose thread was ready to run and was held by the recorder's tracer.
pub const STOPPED_BY_RECORDER: &str = "[stopped by the recorder]";
/// The root of a stack that could not be followed to its thread's entry point.
pub const CUT_STACK: &str = "[cut stack]";
/// The wait of a thread whose process was stopped by a signal, or frozen.
pub const STOPPED: &str = "[stopped]";
/// An interpreter's own sleep, whichever system call it is made of.
pub const SLEEP: &str = "[sleep]";
/// The wait of a Python thread that another keeps from running.
pub const WAITING_FOR_THE_GIL: &str = "[waiting for the GIL]";
/// The leaf of a sample in which an interpreter collects garbage.
pub const GARBAGE_COLLECTION: &str = "[garbage collection]";
/// The whole stack of an I/O call for which none was recorded.
pub const NO_STACK: &str = "[no stack]";

/// An executable, a shared library, or a package of scripts.
#[derive(Clone, Debug, PartialEq)]
pub struct Library {
    pub path: StrId,
    /// Empty if unknown.
    pub build_id: Vec<u8>,
    /// The machine code of the functions that have a cost, in address order.
    pub code: Vec<CodeBlock>,
    /// The processor that `code` is for. It says nothing while `code` is empty.
    pub architecture: Architecture,
}

/// A kind of processor, by its number in an ELF header (`e_machine`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Architecture(pub u16);

impl Architecture {
    pub const X86_64: Self = Self(object::elf::EM_X86_64.0);
}

/// One function's machine code, at the address that its ELF file states.
#[derive(Clone, Debug, PartialEq)]
pub struct CodeBlock {
    pub address: u64,
    pub bytes: Vec<u8>,
    /// Where the source position changes, in address order. Empty without debug information.
    pub lines: Vec<Place>,
}

/// Two functions are the same one if all their fields are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    /// Demangled.
    pub name: StrId,
    pub library: Option<LibraryId>,
    pub file: Option<FileId>,
    /// Where it is defined, or 0. Formats with many functions of one name need it.
    pub line: u32,
    pub kind: FunctionKind,
}

impl Function {
    pub fn named(name: StrId) -> Self {
        Self { name, library: None, file: None, line: 0, kind: FunctionKind::Code }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FunctionKind {
    Code,
    /// Code with no symbol, named like `libfoo.so+0x1234`.
    Unnamed,
    /// Part of a language's runtime (Ruby's C methods, V8's `(program)`), or a marker such as
    /// [`CUT_STACK`].
    Runtime,
    /// Kernel code. The recorder has one such leaf, named [`KERNEL`].
    Kernel,
    Gc,
    /// The leaf of a blocked thread. The profile has a [`Wait`](super::Wait) for it.
    Wait,
    /// The leaf named [`WAITING_FOR_A_CORE`] or [`STOPPED_BY_RECORDER`].
    Runnable,
}

/// A position in the source and in the machine code. A line or address of 0 is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub file: Option<FileId>,
    pub line: u32,
    /// As the library's ELF file states it. In a caller, any address inside the call instruction.
    pub address: u64,
}

/// A frame of a stack. An inlined function has a frame of its own, at its caller's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub function: FunctionId,
    pub place: Place,
    /// The compiler inlined this function into the calling frame.
    pub inlined: bool,
}

impl Location {
    /// Somewhere in `function`.
    pub fn of(function: FunctionId) -> Self {
        Self { function, place: Place::default(), inlined: false }
    }
}
