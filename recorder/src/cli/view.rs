use std::io::{BufReader, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use stackglass_analysis::import::{self, OpenOptions};
use stackglass_analysis::model::{Profile, base_name};

use crate::host::view::{self, Content, Viewer};

const EXAMPLES: &str = "\
Examples:
  stackglass view app.glass
  stackglass view callgrind.out.* --port 8000 --no-open";

/// Explore a profile in the browser
///
/// It prints its URL on stdout and serves, on loopback only, until it is interrupted. Without a
/// file, the page waits for one to be dropped on it.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    files: Vec<String>,

    /// The port to listen on [default: any that is free]
    #[arg(long, value_name = "N")]
    port: Option<u16>,

    /// Only print the URL
    #[arg(long)]
    no_open: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let open = |path: &String| -> Result<Profile> {
        let file = std::fs::File::open(path).with_context(|| path.clone())?;
        import::open(BufReader::new(file), &mut OpenOptions::default()).context(path.clone())
    };
    let content = match args.files.first() {
        None => Content::FirstScreen,
        Some(first) => {
            let parts = args.files.iter().map(open).collect::<Result<_>>()?;
            Content::of(&Profile::merge(parts)?, base_name(first))?
        }
    };
    Viewer::start(content, args.port.unwrap_or(0))?.until_interrupted(|url| {
        writeln!(std::io::stdout(), "{url}")?;
        if !args.no_open {
            view::open_browser(url);
        }
        Ok(())
    })?;
    Ok(ExitCode::SUCCESS)
}
