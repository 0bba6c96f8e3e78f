//! The overview: its sentences, with the names that their links stand for, and its tables.

use crate::explorer::Session;
use crate::explorer::functions::Layout;
use crate::explorer::highlighting::Highlighting;
use crate::explorer::selections::LegendEntry;
use crate::explorer::table_page::TablePage;
use crate::model::Warning;
use crate::query::FunctionKey;
use crate::view::overview::overview;
use crate::view::sentence::{Link, Phrase, Sentence};
use crate::view::spans::SpanRow;
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Summarise(pub Highlighting);

#[derive(Serialize, Deserialize)]
pub struct Findings {
    pub sentences: Vec<Vec<Words>>,
    pub waste: Vec<Vec<Words>>,
    pub parts: Vec<LegendEntry>,
    pub functions: TablePage,
    pub slowest: Vec<SpanRow>,
    pub warnings: Vec<Warning>,
}

/// A phrase, with the names of what its link's ids stand for.
#[derive(Clone, Serialize, Deserialize)]
pub struct Words {
    pub phrase: Phrase,
    pub function: Option<FunctionKey>,
    pub file: Option<String>,
}

impl Summarise {
    pub fn answer(self, session: &mut Session) -> Result<Findings, String> {
        let selections = session.selections(self.0.display)?;
        let found = session.cached((), |_| overview(&selections.after));
        let words = |phrase: &Phrase| {
            let (function, file) = match phrase.link {
                Some(Link::Function(function)) => (Some(function), None),
                Some(Link::Line { function, file, .. }) => (Some(function), Some(file)),
                _ => (None, None),
            };
            Words {
                phrase: phrase.clone(),
                function: function.map(|function| selections.key(function)),
                file: file.map(|file| selections.after.profile().file_path(file).into()),
            }
        };
        let named =
            |all: &[Sentence]| all.iter().map(|one| one.0.iter().map(words).collect()).collect();
        let rows = if selections.before().is_some() { 8 } else { 5 };
        Ok(Findings {
            sentences: named(&found.sentences),
            waste: named(&found.waste),
            parts: selections.legend().into_iter().filter(|part| part.fraction > 0.0).collect(),
            functions: session.function_page(&self.0, Layout::default(), 0..rows)?,
            slowest: found.slowest_spans.clone(),
            warnings: found.warnings.clone(),
        })
    }
}

impl Findings {
    pub fn text(&self) -> String {
        let said = self.sentences.iter().chain(&self.waste);
        let mut lines: Vec<String> =
            said.map(|one| one.iter().map(|words| &*words.phrase.text).collect()).collect();
        lines.push(String::new());
        lines.extend(self.parts.iter().map(|part| part.explanation.clone()));
        lines.push(String::new());
        for line in &self.functions.lines {
            let cells = self.functions.columns.iter().zip(&line.cells);
            let cells: Vec<_> =
                cells.map(|(column, cell)| format!("{} {}", column.label, cell.amount)).collect();
            lines.push(format!("{}: {}", line.name, cells.join(", ")));
        }
        lines.extend(
            self.warnings.iter().map(|warning| format!("\n{} {}", warning.text, warning.remedy)),
        );
        lines
            .iter()
            .flat_map(|line| line.split('\n'))
            .map(|line| crate::words::plain(line) + "\n")
            .collect()
    }
}
