//! `report --function`: one function's callers, callees and source.

use std::io::{self, Write};

use stackglass_analysis::listing::{Listing, Options};
use stackglass_analysis::model::FunctionId;
use stackglass_analysis::select::Selection;
use stackglass_analysis::view::neighbours::{Neighbour, callees, callers};
use stackglass_analysis::view::table::{Grouping, function_row};
use stackglass_analysis::words::{count, share};

use super::grid::{Grid, GridRow};
use super::tables::{cells, costs_of};
use super::{describe_function, function_name, header};

pub fn write(
    selection: &Selection,
    function: FunctionId,
    assembly: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    header::write(selection, out)?;
    let row = function_row(selection, function);
    costs_of(selection, Grouping::Function, "Function", &[row]).write(1, out)?;
    let total = selection.functions()[function].total;
    for (heading, found) in
        [("Called by", callers(selection, function)), ("Calls", callees(selection, function))]
    {
        if !found.is_empty() {
            writeln!(out)?;
            let rows = found.iter().map(|neighbour| neighbour_row(selection, neighbour, total));
            Grid::new(&["Cost", "", "Of its total", "Times", heading], rows)
                .write(usize::MAX, out)?;
        }
    }
    let mut options = Options::default();
    options.assembly = assembly;
    write!(out, "\n{}", Listing::new(selection, function, &options))
}

fn neighbour_row(selection: &Selection, neighbour: &Neighbour, total: f64) -> GridRow {
    let of_total = neighbour.cost.map(|cost| share(cost, total)).unwrap_or_default();
    let calls = neighbour.calls.map(|calls| count(calls as f64)).unwrap_or_default();
    let recursion = if neighbour.cost.is_none() { " ↻" } else { "" };
    GridRow {
        figures: cells(selection, neighbour.cost).into_iter().chain([of_total, calls]).collect(),
        name: format!("{}{recursion}", function_name(selection.profile(), neighbour.function)),
        note: describe_function(selection.profile(), neighbour.function),
        ..GridRow::default()
    }
}
