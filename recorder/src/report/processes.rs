//! `report --by process`.

use std::io::{self, Write};

use serde::Serialize;
use stackglass_analysis::select::Selection;
use stackglass_analysis::view::processes::{self, ProcessRow};
use stackglass_analysis::words::{amount, share};

use super::grid::{Grid, GridRow};
use super::json::Cost;

/// A deeper row is indented no further.
const MOST_INDENTS: usize = 20;

pub fn write(selection: &Selection, most: usize, out: &mut dyn Write) -> io::Result<()> {
    let unit = selection.metric().unit;
    let row = |process: ProcessRow| GridRow {
        figures: vec![
            amount(process.own, unit),
            amount(process.total, unit),
            share(process.total, selection.whole()),
            if process.pid == 0 { String::new() } else { process.pid.to_string() },
        ],
        name: "  ".repeat(MOST_INDENTS.min(process.depth as usize)) + &process.name,
        note: process.short_command(),
        ..GridRow::default()
    };
    let headings = ["Own", "With children", "Share", "Pid", "Process"];
    Grid::new(&headings, processes::rows(selection).into_iter().map(row)).write(most, out)
}

#[derive(Serialize)]
pub struct Json {
    pid: u32,
    parent: Option<u32>,
    name: String,
    command: Vec<String>,
    total: Cost,
    with_children: Cost,
}

pub fn json(selection: &Selection) -> Vec<Json> {
    let row = |ProcessRow { pid, parent, name, command, own, total, .. }| Json {
        pid,
        parent,
        name,
        command,
        total: Cost(own),
        with_children: Cost(total),
    };
    processes::rows(selection).into_iter().map(row).collect()
}
