//! Starts, stops and saves a recording while it runs, and delivers its profile at the end.

mod live;
mod pauses;
mod profile_file;
mod series;
mod since;
mod socket;

use std::io::{self, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use stackglass_analysis::model::Profile;
use stackglass_analysis::query::Query;
use stackglass_analysis::select::Selection;
use stackglass_analysis::view::warnings;
use stackglass_analysis::{glass, words};
use stackglass_ring::control as verb;

use self::live::{Command, Live};
use self::pauses::Pauses;
use self::profile_file::ProfileFile;
use self::series::Series;
use self::socket::{Request, Socket};
use crate::sharing::upload;
use stackglass_host::client::Destination;
use stackglass_host::view;
use stackglass_record::procfs;
use stackglass_record::program::{self, signals};
use stackglass_record::{Finished, Options, Session, Target};

#[derive(clap::Args)]
#[group(id = "control")]
#[command(next_help_heading = "Starting and stopping")]
pub struct Args {
    /// Wait to be started: by the program, by SIGUSR1 to stackglass (SIGUSR2 stops), or with --live.
    /// Without it, those signals go to the command
    #[arg(long)]
    paused: bool,

    /// Open a page that starts and stops the recording, and shows what has been gathered
    #[arg(long)]
    live: bool,

    /// Write a numbered file this often, such as 1min, and forget what has been written
    #[arg(long, value_name = "TIME", value_parser = interval, conflicts_with = "upload")]
    save_every: Option<Duration>,

    /// How many of those files to keep
    #[arg(long, value_name = "N", default_value = "100", requires = "save_every")]
    keep: NonZeroUsize,

    /// Do not open a browser
    #[arg(long, help_heading = "Afterwards")]
    no_open: bool,

    /// Send the profile to this host, and print the URL that shares it
    #[arg(long, value_name = "URL", help_heading = "Afterwards")]
    upload: Option<Destination>,

    #[command(flatten, next_help_heading = "Afterwards")]
    upload_options: upload::Options,

    /// The process whose libstackglass.so started this recorder
    #[arg(long, hide = true)]
    pub agent: Option<u32>,

    /// Write each stretch to FILE.0, FILE.1 and so on, as gperftools does
    #[arg(long, hide = true, requires = "agent")]
    numbered: bool,
}

impl Args {
    pub fn steers(&self) -> bool {
        self.paused || self.live || self.save_every.is_some() || self.agent.is_some()
    }
}

fn interval(text: &str) -> Result<Duration> {
    let (interval, year) = (
        crate::duration::parse_duration(text).map_err(anyhow::Error::msg)?,
        Duration::from_secs(365 * 86_400),
    );
    ensure!((Duration::from_millis(100)..=year).contains(&interval), "give from 100ms to 365days");
    Ok(interval)
}

/// Where the profile goes.
enum Sink {
    File(ProfileFile),
    Series(Series),
    /// This path and a number, which counts the files so far.
    Numbered(PathBuf, u32),
    /// The program saves what it wants.
    Nowhere,
}

pub struct Control {
    args: Args,
    sink: Sink,
    live: Option<Live>,
    pauses: Pauses,
    /// The program's request to end, which is answered once the file is there.
    closing: Option<Request>,
    /// Where the program last asked for a profile. Asking for the same again replaces it.
    last_saved: Option<ProfileFile>,
    /// How many pieces could not be written where they belong.
    rescued: u32,
    /// Which sampler the recording used, in words.
    sampler: Option<&'static str>,
}

impl Control {
    /// Fails now if the profile could not be written later. An agent may give no `output`.
    pub fn new(args: Args, output: Option<&Path>) -> Result<Self> {
        ensure!(
            args.upload.is_some() || args.upload_options.flags().is_empty(),
            "--without, --whole-files and --expires are about an upload: add --upload URL"
        );
        ensure!(output != Some(Path::new("-")), "stdout is the program's: name a file with -o");
        let sink = match (output, args.save_every) {
            (None, None) => Sink::Nowhere,
            (None, Some(_)) => anyhow::bail!("--save-every needs -o, to name its files"),
            (Some(path), Some(interval)) => Sink::Series(Series::new(path, interval, args.keep)?),
            (Some(path), None) if args.numbered => {
                ProfileFile::new(numbered(path, 0))?;
                Sink::Numbered(path.into(), 0)
            }
            (Some(path), None) => Sink::File(ProfileFile::new(path)?),
        };
        Ok(Self {
            args,
            sink,
            live: None,
            pauses: Pauses::new(),
            closing: None,
            last_saved: None,
            rescued: 0,
            sampler: None,
        })
    }

    /// Fails if the profile would replace the program, or a file that it is given.
    pub fn spare_inputs(&self, target: &Target) -> Result<()> {
        let Sink::File(ProfileFile { output, .. }) = &self.sink else { return Ok(()) };
        match target {
            Target::Command(words) => {
                let program = words.first().and_then(|name| program::find(name).ok());
                output.spare(program, "the program itself")?;
                let values =
                    words.iter().filter_map(|word| Some(word.to_str()?.split_once('=')?.1));
                let arguments = words.iter().skip(1).map(Path::new).chain(values.map(Path::new));
                output.spare(
                    arguments.chain([Path::new("/dev/stdin")]),
                    "one of the command's inputs",
                )
            }
            Target::Pids(pids) => {
                output.spare(pids.iter().map(|&pid| procfs::program(pid)), "the program itself")
            }
            Target::Agent(pid) => output.spare([procfs::program(*pid)], "the program itself"),
            Target::All => Ok(()),
        }
    }

    pub fn record(&mut self, options: Options, target: Target) -> Result<Finished> {
        let agent = self.args.agent;
        let socket = Socket::open(agent);
        let socket = match agent {
            Some(_) => Some(socket.context("cannot listen for the program's requests")?),
            // Only `stackglass_save` would miss it, and that returns its error.
            None => socket.ok(),
        };
        let is_paused = self.args.paused || agent.is_some();
        // Only a command that we started expects to be signalled through us.
        let steers = is_paused || !matches!(target, Target::Command(_));
        let is_attaching = matches!(target, Target::Pids(_) | Target::All) && !is_paused;
        let until =
            if options.duration.is_some() { "Ctrl-C ends it early" } else { "Ctrl-C ends it" };
        let mut session = Session::start(options, target, is_paused, steers)?;
        if is_attaching {
            say(&format!("attached, and sampling has begun. {until}."));
        }
        self.announce(&session)?;
        while session.turn() {
            self.pauses.note(session.is_paused());
            if let Some(paused) = steers.then(signals::take_steering).flatten() {
                session.set_paused(paused);
            }
            if let Some(request) = socket.as_ref().and_then(Socket::next) {
                self.serve(request, &mut session);
            }
            match self.live.as_mut().and_then(|live| live.exchange(session.is_paused())) {
                Some(Command::Pause(paused)) => session.set_paused(paused),
                Some(Command::Snapshot(reply)) => {
                    let profile = self.pauses.mark(session.snapshot());
                    if let Some(Live { last_saved, .. }) = &self.live {
                        drop(reply.send(session.beside(|| last_saved.followed_by(profile))));
                    }
                }
                None => {}
            }
            if let Err(error) = self.save_if_due(&mut session) {
                warn(&error);
            }
        }
        let Finished { profile, exit, sampler } = session.finish();
        self.sampler = sampler;
        Ok(Finished { profile: self.pauses.mark(profile), exit, sampler })
    }

    fn save_if_due(&mut self, session: &mut Session) -> Result<()> {
        let is_early = session.wants_early_save();
        match &mut self.sink {
            Sink::Series(series) => {
                let is_due = series.take_turn();
                if is_due || is_early {
                    self.write_piece(session)?;
                }
            }
            Sink::File(file) if is_early && file.output.file().is_some() => {
                let profile = self.pauses.mark(session.snapshot());
                let path = session.beside(|| file.save(&profile))?;
                say(&format!(
                    "wrote {} so far. The recording ends when the command does",
                    path.display()
                ));
            }
            _ => {}
        }
        Ok(())
    }

    fn announce(&mut self, session: &Session) -> Result<()> {
        if self.args.agent.is_some() {
            // The agent waits for this line.
            writeln!(io::stdout(), "{}", session.ring_path())?;
        }
        if self.args.live {
            let live = self.live.insert(Live::start("Live recording")?);
            say(&format!("the recording is live at {}", live.viewer.url()));
            if !self.args.no_open {
                view::open_browser(live.viewer.one_time_link(""));
            }
        } else if self.args.paused {
            let pid = std::process::id();
            say(&format!("paused. `kill -USR1 {pid}` starts and `kill -USR2 {pid}` stops."));
        }
        Ok(())
    }

    fn serve(&mut self, request: Request, session: &mut Session) {
        let outcome = match (request.verb, &mut self.sink) {
            (verb::CLOSE | verb::CLOSE_PAUSED, _) => {
                // A numbered file was written when it paused.
                if matches!((request.verb, &self.sink), (verb::CLOSE_PAUSED, Sink::Numbered(..))) {
                    self.sink = Sink::Nowhere;
                }
                self.closing = Some(request);
                return session.stop();
            }
            (verb::SAVE | verb::SAVE_SINCE | verb::COPY_SINCE, _) => {
                self.save_as(&request, session)
            }
            (verb::NEXT, Sink::Numbered(..)) => self.write_piece(session).map(announce_file),
            (verb::FLUSH, Sink::File(file)) => {
                let profile = self.pauses.mark(session.snapshot());
                session.beside(|| file.save(&profile)).map(drop)
            }
            _ => Ok(()),
        };
        request.answer(error_number(&outcome));
    }

    fn save_as(&mut self, request: &Request, session: &mut Session) -> Result<()> {
        let (path, start) = (&request.path, request.since.saturating_sub(session.began()));
        let earlier = self.last_saved.take().filter(|file| file.output.path() == path);
        let file = self.last_saved.insert(earlier.map_or_else(|| ProfileFile::new(path), Ok)?);
        let profile = match self.args.agent.filter(|_| request.verb != verb::COPY_SINCE) {
            Some(_) => self.pauses.mark_and_reset(session.cut()),
            // A recording that the user started stays whole.
            None => self.pauses.mark(session.snapshot()),
        };
        session.beside(|| file.save(&since::since(profile, start))).map(drop)
    }

    fn write_piece(&mut self, session: &mut Session) -> Result<Option<PathBuf>> {
        let piece = self.pauses.mark_and_reset(session.cut());
        let written =
            session.beside(|| self.write(&piece).inspect_err(|_| self.rescue_piece(&piece)));
        match &mut self.live {
            Some(live) => live.last_saved.replace(piece),
            None => drop(piece),
        }
        session.beside(crate::allocator::release_free_memory);
        written
    }

    /// A disk may stay full for days, and must not fill the temporary folder too.
    fn rescue_piece(&mut self, piece: &Profile) {
        const MOST_RESCUED: u32 = 10;
        self.rescued += 1;
        if self.rescued <= MOST_RESCUED {
            rescue(piece);
        }
    }

    /// Returns the file, unless there was nothing to write.
    fn write(&mut self, profile: &Profile) -> Result<Option<PathBuf>> {
        let is_empty = profile.samples.stack.is_empty()
            && profile.spans.is_empty()
            && profile.io_calls.is_empty()
            && warnings::failure(profile).is_none();
        let written = match &mut self.sink {
            Sink::Nowhere => return Ok(None),
            Sink::Series(_) if is_empty => return Ok(None),
            Sink::File(file) => file.save(profile),
            Sink::Series(series) => series.add(profile),
            Sink::Numbered(path, count) => {
                ProfileFile::new(numbered(path, std::mem::replace(count, *count + 1)))?
                    .save(profile)
            }
        };
        written.map(Some)
    }

    /// Writes the last of the profile, says where it is, and uploads or shows it.
    pub fn deliver(mut self, profile: Profile) -> Result<()> {
        let written = self.write(&profile);
        let profile = Arc::new(profile);
        if self.args.agent.is_some() {
            let outcome = written.and_then(|path| {
                announce_file(path.clone());
                path.map_or(Ok(()), |path| self.upload(&profile, &path))
            });
            let error = error_number(&outcome);
            self.closing.into_iter().for_each(|request| request.answer(error));
            return Ok(());
        }
        let path = written.inspect_err(|_| rescue(&profile))?;
        let viewer = self.live.take().map(|live| live.end(&profile)).transpose()?;
        if let Sink::Series(series) = &self.sink {
            let failure = warnings::failure(&profile);
            failure.iter().chain(&profile.meta.warnings).for_each(|warning| say(&warning.text));
            say(&format!("see the series with `stackglass view {}`", series.pattern().display()));
        } else if let Some(path) = &path {
            crate::report::summary(&profile);
            if let Some(sampler) = self.sampler {
                say(&format!("recorded with {sampler}"));
            }
            let file = upload::quoted(&path.to_string_lossy());
            say(&format!("wrote {file}. See it with `stackglass view {file}`"));
            self.upload(&profile, path)?;
        }
        let is_attended =
            io::stdin().is_terminal() && io::stderr().is_terminal() && !self.args.no_open;
        match viewer {
            Some(viewer) if is_attended => viewer.until_interrupted(|url| {
                anstream::eprintln!("Showing it at {url} until you press Ctrl+C.");
                Ok(())
            }),
            Some(viewer) => {
                viewer.close();
                Ok(())
            }
            None if is_attended
                && view::has_display()
                && self.args.upload.is_none()
                && matches!(self.sink, Sink::File(_)) =>
            {
                view::open(&profile)
            }
            None => Ok(()),
        }
    }

    fn upload(&self, profile: &Arc<Profile>, path: &Path) -> Result<()> {
        let Some(destination) = &self.args.upload else { return Ok(()) };
        let options = &self.args.upload_options;
        let [file, host] =
            [&path.to_string_lossy(), destination.url().as_str()].map(upload::quoted);
        let retry = format!("stackglass upload {file} --to {host}{}", options.flags());
        let selection = Selection::new(profile.clone(), &Query::default())?;
        let url = options.pack(&selection, false)?.send(destination, &retry)?;
        say(&format!("shared at {url}"));
        Ok(())
    }
}

/// Keeps a profile that could not be written, on the first other disk that has room.
fn rescue(profile: &Profile) {
    let keep_in = |folder: PathBuf| -> Result<PathBuf> {
        let file =
            tempfile::Builder::new().prefix("stackglass-").suffix(".glass").tempfile_in(folder)?;
        glass::write(profile, file.as_file())?;
        stackglass_host::files::give_to_caller(file.as_file());
        Ok(file.keep()?.1)
    };
    let folders = [std::env::temp_dir(), "/var/tmp".into(), "/dev/shm".into()];
    if let Some(path) = folders.into_iter().find_map(|folder| keep_in(folder).ok()) {
        say(&format!("the profile is in {} instead", path.display()));
    }
}

fn numbered(path: &Path, number: u32) -> PathBuf {
    path.with_added_extension(number.to_string())
}

/// The program's stderr may have been closed, which is no reason to end its recording.
fn say(line: &str) {
    let _ = writeln!(anstream::stderr(), "stackglass: {}", words::plain(line));
}

fn announce_file(path: Option<PathBuf>) {
    path.into_iter().for_each(|path| say(&format!("wrote {}", path.display())));
}

pub fn warn(error: &anyhow::Error) {
    format!("{error:#}").lines().for_each(say);
}

/// The program gets a number, and the user the cause.
fn error_number(outcome: &Result<()>) -> i32 {
    outcome.as_ref().inspect_err(|error| warn(error)).map_or(libc::EIO, |()| 0)
}
