use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use stackglass_analysis::glass;
use stackglass_analysis::model::Mode;

use crate::files::Output;
use crate::record::{Finished, Options, Session, Target};
use crate::{exact, report};

/// Record a command and its children, or a running process
#[derive(clap::Args)]
#[command(after_help = "Examples:
  stackglass record -- ./app input.txt
  stackglass record --mode wall -o slow.glass -- python3 job.py
  stackglass record --pid 1234 --duration 30s")]
pub struct Args {
    /// Where to write the profile
    #[arg(short, long, value_name = "FILE", default_value = "profile.glass")]
    output: PathBuf,

    #[command(flatten)]
    options: Options,

    #[command(flatten)]
    exact: exact::Args,

    /// Do not open the browser afterwards
    #[arg(long)]
    no_open: bool,

    /// The command and its arguments
    #[arg(trailing_var_arg = true, required_unless_present = "pid", conflicts_with = "pid")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let is_exact = args.options.mode() == Mode::Exact;
    ensure!(is_exact || !args.exact.is_used(), "--cache-sim and --branch-sim need --mode exact");
    ensure!(!(is_exact && args.options.io), "--io does not go with --mode exact. Record twice");
    let output = Output::create(&args.output)?;
    let Finished { profile, status } = if is_exact {
        let is_plain = args.options.pid.is_none() && args.options.duration.is_none();
        ensure!(is_plain, "--mode exact runs a command to its end. Leave out --pid and --duration");
        let (profile, status) = exact::record(&args.command, &args.exact)?;
        Finished { profile, status }
    } else {
        let target = args.options.pid.map_or(Target::Command(args.command), Target::Pid);
        let mut session = Session::start(args.options, target, false)?;
        while session.turn()? {}
        session.finish()
    };
    output.commit(|out| glass::write(&profile, out))?;
    report::summary(&Arc::new(profile));
    Ok(status.into())
}
