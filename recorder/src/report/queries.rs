//! `report --by query`.

use std::io::{self, Write};

use serde::Serialize;
use stackglass_analysis::model::Unit;
use stackglass_analysis::select::Selection;
use stackglass_analysis::view::queries::{self, Caller, QueryRow};
use stackglass_analysis::words::{amount, count, counted};

use super::grid::{Grid, GridRow};
use super::json::Frame;

pub fn write(selection: &Selection, most: usize, out: &mut dyn Write) -> io::Result<()> {
    let (profile, rows) = (selection.profile(), queries::rows(selection));
    if rows.is_empty() {
        return writeln!(out, "There are no queries here. {}", queries::why_none(profile));
    }
    let time = |time: u64| amount(time as f64, Unit::Nanoseconds);
    let row = |query: QueryRow| GridRow {
        figures: vec![
            count(query.count as f64),
            time(query.time),
            time(query.time / query.count),
            time(query.max),
            query.system.label().into(),
        ],
        note: match &query.callers[..] {
            [] => String::new(),
            [only] => only.label(profile),
            [first, others @ ..] => {
                format!(
                    "{} and {}",
                    first.label(profile),
                    counted(others.len() as f64, "other line")
                )
            }
        },
        name: query.text,
        ..GridRow::default()
    };
    let headings = ["Count", "Time", "Mean", "Max", "System", "Statement"];
    Grid::new(&headings, rows.into_iter().map(row)).write(most, out)
}

#[derive(Serialize)]
pub struct Json<'p> {
    system: &'static str,
    text: String,
    count: u64,
    time: u64,
    max: u64,
    callers: Vec<JsonCaller<'p>>,
}

#[derive(Serialize)]
struct JsonCaller<'p> {
    #[serde(flatten)]
    frame: Frame<'p>,
    count: u64,
}

pub fn json(selection: &Selection) -> Vec<Json<'_>> {
    let profile = selection.profile();
    let caller = |Caller { site, count }| JsonCaller { frame: Frame::of(profile, site), count };
    let row = |QueryRow { system, text, count, time, max, callers }| {
        let callers = callers.into_iter().map(caller).collect();
        Json { system: system.key(), text, count, time, max, callers }
    };
    queries::rows(selection).into_iter().map(row).collect()
}
