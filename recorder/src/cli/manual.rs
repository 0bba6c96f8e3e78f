//! `stackglass completions` and `stackglass man`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;

use super::Cli;
use stackglass_host::files::Output;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:
  stackglass completions bash > ~/.local/share/bash-completion/completions/stackglass")]
pub struct Completions {
    shell: clap_complete::Shell,
}

/// Write the manual pages into a folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stackglass man ~/.local/share/man/man1")]
pub struct Man {
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn completions(args: Completions) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "stackglass", &mut script);
    Output::create("-")?.commit(|out| out.write_all(&script))?;
    Ok(ExitCode::SUCCESS)
}

pub fn man(Man { folder }: Man) -> Result<ExitCode> {
    std::fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
        .with_context(|| {
            format!("cannot fill {}; choose a folder that you may write to", folder.display())
        })?;
    Ok(ExitCode::SUCCESS)
}
