//! `stackglass diff`.

use std::io::{BufWriter, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use stackglass_analysis::model::{MergeError, Profile};
use stackglass_analysis::pairing::{Pairing, Side};
use stackglass_analysis::query::Query;
use stackglass_analysis::select::Selection;
use stackglass_analysis::view::diff::Comparison;
use stackglass_analysis::view::runs::{Runs, Verdict};

use super::input::ReadingArgs;
use super::query::QueryArgs;
use crate::report::{self, markdown};

/// Show what got faster and what got slower
#[derive(clap::Args)]
#[command(override_usage = "stackglass diff [OPTIONS] <BEFORE> <AFTER>
       stackglass diff [OPTIONS] --before <FILE>... --after <FILE>...")]
#[command(after_help = "Examples:
  stackglass diff before.glass after.glass
  stackglass diff --before main-*.glass --after branch-*.glass --fail-above 5 --markdown")]
pub struct Args {
    /// The profile before the change: a file in any supported format, or a share URL
    #[arg(required_unless_present_any = ["runs_before", "runs_after"], requires = "after")]
    #[arg(conflicts_with_all = ["runs_before", "runs_after"])]
    before: Option<PathBuf>,
    /// The profile after it
    after: Option<PathBuf>,
    /// Several runs before the change, a file each. Changes are judged by the spread between runs
    #[arg(long = "before", value_name = "FILE", num_args = 1.., requires = "runs_after")]
    runs_before: Vec<PathBuf>,
    /// Several runs after it
    #[arg(long = "after", value_name = "FILE", num_args = 1.., requires = "runs_before")]
    runs_after: Vec<PathBuf>,
    /// Print the verdict and every row as JSON
    #[arg(long)]
    json: bool,
    /// Print a comment for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Exit with status 1 if the total grew by more than this and than its noise, or if a command of AFTER newly failed
    #[arg(long, value_name = "PERCENT", value_parser = percent, conflicts_with = "shares")]
    fail_above: Option<f64>,
    /// Scale BEFORE to AFTER's total, for runs of unequal length
    #[arg(long)]
    shares: bool,
    /// Print at most this many rows a table [default: 30 at a terminal, 10 in Markdown, else all]
    #[arg(long, value_name = "ROWS", conflicts_with = "json")]
    top: Option<usize>,
    #[command(flatten)]
    reading: ReadingArgs,
    #[command(flatten)]
    query: QueryArgs,
}

/// The runs before the change, or those after it.
struct RunSet {
    paths: Vec<PathBuf>,
    runs: Vec<Arc<Profile>>,
    sum: Arc<Profile>,
}

impl RunSet {
    fn load(paths: Vec<PathBuf>, reading: &ReadingArgs) -> Result<Self> {
        let load = |path| reading.load(std::slice::from_ref(path)).map(Arc::new);
        let runs: Vec<_> = paths.iter().map(load).collect::<Result<_>>()?;
        let sum = match &runs[..] {
            [only] => only.clone(),
            all => match Profile::merge(all.iter().map(|run| Profile::clone(run)).collect()) {
                Err(MergeError::Differ { how, odd, usual }) => bail!(
                    "{} and {} differ in {how}, so they are not runs of one benchmark",
                    paths[odd].display(),
                    paths[usual].display()
                ),
                sum => Arc::new(sum?),
            },
        };
        Ok(Self { paths, runs, sum })
    }

    /// The sum of several runs serves to pair functions. Their times and threads are each run's own.
    fn select_sum(&self, pairing: &Arc<Pairing>, side: Side, query: &Query) -> Result<Selection> {
        let of_sum = Query { range: None, spans: None, threads: Vec::new(), ..query.clone() };
        let selection = pairing.select(side, if self.runs.len() == 1 { query } else { &of_sum });
        selection.with_context(|| self.paths[0].display().to_string())
    }

    /// Empty for a single run, which is its own sum. The query may use the names of `other`.
    fn select_runs(
        &self,
        side: Side,
        other: &Self,
        query: &Query,
        sum: &Selection,
    ) -> Result<Vec<Selection>> {
        let query = Query { metric: Some(sum.metric().name.clone()), ..query.clone() };
        let select = |(run, path): (&Arc<Profile>, &PathBuf)| {
            let pairing = match side {
                Side::Before => Pairing::new(run.clone(), other.sum.clone()),
                Side::After => Pairing::new(other.sum.clone(), run.clone()),
            };
            pairing.select(side, &query).with_context(|| path.display().to_string())
        };
        self.runs.iter().zip(&self.paths).filter(|_| self.runs.len() > 1).map(select).collect()
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let before = RunSet::load(args.before.map_or(args.runs_before, |it| vec![it]), &args.reading)?;
    let after = RunSet::load(args.after.map_or(args.runs_after, |it| vec![it]), &args.reading)?;
    let mut query = args.query.query(&[before.sum.clone(), after.sum.clone()])?;
    let pairing = Pairing::new(before.sum.clone(), after.sum.clone());
    if query.metric.is_none() && !args.shares {
        query.metric = pairing.fallback_metric();
    }
    let sums = [
        before.select_sum(&pairing, Side::Before, &query)?,
        after.select_sum(&pairing, Side::After, &query)?,
    ];
    let comparison = Comparison::new(&sums[0], &sums[1], args.shares)?;
    let selections = [
        before.select_runs(Side::Before, &after, &query, &sums[0])?,
        after.select_runs(Side::After, &before, &query, &sums[1])?,
    ];
    let sides = [0, 1].map(|side| match &selections[side][..] {
        [] => vec![&sums[side]],
        several => several.iter().collect(),
    });
    let runs = Runs::new(&comparison, sides, args.shares);
    let limit = args.fail_above.map(|percent| percent / 100.0);

    let mut out = BufWriter::new(anstream::stdout().lock());
    let printed = if args.json {
        report::diff::write_json(&runs, limit, &mut out)
    } else if args.markdown {
        let link = markdown::link(&before.paths, &after.paths);
        markdown::write(&runs, limit, args.top, link, &mut out)
    } else {
        report::diff::write(&runs, limit, super::report::rows(args.top), &mut out)
    };
    // A closed pipe must not hide the verdict.
    match printed.and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => return Err(error.into()),
        _ => {}
    }
    if let Some(percent) = args.fail_above {
        if let Some((run, failure)) = runs.new_failure() {
            let path = after.paths[run].display();
            bail!("the command of {path} {failure}, so its total proves nothing");
        }
        ensure!(
            runs.verdict_of_totals(limit) != Verdict::Slower,
            "the total grew by more than {percent}%: {}",
            report::diff::headline(&runs)
        );
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) fn percent(text: &str) -> Result<f64> {
    let percent = text.trim_end_matches('%').parse().ok();
    let percent = percent.filter(|percent| (0.0..f64::INFINITY).contains(percent));
    percent.context("give a percentage of 0 or more, such as 5")
}
