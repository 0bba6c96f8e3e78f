//! `stackglass export`.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use stackglass_analysis::export::{self, Format};

use stackglass_analysis::glass;
use stackglass_analysis::select::Selection;
use stackglass_analysis::share::{self, Part, Shared};

use super::input::InputArgs;
use super::query::QueryArgs;
use crate::files::Output;
use crate::host;

const HTML: &str = "html";

/// Write a profile in another format, or as a picture
#[derive(clap::Args)]
#[command(after_help = "Examples:
  stackglass export profile.glass --format flamegraph -o flame.svg
  stackglass export callgrind.out.123 --format pdf --focus parse -o graph.pdf
  stackglass export profile.glass --format html -o report.html")]
pub struct Args {
    /// dot, svg and pdf draw the call graph; html is the explorer in one file that works offline
    #[arg(long, value_parser = formats())]
    format: String,
    /// Where to write it; - is standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    omissions: host::upload::Omissions,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    query: QueryArgs,
}

fn formats() -> PossibleValuesParser {
    PossibleValuesParser::new(Format::ALL.iter().map(|format| format.name()).chain([HTML]))
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (output, format) = (Output::create(&args.output)?, Format::from_name(&args.format));
    let holds_source = matches!(format, None | Some(Format::Glass));
    let profile = if holds_source { args.input.load_to_send()? } else { args.input.load()? };
    let profile = Arc::new(profile);
    let mut selection = Selection::new(profile.clone(), &args.input.query(&args.query, &profile)?)?;
    let mut omitted = args.omissions.parts();
    if holds_source && share::is_narrowed(selection.query()) {
        omitted.push(Part::Unselected);
    }
    if !omitted.is_empty() {
        let Shared { profile, query } = share::without(&selection, &omitted, &mut [])?;
        selection = Selection::new(Arc::new(profile), &query)?;
    }
    output.commit(|out| match format {
        Some(Format::Glass) => glass::write(selection.profile(), out),
        Some(format) => export::write(format, &selection, out),
        None => host::html::write(selection.profile(), out).map_err(io::Error::other),
    })?;
    Ok(ExitCode::SUCCESS)
}
