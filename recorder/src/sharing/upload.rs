//! Sends a profile to a host, once the user has seen what it holds.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::termios::{FlushArg, tcflush};
use stackglass_analysis::model::Unit;
use stackglass_analysis::select::Selection;
use stackglass_analysis::share::{self, Part, Shared};
use stackglass_analysis::{glass, words};

use super::disclosure::{self, Detail, Omissions};
use stackglass_host::client::{self, Destination};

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

/// Exactly what would be sent.
pub struct Upload<'a> {
    options: &'a Options,
    shared: Shared,
    glass: Vec<u8>,
}

impl Options {
    pub fn pack(&self, selection: &Selection, only_selection: bool) -> Result<Upload<'_>> {
        let mut omitted = self.omissions.parts();
        omitted.extend(only_selection.then_some(Part::Unselected));
        let shared = share::without(selection, &omitted, &mut [])?;
        let mut glass = Vec::new();
        glass::write(&shared.profile, &mut glass)?;
        Ok(Upload { options: self, shared, glass })
    }

    /// The flags as they were given, each after a space.
    pub fn flags(&self) -> String {
        let expires = self.expires.map(|time| format!(" --expires {}s", time.as_secs()));
        self.omissions.flags() + &expires.unwrap_or_default()
    }
}

impl Upload<'_> {
    /// Says on stderr what it holds.
    pub fn describe(&self, detail: Detail) -> Result<()> {
        let size = words::amount(self.glass.len() as f64, Unit::Bytes);
        let contents = share::contents(&self.shared.profile);
        disclosure::describe(&format!("The upload is {size} and"), &contents, detail)
    }

    /// Returns the share URL. `retry` is the command that would try again.
    pub fn send(self, destination: &Destination, retry: &str) -> Result<String> {
        self.describe(Detail::Brief)?;
        if !self.options.yes && io::stdin().is_terminal() && io::stderr().is_terminal() {
            ensure!(user_agrees(destination)?, "nothing was sent");
        }
        let receipt = client::send(destination, self.glass.into(), self.options.expires).map_err(
            |error| anyhow::anyhow!("{error:#}\nYour file is as it was. To try again: {retry}"),
        )?;
        anstream::eprintln!("To take it back: stackglass uploads --delete {}", receipt.id);
        Ok(receipt.url + &stackglass_host::link::fragment(&self.shared.query))
    }
}

fn user_agrees(destination: &Destination) -> Result<bool> {
    // What was typed before the question, such as an Enter while the program ran, is no answer.
    tcflush(io::stdin(), FlushArg::TCIFLUSH)?;
    anstream::eprint!("Anyone with the link can read it. Send it to {}? [Y/n] ", destination.url());
    let answer = io::stdin().lines().next().transpose()?;
    let answer = answer.map(|answer| answer.trim().to_lowercase());
    Ok(matches!(answer.as_deref(), Some("" | "y" | "yes")))
}

/// `word` as a shell would need it.
pub fn quoted(word: &str) -> String {
    // Quoting fails only for a NUL, and plain text has none.
    shlex::try_quote(&words::plain(word)).unwrap_or_default().into()
}
