//! From an address to its names: in an ELF file, in generated code, or in the kernel.
//!
//! `stackglass_analysis::import::elf` reads symbol tables, DWARF and Go's table. This module finds
//! the files for it.

pub mod advice;
pub mod debuginfod;
mod elf;
mod jit;
mod kernel;

pub use elf::{ElfSymbols, map_file};
pub use jit::{JitSymbols, NameHistory, UNKNOWN_TIME, path_of_script};
pub use kernel::KernelSymbols;
