//! Turns a listing into rows of worded figures.

use crate::listing::{
    Assembly, Before, Call, Cost, File, Line, Listing, ListingRow, Style, left_out_lines,
};
use crate::model::base_name;
use crate::select::Selection;
use crate::view::diff::Comparison;
use crate::view::explain::{self, Figure};
use crate::words::{amount, counted, exact_quantity, metric_label, quantity, share, short_name};

use super::{RowKind, SourceCell, SourceRow, SourceTable};

/// A line is worth a visit if it has this much of the hottest one's cost.
const HOT: f32 = 0.02;
const NAME_WIDTH: usize = 70;

pub(super) struct Tabulator<'a> {
    pub selection: &'a Selection,
    pub comparison: Option<&'a Comparison<'a>>,
    pub listing: &'a Listing,
    /// The listing's columns to show beside its first.
    pub columns: Vec<usize>,
}

impl Tabulator<'_> {
    pub fn source(&self) -> SourceTable {
        let mut table = SourceTable { heads: self.other_heads(), ..SourceTable::default() };
        table.heads.extend(match self.comparison {
            None => vec![
                head("Self", "main", "The cost of the line's own code, without what it calls."),
                head("Total", "main", "The line's cost including what it calls."),
            ],
            Some(_) => vec![
                head(
                    "Before",
                    "",
                    "The line's total before. Edited files are lined up by their text.",
                ),
                head("After", "", "The line's total after."),
                head("Change", "", "After less Before. Grey is within sampling noise."),
            ],
        });
        self.listing.files.iter().for_each(|file| self.add_file(&mut table, file));
        let unplaced = &self.listing.unplaced;
        if !unplaced.is_empty() {
            table.rows.push(SourceRow {
                kind: RowKind::Heading(None),
                code: plain("Without a line number"),
                ..SourceRow::default()
            });
            let cells = self.line_cells("The code without a line number", unplaced, None);
            table.rows.push(SourceRow { cells, label: "?".into(), ..SourceRow::default() });
            self.add_transfers(&mut table, unplaced, None, 0);
        }
        finish(table)
    }

    fn add_file(&self, table: &mut SourceTable, file: &File) {
        let path = Some(path_index(table, &file.path));
        let name = base_name(&file.path);
        let folder = file.path[..file.path.len() - name.len()].into();
        table.rows.push(SourceRow {
            kind: RowKind::Heading(Some(file.text)),
            code: plain(name),
            remark: folder,
            ..SourceRow::default()
        });
        for row in &file.rows {
            match *row {
                ListingRow::Line(ref line) => self.add_line(table, line, path),
                ListingRow::LeftOut { first, last } => table.rows.push(SourceRow {
                    kind: RowKind::LeftOut,
                    remark: left_out_lines(first, last),
                    ..SourceRow::default()
                }),
                ListingRow::Fold { first, last, own } => {
                    let cost = (own != 0.0)
                        .then(|| format!(", self {}", quantity(own, self.selection.metric())));
                    let remark =
                        counted(f64::from(last - first + 1), "line") + &cost.unwrap_or_default();
                    table.rows.push(SourceRow {
                        kind: RowKind::Fold { last },
                        remark,
                        at: path.zip(Some(first)),
                        ..SourceRow::default()
                    });
                }
            }
        }
    }

    fn add_line(&self, table: &mut SourceTable, line: &Line, path: Option<usize>) {
        let (cost, before) = (&line.cost, line.before.as_ref());
        let (kind, label, subject) = match line.number {
            0 => (RowKind::Removed, "−".into(), "This removed line".into()),
            number if before.is_some_and(|before| before.number == 0) => {
                (RowKind::Line, format!("+{number}"), format!("Line {number}"))
            }
            number => (RowKind::Line, number.to_string(), format!("Line {number}")),
        };
        let heat = before.map_or(cost.total, |before| {
            if before.total.is_noise || before.at_least || cost.at_least {
                0.0
            } else {
                before.total.difference()
            }
        });
        table.rows.push(SourceRow {
            kind,
            cells: self.line_cells(&subject, cost, before),
            label,
            code: line.code.clone(),
            remark: if line.is_left_out { "left out by the sender".into() } else { String::new() },
            at: path.zip(Some(line.number)).filter(|_| line.number != 0),
            heat: heat as f32,
            ..SourceRow::default()
        });
        let text = line.text();
        self.add_transfers(table, cost, path, text.len() - text.trim_start().len());
    }

    /// The calls and jumps that stand under a line.
    fn add_transfers(
        &self,
        table: &mut SourceTable,
        cost: &Cost,
        path: Option<usize>,
        indent: usize,
    ) {
        let column = table.heads.len() - 1 - usize::from(self.comparison.is_some());
        for call in &cost.calls {
            table.rows.push(SourceRow { indent, ..self.call(call, column, table.heads.len()) });
        }
        // Beside the assembly, its arrows say the same.
        for jump in cost.jumps.iter().filter(|_| self.listing.assembly.is_none()) {
            let path = jump.file.as_ref().map(|file| path_index(table, file)).or(path);
            table.rows.push(SourceRow {
                kind: RowKind::Jump,
                remark: jump.to_string(),
                indent,
                at: path.zip(Some(jump.line)),
                ..SourceRow::default()
            });
        }
    }

    pub fn assembly(&self, assembly: &Assembly) -> SourceTable {
        let mut table = SourceTable { heads: self.other_heads(), ..SourceTable::default() };
        table.heads.push(head(
            if self.comparison.is_some() { "After" } else { "Self" },
            "main",
            "The instruction's own cost. A sample often lands just after the one that was slow.",
        ));
        let (mut row_of, mut above) = (Vec::new(), None);
        for instruction in &assembly.instructions {
            let (cost, source) = (&instruction.cost, instruction.source.as_ref());
            let at = source.map(|(path, line)| (path_index(&mut table, path), *line));
            let origin =
                source.filter(|_| std::mem::replace(&mut above, at) != at).map(|(path, line)| {
                    let own = self.listing.function.file.as_deref().map(base_name);
                    if own == Some(base_name(path)) {
                        line.to_string()
                    } else {
                        format!("{}:{line}", base_name(path))
                    }
                });
            let subject = format!("The instruction at {:#x}", instruction.address);
            let mut cells = self.other_cells(&subject, cost);
            cells.push(self.cell(&subject, Figure::Own, cost.own()));
            let jumps = cost.jumps.iter().map(|jump| format!("taken {}", jump.frequency()));
            let inlined = instruction.inlined.iter().map(|origin| format!("inlined {origin}"));
            row_of.push(table.rows.len());
            table.rows.push(SourceRow {
                kind: RowKind::Instruction,
                cells,
                label: format!("{:x}", instruction.address),
                origin: origin.unwrap_or_default(),
                code: vec![
                    (Style::Keyword, format!("{:<7} ", instruction.mnemonic)),
                    (Style::Plain, instruction.operands.clone()),
                ],
                remark: jumps.chain(inlined).collect::<Vec<_>>().join(", "),
                at,
                heat: cost.total as f32,
                ..SourceRow::default()
            });
            let width = table.heads.len();
            table.rows.extend(cost.calls.iter().map(|call| self.call(call, width - 1, width)));
        }
        table.arrows.clone_from(&assembly.arrows);
        table
            .arrows
            .iter_mut()
            .for_each(|arrow| (arrow.from, arrow.to) = (row_of[arrow.from], row_of[arrow.to]));
        finish(table)
    }

    fn call(&self, call: &Call, column: usize, width: usize) -> SourceRow {
        let name = short_name(&call.callee.name, NAME_WIDTH);
        let mut cells: Vec<_> = (0..width).map(|_| SourceCell::default()).collect();
        cells[column] = match call.cost {
            Some(cost) => SourceCell {
                bar: 0.0,
                ..self.cell(
                    &format!("{}, called from here,", short_name(&name, 40)),
                    Figure::Total,
                    cost,
                )
            },
            None => SourceCell {
                amount: "↻".into(),
                explanation: "A call inside a recursion. The outermost call already has its cost."
                    .into(),
                ..SourceCell::default()
            },
        };
        SourceRow {
            kind: RowKind::Call(call.callee.clone()),
            cells,
            code: plain(&name),
            remark: call.detail(),
            ..SourceRow::default()
        }
    }

    fn line_cells(&self, subject: &str, cost: &Cost, before: Option<&Before>) -> Vec<SourceCell> {
        let mut cells = self.other_cells(subject, cost);
        let mut total = self.cell(subject, Figure::Total, cost.total);
        if cost.at_least && cost.total > 0.0 {
            total.amount.insert(0, '≥');
            total.explanation +=
                " That is a lower bound: this file does not say what each call from here added.";
        }
        let Some(comparison) = self.comparison else {
            cells.extend([self.cell(subject, Figure::Own, cost.own()), total]);
            return cells;
        };
        let was_bound = before.is_some_and(|before| before.at_least);
        let [mut earlier, mut change] = [SourceCell::default(), SourceCell::default()];
        if let Some(before) = before
            .map(|before| before.total)
            .filter(|total| total.before != 0.0 || total.after != 0.0)
        {
            let (unit, explanation) =
                (self.selection.metric().unit, comparison.explain(subject, before));
            earlier = SourceCell {
                amount: amount(before.before, unit),
                explanation: explanation.clone(),
                ..earlier
            };
            let class = if before.is_noise {
                "same"
            } else if before.difference() > 0.0 {
                "more"
            } else {
                "less"
            };
            change = SourceCell {
                amount: before.signed(unit),
                bar: before.difference().abs() as f32,
                explanation,
                class: class.into(),
                ..change
            };
        }
        if was_bound {
            earlier.amount.insert(0, '≥');
        }
        if was_bound || cost.at_least {
            earlier.explanation = explain::BOUND_CHANGE.into();
            change = SourceCell {
                amount: "–".into(),
                explanation: explain::BOUND_CHANGE.into(),
                ..SourceCell::default()
            };
        }
        cells.extend([earlier, SourceCell { bar: 0.0, ..total }, change]);
        cells
    }

    fn cell(&self, subject: &str, figure: Figure, cost: f64) -> SourceCell {
        if cost == 0.0 {
            return SourceCell::default();
        }
        SourceCell {
            amount: explain::marked_amount(self.selection, cost),
            share: Some(share(cost, self.selection.whole()))
                .filter(|share| !share.starts_with('<'))
                .unwrap_or_default(),
            bar: cost as f32,
            explanation: explain::cost(self.selection, subject, figure, cost, None),
            class: String::new(),
        }
    }

    fn other_heads(&self) -> Vec<SourceCell> {
        let metrics = self.columns.iter().map(|&column| &self.listing.columns[column].metric);
        metrics
            .map(|metric| {
                head(&metric.name, "other", &format!("{}, without calls.", metric_label(metric)))
            })
            .collect()
    }

    fn other_cells(&self, subject: &str, cost: &Cost) -> Vec<SourceCell> {
        let cells = self.columns.iter().map(|&index| {
            let (column, own) =
                (&self.listing.columns[index], *cost.own.get(index).filter(|&&own| own != 0.0)?);
            let (part, scope) = (share(own, column.whole), explain::scope(self.selection.query()));
            let explanation = format!(
                "{subject} had {} in its own code: {part} of {scope}.",
                exact_quantity(own, &column.metric)
            );
            Some(SourceCell {
                amount: amount(own, column.metric.unit),
                bar: own as f32,
                explanation,
                ..SourceCell::default()
            })
        });
        cells.map(Option::unwrap_or_default).collect()
    }
}

