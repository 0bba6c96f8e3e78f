//! `report --by span` and `--by route`.

use std::io::{self, Write};

use serde::Serialize;
use stackglass_analysis::model::{Mode, Unit};
use stackglass_analysis::select::Selection;
use stackglass_analysis::view::resource::Resource;
use stackglass_analysis::view::spans::{self, SpanGroup, Split, slow_against_typical, slowest};
use stackglass_analysis::view::warnings::no_spans;
use stackglass_analysis::words::{amount, count};

use super::By;
use super::grid::{Grid, GridRow};
use super::json::Cost;

const SLOWEST: usize = 10;

fn groups(selection: &Selection, by: By) -> Vec<SpanGroup> {
    if by == By::Route { spans::routes(selection) } else { spans::groups(selection) }
}

pub fn write(selection: &Selection, by: By, most: usize, out: &mut dyn Write) -> io::Result<()> {
    let groups = groups(selection, by);
    if groups.is_empty() {
        return writeln!(out, "There are no spans here. {}", no_spans(selection.profile()));
    }
    let time = |time: f64| amount(time.round(), Unit::Nanoseconds);
    let rows = groups.iter().map(|SpanGroup { name, durations, percentiles, .. }| {
        let times = [durations.min, durations.mean, durations.stdev()]
            .into_iter()
            .chain(*percentiles)
            .chain([durations.max]);
        GridRow {
            figures: [count(durations.count as f64)].into_iter().chain(times.map(time)).collect(),
            name: name.clone(),
            ..GridRow::default()
        }
    });
    let noun = if by == By::Route { "Route" } else { "Span" };
    Grid::new(&["Count", "Min", "Mean", "Stdev", "p50", "p90", "p95", "p99", "Max", noun], rows)
        .write(most, out)?;

    let split_row = |name: String, split: Split| {
        let parts = split.parts.map(|part| part.filter(|&it| it > 0.0).map_or(String::new(), time));
        let note = if split.is_known() { "" } else { "what it spent that on is not known" }.into();
        let figures = [time(split.duration)].into_iter().chain(parts).collect();
        GridRow { figures, name, note, ..GridRow::default() }
    };
    let headings =
        |name| [&["Duration"][..], &Resource::ALL.map(Resource::label), &[name]].concat();
    let means = groups.iter().map(|SpanGroup { name, durations, split, split_count, .. }| {
        let row = split_row(name.clone(), *split);
        match (1..durations.count).contains(split_count) {
            true => GridRow {
                note: format!("of the {} whose work is known", count(*split_count as f64)),
                ..row
            },
            false => row,
        }
    });
    writeln!(out)?;
    Grid::new(&headings("On average"), means).write(most, out)?;
    let slowest = slowest(selection, None, SLOWEST.min(most));
    let slowest =
        slowest.iter().map(|span| split_row(format!("{} #{}", span.name, span.number), span.split));
    writeln!(out)?;
    Grid::new(&headings("Slowest"), slowest).write(most, out)?;
    write_contrast(selection, &groups[0].name, SLOWEST.min(most), out)?;
    if selection.profile().meta.mode == Some(Mode::Cpu) {
        writeln!(out, "\nWaiting was not recorded. `--mode wall` shows the rest of each span.")?;
    }
    Ok(())
}

fn write_contrast(
    selection: &Selection,
    name: &str,
    most: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let Some(contrast) = slow_against_typical(selection, name) else { return Ok(()) };
    let unit = selection.metric().unit;
    let rows = contrast.functions.iter().map(|&(function, change)| {
        let signed = format!("{}{}", if change.is_noise { "≈" } else { "" }, change.signed(unit));
        let figures = vec![amount(change.before, unit), amount(change.after, unit), signed];
        GridRow {
            figures,
            name: super::function_name(selection.profile(), function),
            ..GridRow::default()
        }
    });
    writeln!(out)?;
    Grid::new(&["Typical", "Slow", "Change", &format!("Self cost in each {name}")], rows)
        .write(most, out)
}

#[derive(Serialize)]
pub struct Json {
    name: String,
    count: u64,
    min: Cost,
    max: Cost,
    mean: Cost,
    stdev: Cost,
    p50: Cost,
    p90: Cost,
    p95: Cost,
    p99: Cost,
    split: JsonSplit,
    /// How many of the spans have a known split.
    split_count: u64,
}

/// The mean for one span. A part that cannot be known is `null`.
#[derive(Serialize)]
struct JsonSplit {
    cpu: Option<Cost>,
    database: Option<Cost>,
    network: Option<Cost>,
    disk: Option<Cost>,
    lock: Option<Cost>,
    gc: Option<Cost>,
    runnable: Option<Cost>,
    other: Option<Cost>,
}

pub fn json(selection: &Selection, by: By) -> Vec<Json> {
    let row = |SpanGroup { name, durations, percentiles, split, split_count }| {
        let count = durations.count;
        let [min, max, mean, stdev] =
            [durations.min, durations.max, durations.mean, durations.stdev()].map(Cost);
        let [p50, p90, p95, p99] = percentiles.map(Cost);
        let [cpu, database, network, disk, lock, gc, other, runnable] =
            split.parts.map(|part| part.map(Cost));
        let split = JsonSplit { cpu, database, network, disk, lock, gc, runnable, other };
        Json { name, count, min, max, mean, stdev, p50, p90, p95, p99, split, split_count }
    };
    groups(selection, by).into_iter().map(row).collect()
}
