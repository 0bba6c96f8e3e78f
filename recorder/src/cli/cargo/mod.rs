//! `stackglass cargo`.
//!
//! Cargo builds and starts the programs as it always does, with `stackglass record` as their
//! runner. So it alone decides what workspaces, examples and filters mean, and the programs get the
//! folder and the environment that it gives them.

mod invocation;
pub(super) mod parts;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};
use stackglass_analysis::model::{Warning, WarningKind, base_name};

use super::record::{self, DEFAULT_OUTPUT};
use crate::control::Control;
use invocation::{Action, Invocation};
use parts::Parts;
use stackglass_record::program::RunningCommand;

const NO_CARGO: &str = "cannot start cargo; check that it is installed and on the PATH";

/// Build with Cargo, and record only the program, the tests or the benchmarks
///
/// It builds with line tables, and changes none of the project's files. `run` builds for release
/// unless a profile is named.
#[derive(clap::Args)]
#[group(skip)]
#[command(
    override_usage = "stackglass cargo [OPTIONS] run|test|bench [CARGO'S ARGUMENTS] [-- THE PROGRAM'S]"
)]
#[command(mut_arg("command", |it| it.help("run, test or bench, and what you would give it")))]
#[command(mut_arg("pid", |it| it.hide(true)), mut_arg("all", |it| it.hide(true)))]
#[command(mut_arg("no_children", |it| it.hide(true)))]
#[command(after_help = "Examples:
  stackglass cargo run -- input.txt
  stackglass cargo --mode wall -o slow.glass run --example server
  stackglass cargo test --release parses_large_files")]
pub struct Args {
    #[command(flatten)]
    record: record::Args,
}

pub fn run(Args { record: args }: Args) -> Result<ExitCode> {
    let invocation = Invocation::parse(&args.command)?;
    // The flags between `cargo` and Cargo's own words are handed to each recorder as they are.
    let words: Vec<OsString> = std::env::args_os().collect();
    let flags = words[2..words.len() - args.command.len()].iter().filter(|&word| word != "--");
    let program = std::env::current_exe().context("cannot find stackglass's own file")?;
    let mut runner: Vec<OsString> = vec![program.into(), "record".into()];
    runner.extend(flags.cloned());

    ensure!(
        invocation.action == Action::Run || !args.control.steers(),
        "--paused, --live and --save-every follow one program: use them with `run`"
    );
    args.check()?;
    // This fails before the build, and not after it, if the profile could not be written.
    let control = Control::new(args.control, Some(&args.output.unwrap_or(DEFAULT_OUTPUT.into())))?;
    if invocation.action == Action::Run {
        return Err(invocation.command(&runner)?.exec()).context(NO_CARGO);
    }

    let parts = Parts::new()?;
    runner.extend(["--part-in".into(), parts.folder().into()]);
    let cargo = RunningCommand::start(&mut invocation.command(&runner)?, Command::spawn);
    let exit = cargo.context(NO_CARGO)?.wait(|| {});
    let delivered = match parts.add_up() {
        Ok(Some(mut profile)) => {
            // The programs that ran may all have succeeded, and Cargo have failed before the next.
            if exit.status != 0 && profile.meta.run.exit.is_none_or(|it| it.is_success()) {
                profile.meta.run.exit = exit.own_end;
            }
            control.deliver(profile)
        }
        // Cargo has said why.
        Ok(None) if exit.status != 0 || invocation.only_builds() => Ok(()),
        Ok(None) => bail!("Cargo ran no test or benchmark that can be recorded: doc tests are not"),
        Err(error) => Err(error),
    };
    Ok(record::conclude(delivered, exit))
}

/// What to say of a recording of `cargo run` and its like.
pub(super) fn advice(command: &[String]) -> Option<Warning> {
    let (_, words) = command.split_first().filter(|(program, _)| base_name(program) == "cargo")?;
    let action = words.iter().find(|word| !word.starts_with(['-', '+']))?;
    Action::named(action).map(|_| Warning {
        kind: WarningKind::Other,
        text: "This profile includes Cargo and whatever it compiled, and a release build has no \
               line tables."
            .into(),
        remedy: format!("`stackglass cargo {action}` adds them, and records only the program."),
    })
}
