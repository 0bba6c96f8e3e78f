use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use stackglass_analysis::model::Mode;

use super::record_flags::Flags;
use crate::control::{self, Control};
use crate::exact;
use stackglass_record::{Finished, Target};

const DEFAULT_OUTPUT: &str = "profile.glass";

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
    #[arg(trailing_var_arg = true, required_unless_present_any = ["pid", "agent"])]
    #[arg(conflicts_with_all = ["pid", "agent"])]
    command: Vec<OsString>,

    /// Where to write the profile [default: profile.glass]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    flags: Flags,

    #[command(flatten)]
    exact: exact::Args,

    #[command(flatten)]
    control: control::Args,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let is_exact = args.flags.mode() == Mode::Exact;
    ensure!(is_exact || !args.exact.is_used(), "--cache-sim and --branch-sim need --mode exact");
    ensure!(
        !is_exact || suits_exact_mode(&args.flags) && !args.control.steers(),
        "--mode exact counts all of a command's run. Leave out --pid, --duration, -F, --io, \
         --requests, --paused, --live and --save-every"
    );
    ensure!(
        args.flags.heap_interval.is_none() || args.flags.mode() == Mode::Heap,
        "--heap-interval needs --mode heap"
    );
    let agent = args.control.agent;
    let output = args.output.as_deref().or(agent.is_none().then_some(Path::new(DEFAULT_OUTPUT)));
    let mut control = Control::new(args.control, output)?;
    let running = agent.map(Target::Agent).or(args.flags.pid.map(Target::Pid));
    let target = running.unwrap_or(Target::Command(args.command));
    control.spare_inputs(&target)?;
    let Finished { mut profile, exit } = match target {
        Target::Command(command) if is_exact => {
            let (profile, exit) = exact::record(&command, &args.exact)?;
            Finished { profile, exit }
        }
        target => control.record(args.flags.options(), target)?,
    };
    profile.meta.run.exit = exit.own_end;
    // A failure of ours must not hide the command's own.
    let delivered = control.deliver(profile).inspect_err(control::warn).is_ok();
    exit.repeat_interrupt();
    Ok(if delivered { exit.status } else { exit.status.max(1) }.into())
}

fn suits_exact_mode(flags: &Flags) -> bool {
    let Flags { pid, duration, frequency, io, requests, .. } = flags;
    pid.is_none() && duration.is_none() && *frequency == 1000 && !io && !requests
}
