//! `stackglass sdk` writes out the header, the library and the gem that programs call.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use stackglass_analysis::words;

use crate::embedded::AGENT;
use crate::sharing::upload::quoted;
use stackglass_host::files::Output;

macro_rules! embedded {
    ($($name:literal => $source:literal),* $(,)?) => {
        [$(($name, include_bytes!(concat!("../../sdk/", $source)))),*]
    };
}

const SOURCES: [(&str, &[u8]); 10] = embedded! {
    "stackglass.h" => "c/stackglass.h",
    "ruby/stackglass.gemspec" => "ruby/stackglass.gemspec",
    "ruby/lib/stackglass.rb" => "ruby/lib/stackglass.rb",
    "ruby/lib/stackglass/autorun.rb" => "ruby/lib/stackglass/autorun.rb",
    "ruby/lib/stackglass/middleware.rb" => "ruby/lib/stackglass/middleware.rb",
    "ruby/lib/stackglass/native.rb" => "ruby/lib/stackglass/native.rb",
    "ruby/lib/stackglass/options.rb" => "ruby/lib/stackglass/options.rb",
    "ruby/lib/stackglass/pending_profile.rb" => "ruby/lib/stackglass/pending_profile.rb",
    "ruby/lib/stackglass/recorder.rb" => "ruby/lib/stackglass/recorder.rb",
    "ruby/lib/stackglass/version.rb" => "ruby/lib/stackglass/version.rb",
};
/// The library looks for this beside itself.
const RECORDER_LINK: &str = "stackglass-recorder";

const EXAMPLE: &str = "\
Examples:
  stackglass sdk ~/sdk
  CPUPROFILE=app.glass LD_PRELOAD=~/sdk/libstackglass.so ./app
  CPUPROFILE=app.glass RUBYLIB=~/sdk/ruby/lib RUBYOPT=-rstackglass ruby app.rb";

/// Put the library, the C header and the Ruby gem in a folder
///
/// It prints the path of each file. Run it again after upgrading stackglass.
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// It is made if need be
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(Args { folder }: Args) -> Result<ExitCode> {
    let advice =
        || format!("cannot fill {}; choose a folder that you may write to", folder.display());
    let mut written = Vec::new();
    let agent = stackglass_record::agent_library(AGENT, false);
    for (name, bytes) in [("libstackglass.so", &agent[..])].into_iter().chain(SOURCES) {
        written.push(folder.join(name));
        place(&folder.join(name), bytes).with_context(advice)?;
    }
    link_recorder(&folder).with_context(advice)?;
    written.push(folder.join(RECORDER_LINK));
    for path in written {
        writeln!(std::io::stdout(), "{}", path.display())?;
    }
    let gem = std::path::absolute(folder.join("ruby/lib"))?;
    anstream::eprintln!(
        "Ruby finds the gem with RUBYLIB={}, as RUBYOPT=-rstackglass needs.",
        words::plain(&quoted(&gem.to_string_lossy()))
    );
    Ok(ExitCode::SUCCESS)
}

/// By renaming, since a running program may have the old library mapped.
fn place(path: &Path, bytes: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    // The inner message would advise a flag that this command lacks.
    let written =
        Output::create(path).and_then(|output| output.public().commit(|out| out.write_all(bytes)));
    written.map_err(|error| anyhow::anyhow!("{}", error.root_cause()))
}

fn link_recorder(folder: &Path) -> Result<()> {
    let (recorder, link) = (std::env::current_exe()?, folder.join(RECORDER_LINK));
    if fs::read_link(&link).ok().as_ref() != Some(&recorder) {
        let temporary = tempfile::Builder::new()
            .make_in(folder, |path| std::os::unix::fs::symlink(&recorder, path))?;
        temporary.persist(link)?;
    }
    Ok(())
}
