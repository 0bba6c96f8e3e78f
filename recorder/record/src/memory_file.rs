//! Files that exist only in memory.

use std::fs::File;

use anyhow::{Context, Result};
use nix::sys::memfd::{MFdFlags, memfd_create};

pub fn memory_file(name: &str) -> Result<File> {
    Ok(memfd_create(name, MFdFlags::MFD_CLOEXEC).context("could not create shared memory")?.into())
}
