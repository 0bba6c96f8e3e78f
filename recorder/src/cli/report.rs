//! `stackglass report`.

use std::io::{BufWriter, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use stackglass_analysis::query::Query;
use stackglass_analysis::select::Selection;
use stackglass_analysis::view::call_tree::Direction;
use stackglass_analysis::view::threads::opening_query;

use super::input::InputArgs;
use super::query::{QueryArgs, find_function};
use crate::report::tree::Tree;
use crate::report::{self, By, Sort};

/// How many rows a table has at a terminal.
const SCREENFUL: usize = 30;

/// Print where the time went
#[derive(clap::Args)]
#[command(after_help = "Examples:
  stackglass report profile.glass
  stackglass report profile.glass --tree
  stackglass report profile.glass --function parse_line
  stackglass report callgrind.out.123 --by line --my-code")]
pub struct Args {
    /// Print every row as JSON
    #[arg(long)]
    json: bool,
    /// What a row is
    #[arg(long, value_enum, default_value = "function")]
    by: By,
    /// Which cost orders the rows of functions, libraries, files and lines [default: self]
    #[arg(long, value_enum)]
    sort: Option<Sort>,
    /// Print the call tree, from the roots down
    #[arg(long, conflicts_with_all = ["by", "function"])]
    tree: bool,
    /// Print it from the costliest functions up to their callers, as --tree --sort self does
    #[arg(long, conflicts_with_all = ["by", "function", "sort"])]
    bottom_up: bool,
    /// Leave out the tree's branches under this share [default: 1]
    #[arg(long, value_name = "PERCENT", value_parser = super::diff::percent)]
    min_cost: Option<f64>,
    /// Show one function: its callers, its callees and its source
    #[arg(long, value_name = "NAME", conflicts_with = "by")]
    function: Option<String>,
    /// Also list that function's machine code
    #[arg(long, requires = "function", conflicts_with = "json")]
    assembly: bool,
    /// Print at most this many rows [default: 30 at a terminal, else all]
    #[arg(long, value_name = "ROWS", conflicts_with = "json")]
    top: Option<usize>,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    query: QueryArgs,
}

impl Args {
    fn tree(&self) -> Option<Tree> {
        let is_bottom_up = self.bottom_up || self.sort == Some(Sort::Own);
        (self.tree || self.bottom_up).then(|| Tree {
            direction: if is_bottom_up { Direction::BottomUp } else { Direction::TopDown },
            least: self.min_cost.unwrap_or(1.0) / 100.0,
        })
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (sort, tree) = (args.sort.unwrap_or(Sort::Own), args.tree());
    ensure!(tree.is_some() || args.min_cost.is_none(), "--min-cost cuts the tree: add --tree");
    let profile = Arc::new(args.input.load()?);
    let mut query = args.input.query(&args.query, &profile)?;
    if !args.json
        && !matches!(args.by, By::Thread | By::Process | By::Query)
        && query.threads.is_empty()
        && query.spans.is_none()
    {
        query = Query { hide_idle_threads: opening_query(&profile).hide_idle_threads, ..query };
    }
    let selection = Selection::new(profile, &query)?;
    let function = args.function.map(|name| find_function(&selection, &name)).transpose()?;
    let mut out = BufWriter::new(anstream::stdout().lock());
    match function {
        _ if args.json => report::json::write(&selection, args.by, sort, function, tree, &mut out)?,
        Some(function) => report::function::write(&selection, function, args.assembly, &mut out)?,
        None => match tree {
            // The tree is cut by cost, since its first rows may all be the way to `main`.
            Some(tree) => {
                report::tree::write(&selection, tree, args.top.unwrap_or(usize::MAX), &mut out)?
            }
            None => report::write(&selection, args.by, sort, rows(args.top), &mut out)?,
        },
    }
    out.flush()?;
    // Freeing a large profile takes longer than printing it.
    std::mem::forget(selection);
    Ok(ExitCode::SUCCESS)
}

pub(super) fn rows(asked: Option<usize>) -> usize {
    asked.unwrap_or(if std::io::stdout().is_terminal() { SCREENFUL } else { usize::MAX })
}
