//! Cargo runs several programs for `test` and `bench`. Each is recorded into a folder, and the
//! recordings are then added up.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use stackglass_analysis::glass;
use stackglass_analysis::model::Profile;
use tempfile::TempDir;

use stackglass_host::files::Output;

pub struct Parts(TempDir);

impl Parts {
    pub fn new() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("stackglass-").tempdir();
        folder.map(Self).context("cannot make a temporary folder; set TMPDIR to one that works")
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    /// `None` if no program was recorded. The sum is named after the costliest.
    pub fn add_up(self) -> Result<Option<Profile>> {
        // Ctrl-C ends Cargo at once, while a recorder is still writing.
        let folder = File::open(self.folder())?;
        folder.lock()?;
        let mut parts = Vec::new();
        for entry in fs::read_dir(self.folder())? {
            let path = entry?.path();
            if path.extension() == Some("glass".as_ref()) {
                parts.push(glass::read(BufReader::new(File::open(path)?))?);
            }
        }
        parts.sort_by_cached_key(|part| Reverse(total(part) as u64));
        let Some(project) = common_project(&parts) else { return Ok(None) };
        let mut sum = Profile::merge(parts)?;
        sum.meta.title = without_hash(&sum.meta.title).into();
        sum.meta.project = project;
        Ok(Some(sum))
    }
}

fn total(profile: &Profile) -> f64 {
    let costs = profile.edges.as_ref().map_or(&profile.samples.costs, |edges| &edges.own_costs);
    costs.columns[profile.meta.default_metric].iter().sum()
}

/// Each member of a workspace runs its tests in its own folder. `None` without parts.
fn common_project(parts: &[Profile]) -> Option<String> {
    let projects = || parts.iter().map(|part| Path::new(&part.meta.project));
    let mut folders = projects().next()?.ancestors().filter(|folder| folder.parent().is_some());
    let common = folders.find(|folder| projects().all(|project| project.starts_with(folder)));
    Some(common.map(|folder| folder.to_string_lossy().into()).unwrap_or_default())
}

/// Cargo calls a test's program `NAME-HASH`.
fn without_hash(name: &str) -> &str {
    let is_hash = |text: &str| text.len() == 16 && text.bytes().all(|c| c.is_ascii_hexdigit());
    name.rsplit_once('-').filter(|(_, hash)| is_hash(hash)).map_or(name, |(name, _)| name)
}

/// One recorder's place in the folder.
pub struct Part {
    folder: PathBuf,
    /// Held until the recording is written.
    _lock: File,
}

impl Part {
    pub fn new(folder: PathBuf) -> Result<Self> {
        let lock = File::open(&folder)?;
        lock.lock_shared()?;
        Ok(Self { folder, _lock: lock })
    }

    pub fn save(self, profile: &Profile) -> Result<()> {
        // Process ids come round again in a long run.
        let name = format!("{:016x}.glass", rand::random::<u64>());
        Output::create(self.folder.join(name))?.commit(|out| glass::write(profile, out))
    }
}

/// rustdoc builds these in a temporary folder and without line tables, and they may be thousands.
pub fn is_doc_test(command: &[OsString]) -> bool {
    let folders = command.first().into_iter().flat_map(|program| Path::new(program).iter());
    folders.into_iter().any(|folder| folder.as_encoded_bytes().starts_with(b"rustdoctest"))
}
