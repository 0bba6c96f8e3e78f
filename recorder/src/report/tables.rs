//! The tables of `report --by function`, `library`, `file`, `line` and `thread`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use stackglass_analysis::model::Unit;
use stackglass_analysis::select::Selection;
use stackglass_analysis::view::ranking::put_waiting_for_work_last;
use stackglass_analysis::view::table::{Grouping, TableRow};
use stackglass_analysis::view::threads::{self, State};
use stackglass_analysis::words::{amount, count, share};

use super::grid::{DIM, Grid, GridRow};
use super::{Sort, describe_function, function_name};

/// A cost in full, so that a column reads at a glance: times in milliseconds, counts as they are.
pub fn figure(cost: f64, unit: Unit) -> String {
    match unit {
        Unit::Nanoseconds if cost != 0.0 && cost.abs() < 1e5 => format!("{:.3} ms", cost / 1e6),
        Unit::Nanoseconds => {
            let tenths = (cost.abs() / 1e5).round();
            format!(
                "{}{}.{} ms",
                if cost < 0.0 { "-" } else { "" },
                count((tenths / 10.0).floor()),
                tenths % 10.0
            )
        }
        Unit::Bytes => format!("{} B", count(cost)),
        _ if cost.fract() != 0.0 => format!("{cost:.2}"),
        _ => count(cost),
    }
}

/// A cost and its share, or two empty cells.
pub fn cells(selection: &Selection, cost: Option<f64>) -> [String; 2] {
    // An estimate of a number of blocks has a fraction that means nothing.
    let round = |cost: f64| if selection.heap_metric().is_some() { cost.round() } else { cost };
    let cells =
        |cost| [figure(round(cost), selection.metric().unit), share(cost, selection.whole())];
    cost.map(cells).unwrap_or_default()
}

pub fn costs(
    selection: &Selection,
    grouping: Grouping,
    sort: Sort,
    most: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let heading = match grouping {
        Grouping::Function => "Function",
        Grouping::Library => "Library",
        Grouping::File => "File",
        Grouping::Line => "Line",
    };
    let mut rows = sort.rows(selection, grouping);
    let note = (grouping == Grouping::Function && sort == Sort::Own)
        .then(|| put_waiting_for_work_last(selection, &mut rows));
    let (shown, rest) = rows.split_at(most.min(rows.len()));
    costs_of(selection, grouping, heading, shown).followed_by(rest.len()).write(most, out)?;
    note.flatten().map_or(Ok(()), |note| writeln!(out, "{DIM}{note}{DIM:#}"))
}

pub fn costs_of(
    selection: &Selection,
    grouping: Grouping,
    heading: &str,
    rows: &[TableRow],
) -> Grid {
    let profile = selection.profile();
    let project = format!("{}/", profile.meta.project);
    let rows = rows.iter().map(|row| {
        let mut total = cells(selection, row.total);
        if row.at_least {
            total[0].insert(0, '≥');
        }
        let calls = row.calls.map(|calls| count(calls as f64)).unwrap_or_default();
        let uncertainty = match grouping {
            Grouping::Function => selection.uncertainty_in(row.function).map(|[own, _]| own),
            _ => selection.uncertainty_behind(row.own),
        };
        let margin = uncertainty.map(|it| it.margin().round()).filter(|&margin| margin > 0.0);
        let margin = margin.map(|it| format!("±{}", amount(it, selection.metric().unit)));
        let name = match grouping {
            Grouping::Function => function_name(profile, row.function),
            _ => {
                let name = row.name(profile, grouping);
                name.strip_prefix(&project).filter(|_| project != "/").unwrap_or(&name).into()
            }
        };
        GridRow {
            figures: cells(selection, Some(row.own))
                .into_iter()
                .chain([margin.unwrap_or_default()])
                .chain(total)
                .chain([calls])
                .collect(),
            name: name + if row.recursive { " ↻" } else { "" },
            note: match grouping {
                Grouping::Function => describe_function(profile, row.function),
                Grouping::Line if row.line != 0 => function_name(profile, row.function),
                _ => String::new(),
            },
            ..GridRow::default()
        }
    });
    Grid::new(&["Self", "", "", "Total", "", "Calls", heading], rows)
}

pub fn threads(selection: &Selection, most: usize, out: &mut dyn Write) -> io::Result<()> {
    if selection.is_estimate() {
        return writeln!(out, "Leave out the filters on functions to see this file's threads.");
    }
    let (profile, threads) = (selection.profile(), threads::rows(selection));
    let occurs =
        State::ALL.map(|state| threads.iter().any(|row| row.states[state as usize] != 0.0));
    let is_split = occurs[1..].contains(&true);
    let row = |states: [f64; State::ALL.len()], name: String| {
        let state = |(cost, occurs)| {
            if is_split && occurs { figure(cost, selection.metric().unit) } else { String::new() }
        };
        let total = cells(selection, Some(states.iter().sum()));
        GridRow {
            figures: total.into_iter().chain(states.into_iter().zip(occurs).map(state)).collect(),
            name,
            ..GridRow::default()
        }
    };
    let headings = |name| [&["Total", ""][..], &State::ALL.map(State::label), &[name]].concat();

    let mut processes = BTreeMap::<&str, [f64; State::ALL.len()]>::new();
    for thread in &threads {
        let sums =
            processes.entry(&profile.strings[profile.threads[thread.thread].process]).or_default();
        sums.iter_mut().zip(thread.states).for_each(|(sum, cost)| *sum += cost);
    }
    if processes.len() > 1 {
        let mut processes = Vec::from_iter(processes);
        processes.sort_by(|(_, a), (_, b)| b.iter().sum::<f64>().total_cmp(&a.iter().sum()));
        let rows = processes.into_iter().map(|(name, states)| row(states, name.into()));
        Grid::new(&headings("Processes by name"), rows).write(most, out)?;
        writeln!(out)?;
    }
    let rows = threads.iter().map(|thread| row(thread.states, profile.thread_label(thread.thread)));
    Grid::new(&headings("Thread"), rows).write(most, out)
}
