//! Writes a file so that a failure never destroys an earlier one, and only its owner can read it.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::{AccessFlags, access, geteuid};
use tempfile::NamedTempFile;

pub struct Output {
    /// As the user gave it.
    name: PathBuf,
    sink: Sink,
    mode: u32,
}

enum Sink {
    Stdout,
    /// A device or a pipe, which a rename would replace.
    Stream,
    File(PathBuf),
}

impl Output {
    /// Fails now if the file could not be written later. It leaves nothing in the folder
    /// meanwhile, where a recorded program could see it. `-` is standard output.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().to_owned();
        let sink =
            Self::probe(&name).with_context(|| format!("cannot write {}", name.display()))?;
        Ok(Self { name, sink, mode: 0o600 })
    }

    /// For a file that holds nothing of a profile: the umask decides who may read it.
    pub fn public(self) -> Self {
        Self { mode: 0o666, ..self }
    }

    fn probe(path: &Path) -> Result<Sink> {
        if path == Path::new("-") {
            return Ok(Sink::Stdout);
        }
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(Metadata::is_dir)
            || path.as_os_str().as_encoded_bytes().ends_with(b"/")
        {
            bail!("it is a folder");
        }
        let target = match existing {
            None => std::path::absolute(path)?,
            Some(existing) => {
                access(path, AccessFlags::W_OK).map_err(io::Error::from)?;
                if !existing.is_file() {
                    return Ok(Sink::Stream);
                }
                path.canonicalize()?
            }
        };
        ensure!(target.parent().is_none_or(Path::exists), "its folder does not exist");
        temporary_beside(&target, 0o600)?;
        Ok(Sink::File(target))
    }

    pub fn path(&self) -> &Path {
        &self.name
    }

    /// Where its name leads, unless that is a device or a pipe.
    pub fn file(&self) -> Option<&Path> {
        match &self.sink {
            Sink::File(target) => Some(target),
            Sink::Stdout | Sink::Stream => None,
        }
    }

    /// Fails if writing would replace one of `inputs`, under whatever name. `what` says what they are.
    pub fn spare(&self, inputs: impl IntoIterator<Item: AsRef<Path>>, what: &str) -> Result<()> {
        let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        let Some(output) = self.file().and_then(identity) else { return Ok(()) };
        ensure!(
            inputs.into_iter().all(|input| identity(input.as_ref()) != Some(output)),
            "{} is {what}, and would be replaced; choose another file with -o",
            self.name.display()
        );
        Ok(())
    }

    /// Writes under a temporary name, then renames.
    pub fn commit(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let replace = |file: NamedTempFile, target: &Path| Ok(file.persist(target)?);
        self.commit_by(write, replace).map(drop)
    }

    /// Like [`commit`](Self::commit), but `place` gives the finished file its name. It is not called
    /// for a device or a pipe.
    pub fn commit_by<T>(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
        place: impl FnOnce(NamedTempFile, &Path) -> io::Result<T>,
    ) -> Result<Option<T>> {
        let fill = |out: &mut dyn Write| {
            let mut out = BufWriter::with_capacity(1 << 16, out);
            write(&mut out)?;
            out.flush()
        };
        let written = match &self.sink {
            Sink::Stdout => fill(&mut io::stdout().lock()).map(|()| None),
            Sink::Stream => {
                File::create(&self.name).and_then(|mut stream| fill(&mut stream)).map(|()| None)
            }
            Sink::File(target) => temporary_beside(target, self.mode).and_then(|mut temporary| {
                fill(temporary.as_file_mut())?;
                if self.mode & 0o077 == 0 {
                    give_to_caller(temporary.as_file());
                }
                if target.exists() {
                    // Without this, a power cut after the rename could leave neither file.
                    temporary.as_file().sync_data()?;
                }
                place(temporary, target).map(Some)
            }),
        };
        written.with_context(|| format!("cannot write {}", self.name.display()))
    }
}

/// Under sudo, makes the user who called it the file's owner. Some file systems have no owners.
pub fn give_to_caller(file: &File) {
    if let Some((user, group)) = sudo_caller() {
        let _ = fchown(file, Some(user), group);
    }
}

/// The user who called sudo and their group, if this process is root by that way.
pub fn sudo_caller() -> Option<(u32, Option<u32>)> {
    let id = |name| std::env::var(name).ok()?.parse().ok();
    Some((id("SUDO_UID").filter(|_| geteuid().is_root())?, id("SUDO_GID")))
}

fn temporary_beside(target: &Path, mode: u32) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".stackglass-").permissions(Permissions::from_mode(mode));
    // The library's message would name the temporary file, which means nothing to the user.
    builder.tempfile_in(target.parent().unwrap_or(target)).map_err(|error| error.kind().into())
}
