//! `stackglass record` records a command or a running process.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use stackglass_analysis::model::Mode;

use super::cargo::{
    self,
    parts::{self, Part},
};
use super::labels::{LabelArgs, Origin};
use super::record_flags::Flags;
use crate::control::{self, Control};
use crate::exact;
use stackglass_record::program::Exit;
use stackglass_record::{Finished, Target};

pub(super) const DEFAULT_OUTPUT: &str = "profile.glass";

/// Record a command and its children, or a running process
#[derive(clap::Args)]
#[command(after_help = "Examples:
  stackglass record -- ./app input.txt
  stackglass record --mode wall -o slow.glass -- python3 job.py
  stackglass record --mode heap -- ./server
  stackglass record --pid 1234 --duration 30s
  stackglass record --live --paused -- ./server")]
pub struct Args {
    /// The command and its arguments
    #[arg(trailing_var_arg = true, required_unless_present_any = ["pid", "all", "agent"])]
    #[arg(conflicts_with_all = ["pid", "all", "agent"])]
    pub(super) command: Vec<OsString>,

    /// Where to write the profile [default: profile.glass]
    #[arg(short, long, value_name = "FILE")]
    pub(super) output: Option<PathBuf>,

    #[command(flatten)]
    pub(super) flags: Flags,

    #[command(flatten)]
    labels: LabelArgs,

    #[command(flatten)]
    exact: exact::Args,

    #[command(flatten)]
    pub(super) control: control::Args,

    /// The folder in which `stackglass cargo` gathers the recordings of tests
    #[arg(long, hide = true)]
    part_in: Option<PathBuf>,
}

impl Args {
    /// Refuses flags that do not go together.
    pub(super) fn check(&self) -> Result<()> {
        let is_exact = self.flags.mode() == Mode::Exact;
        ensure!(
            is_exact || !self.exact.is_used(),
            "--cache-sim and --branch-sim need --mode exact"
        );
        ensure!(
            !is_exact || suits_exact_mode(&self.flags) && !self.control.steers(),
            "--mode exact counts all of a command's run. Leave out --pid, --duration, -F, --io, \
         --requests, --sampler, --kernel, --event, --all, --paused, --live and --save-every"
        );
        ensure!(
            !self.flags.requests || self.flags.pid.is_empty(),
            "--requests needs to be in a program from its start, so it does not work with --pid. \
             Restart the service under `record --paused --requests`, and switch sampling on when \
             you need it"
        );
        ensure!(
            self.flags.heap_interval.is_none() || self.flags.mode() == Mode::Heap,
            "--heap-interval needs --mode heap"
        );
        Ok(())
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.check()?;
    if args.part_in.is_some() && parts::is_doc_test(&args.command) {
        return Err(Command::new(&args.command[0]).args(&args.command[1..]).exec().into());
    }
    let part = args.part_in.map(Part::new).transpose()?;
    let is_exact = args.flags.mode() == Mode::Exact;
    let agent = args.control.agent;
    let output = args.output.as_deref().or(agent.is_none().then_some(Path::new(DEFAULT_OUTPUT)));
    let mut control = Control::new(args.control, output.filter(|_| part.is_none()))?;
    let pids = Some(args.flags.pid.clone()).filter(|pids| !pids.is_empty());
    let running = agent.map(Target::Agent).or(pids.map(Target::Pids));
    let running = running.or(args.flags.all.then_some(Target::All));
    let target = running.unwrap_or(Target::Command(args.command));
    control.spare_inputs(&target)?;
    let origin = Origin::new(&args.labels, matches!(target, Target::Command(_)))?;
    let Finished { mut profile, exit, .. } = match target {
        Target::Command(command) if is_exact => {
            let (profile, exit) = exact::record(&command, &args.exact)?;
            Finished { profile, exit, sampler: None }
        }
        target => control.record(args.flags.options(), target)?,
    };
    profile.meta.run.exit = exit.own_end;
    origin.describe(&mut profile.meta);
    profile.meta.warnings.extend(cargo::advice(&profile.meta.command));
    let delivered = match part {
        Some(part) => part.save(&profile),
        None => control.deliver(profile),
    };
    Ok(conclude(delivered, exit))
}

/// Ends as the command did. A failure of ours must not hide the command's own.
pub(super) fn conclude(delivered: Result<()>, exit: Exit) -> ExitCode {
    let is_delivered = delivered.inspect_err(control::warn).is_ok();
    exit.repeat_interrupt();
    if is_delivered { exit.status } else { exit.status.max(1) }.into()
}

fn suits_exact_mode(flags: &Flags) -> bool {
    let Flags { pid, duration, frequency, io, requests, .. } = flags;
    pid.is_empty()
        && duration.is_none()
        && *frequency == 1000
        && !io
        && !requests
        && !flags.chooses_sampler()
}
