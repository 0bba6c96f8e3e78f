//! The command line. Each command is a module whose `Args` carries its help.

mod cargo;
mod diff;
mod export;
pub mod input;
pub mod labels;
mod manual;
pub mod query;
pub mod record;
mod record_flags;
mod report;
mod sdk;
mod serve;
mod upload;
mod uploads;
mod view;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use stackglass_analysis::QueryError;
use stackglass_analysis::words::plain;

/// Record any Linux program, explore the profile in a browser, share it by URL
#[derive(Parser)]
#[command(name = "stackglass", version, after_help = "Example:\n  stackglass record -- ./app")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Record(record::Args),
    Cargo(cargo::Args),
    View(view::Args),
    Report(report::Args),
    Diff(diff::Args),
    Export(export::Args),
    Serve(serve::Args),
    Upload(upload::Args),
    Uploads(uploads::Args),
    Sdk(sdk::Args),
    Completions(manual::Completions),
    Man(manual::Man),
}

pub fn run() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Record(args) => record::run(args),
        Command::Cargo(args) => cargo::run(args),
        Command::View(args) => view::run(args),
        Command::Report(args) => report::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Export(args) => export::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Upload(args) => upload::run(args),
        Command::Uploads(args) => uploads::run(args),
        Command::Sdk(args) => sdk::run(args),
        Command::Completions(args) => manual::completions(args),
        Command::Man(args) => manual::man(args),
    };
    outcome.unwrap_or_else(|error| {
        let cause = error.downcast_ref::<io::Error>().map(io::Error::kind);
        if cause == Some(io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        // A message can quote a profile, and its lines are ours.
        let advice = error.downcast_ref().map_or("", advice);
        let message = format!("stackglass: {error:#}{advice}");
        message.lines().for_each(|line| anstream::eprintln!("{}", plain(line)));
        ExitCode::FAILURE
    })
}

/// The library states the fact. What to do about it depends on the front end.
fn advice(error: &QueryError) -> &'static str {
    match error {
        QueryError::NoThread(_) => "; `stackglass report --by thread` lists those that it has",
        QueryError::NoSpan(_) => "; `stackglass report --by span` lists those that it has",
        QueryError::NoTimes => "; leave out --range and --span",
        _ => "",
    }
}
