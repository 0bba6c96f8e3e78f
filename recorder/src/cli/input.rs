//! The flags that say which profiles to read, and the reading.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use stackglass_analysis::glass;
use stackglass_analysis::import::{self, FileSet, OpenOptions, WantedBinary};
use stackglass_analysis::model::{Part, Profile};
use stackglass_analysis::query::Query;

use super::query::QueryArgs;
use stackglass_host::{client, link};
use stackglass_record::perf_file;
use stackglass_record::source_text::{self, Allowed};

/// A file this large takes long enough to deserve a progress bar.
const LARGE_FILE: u64 = 32 << 20;

#[derive(clap::Args)]
pub struct InputArgs {
    /// Profiles in any supported format, share URLs, or - for standard input; several are added up
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub reading: ReadingArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Reading")]
pub struct ReadingArgs {
    /// An executable or library of the profiled program, for names and disassembly
    #[arg(long, value_name = "PATH")]
    pub binary: Vec<PathBuf>,
    /// A folder to find source files in, beside the working folder
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
    /// Keep Callgrind's f'2 and f'caller as functions of their own
    #[arg(long)]
    as_written: bool,
}

impl InputArgs {
    pub fn load(&self) -> Result<Profile> {
        if let (Some(url), [before, ..]) = (self.link(), &self.baselines()[..]) {
            let after = url.split('#').next().unwrap_or(url);
            let [before, after] = [before, after].map(crate::sharing::upload::quoted);
            let note = format!(
                "This link compares two profiles, and only After is read. To compare them: \
                 stackglass diff {before} {after}"
            );
            anstream::eprintln!("stackglass: {}", stackglass_analysis::words::plain(&note));
        }
        self.reading.load(&self.files)
    }

    /// The profile and, if it is given by a link to a comparison, Before.
    pub fn load_with_baseline(&self) -> Result<(Profile, Option<Profile>)> {
        let baselines = self.baselines();
        // A link does not get to send this computer to another server.
        let is_beside = |it: &String| self.link().is_some_and(|url| link::have_one_origin(url, it));
        if baselines.is_empty() || !baselines.iter().all(is_beside) {
            return Ok((self.load()?, None));
        }
        let baselines: Vec<PathBuf> = baselines.into_iter().map(PathBuf::from).collect();
        Ok((self.reading.load(&self.files)?, Some(self.reading.load(&baselines)?)))
    }

    /// The first input, if it is a URL.
    pub fn link(&self) -> Option<&str> {
        self.files.first()?.to_str().filter(|url| client::is_url(url))
    }

    fn baselines(&self) -> Vec<String> {
        self.link().map(link::baselines_of).unwrap_or_default()
    }

    /// The flags' query or, without any, the query of a share URL.
    pub fn query(&self, flags: &QueryArgs, profile: &Arc<Profile>) -> Result<Query> {
        let query = flags.query(std::slice::from_ref(profile))?;
        self.link().filter(|_| query == Query::default()).map_or(Ok(query), link::query_of)
    }
}

impl ReadingArgs {
    /// The files added up, with the source that is found for them.
    pub fn load(&self, files: &[PathBuf]) -> Result<Profile> {
        for path in &self.binary {
            ensure!(
                read_binary(path).is_some(),
                "--binary {} is not a readable ELF file; give the executable or library itself",
                path.display()
            );
        }
        for path in &self.source_dir {
            ensure!(
                path.is_dir(),
                "--source-dir {} is not a folder; give the top folder of the sources",
                path.display()
            );
        }
        let mut set = FileSet::default();
        for path in files {
            self.open(path, &mut set).with_context(|| path.display().to_string())?;
        }
        let mut profile = set.merge()?;
        let lacks_source = profile.files.iter().all(|file| file.text.is_none());
        self.attach_code(&mut profile)?;
        let written = files
            .iter()
            .filter_map(|path| fs::metadata(path).and_then(|file| file.modified()).ok());
        let attached =
            source_text::attach(&mut profile, &Allowed::Under(&self.source_dir), written.max());
        // A `.glass` file may have lost its source on purpose without saying so. What is found
        // unasked is then for this computer only.
        let is_unasked = !attached.is_empty() && self.source_dir.is_empty();
        if lacks_source && is_unasked && files.iter().any(|path| is_glass(path)) {
            profile.meta.withheld.insert(Part::Source);
        }
        Ok(profile)
    }

