//! A table of right-aligned figures, each row followed by its name.

use std::io::{self, Write};

use anstyle::Style;
use stackglass_analysis::words::{counted, plain};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

pub struct Grid {
    headings: Vec<String>,
    rows: Vec<GridRow>,
    /// Rows that were never made, since they would not be shown.
    unmade: usize,
}

#[derive(Default)]
pub struct GridRow {
    pub figures: Vec<String>,
    pub name: String,
    /// Dimmed, after the name.
    pub note: String,
    pub style: Style,
}

impl Grid {
    /// The last heading is the name's. A column with no figure in it is left out.
    pub fn new(headings: &[&str], rows: impl IntoIterator<Item = GridRow>) -> Self {
        let headings = headings.iter().map(|heading| plain(heading).into()).collect();
        Self { headings, rows: rows.into_iter().collect(), unmade: 0 }
    }

    pub fn followed_by(self, unmade: usize) -> Self {
        Self { unmade, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.unmade == 0
    }

    pub fn write(mut self, most: usize, out: &mut dyn Write) -> io::Result<()> {
        if self.is_empty() {
            return writeln!(out, "Nothing has a cost here.");
        }
        let more = self.rows.len().saturating_sub(most) + self.unmade;
        self.rows.truncate(most);
        let name = self.headings.pop().unwrap_or_default();
        let width = |(column, heading): (usize, &String)| {
            let cells = self.rows.iter().filter_map(|row| row.figures.get(column));
            let widest = cells.map(|cell| cell.chars().count()).max().filter(|&widest| widest > 0);
            widest.map(|widest| widest.max(heading.chars().count()))
        };
        let widths: Vec<_> = self.headings.iter().enumerate().map(width).collect();
        let heading =
            GridRow { figures: self.headings.clone(), name, style: BOLD, ..GridRow::default() };
        for GridRow { figures, name, note, style } in std::iter::once(&heading).chain(&self.rows) {
            write!(out, "{style}")?;
            for (column, width) in
                widths.iter().enumerate().filter_map(|(column, width)| Some((column, (*width)?)))
            {
                write!(out, "{:>width$}  ", figures.get(column).map_or("", String::as_str))?;
            }
            write!(out, "{}{style:#}", plain(name))?;
            match note.is_empty() {
                true => writeln!(out)?,
                false => writeln!(out, "  {DIM}{}{DIM:#}", plain(note))?,
            }
        }
        if more > 0 {
            writeln!(out, "{DIM}… and {}{DIM:#}", counted(more as f64, "more row"))?;
        }
        Ok(())
    }
}
