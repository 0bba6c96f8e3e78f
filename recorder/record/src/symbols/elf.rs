//! Reads the symbols of an ELF file and of its debug files.

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use memmap2::Mmap;
use stackglass_analysis::import::elf::{Binary, DebugFiles, SymbolFrame, installed_debug_file};

use super::debuginfod;
use crate::rights::Rights;

/// A file's symbols and debug information. They take a while to read, so clones share them.
#[derive(Clone, Default)]
pub struct ElfSymbols(Arc<Mutex<Option<Binary>>>);

impl ElfSymbols {
    /// The frames at each address, outermost first. The file is read unless that is done already.
    /// A process with `rights` mapped it from `path`.
    pub fn look_up(
        &self,
        (bytes, path): (Bytes, &str),
        rights: &Rights,
        addresses: &[u64],
    ) -> Vec<Vec<SymbolFrame>> {
        let mut binary = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let files = &mut FilesOfProcess(rights);
        if binary.is_none() {
            *binary = Binary::open(bytes, Path::new(path), files).ok();
        }
        let Some(binary) = &mut *binary else { return vec![Vec::new(); addresses.len()] };
        let frames_at = |&address: &u64| {
            binary.load_split_units(address, files);
            binary.frames(address)
        };
        addresses.iter().map(frames_at).collect()
    }

    /// Calls `read` with the binary, if a look-up has read it.
    pub fn with_binary<T>(&self, read: impl FnOnce(&Binary) -> T) -> Option<T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).as_ref().map(read)
    }

    /// Unmaps the files. The next look-up reads them again.
    pub fn release(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

/// A binary can name any path, so each is opened as its process could open it.
struct FilesOfProcess<'a>(&'a Rights);

impl DebugFiles for FilesOfProcess<'_> {
    fn read(&mut self, path: &Path) -> Option<Bytes> {
        map_file(&self.0.open(path).ok()?)
    }

    fn fetch(&mut self, build_id: &[u8]) -> Option<Bytes> {
        // For a process in a container, `read` has looked only in there.
        let installed = Rights::default().open(installed_debug_file(build_id)?).ok();
        map_file(&installed.or_else(|| debuginfod::debug_file(build_id))?)
    }
}

/// The contents of a file that nothing is expected to shorten while they are in use.
pub fn map_file(file: &File) -> Option<Bytes> {
    // SAFETY: it is only read. Files that a build may overwrite are mapped only while a profile is
    // assembled.
    unsafe { Mmap::map(file) }.ok().map(Bytes::from_owner)
}
