//! What the caller of [`open`](super::open) chooses and supplies.

use super::OpenError;
use super::file_set::Origin;

/// Start from `OpenOptions::default()` and set the fields that matter.
#[non_exhaustive]
pub struct OpenOptions<'a> {
    /// Keeps Callgrind's `f'2` and `f'caller` as functions of their own.
    pub as_written: bool,
    /// The most bytes to read, counted after decompression. 4 GiB by default.
    pub limit: u64,
    /// The file's name, or empty. It tells what the content cannot: that a list of names and counts
    /// is folded stacks, and which thread a file of a set is of.
    pub name: String,
    /// The file's size, or 0. It spares a format that is held whole the copies of a growing buffer.
    pub size: usize,
    /// Supplies the bytes of an ELF file, for a profile that has addresses and no names.
    pub binaries: Box<BinarySource<'a>>,
    /// Filled by `open`: what `binaries` was asked for and did not have.
    pub missing: Vec<WantedBinary>,
    /// Filled by `open`, for [`FileSet`](super::FileSet).
    pub(super) origin: Origin,
}

type BinarySource<'a> = dyn FnMut(&WantedBinary) -> Option<Vec<u8>> + 'a;

/// An executable or library whose symbols a profile needs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WantedBinary {
    /// As the profile states it, so not to be trusted. Empty where the format names no binary, as
    /// in `gmon.out`: then any binary that the user gave will do.
    pub path: String,
    /// Empty if unknown.
    pub build_id: Vec<u8>,
}

impl Default for OpenOptions<'_> {
    fn default() -> Self {
        Self {
            as_written: false,
            limit: 4 << 30,
            name: String::new(),
            size: 0,
            binaries: Box::new(|_| None),
            missing: vec![],
            origin: Origin::default(),
        }
    }
}

impl OpenOptions<'_> {
    /// Refuses a file of `size` bytes that is past the limit, so that none of it need be read.
    pub fn admit(&self, size: u64) -> Result<(), OpenError> {
        if size > self.limit { Err(OpenError::too_large(self.limit)) } else { Ok(()) }
    }

    /// Asks the caller for a binary, and notes it as missing if there is none.
    pub(crate) fn binary(&mut self, path: &str, build_id: &[u8]) -> Option<Vec<u8>> {
        let wanted = WantedBinary { path: path.into(), build_id: build_id.into() };
        let bytes = (self.binaries)(&wanted);
        if bytes.is_none() {
            self.missing.push(wanted);
        }
        bytes
    }
}
