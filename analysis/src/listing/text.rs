//! A listing in words and as plain text.

use std::fmt::{self, Display};

use super::{Assembly, Before, Call, Cost, Jump, Listing, ListingRow, Text};
use crate::model::base_name;
use crate::words::{count, counted, exact_amount, metric_label, plain, share};

const CELL: usize = 11;

/// What stands in the place of a [`ListingRow::LeftOut`].
pub fn left_out_lines(first: u32, last: u32) -> String {
    format!("{} left out by the sender", counted(f64::from(last - first + 1), "line"))
}

impl Call {
    /// `41 calls`, `inlined`, or nothing where the profile does not count calls.
    pub fn detail(&self) -> String {
        let calls = self.count.map(|calls| counted(calls as f64, "call"));
        let parts = [
            calls.as_deref(),
            self.inlined.then_some("inlined"),
            self.cost.is_none().then_some("recursive"),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

/// `jumps to line 45: 1,024 of 524,288 times (0.2%)`
impl Display for Jump {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.file {
            _ if self.address != 0 => write!(out, "jumps to {:#x}", self.address)?,
            Some(path) => write!(out, "jumps to {}:{}", plain(base_name(path)), self.line)?,
            None => write!(out, "jumps to line {}", self.line)?,
        }
        write!(out, ": {}", self.frequency())
    }
}

impl Jump {
    /// `1,024 of 524,288 times (0.2%)`
    pub fn frequency(&self) -> String {
        let taken = self.taken as f64;
        match self.executed.map(|executed| taken.max(executed as f64)) {
            Some(executed) => format!(
                "{} of {} ({})",
                count(taken),
                counted(executed, "time"),
                share(taken, executed)
            ),
            None => counted(taken, "time"),
        }
    }
}

/// The whole listing as a table for a terminal or a file, with no colour.
impl Display for Listing {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let metric = &self.columns[0].metric;
        let (own, total) =
            (exact_amount(self.own, metric.unit), exact_amount(self.total, metric.unit));
        writeln!(
            out,
            "{}: total {total}, self {own} ({})",
            plain(&self.function.name),
            plain(&metric_label(metric))
        )?;
        for file in &self.files {
            let state = match file.text {
                Text::Present => "",
                Text::Changed => {
                    " (changed since it was profiled: costs may be beside the wrong lines)"
                }
                Text::Missing => " (source not found)",
                Text::Withheld => " (source left out by the sender)",
            };
            self.write_heading(out, &format!("{}{state}", plain(&file.path)))?;
            for row in &file.rows {
                match row {
                    ListingRow::Line(line) => {
                        let label =
                            if line.number == 0 { "-".into() } else { line.number.to_string() };
                        let text = if line.is_left_out { "(left out)".into() } else { line.text() };
                        self.write_row(out, &line.cost, line.before.as_ref(), &label, &text)?;
                    }
                    &ListingRow::LeftOut { first, last } => {
                        let text = left_out_lines(first, last);
                        self.write_row(out, &Cost::default(), None, "…", &text)?;
                    }
                    &ListingRow::Fold { first, last, own } => {
                        let cost = Cost { own: vec![own], ..Cost::default() };
                        self.write_row(
                            out,
                            &cost,
                            None,
                            "…",
                            &counted(f64::from(last - first + 1), "line"),
                        )?;
                    }
                }
            }
        }
        if !self.unplaced.is_empty() {
            self.write_heading(out, "Without a line")?;
            self.write_row(out, &self.unplaced, None, "?", "")?;
        }
        self.assembly.iter().try_for_each(|assembly| self.write_assembly(out, assembly))
    }
}

impl Listing {
    fn write_assembly(&self, out: &mut fmt::Formatter, assembly: &Assembly) -> fmt::Result {
        self.write_heading(
            out,
            if assembly.other_build {
                "Assembly (of another build than the one profiled)"
            } else {
                "Assembly"
            },
        )?;
        for instruction in &assembly.instructions {
            let source = instruction
                .source
                .as_ref()
                .map(|(path, line)| format!("{}:{line}", base_name(path)));
            let origin = [source, instruction.inlined.clone()]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(", ");
            let text = format!(
                "{:<8} {:<40} {}",
                instruction.mnemonic,
                instruction.operands,
                plain(&origin)
            );
            self.write_row(
                out,
                &instruction.cost,
                None,
                &format!("{:x}", instruction.address),
                &text,
            )?;
        }
        Ok(())
    }

    fn write_heading(&self, out: &mut fmt::Formatter, title: &str) -> fmt::Result {
        writeln!(out, "\n{title}")?;
        let others = self.columns[1..].iter().map(|column| plain(&column.metric.name).into_owned());
        let cells = others
            .chain(self.change.map(|_| "Before".into()))
            .chain(["Self".into(), "Total".into()]);
        write_cells(out, cells, "", "")
    }

    fn write_row(
        &self,
        out: &mut fmt::Formatter,
        cost: &Cost,
        before: Option<&Before>,
        label: &str,
        text: &str,
    ) -> fmt::Result {
        let cell = |value: f64, column: usize| {
            if value == 0.0 {
                String::new()
            } else {
                exact_amount(value, self.columns[column].metric.unit)
            }
        };
        let others = (1..self.columns.len())
            .map(|column| cell(cost.own.get(column).copied().unwrap_or(0.0), column));
        let before = self.change.map(|_| cell(before.map_or(0.0, |before| before.total.before), 0));
        let mut cells: Vec<_> = others.chain(before).chain([cell(cost.own(), 0)]).collect();
        cells.push(format!(
            "{}{}",
            if cost.at_least && cost.total > 0.0 { "≥ " } else { "" },
            cell(cost.total, 0)
        ));
        write_cells(out, cells.iter().cloned(), label, text)?;
        let under = |last: String| vec![String::new(); cells.len() - 1].into_iter().chain([last]);
        let indent = &text[..text.len() - text.trim_start().len()];
        for call in &cost.calls {
            let detail = Some(call.detail()).filter(|detail| !detail.is_empty());
            let detail = detail.map_or(String::new(), |detail| format!(" ({detail})"));
            let text = format!("{indent}→ {}{detail}", plain(&call.callee.name));
            write_cells(out, under(cell(call.cost.unwrap_or(0.0), 0)), "", &text)?;
        }
        cost.jumps.iter().try_for_each(|jump| {
            write_cells(out, under(String::new()), "", &format!("{indent}↳ {jump}"))
        })
    }
}

fn write_cells(
    out: &mut fmt::Formatter,
    cells: impl Iterator<Item = String>,
    label: &str,
    text: &str,
) -> fmt::Result {
    let cells: String = cells.map(|cell| format!("{cell:>CELL$}")).collect();
    writeln!(out, "{}", format!("{cells} {label:>7}  {text}").trim_end())
}
