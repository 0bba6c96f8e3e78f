//! The file that a recording is written to. Writing it destroys no other recording.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use stackglass_analysis::glass;
use stackglass_analysis::model::Profile;
use tempfile::NamedTempFile;

use super::say;
use stackglass_host::files::Output;

/// Tells one file at a path from the next.
type Version = (u64, i64, i64);

pub struct ProfileFile {
    pub output: Output,
    /// What was at the path when this recording began, or when it last wrote there.
    known: Option<Version>,
    is_ours: bool,
}

impl ProfileFile {
    /// Fails now if the file could not be written later.
    pub fn new(path: impl AsRef<Path>) -> Result<Self> {
        let output = Output::create(path)?;
        Ok(Self { known: output.file().and_then(version), output, is_ours: false })
    }

    /// Returns the file's name. A file that was there before is kept under another. If another
    /// recorder has written the file meanwhile, that one stays, and this takes the next free name.
    pub fn save(&mut self, profile: &Profile) -> Result<PathBuf> {
        let place = |file, target: &Path| self.place(file, target);
        let placed = self.output.commit_by(|out| glass::write(profile, out), place)?;
        if let Some((path, version)) = placed {
            if Some(&*path) != self.output.file() {
                let (wanted, taken) = (self.output.path().display(), path.display());
                say(&format!("another recording has written {wanted}, so this one is {taken}"));
                self.output = Output::create(path)?;
            }
            (self.known, self.is_ours) = (version, true);
        }
        Ok(self.output.path().into())
    }

    fn place(&self, file: NamedTempFile, target: &Path) -> io::Result<(PathBuf, Option<Version>)> {
        // Recorders that end together take turns. Some file systems have no locks.
        let folder = target.parent().and_then(|folder| File::open(folder).ok());
        let _lock = folder.inspect(lock_soon);
        let path = match version(target) {
            Some(found) if Some(found) == self.known => {
                if !self.is_ours && fs::metadata(target)?.len() > 0 {
                    let older = name_for_older(target);
                    fs::rename(target, &older)?;
                    let name = older.file_name().unwrap_or_default().display();
                    say(&format!("the earlier {} is now {name}", self.output.path().display()));
                }
                file.persist(target)?;
                target.into()
            }
            _ => persist_unused(file, (1..).map(|number| variant(target, number)))?,
        };
        let version = version(&path);
        Ok((path, version))
    }
}

/// Gives the file the first of `paths` that nothing has.
pub fn persist_unused(
    mut file: NamedTempFile,
    paths: impl Iterator<Item = PathBuf>,
) -> io::Result<PathBuf> {
    for path in paths {
        match file.persist_noclobber(&path) {
            Ok(_) => return Ok(path),
            Err(refused) if refused.error.kind() == ErrorKind::AlreadyExists => file = refused.file,
            Err(refused) => return Err(refused.error),
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}

/// Does not wait for long, since another program may keep the folder locked, as `flock .` does.
fn lock_soon(folder: &File) {
    for _ in 0..100 {
        if !matches!(folder.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}

fn version(path: &Path) -> Option<Version> {
    fs::metadata(path).ok().map(|file| (file.ino(), file.mtime(), file.mtime_nsec()))
}

/// `app.glass` itself for 1, and then `app-2.glass` and so on.
fn variant(path: &Path, number: u32) -> PathBuf {
    if number == 1 {
        return path.into();
    }
    let mut name = OsString::from(path.file_stem().unwrap_or_default());
    name.push(format!("-{number}"));
    path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default())
}

/// `.app.old.glass` for `app.glass`, unless that is taken by something other than a profile. With this
/// name, a `.gitignore` that has `*.glass` covers it, and `report *.glass` does not add it in.
fn name_for_older(path: &Path) -> PathBuf {
    let may_go = |path: &PathBuf| {
        let mut start = [0; glass::MAGIC.len()];
        let is_profile = path.is_file()
            && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && &start == glass::MAGIC;
        is_profile || path.symlink_metadata().is_err()
    };
    let mut name = OsString::from(".");
    name.extend([path.file_stem().unwrap_or_default(), ".old".as_ref()]);
    let older =
        path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default());
    (1..).map(|number| variant(&older, number)).find(may_go).unwrap_or(older)
}
