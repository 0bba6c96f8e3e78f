//! What `diff` prints.

use std::io::{self, Write};

use anstyle::AnsiColor;
use serde::Serialize;
use stackglass_analysis::model::Warning;
use stackglass_analysis::view::diff::{Change, Comparison, FunctionChange};
use stackglass_analysis::view::warnings::{caveats, failure};
use stackglass_analysis::words::{metric_label, plain};

use super::grid::{BOLD, DIM, Grid, Row};
use super::json::{Cost, Name, print, unit_name};
use super::tables::figure;
use super::{describe_function, function_name, header};

pub fn write(comparison: &Comparison, most: usize, out: &mut dyn Write) -> io::Result<()> {
    let label = metric_label(comparison.after.metric());
    writeln!(out, "{BOLD}{}: {}{BOLD:#}", plain(&label), plain(&comparison.headline()))?;
    header::write_warnings(&warnings_of_both(comparison), out)?;
    let changes = comparison.functions();
    let unit = comparison.after.metric().unit;
    let groups = [
        ("Faster", AnsiColor::Blue.on_default(), Some(false)),
        ("Slower", AnsiColor::Red.on_default(), Some(true)),
        ("Within sampling noise", DIM, None),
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
                let state = match (change.before, change.after) {
                    (None, _) => " (new)",
                    (_, None) => " (gone)",
                    _ => "",
                };
                let signed = |change: Change| {
                    let mark =
                        if change.is_noise && change.difference() != 0.0 { "≈" } else { "" };
                    format!(
                        "{mark}{}{}",
                        if change.difference() > 0.0 { "+" } else { "" },
                        figure(change.difference(), unit)
                    )
                };
                Row {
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

fn warnings_of_both(comparison: &Comparison) -> Vec<Warning> {
    let sides = [("Before", comparison.before), ("After", comparison.after)];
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
    total: Figures,
    warnings: Vec<String>,
    functions: Vec<Function<'p>>,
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

pub fn write_json(comparison: &Comparison, out: &mut dyn Write) -> io::Result<()> {
    let function = |change: &FunctionChange| {
        let (profile, function) = comparison.function_of(change);
        Function {
            name: Name::of(profile, function),
            own: change.own.into(),
            total: change.total.into(),
        }
    };
    let metric = comparison.after.metric();
    let functions = comparison.functions().iter().map(function).collect();
    print(
        &Diff {
            metric: &metric.name,
            unit: unit_name(metric.unit),
            total: comparison.total().into(),
            warnings: warnings_of_both(comparison).into_iter().map(|it| it.text).collect(),
            functions,
        },
        out,
    )
}
