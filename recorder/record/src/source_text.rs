//! Puts the text of source files into a profile.

use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use stackglass_analysis::model::{FileId, Profile};
use stackglass_analysis::share::is_source_code;

const LARGEST_SOURCE: u64 = 16 << 20;

/// Which files a profile's paths may lead to.
pub enum Allowed<'a> {
    /// For a profile that was made here: whatever this opens.
    OpenedBy(&'a dyn Fn(FileId, &Path) -> Option<File>),
    /// For anyone's profile, which can name any path: the working folder and these.
    Under(&'a [PathBuf]),
}

/// Reads the files that have no text yet, and returns where each was found. One that was
/// written after `built` is marked as changed.
pub fn attach(profile: &mut Profile, allowed: &Allowed, built: Option<SystemTime>) -> Vec<PathBuf> {
    let mut attached = Vec::new();
    for id in profile.files.ids() {
        let file = &mut profile.files[id];
        let named = Path::new(&profile.strings[file.path]);
        let Some((path, mut opened)) =
            file.text.is_none().then(|| allowed.open(id, named)).flatten()
        else {
            continue;
        };
        let mut bytes = Vec::new();
        let found =
            opened.metadata().ok().filter(|found| (1..=LARGEST_SOURCE).contains(&found.len()));
        let Some(found) = found.filter(|_| opened.read_to_end(&mut bytes).is_ok()) else {
            continue;
        };
        // Code without debug information names its binary as its file.
        if !bytes.contains(&0) {
            file.text = Some(String::from_utf8_lossy(&bytes).into());
            file.changed =
                found.modified().ok().zip(built).is_some_and(|(written, built)| written > built);
            attached.push(path);
        }
    }
    attached
}

impl Allowed<'_> {
    fn open(&self, file: FileId, named: &Path) -> Option<(PathBuf, File)> {
        let folders = match self {
            Self::OpenedBy(open) => return Some((named.into(), open(file, named)?)),
            Self::Under(folders) => folders,
        };
        // The program was built elsewhere, so try ever shorter tails of its path.
        let parts: Vec<_> = named.components().collect();
        let tails = || (0..parts.len()).map(|start| PathBuf::from_iter(&parts[start..]));
        let given =
            folders.iter().find_map(|folder| tails().find_map(|tail| inside(folder, &tail)));
        let path = given.or_else(|| inside(Path::new("."), named))?;
        File::open(&path).ok().map(|file| (path, file))
    }
}

/// The file `path` from `folder`, if it is source code there. Keys and tokens are in hidden files
/// and in configuration.
fn inside(folder: &Path, path: &Path) -> Option<PathBuf> {
    let found = folder.join(path).canonicalize().ok().filter(|found| found.is_file())?;
    let is_hidden = |part: Component| part.as_os_str().as_encoded_bytes().starts_with(b".");
    let rest = found.strip_prefix(folder.canonicalize().ok()?).ok()?;
    (!rest.components().any(is_hidden) && is_source_code(&rest.to_string_lossy())).then_some(found)
}
