//! The user's own uploads and their delete tokens. Each is a file, so writers need no lock.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::private_folder;
use super::protocol::{self, Receipt};

#[derive(Serialize, Deserialize)]
pub struct Entry {
    /// The URL that it was sent to, ending in a slash.
    pub host: String,
    pub title: String,
    /// In seconds since 1970.
    pub uploaded: u64,
    #[serde(flatten)]
    pub receipt: Receipt,
}

impl Entry {
    pub fn has_expired(&self) -> bool {
        self.receipt.expires.is_some_and(|expires| expires <= protocol::now())
    }

    fn path(&self) -> Result<PathBuf> {
        Ok(folder()?.join(format!("{}.json", self.receipt.id)))
    }
}

pub fn remember(entry: &Entry) -> Result<()> {
    let folder = folder()?;
    let write = || -> Result<()> {
        private_folder::create(&folder)?;
        let file = tempfile::NamedTempFile::new_in(&folder)?;
        serde_json::to_writer(&file, entry)?;
        file.as_file().sync_all()?;
        private_folder::inherit_owner(file.path())?;
        file.persist(entry.path()?)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write to {}", folder.display()))
}

pub fn forget(entry: &Entry) -> Result<()> {
    Ok(fs::remove_file(entry.path()?)?)
}

/// Oldest first.
pub fn entries() -> Result<Vec<Entry>> {
    let folder = folder()?;
    let files = match fs::read_dir(&folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        files => files.with_context(|| format!("cannot read {}", folder.display()))?,
    };
    let mut entries: Vec<Entry> = Vec::new();
    for file in files {
        let path = file?.path();
        if path.extension().is_some_and(|extension| extension == "json") {
            match serde_json::from_slice(&fs::read(&path)?) {
                Ok(entry) => entries.push(entry),
                Err(error) => anstream::eprintln!("Skipping {}: {error}", path.display()),
            }
        }
    }
    entries.sort_by_key(|entry| entry.uploaded);
    Ok(entries)
}

fn folder() -> Result<PathBuf> {
    let state = dirs::state_dir().context("there is no home folder; set XDG_STATE_HOME")?;
    Ok(state.join("stackglass/uploads"))
}
