//! Writes a file so that a failure never destroys an earlier one.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use nix::unistd::{AccessFlags, access};
use tempfile::NamedTempFile;

pub struct Output {
    /// As the user gave it.
    name: PathBuf,
    sink: Sink,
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
        let sink = Self::probe(&name).with_context(|| {
            format!("cannot write {}; choose another place with -o", name.display())
        })?;
        Ok(Self { name, sink })
    }

    fn probe(path: &Path) -> Result<Sink> {
        if path == Path::new("-") {
            return Ok(Sink::Stdout);
        }
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(fs::Metadata::is_dir)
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
        temporary_beside(&target)?;
        Ok(Sink::File(target))
    }

    pub fn path(&self) -> &Path {
        &self.name
    }

    /// Writes under a temporary name, then renames.
    pub fn commit(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let fill = |out: &mut dyn Write| {
            let mut out = BufWriter::with_capacity(1 << 16, out);
            write(&mut out)?;
            out.flush()
        };
        let written = match &self.sink {
            Sink::Stdout => fill(&mut io::stdout().lock()),
            Sink::Stream => File::create(&self.name).and_then(|mut stream| fill(&mut stream)),
            Sink::File(target) => temporary_beside(target).and_then(|mut temporary| {
                fill(temporary.as_file_mut())?;
                if let Ok(earlier) = fs::metadata(target) {
                    temporary.as_file().set_permissions(earlier.permissions())?;
                    // Without this, a power cut after the rename could leave neither file.
                    temporary.as_file().sync_data()?;
                }
                temporary.persist(target)?;
                Ok(())
            }),
        };
        written.with_context(|| format!("cannot write {}", self.name.display()))
    }
}

fn temporary_beside(target: &Path) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".stackglass-").permissions(Permissions::from_mode(0o666));
    // The library's message would name the temporary file, which means nothing to the user.
    builder.tempfile_in(target.parent().unwrap_or(target)).map_err(|error| error.kind().into())
}
