//! `stackglass diff`.

use std::io::{BufWriter, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use stackglass_analysis::model::{Exit, Profile};
use stackglass_analysis::pairing::{Pairing, Side};
use stackglass_analysis::view::diff::Comparison;

use super::input::ReadingArgs;
use super::query::QueryArgs;
use crate::report;

/// Show what got faster and what got slower
#[derive(clap::Args)]
#[command(after_help = "Examples:
  stackglass diff before.glass after.glass
  stackglass diff main.glass branch.glass --fail-above 5")]
pub struct Args {
    /// The profile before the change: a file in any supported format, or a share URL
    before: PathBuf,
    /// The profile after it
    after: PathBuf,
    /// Print every row as JSON
    #[arg(long)]
    json: bool,
    /// Exit with status 1 if the total grew by more than this (and than sampling noise, where it has any), or if AFTER's command newly failed
    #[arg(long, value_name = "PERCENT", value_parser = percent, conflicts_with = "shares")]
    fail_above: Option<f64>,
    /// Scale BEFORE to AFTER's total, for runs of unequal length
    #[arg(long)]
    shares: bool,
    /// Print at most this many rows a table [default: 30 at a terminal, else all]
    #[arg(long, value_name = "ROWS", conflicts_with = "json")]
    top: Option<usize>,
    #[command(flatten)]
    reading: ReadingArgs,
    #[command(flatten)]
    query: QueryArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let load = |path: &PathBuf| args.reading.load(std::slice::from_ref(path)).map(Arc::new);
    let profiles = [load(&args.before)?, load(&args.after)?];
    let mut query = args.query.query(&profiles)?;
    let pairing = Pairing::new(profiles[0].clone(), profiles[1].clone());
    if query.metric.is_none() && !args.shares {
        query.metric = pairing.fallback_metric();
    }
    let select = |side, path: &PathBuf| {
        pairing.select(side, &query).with_context(|| path.display().to_string())
    };
    let (before, after) = (select(Side::Before, &args.before)?, select(Side::After, &args.after)?);
    let comparison = Comparison::new(&before, &after, args.shares)?;

    let mut out = BufWriter::new(anstream::stdout().lock());
    let printed = match args.json {
        true => report::diff::write_json(&comparison, &mut out),
        false => report::diff::write(&comparison, super::report::rows(args.top), &mut out),
    };
    // A closed pipe must not hide the verdict.
    match printed.and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => return Err(error.into()),
        _ => {}
    }
    if let Some(limit) = args.fail_above {
        if let Some(failure) = new_failure(&profiles[0], &profiles[1]) {
            bail!("the command of {} {failure}, so its total proves nothing", args.after.display());
        }
        let total = comparison.total();
        let is_within = total.is_noise || total.difference() <= total.before * limit / 100.0;
        ensure!(is_within, "the total grew by more than {limit}%: {}", comparison.headline());
    }
    Ok(ExitCode::SUCCESS)
}

/// How After's command failed, if Before's succeeded. A crash counts unless Before crashed alike.
fn new_failure(before: &Profile, after: &Profile) -> Option<String> {
    let (before, after) = (before.meta.run.exit, after.meta.run.exit?);
    let is_new = before.is_some_and(Exit::is_success) || after.is_crash() && before != Some(after);
    after.failure().filter(|_| is_new)
}

pub(super) fn percent(text: &str) -> Result<f64> {
    let percent = text.trim_end_matches('%').parse().ok();
    let percent = percent.filter(|percent| (0.0..f64::INFINITY).contains(percent));
    percent.context("give a percentage of 0 or more, such as 5")
}