    fn open(&self, path: &Path, set: &mut FileSet) -> Result<()> {
        let mut options = OpenOptions::default();
        options.as_written = self.as_written;
        options.name = path.display().to_string();
        options.binaries = Box::new(|wanted| self.find_binary(wanted, path));
        let source: Box<dyn Read> = match path.to_str() {
            Some("-") => Box::new(io::stdin()),
            Some(url) if client::is_url(url) => Box::new(client::fetch(url)?),
            _ => {
                ensure!(!path.is_dir(), "it is a folder; name the profiles in it");
                let file = File::open(path)
                    .map_err(|error| anyhow!("{error}; check its path and permissions"))?;
                let size = file.metadata()?.len();
                options.admit(size)?;
                Box::new(progress(size).wrap_read(file))
            }
        };
        let mut input = BufReader::with_capacity(1 << 18, source);
        if perf_file::recognises(input.fill_buf()?) {
            return Ok(set.add(Ok(perf_file::load(path, input, &self.binary)?), &mut options)?);
        }
        let mut opened = import::open(input, &mut options);
        // The end of a share URL is its secret.
        if let Ok(profile) = &mut opened
            && profile.meta.title.is_empty()
            && path.exists()
        {
            profile.meta.title = path.file_name().unwrap_or_default().to_string_lossy().into();
        }
        Ok(set.add(opened, &mut options)?)
    }

    /// Adds the machine code of the binaries that the user gave, where the profile lacks it.
    fn attach_code(&self, profile: &mut Profile) -> Result<()> {
        for library in profile.libraries.ids() {
            let name = Some(profile.library_name(library).as_ref());
            let given = self.binary.iter().find(|path| path.file_name() == name);
            if let Some(path) = given.filter(|_| profile.libraries[library].code.is_empty()) {
                import::elf::attach_code(profile, library, fs::read(path)?).map_err(|error| {
                    anyhow!(
                        "--binary {}: {error}; give the very file that was profiled",
                        path.display()
                    )
                })?;
            }
        }
        Ok(())
    }

    /// A binary that the user gave, or else the one at its stated path or beside the profile.
    fn find_binary(&self, wanted: &WantedBinary, profile: &Path) -> Option<Vec<u8>> {
        let stated = Path::new(&wanted.path);
        let given = self
            .binary
            .iter()
            .filter(|path| wanted.path.is_empty() || path.file_name() == stated.file_name());
        let beside = profile.with_file_name(stated.file_name().unwrap_or("a.out".as_ref()));
        given.map(PathBuf::as_path).chain([stated, &beside]).find_map(read_binary)
    }
}

/// A share URL leads to one too.
fn is_glass(path: &Path) -> bool {
    let mut head = [0; glass::MAGIC.len()];
    let is_read =
        path.is_file() && File::open(path).and_then(|mut it| it.read_exact(&mut head)).is_ok();
    is_read && &head == glass::MAGIC || path.to_str().is_some_and(client::is_url)
}

fn read_binary(path: &Path) -> Option<Vec<u8>> {
    let mut head = [0; 4];
    path.is_file().then(|| File::open(path).ok())??.read_exact(&mut head).ok()?;
    import::is_binary(&head).then(|| fs::read(path).ok())?
}

fn progress(size: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("Reading {wide_bar} {decimal_bytes} of {decimal_total_bytes}");
    match style {
        Ok(style) if size >= LARGE_FILE => ProgressBar::new(size).with_style(style),
        _ => ProgressBar::hidden(),
    }
}
