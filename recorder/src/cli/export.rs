//! `stackglass export`.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use stackglass_analysis::export::{self, Format};

use stackglass_analysis::glass;
use stackglass_analysis::graph::{self, CallGraph};
use stackglass_analysis::query::FunctionKey;
use stackglass_analysis::select::Selection;
use stackglass_analysis::share::{self, Part, Shared};

use super::input::InputArgs;
use super::query::{QueryArgs, find_function};
use crate::sharing::disclosure::{self, Detail, Omissions};
use stackglass_host as host;
use stackglass_host::files::Output;

const HTML: &str = "html";

/// Write a profile in another format, or as a picture
#[derive(clap::Args)]
#[command(after_help = "Examples:
  stackglass export profile.glass --format flamegraph -o flame.svg
  stackglass export callgrind.out.123 --focus parse -o graph.pdf
  stackglass export profile.glass -o report.html")]
pub struct Args {
    /// dot, svg and pdf draw the call graph; html is the explorer in one file that works offline [default: what OUT ends in]
    #[arg(long, value_parser = formats())]
    format: Option<String>,
    /// Where to write it; - is standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    omissions: Omissions,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    query: QueryArgs,
    #[command(flatten)]
    graph: GraphArgs,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Call graph (dot, svg, pdf)")]
struct GraphArgs {
    /// Draw only this function's surroundings; no number changes
    #[arg(long, value_name = "FUNCTION")]
    around: Option<String>,
    /// How many levels of its callers [default: 2]
    #[arg(long, value_name = "LEVELS", requires = "around")]
    callers: Option<u8>,
    /// How many levels of what it calls [default: 2]
    #[arg(long, value_name = "LEVELS", requires = "around")]
    callees: Option<u8>,
    /// Leave out functions under this share [default: what leaves about 25]
    #[arg(long, value_name = "PERCENT", value_parser = super::diff::percent)]
    min_cost: Option<f64>,
    /// Show shares in place of amounts
    #[arg(long)]
    percent: bool,
}

impl GraphArgs {
    fn graph(&self, selection: &Selection) -> Result<CallGraph> {
        let around = self.around.as_ref().map(|name| find_function(selection, name)).transpose()?;
        let usual = graph::Options::default();
        let options = graph::Options {
            around: around.map(|function| FunctionKey::of(selection.profile(), function)),
            up: self.callers.unwrap_or(usual.up),
            down: self.callees.unwrap_or(usual.down),
            minimum: self.min_cost.map(|percent| percent / 100.0),
            percent: self.percent,
            ..usual
        };
        Ok(CallGraph::new(selection, &options))
    }
}

fn formats() -> PossibleValuesParser {
    PossibleValuesParser::new(Format::ALL.iter().map(|format| format.name()).chain([HTML]))
}

/// The format that a file of this name is expected to have.
fn format_by_ending(output: &Path) -> Result<&'static str> {
    const OTHER_ENDINGS: [(&str, &str); 7] = [
        ("html", HTML),
        ("htm", HTML),
        ("gv", "dot"),
        ("collapsed", "folded"),
        ("pprof", "pprof"),
        ("pprof.gz", "pprof"),
        ("flamegraph.svg", "flamegraph"),
    ];
    let name =
        format!(".{}", output.file_name().unwrap_or_default().to_string_lossy()).to_lowercase();
    let usual = Format::ALL.iter().map(|format| (format.extension(), format.name()));
    let fitting =
        usual.clone().chain(OTHER_ENDINGS).filter(|it| name.ends_with(&format!(".{}", it.0)));
    let found = fitting.max_by_key(|(ending, _)| ending.len()).map(|(_, format)| format);
    // KCachegrind lists only the files that begin so.
    found.or(name.starts_with(".callgrind.out").then_some("callgrind")).with_context(|| {
        let endings: Vec<_> = usual.map(|(ending, _)| format!(".{ending}")).collect();
        format!("give --format, or a name for -o that ends in {} or .html", endings.join(", "))
    })
}

pub fn run(args: Args) -> Result<ExitCode> {
    let format = args.format.as_deref().map_or_else(|| format_by_ending(&args.output), Ok)?;
    let (output, format) = (Output::create(&args.output)?, Format::from_name(format));
    output.spare(args.input.files.iter().chain(&args.input.reading.binary), "one of the inputs")?;
    let is_graph = matches!(format, Some(Format::Dot | Format::Svg | Format::Pdf));
    ensure!(
        is_graph || args.graph == GraphArgs::default(),
        "the call graph's flags need --format dot, svg or pdf"
    );
    let holds_source = matches!(format, None | Some(Format::Glass));
    let profile = Arc::new(args.input.load()?);
    let mut selection = Selection::new(profile.clone(), &args.input.query(&args.query, &profile)?)?;
    let mut omitted = args.omissions.parts();
    if holds_source && share::is_narrowed(selection.query()) {
        omitted.push(Part::Unselected);
    }
    // The other formats have no source, and most profiles need not be copied for them.
    omitted.retain(|&part| holds_source || part != Part::UnsampledSource);
    if !omitted.is_empty() || !profile.meta.withheld.is_empty() || share::has_credentials(&profile)
    {
        let Shared { profile, query } = share::without(&selection, &omitted, &mut [])?;
        selection = Selection::new(Arc::new(profile), &query)?;
    }
    let graph = is_graph.then(|| args.graph.graph(&selection)).transpose()?;
    output.commit(|out| match (format, graph) {
        (Some(Format::Dot), Some(graph)) => graph.write_dot(out),
        (Some(Format::Svg), Some(graph)) => graph.write_svg(out),
        (_, Some(graph)) => graph.write_pdf(out),
        (Some(Format::Glass), _) => glass::write(selection.profile(), out),
        (Some(format), _) => export::write(format, &selection, out),
        (None, _) => host::html::write(selection.profile(), out).map_err(io::Error::other),
    })?;
    let contents = share::contents_of_export(&selection, format.unwrap_or(Format::Glass));
    let name = args.output.to_string_lossy();
    disclosure::describe(if name == "-" { "The export" } else { &name }, &contents, Detail::Brief)?;
    Ok(ExitCode::SUCCESS)
}
