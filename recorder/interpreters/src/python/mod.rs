//! CPython 3.9 to 3.14.

mod code;
mod frames;
mod layout;
pub mod lines;
pub mod record;
mod threads;

pub use code::KnownCodes;
pub use frames::{Walk, write_stack};
pub use threads::is_waiting_for_gil;

/// The minor versions of Python 3 whose layouts are known.
pub const VERSIONS: core::ops::RangeInclusive<u8> = 9..=14;

/// A CPython in a process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interpreter {
    /// The address of `_PyRuntime`.
    pub runtime: u64,
    pub minor: u8,
}

impl Interpreter {
    /// As one word, which is never 0.
    pub fn pack(self) -> u64 {
        u64::from(self.minor) << 56 | self.runtime
    }

    pub fn unpack(word: u64) -> Option<Self> {
        let (runtime, minor) = (word << 8 >> 8, (word >> 56) as u8);
        VERSIONS.contains(&minor).then_some(Self { runtime, minor })
    }
}

/// The minor version of a Python 3.9 or later, from the value of `Py_Version`. Before 3.11 there is
/// none, and a function that the version added tells it.
pub fn minor_version(
    stated: Option<u64>,
    has_symbol: impl Fn(&core::ffi::CStr) -> bool,
) -> Option<u8> {
    match stated {
        Some(version) => (version >> 24 == 3).then_some((version >> 16) as u8),
        None if has_symbol(c"PyFrame_GetLocals") => None,
        None if has_symbol(c"Py_NewRef") => Some(10),
        None => has_symbol(c"PyFrame_GetCode").then_some(9),
    }
}