fn head(title: &str, class: &str, explanation: &str) -> SourceCell {
    SourceCell {
        amount: title.into(),
        class: class.into(),
        explanation: explanation.into(),
        ..SourceCell::default()
    }
}

fn plain(text: &str) -> Vec<(Style, String)> {
    vec![(Style::Plain, text.into())]
}

fn path_index(table: &mut SourceTable, path: &str) -> usize {
    table.paths.iter().position(|known| known == path).unwrap_or_else(|| {
        table.paths.push(path.into());
        table.paths.len() - 1
    })
}

/// Scales bars and heat to the largest of their kind, and finds the hot rows.
fn finish(mut table: SourceTable) -> SourceTable {
    let mut largest = vec![f32::MIN_POSITIVE; table.heads.len()];
    let mut hottest = f32::MIN_POSITIVE;
    for entry in &table.rows {
        largest
            .iter_mut()
            .zip(&entry.cells)
            .for_each(|(largest, cell)| *largest = largest.max(cell.bar));
        hottest = hottest.max(entry.heat.abs());
        let code = entry.code.iter().map(|(_, piece)| piece.chars().count()).sum::<usize>();
        table.longest_code = table.longest_code.max(entry.indent + code + entry.remark.len());
        table.longest_origin = table.longest_origin.max(entry.origin.len());
        table.longest_label = table.longest_label.max(entry.label.len());
    }
    // Self and Total share a scale, so that a bar means the same in both.
    let is_main = |column: &usize| table.heads[*column].class == "main";
    let main = (0..largest.len()).filter(is_main).map(|column| largest[column]).fold(0.0, f32::max);
    (0..largest.len()).filter(is_main).for_each(|column| largest[column] = main);
    for entry in &mut table.rows {
        entry.cells.iter_mut().zip(&largest).for_each(|(cell, largest)| cell.bar /= largest);
        entry.heat /= hottest;
    }
    let heat = |row: usize| table.rows[row].heat.abs();
    table.hot = (0..table.rows.len())
        .filter(|&row| heat(row) >= HOT && !matches!(table.rows[row].kind, RowKind::Removed))
        .collect();
    table.hot.sort_by(|&a, &b| heat(b).total_cmp(&heat(a)));
    table
}
