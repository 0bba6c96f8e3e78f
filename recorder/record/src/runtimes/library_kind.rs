//! Finds the interpreter in an executable or a library.

use super::{python, ruby};
use crate::unwind::address_space::AddressSpace;
use crate::unwind::library::Library;
use crate::unwind::modules::ModuleTable;

/// What a file is to the interpreters. Addresses are those that the file states.
pub enum LibraryKind {
    Python(python::binary::Binary),
    /// The executable of a Python that has its interpreter in a library.
    PythonLauncher,
    Ruby(ruby::outside::binary::Binary),
    /// A part of the C library.
    System,
    Other,
}

impl LibraryKind {
    /// The file is read when this is first asked.
    pub fn of(library: &Library) -> &Self {
        library.kind.get_or_init(|| {
            let bytes = library.elf().and_then(|elf| elf.bytes());
            match bytes.and_then(|bytes| Self::of_interpreter(&library.path, &bytes)) {
                Some(interpreter) => interpreter,
                None if python::binary::is_named_as_python(&library.path) => Self::PythonLauncher,
                None if library.is_of_the_c_library() => Self::System,
                None => Self::Other,
            }
        })
    }

    /// Those that `space` has been seen to run, each with what to add to an address to get the file's.
    pub fn all_in<'a>(
        space: &AddressSpace,
        modules: &'a ModuleTable,
    ) -> impl Iterator<Item = (&'a Self, u64)> {
        space.biases().map(|(library, bias)| (Self::of(&modules.libraries[library as usize]), bias))
    }

    /// `None` if the file holds no interpreter.
    pub fn of_interpreter(path: &str, bytes: &[u8]) -> Option<Self> {
        let ruby = ruby::outside::binary::Binary::find(bytes).map(Self::Ruby);
        ruby.or_else(|| python::binary::Binary::find(path, bytes).map(Self::Python))
    }
}
