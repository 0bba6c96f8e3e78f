//! Finds the very build of each file that a recording mapped.

use std::fs::File;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use object::Object;

/// One that the user gave, the one at `path`, or the copy that `perf record` kept in `~/.debug`.
pub fn find(path: &str, build_id: &[u8], given: &[PathBuf]) -> Option<PathBuf> {
    let stated = Path::new(path);
    if build_id.is_empty() {
        let namesake = given.iter().find(|file| file.file_name() == stated.file_name());
        return namesake.cloned().or(Some(stated.into()).filter(|_| stated.is_file()));
    }
    let digits = hex::encode(build_id);
    let name = if path == "[vdso]" { "vdso" } else { "elf" };
    let kept = dirs::home_dir().map(|home| {
        home.join(format!(".debug/.build-id/{}/{}/{name}", &digits[..2], &digits[2..]))
    });
    let mut candidates = given.iter().cloned().chain([stated.into()]).chain(kept);
    candidates.find(|file| has_build_id(file, build_id).unwrap_or(false))
}

fn has_build_id(path: &Path, wanted: &[u8]) -> Option<bool> {
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    // SAFETY: it is only read, and only until this returns.
    let bytes = unsafe { Mmap::map(&file) }.ok()?;
    let id = object::File::parse(&*bytes).ok()?.build_id().ok()??;
    // perf keeps 20 bytes, and its older versions pad a shorter id with zeros.
    let padding = wanted.strip_prefix(&id[..id.len().min(20)])?;
    Some(padding.iter().all(|&byte| byte == 0))
}
