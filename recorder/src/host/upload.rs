//! Sends a profile to a host, once the user has seen what it holds.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use stackglass_analysis::model::Unit;
use stackglass_analysis::select::Selection;
use stackglass_analysis::share::{self, Contents, Part, Shared};
use stackglass_analysis::{glass, words};

use super::client::{self, Destination};

/// Of folders and I/O targets. Source files are always listed in full.
const ITEMS_SHOWN: usize = 5;

#[derive(clap::Args)]
#[group(id = "upload-options")]
pub struct Options {
    #[command(flatten)]
    omissions: Omissions,

    /// Have the host remove the upload after this long, such as 7d
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    expires: Option<Duration>,

    /// Upload without asking first. It never asks without a terminal
    #[arg(short, long)]
    yes: bool,
}

#[derive(clap::Args)]
pub struct Omissions {
    /// Leave these out of what is sent
    #[arg(long, value_name = "PARTS", value_delimiter = ',', ignore_case = true)]
    without: Vec<Private>,
}

impl Omissions {
    pub fn parts(&self) -> Vec<Part> {
        self.without.iter().map(|private| private.part()).collect()
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Private {
    /// Source text and machine code
    Source,
    /// The folders in every path
    Paths,
    /// The command line
    Command,
    /// The files and peers of I/O calls and waits
    Io,
}

impl Private {
    fn part(self) -> Part {
        match self {
            Self::Source => Part::Source,
            Self::Paths => Part::Paths,
            Self::Command => Part::Command,
            Self::Io => Part::IoTargets,
        }
    }

    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }
}

/// Exactly what would be sent.
pub struct Parcel<'a> {
    options: &'a Options,
    shared: Shared,
    glass: Vec<u8>,
}

impl Options {
    pub fn pack(&self, selection: &Selection, only_selection: bool) -> Result<Parcel<'_>> {
        let mut omitted = self.omissions.parts();
        omitted.extend(only_selection.then_some(Part::Unselected));
        let shared = share::without(selection, &omitted, &mut [])?;
        let mut glass = Vec::new();
        glass::write(&shared.profile, &mut glass)?;
        Ok(Parcel { options: self, shared, glass })
    }

    /// The flags as they were given, each after a space.
    pub fn flags(&self) -> String {
        let without =
            self.omissions.without.iter().map(|part| format!(" --without {}", part.name()));
        let expires = self.expires.map(|time| format!(" --expires {}s", time.as_secs()));
        without.chain(expires).collect()
    }
}

impl Parcel<'_> {
    /// Says on stderr what it holds.
    pub fn describe(&self, in_full: bool) -> Result<()> {
        let Contents { always, optional } = share::contents(&self.shared.profile);
        let mut out = anstream::stderr().lock();
        writeln!(
            out,
            "The upload is {} and holds:",
            words::amount(self.glass.len() as f64, Unit::Bytes)
        )?;
        writeln!(out, "  {always}")?;
        for holding in optional {
            let private = Private::value_variants().iter().find(|it| it.part() == holding.part);
            let flag = private.map(|private| private.name()).unwrap_or_default();
            writeln!(out, "  {}  (--without {flag})", holding.summary)?;
            let shown =
                if in_full || holding.part == Part::Source { usize::MAX } else { ITEMS_SHOWN };
            for item in holding.items.iter().take(shown) {
                writeln!(out, "      {}", words::plain(item))?;
            }
            if let more @ 1.. = holding.items.len().saturating_sub(shown) {
                writeln!(out, "      and {more} more (`stackglass upload --dry-run` lists all)")?;
            }
        }
        Ok(())
    }

    /// Returns the share URL. `retry` is the command that would try again.
    pub fn send(self, destination: &Destination, retry: &str) -> Result<String> {
        self.describe(false)?;
        if !self.options.yes && io::stdin().is_terminal() && io::stderr().is_terminal() {
            anstream::eprint!(
                "Anyone with the link can read it. Send it to {}? [Y/n] ",
                destination.url()
            );
            let answer = io::stdin().lines().next().transpose()?;
            let answer = answer.map(|answer| answer.trim().to_lowercase());
            ensure!(matches!(answer.as_deref(), Some("" | "y" | "yes")), "nothing was sent");
        }
        let receipt = client::send(destination, self.glass.into(), self.options.expires).map_err(
            |error| anyhow::anyhow!("{error:#}\nYour file is as it was. To try again: {retry}"),
        )?;
        anstream::eprintln!("To take it back: stackglass uploads --delete {}", receipt.id);
        Ok(receipt.url + &super::link::fragment(&self.shared.query))
    }
}

/// `word` as a shell would need it.
pub fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./:=,@+".contains(c);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.into(),
        false => format!("'{}'", words::plain(word).replace('\'', r"'\''")),
    }
}
