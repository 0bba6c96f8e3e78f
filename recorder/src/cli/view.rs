//! `stackglass view` opens profiles in the explorer.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use stackglass_analysis::query::Query;

use super::input::InputArgs;
use super::query::QueryArgs;
use stackglass_host::link;
use stackglass_host::view::{self, Content, Viewer};

const EXAMPLES: &str = "\
Examples:
  stackglass view app.glass
  stackglass view callgrind.out.* --port 8000 --no-open";

/// Explore a profile in the browser
///
/// It prints its URL on stdout and serves, on loopback only, until it is interrupted. Without a
/// file, the page waits for one to be dropped on it.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("files", |files| files.required(false)))]
pub struct Args {
    /// The port to listen on [default: any that is free]
    #[arg(long, value_name = "N")]
    port: Option<u16>,

    /// Only print the URL
    #[arg(long)]
    no_open: bool,

    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    query: QueryArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (content, fragment) = content(&args)?;
    let viewer = Viewer::start(content, args.port.unwrap_or(0))?;
    let link = (!args.no_open).then(|| viewer.one_time_link(&fragment));
    viewer.until_interrupted(|url| {
        writeln!(std::io::stdout(), "{url}{fragment}")?;
        if let Some(link) = link {
            view::open_browser(link);
        }
        Ok(())
    })?;
    Ok(ExitCode::SUCCESS)
}

/// What to serve, and the fragment that opens on the right part of it.
fn content(args: &Args) -> Result<(Content, String)> {
    let Some(first) = args.input.files.first() else {
        return Ok((Content::FirstScreen, String::new()));
    };
    let (profile, baseline) = args.input.load_with_baseline()?;
    let profile = std::sync::Arc::new(profile);
    let query = args.query.query(std::slice::from_ref(&profile))?;
    let url = args.input.link();
    let mut fragment = match url {
        Some(url) if query == Query::default() => link::view_of(url),
        _ => link::fragment(&query),
    };
    if baseline.is_some() {
        let joint = if fragment.is_empty() { '#' } else { '&' };
        fragment += &format!("{joint}baseline={}", view::BASELINE);
    }
    let name = match (url, args.input.files.len() - 1) {
        (Some(_), _) => profile.meta.title.clone(),
        (None, 0) => first.file_name().unwrap_or_default().display().to_string(),
        (None, more) => {
            format!("{} and {more} more", first.file_name().unwrap_or_default().display())
        }
    };
    Ok((Content::compared(&profile, baseline.as_ref(), &name)?, fragment))
}
