//! Rows of figures in words: what the function table and the call tree both come down to.

use serde::{Deserialize, Serialize};

use super::selections::{ComparedSelections, OneSided, Paint, fraction};
use crate::query::{CodeGroup, FunctionKey};
use crate::select::Selection;
use crate::view::diff::Change;
use crate::view::explain;
use crate::words;

/// Some of a table's rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TablePage {
    pub columns: Vec<Column>,
    pub lines: Vec<Line>,
    /// The index of the first of `lines`, among `count` rows.
    pub first: usize,
    pub count: usize,
    /// The row of the selected function.
    pub selected: Option<usize>,
    /// A caveat about the whole table.
    pub note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub label: String,
    pub explanation: String,
    /// Its cells have a share and a bar beside the amount.
    pub has_shares: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub name: String,
    pub origin: String,
    pub paint: Paint,
    /// For a group, its costliest function.
    pub function: FunctionKey,
    /// The library or file that the row stands for.
    pub group: Option<CodeGroup>,
    pub one_sided: Option<OneSided>,
    pub recursive: bool,
    /// A search or the legend is about something else.
    pub dimmed: bool,
    pub found: bool,
    /// The file and line, in a table of lines.
    pub source: Option<(String, u32)>,
    pub position: Option<TreePosition>,
    pub cells: Vec<Cell>,
}

/// A row's place in a tree.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TreePosition {
    pub path: u64,
    /// 1 for a root.
    pub level: u32,
    /// `None` for a leaf.
    pub open: Option<bool>,
    pub parent_row: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    /// `None` where it is not known.
    pub value: Option<f64>,
    pub amount: String,
    pub share: String,
    pub fraction: f64,
    pub explanation: String,
    /// The direction of a change.
    pub paint: Option<Paint>,
}

impl Column {
    pub(super) fn new(label: &str, explanation: &str, has_shares: bool) -> Self {
        Self { label: label.into(), explanation: explanation.into(), has_shares }
    }
}

impl Cell {
    pub fn unknown(why: &str) -> Self {
        Self { amount: "–".into(), explanation: why.into(), ..Self::default() }
    }

    pub fn cost(selection: &Selection, cost: f64, explanation: String) -> Self {
        Self {
            value: Some(cost),
            amount: explain::marked_amount(selection, cost),
            share: words::share(cost, selection.whole()),
            fraction: fraction(cost, selection.whole()),
            explanation,
            paint: None,
        }
    }

    /// Its share and bar are of the larger of the two runs.
    pub fn change(selections: &ComparedSelections, change: Change, explanation: String) -> Self {
        let whole = selections
            .comparison()
            .map_or(0.0, |both| both.after.whole().max(both.before.whole() * both.scale));
        let share = words::share(change.difference().abs(), whole);
        Self {
            explanation: format!("{explanation} The change is {share} of the larger run."),
            value: Some(change.difference()),
            amount: change.signed(selections.after.metric().unit),
            share,
            fraction: fraction(change.difference().abs(), whole),
            paint: Some(Paint::of_change(change)),
        }
    }

    /// Before and After, and the change.
    pub(super) fn compared(
        selections: &ComparedSelections,
        change: Change,
        explanation: String,
    ) -> [Self; 3] {
        let plain = |cost| Self {
            value: Some(cost),
            amount: words::amount(cost, selections.after.metric().unit),
            explanation: explanation.clone(),
            ..Self::default()
        };
        [
            plain(change.before),
            plain(change.after),
            Self::change(selections, change, explanation.clone()),
        ]
    }
}

impl TablePage {
    /// With exact figures, in the metric's own unit.
    pub fn csv(&self, heading: &str) -> String {
        let is_tree = self.lines.first().is_some_and(|line| line.position.is_some());
        let mut head = vec![heading, "Where"];
        head.extend(is_tree.then_some("Depth"));
        head.extend(self.columns.iter().map(|column| &*column.label));
        // `Where` is short, so these tell functions of one name apart.
        let has_functions = is_tree || heading == "Function";
        head.extend(["Library", "File"].into_iter().filter(|_| has_functions));
        let mut text = head.join(",") + "\r\n";
        for line in &self.lines {
            let mut fields = vec![csv_text(&line.name), csv_text(&line.origin)];
            fields.extend(line.position.map(|position| position.level.to_string()));
            fields.extend(
                line.cells
                    .iter()
                    .map(|cell| cell.value.map_or(String::new(), |value| value.to_string())),
            );
            let homes =
                [&line.function.library, &line.function.file].into_iter().filter(|_| has_functions);
            fields.extend(homes.map(|home| csv_text(home.as_deref().unwrap_or_default())));
            text += &(fields.join(",") + "\r\n");
        }
        text
    }
}

/// Quoted, and kept from being run as a spreadsheet's formula.
pub fn csv_text(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("\"{guard}{}\"", words::plain(text).replace('"', "\"\""))
}
