//! The table of functions, libraries, files or lines, of one profile or of two.

use std::ops::Range;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::chart::Emphasis;
use super::selections::{ComparedSelections, OneSided, Paint};
use super::table_page::{Cell, Column, Line, TablePage};
use crate::model::{FunctionId, base_name};
use crate::pairing::Side;
use crate::query::CodeGroup;
use crate::select::Category;
use crate::view::diff::Change;
use crate::view::explain::{self, Figure};
use crate::view::table::{self, Grouping, TableRow};
use crate::words;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum RowOrder {
    /// By self cost; in a comparison, by the size of its change.
    #[default]
    Usual,
    Name,
    /// The largest first.
    Column(usize),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TableLayout {
    pub grouping: Grouping,
    pub order: RowOrder,
    pub reversed: bool,
}

pub struct FunctionTable {
    selections: Rc<ComparedSelections>,
    grouping: Grouping,
    rows: Vec<RowPair>,
    has_calls: bool,
}

#[derive(Clone, Copy, Default)]
struct RowPair {
    after: Option<TableRow>,
    before: Option<TableRow>,
}

impl FunctionTable {
    pub fn new(
        selections: Rc<ComparedSelections>,
        TableLayout { grouping, order, reversed }: TableLayout,
    ) -> Self {
        let mut rows: Vec<RowPair> = match selections.comparison() {
            Some(comparison) => comparison
                .rows(grouping)
                .into_iter()
                .map(|[before, after]| RowPair { before, after })
                .collect(),
            None => table::rows(&selections.after, grouping)
                .into_iter()
                .map(|row| RowPair { after: Some(row), before: None })
                .collect(),
        };
        let has_calls = rows.iter().any(|row| row.after.is_some_and(|row| row.calls.is_some()));
        let mut table =
            Self { selections: selections.clone(), grouping, rows: Vec::new(), has_calls };
        let by_size = |rows: &mut [RowPair], column| {
            rows.sort_by(|one, other| {
                table.size(other, column).total_cmp(&table.size(one, column))
            });
        };
        match order {
            RowOrder::Usual if selections.before().is_some() => {
                [3, 2].into_iter().for_each(|column| by_size(&mut rows, column))
            }
            RowOrder::Usual => {}
            RowOrder::Name => rows.sort_by_cached_key(|row| table.name(row).to_lowercase()),
            RowOrder::Column(column) => by_size(&mut rows, column),
        }
        if reversed {
            rows.reverse();
        }
        table.rows = rows;
        table
    }

    /// A table of these functions of After, in this order.
    pub fn of_rows(selections: Rc<ComparedSelections>, rows: &[TableRow]) -> Self {
        Self {
            selections,
            grouping: Grouping::Function,
            has_calls: rows.iter().any(|row| row.calls.is_some()),
            rows: rows.iter().map(|&row| RowPair { after: Some(row), before: None }).collect(),
        }
    }

    pub fn page(&self, wanted: Range<usize>, emphasis: &Emphasis) -> TablePage {
        let shown = self.rows.iter().take(wanted.end).skip(wanted.start);
        TablePage {
            columns: self.columns(),
            lines: shown.map(|row| self.line(row, emphasis)).collect(),
            first: wanted.start,
            count: self.rows.len(),
            selected: self.rows.iter().position(|row| match emphasis.group {
                Some(group) if matches!(self.grouping, Grouping::File | Grouping::Library) => {
                    self.group(row).as_ref() == Some(group)
                }
                _ => Some(self.function(row)) == emphasis.function,
            }),
            note: self.note(),
        }
    }

    /// The functions that only Before has, and how many there are. The costliest come first.
    pub fn vanished(&self, most: usize, emphasis: &Emphasis) -> (Vec<Line>, usize) {
        let mut gone: Vec<&RowPair> = self.rows.iter().filter(|row| row.after.is_none()).collect();
        gone.sort_by(|one, other| self.size(other, 3).total_cmp(&self.size(one, 3)));
        (gone.iter().take(most).map(|row| self.line(row, emphasis)).collect(), gone.len())
    }

    /// What the reader of a comparison by line has to know.
    fn note(&self) -> Option<String> {
        let pairing =
            self.selections.comparison().filter(|_| self.grouping == Grouping::Line)?.pairing;
        let is_mine = |row: &TableRow| row.category == Category::Mine && row.line != 0;
        let mut files = self.rows.iter().filter_map(|row| row.after.filter(is_mine)?.file);
        let guessed = files
            .find(|&file| pairing.lines(Side::After, file).is_some_and(|it| !it.is_certain()))?;
        let name = base_name(self.selections.after.profile().file_path(guessed));
        Some(format!(
            "Where a run lacks a source file, such as {name}, lines are paired by their distance from the start of their function."
        ))
    }

    /// What a filter on the row acts on, unless that is its function.
    fn group(&self, row: &RowPair) -> Option<CodeGroup> {
        let (row, selection) = match row.after {
            Some(after) => (after, &*self.selections.after),
            None => (row.before?, self.selections.before()?),
        };
        let profile = selection.profile();
        Some(match (self.grouping, row.library, row.file) {
            (Grouping::Library, Some(library), _) => {
                CodeGroup::Library(profile.library_name(library).into())
            }
            (Grouping::Library, None, _) if row.category == Category::Waiting => CodeGroup::Waiting,
            (Grouping::Library, None, _) => CodeGroup::NoLibrary,
            (Grouping::File, _, Some(file)) => CodeGroup::File(profile.file_path(file).into()),
            (Grouping::File, _, None) => CodeGroup::NoFile,
            _ => return None,
        })
    }

    fn unknown_total(&self) -> Cell {
        Cell::unknown(match self.grouping {
            Grouping::Function => explain::BOUND_CHANGE,
            _ => "This file records calls, not stacks, so a group's total is not known.",
        })
    }

    fn columns(&self) -> Vec<Column> {
        if self.selections.before().is_some() {
            let change = "After, less Before. Grey where sampling alone could explain it.";
            return vec![
                Column::new("Self before", explain::SELF, false),
                Column::new("Self after", explain::SELF, false),
                Column::new("Self change", change, true),
                Column::new(
                    "Total change",
                    &format!("{change} Total includes what it calls."),
                    true,
                ),
            ];
        }
        let mut columns = vec![
            Column::new("Self", explain::SELF, true),
            Column::new("Total", explain::TOTAL, true),
        ];
        columns.extend(
            self.has_calls
                .then(|| Column::new("Calls", "How often it was called, counted exactly.", false)),
        );
        columns
    }

    fn function(&self, row: &RowPair) -> FunctionId {
        let old = row.before.map(|old| self.selections.of_before(old.function));
        row.after.map(|new| new.function).or(old).expect("a row is in one of the two")
    }

    fn name(&self, row: &RowPair) -> String {
        let old = || Some(row.before?.name(self.selections.before()?.profile(), self.grouping));
        let new = row.after.map(|new| new.name(self.selections.after.profile(), self.grouping));
        new.or_else(old).unwrap_or_default()
    }

    /// Of self and, where it is known, of total.
    fn changes(&self, row: &RowPair) -> Option<(Change, Option<Change>)> {
        let comparison = self.selections.comparison()?;
        let [before, after] = [row.before, row.after].map(|row| {
            row.map_or((0.0, Some(0.0)), |row| (row.own, row.total.filter(|_| !row.at_least)))
        });
        let total = before.1.zip(after.1).map(|(before, after)| comparison.change(before, after));
        Some((comparison.change(before.0, after.0), total))
    }

    fn size(&self, row: &RowPair, column: usize) -> f64 {
        let size = match (self.changes(row), row.after, column) {
            (Some((own, _)), _, 0) => Some(own.before),
            (Some((own, _)), _, 1) => Some(own.after),
            (Some((own, _)), _, 2) => Some(own.difference().abs()),
            (Some((_, total)), ..) => total.map(|total| total.difference().abs()),
            (None, row, 0) => row.map(|row| row.own),
            (None, row, 1) => row.and_then(|row| row.total),
            (None, row, _) => row.and_then(|row| Some(row.calls? as f64)),
        };
        size.unwrap_or(0.0)
    }

    fn line(&self, row: &RowPair, emphasis: &Emphasis) -> Line {
        let (selections, function, full_name) =
            (&self.selections, self.function(row), self.name(row));
        let (name, origin) = match self.grouping {
            Grouping::Function => (full_name, selections.origin(function)),
            Grouping::Library => (full_name, String::new()),
            Grouping::File => (base_name(&full_name).into(), full_name),
            Grouping::Line => (
                base_name(&full_name).into(),
                words::short_name(selections.name(function), 60).into(),
            ),
        };
        let cells = match self.changes(row).zip(selections.comparison()) {
            Some(((own, total), comparison)) => {
                let explain = |figure, change| {
                    comparison.explain(
                        &format!("The {figure} cost of {}", words::short_name(&name, 60)),
                        change,
                    )
                };
                let total =
                    total.map(|total| Cell::change(selections, total, explain("total", total)));
                Cell::compared(selections, own, explain("self", own))
                    .into_iter()
                    .chain([total.unwrap_or_else(|| self.unknown_total())])
                    .collect()
            }
            None => row.after.map(|row| self.cells(&row, &name)).unwrap_or_default(),
        };
        let paint =
            self.changes(row).map_or(selections.paint(function), |(own, _)| Paint::of_change(own));
        let line = row.after.filter(|row| self.grouping == Grouping::Line && row.line != 0);
        Line {
            name,
            origin,
            paint,
            function: selections.key(function),
            recursive: row.after.or(row.before).is_some_and(|row| row.recursive),
            dimmed: emphasis.dims(function, paint),
            found: emphasis.search.has(function),
            source: line.and_then(|row| {
                Some((selections.after.profile().file_path(row.file?).into(), row.line))
            }),
            position: None,
            group: self.group(row),
            one_sided: self
                .changes(row)
                .filter(|_| row.before.is_none() || row.after.is_none())
                .and_then(|(own, total)| OneSided::of(total.unwrap_or(own))),
            cells,
        }
    }

    fn cells(&self, row: &TableRow, name: &str) -> Vec<Cell> {
        let selection = &self.selections.after;
        let cell = |cost, figure| match self.grouping {
            Grouping::Function => function_cell(&self.selections, row.function, figure),
            _ => Cell::cost(selection, cost, explain::cost(selection, name, figure, cost, None)),
        };
        let mut cells = vec![
            cell(row.own, Figure::Own),
            row.total.map_or_else(|| self.unknown_total(), |total| cell(total, Figure::Total)),
        ];
        cells.extend(
            self.has_calls
                .then(|| row.calls.map(|calls| calls_cell(name, calls)).unwrap_or_default()),
        );
        cells
    }
}

/// One of After's functions' self or total cost.
pub fn function_cell(
    selections: &ComparedSelections,
    function: FunctionId,
    figure: Figure,
) -> Cell {
    let (selection, cost) = (&selections.after, selections.after.functions()[function]);
    let value = if figure == Figure::Own { cost.own } else { cost.total };
    let mut cell = Cell::cost(selection, value, explain::function(selection, function, figure));
    if figure == Figure::Total && cost.cycle.is_some() {
        cell.amount.insert(0, '≥');
    }
    cell
}

pub fn calls_cell(name: &str, calls: u64) -> Cell {
    Cell {
        value: Some(calls as f64),
        amount: words::count(calls as f64),
        explanation: format!(
            "{} was called {}.",
            words::short_name(name, 60),
            words::counted(calls as f64, "time")
        ),
        ..Cell::default()
    }
}
