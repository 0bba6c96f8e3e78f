//! `report --by io`.

use std::io::{self, Write};

use serde::Serialize;
use stackglass_analysis::model::{StrId, Unit};
use stackglass_analysis::select::Selection;
use stackglass_analysis::view::io::{IoCalls, IoGroup, IoGrouping};
use stackglass_analysis::view::warnings::no_io_calls;
use stackglass_analysis::view::waste::findings;
use stackglass_analysis::words::{amount, count, plain};

use super::grid::{Grid, GridRow};

pub fn write(selection: &Selection, most: usize, out: &mut dyn Write) -> io::Result<()> {
    if selection.io_calls().next().is_none() {
        return writeln!(out, "There are no I/O calls here. {}", no_io_calls(selection.profile()));
    }
    let tables = [
        (IoGrouping::Call, "Call"),
        (IoGrouping::Target, "File or peer"),
        (IoGrouping::Function, "Calling function"),
    ];
    for (grouping, heading) in tables {
        let row = |group: IoGroup| {
            let some = |value: u64, unit| {
                if value == 0 { String::new() } else { amount(value as f64, unit) }
            };
            let time = |time| some(time, Unit::Nanoseconds);
            GridRow {
                figures: vec![
                    count(group.count as f64),
                    some(group.failed, Unit::Count),
                    some(group.bytes, Unit::Bytes),
                    time(group.time),
                    time(group.slowest),
                ],
                name: group.key.name(selection.profile(), grouping),
                note: group.database.unwrap_or_default(),
                ..GridRow::default()
            }
        };
        let rows = IoCalls::new(selection, grouping).groups().into_iter().map(row);
        Grid::new(&["Count", "Failed", "Bytes", "Time", "Slowest", heading], rows)
            .write(most, out)?;
        writeln!(out)?;
    }
    write_waste(selection, out)
}

pub fn write_waste(selection: &Selection, out: &mut dyn Write) -> io::Result<()> {
    findings(selection)
        .iter()
        .try_for_each(|finding| writeln!(out, "{}", plain(&finding.to_string())))
}

#[derive(Serialize)]
pub struct Json<'p> {
    call: Option<&'p str>,
    target: Option<&'p str>,
    count: u64,
    failed: u64,
    bytes: u64,
    time: u64,
}

pub fn json(selection: &Selection) -> Vec<Json<'_>> {
    let text = |id: Option<StrId>| id.map(|id| &selection.profile().strings[id]);
    let row = |IoGroup { key, count, failed, bytes, time, .. }| Json {
        call: text(key.call),
        target: text(key.target),
        count,
        failed,
        bytes,
        time,
    };
    IoCalls::new(selection, IoGrouping::CallAndTarget).groups().into_iter().map(row).collect()
}
