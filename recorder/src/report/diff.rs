//! What `diff` prints.

use std::io::{self, Write};

use anstyle::AnsiColor;
use serde::Serialize;
use stackglass_analysis::model::Warning;
use stackglass_analysis::view::diff::{Change, FunctionChange};
use stackglass_analysis::view::runs::{Runs, Verdict};
use stackglass_analysis::view::warnings::{caveats, failure};
use stackglass_analysis::words::{counted, metric_label, plain};

use super::grid::{BOLD, DIM, Grid, GridRow};
use super::json::{Cost, Name, print, unit_name};
use super::tables::figure;
use super::{describe_function, function_name, header};

/// What a change that is not real is within.
pub(super) fn noise(runs: &Runs) -> &'static str {
    if runs.has_spread() { "the spread between runs" } else { "sampling noise" }
}

/// `8.60 s → 3.80 s, 55.8% less`.
pub fn headline(runs: &Runs) -> String {
    runs.sums.headline_of(runs.total(), noise(runs), runs.counts())
}

/// `Means of 5 runs before (±2.1%) and 5 after (±1.8%).`, if there are several.
pub(super) fn describe_runs(runs: &Runs) -> Option<String> {
    let ([before, after], total) = (runs.counts(), runs.total());
    let [old, new] = [0, 1].map(|side| {
        let mean = [total.before, total.after][side].abs();
        let spread = runs.spreads()[side].filter(|_| mean > 0.0);
        spread.map(|spread| format!(" (±{:.1}%)", 100.0 * spread / mean)).unwrap_or_default()
    });
    let before = counted(before as f64, "run");
    runs.has_spread().then(|| format!("Means of {before} before{old} and {after} after{new}."))
}

pub fn write(runs: &Runs, limit: Option<f64>, most: usize, out: &mut dyn Write) -> io::Result<()> {
    let comparison = runs.sums;
    let label = metric_label(comparison.after.metric());
    writeln!(out, "{BOLD}{}: {}{BOLD:#}", plain(&label), plain(&headline(runs)))?;
    if let Some(sentence) = describe_runs(runs) {
        writeln!(out, "{sentence}")?;
    }
    header::write_warnings(&warnings_of_both(runs), out)?;
    let changes = runs.functions();
    // A run that failed may have left work undone.
    let is_whole = runs.failures().is_empty();
    let has_verdict = runs.verdict(limit).is_some();
    let within_noise = format!("Within {}", noise(runs));
    let unit = comparison.after.metric().unit;
    let is_speed = comparison.after.heap_metric().is_none();
    let groups = [
        (
            if is_whole && is_speed { "Faster" } else { "Less" },
            AnsiColor::Blue.on_default(),
            Some(false),
        ),
        (
            if has_verdict && is_speed { "Slower" } else { "More" },
            AnsiColor::Red.on_default(),
            Some(true),
        ),
        (&within_noise, DIM, None),
    ];
    for (heading, style, grew) in groups {
        // A function that only passes a change on is judged by its total.
        let verdict = |change: &FunctionChange| {
            let real = [change.own, change.total].into_iter().find(|change| !change.is_noise);
            real.map(|change| change.difference() > 0.0)
        };
        let differs = |change: &FunctionChange| {
            change.own.difference() != 0.0 || change.total.difference() != 0.0
        };
        let rows = changes.iter().filter(|change| differs(change) && verdict(change) == grew).map(
            |change| {
                let (profile, function) = comparison.function_of(change);
                let state = change.mark();
                let signed = |change: Change| {
                    let mark =
                        if change.is_noise && change.difference() != 0.0 { "≈" } else { "" };
                    format!(
                        "{mark}{}{}",
                        if change.difference() > 0.0 { "+" } else { "" },
                        figure(change.difference(), unit)
                    )
                };
                GridRow {
                    figures: vec![
                        figure(change.own.before, unit),
                        figure(change.own.after, unit),
                        signed(change.own),
                        signed(change.total),
                    ],
                    name: format!("{}{state}", function_name(profile, function)),
                    note: describe_function(profile, function),
                    style,
                }
            },
        );
        let grid = Grid::new(&["Self before", "Self after", "Change", "In total", heading], rows);
        if !grid.is_empty() {
            writeln!(out)?;
            grid.write(most, out)?;
        }
    }
    Ok(())
}

pub(super) fn warnings_of_both(runs: &Runs) -> Vec<Warning> {
    let sides = [("Before", runs.sums.before), ("After", runs.sums.after)];
    let failures = sides.map(|(side, it)| (side, Vec::from_iter(failure(it.profile()))));
    let all = failures.into_iter().chain(sides.map(|(side, it)| (side, caveats(it))));
    all.flat_map(|(side, warnings)| {
        warnings.into_iter().map(move |it| Warning { text: format!("{side}: {}", it.text), ..it })
    })
    .collect()
}

#[derive(Serialize)]
struct Diff<'p> {
    metric: &'p str,
    unit: &'static str,
    verdict: Option<&'static str>,
    runs: Sides<usize>,
    stdev: Sides<Option<Cost>>,
    failures: Vec<String>,
    total: Figures,
    warnings: Vec<String>,
    functions: Vec<Function<'p>>,
}

#[derive(Serialize)]
struct Sides<T> {
    before: T,
    after: T,
}

impl<T> From<[T; 2]> for Sides<T> {
    fn from([before, after]: [T; 2]) -> Self {
        Self { before, after }
    }
}

#[derive(Serialize)]
struct Function<'p> {
    #[serde(flatten)]
    name: Name<'p>,
    #[serde(rename = "self")]
    own: Figures,
    total: Figures,
}

#[derive(Serialize)]
struct Figures {
    before: Cost,
    after: Cost,
    change: Cost,
    noise: bool,
}

impl From<Change> for Figures {
    fn from(found: Change) -> Self {
        let (before, after, change) =
            (Cost(found.before), Cost(found.after), Cost(found.difference()));
        Self { before, after, change, noise: found.is_noise }
    }
}

pub fn write_json(runs: &Runs, limit: Option<f64>, out: &mut dyn Write) -> io::Result<()> {
    let comparison = runs.sums;
    let function = |change: &FunctionChange| {
        let (profile, function) = comparison.function_of(change);
        Function {
            name: Name::of(profile, function),
            own: change.own.into(),
            total: change.total.into(),
        }
    };
    let metric = comparison.after.metric();
    let functions = runs.functions().iter().map(function).collect();
    print(
        &Diff {
            metric: &metric.name,
            unit: unit_name(metric.unit),
            verdict: runs.verdict(limit).map(Verdict::name),
            runs: runs.counts().into(),
            stdev: runs.spreads().map(|spread| spread.map(Cost)).into(),
            failures: runs.failures(),
            total: runs.total().into(),
            warnings: warnings_of_both(runs).into_iter().map(|it| it.text).collect(),
            functions,
        },
        out,
    )
}
