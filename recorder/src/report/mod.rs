//! Reports for the terminal.

pub mod diff;
pub mod function;
mod grid;
mod header;
mod io;
pub mod json;
mod locks;
pub mod markdown;
mod processes;
mod queries;
mod spans;
mod tables;
pub mod tree;

use std::io::{Result, Write};
use std::sync::Arc;

use stackglass_analysis::model::{FunctionId, Profile, base_name};
use stackglass_analysis::select::Selection;
use stackglass_analysis::view::table::{self, Grouping, TableRow};
use stackglass_analysis::view::threads::opening_query;
use stackglass_analysis::words::short_name;

const SUMMARY_ROWS: usize = 5;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum By {
    Function,
    Library,
    File,
    Line,
    Thread,
    Process,
    Span,
    Route,
    Query,
    Io,
    Lock,
}

/// Which cost puts a row first.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Sort {
    #[value(name = "self")]
    Own,
    Total,
}

impl Sort {
    fn rows(self, selection: &Selection, grouping: Grouping) -> Vec<TableRow> {
        let mut rows = table::rows(selection, grouping);
        if self == Self::Total {
            let total = |row: &TableRow| row.total.unwrap_or(row.own);
            rows.sort_by(|a, b| total(b).total_cmp(&total(a)));
        }
        rows
    }
}

pub fn write(
    selection: &Selection,
    by: By,
    sort: Sort,
    rows: usize,
    out: &mut dyn Write,
) -> Result<()> {
    let rest = match by {
        By::Function | By::Library | By::File | By::Line => {
            header::write_for_ranking(selection, header::Findings::Shown, out)?
        }
        _ => header::write(selection, out).map(|()| None)?,
    };
    let selection = rest.as_ref().unwrap_or(selection);
    match by {
        By::Function => tables::costs(selection, Grouping::Function, sort, rows, out),
        By::Library => tables::costs(selection, Grouping::Library, sort, rows, out),
        By::File => tables::costs(selection, Grouping::File, sort, rows, out),
        By::Line => tables::costs(selection, Grouping::Line, sort, rows, out),
        By::Thread => tables::threads(selection, rows, out),
        By::Process => processes::write(selection, rows, out),
        By::Span | By::Route => spans::write(selection, by, rows, out),
        By::Query => queries::write(selection, rows, out),
        By::Io => io::write(selection, rows, out),
        By::Lock => locks::write(selection, rows, out),
    }
}

/// What `record` says of a finished profile, on standard error.
pub fn summary(profile: &Arc<Profile>) {
    if let Ok(selection) = Selection::new(profile.clone(), &opening_query(profile)) {
        let mut text = Vec::new();
        let _ = write(&selection, By::Function, Sort::Own, SUMMARY_ROWS, &mut text)
            .and_then(|()| io::write_waste(&selection, &mut text));
        // The program's status must be passed on even if nobody is listening.
        let _ = anstream::stderr().write_all(&text);
    }
}

/// A C++ name can fill several lines. JSON has it whole.
fn function_name(profile: &Profile, function: FunctionId) -> String {
    const WIDTH: usize = 72;
    short_name(profile.name(function), WIDTH).into()
}

/// Where a function is: `libfoo.so, foo.c:12`.
pub fn describe_function(profile: &Profile, id: FunctionId) -> String {
    let function = &profile.functions[id];
    let library = function.library.map(|library| profile.library_name(library).to_owned());
    let file =
        function.file.map(|file| match (base_name(profile.file_path(file)), function.line) {
            (name, 0) => name.to_owned(),
            (name, line) => format!("{name}:{line}"),
        });
    library.into_iter().chain(file).collect::<Vec<_>>().join(", ")
}
