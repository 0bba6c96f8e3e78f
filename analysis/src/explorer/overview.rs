//! The overview: its sentences, with the names that their links stand for, and its tables.

use crate::explorer::Session;
use crate::explorer::functions::{FunctionTable, TableLayout};
use crate::explorer::highlighting::Highlighting;
use crate::explorer::queries::QueryList;
use crate::explorer::selections::LegendEntry;
use crate::explorer::table_page::{Cell, TablePage};
use crate::model::{Unit, Warning};
use crate::query::FunctionKey;
use crate::view::overview::overview;
use crate::view::sentence::{Link, Phrase, Sentence};
use crate::view::spans::SpanRow;
use serde::{Deserialize, Serialize};

/// How many of a comparison's largest changes are listed.
const CHANGES: usize = 8;

const QUERIES: usize = 5;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct OverviewQuestion(pub Highlighting);

#[derive(Serialize, Deserialize)]
pub struct Findings {
    pub sentences: Vec<Vec<NamedPhrase>>,
    pub waste: Vec<Vec<NamedPhrase>>,
    pub parts: Vec<LegendEntry>,
    pub functions: TablePage,
    pub unit: Unit,
    pub slowest: Vec<SpanRow>,
    pub queries: QueryList,
    pub warnings: Vec<Warning>,
}

/// A phrase, with the names of what its link's ids stand for.
#[derive(Clone, Serialize, Deserialize)]
pub struct NamedPhrase {
    pub phrase: Phrase,
    pub function: Option<FunctionKey>,
    pub file: Option<String>,
    pub request: Option<String>,
}

impl OverviewQuestion {
    pub fn answer(self, session: &mut Session) -> Result<Findings, String> {
        let selections = session.selections(self.0.display)?;
        let found = session.cached((), |_| overview(&selections.after));
        let words = |phrase: &Phrase| {
            let (function, file) = match phrase.link {
                Some(Link::Function(function)) => (Some(function), None),
                Some(Link::Line { function, file, .. }) => (Some(function), Some(file)),
                _ => (None, None),
            };
            let request = match phrase.link {
                Some(Link::Route(name)) => Some(selections.after.profile().strings[name].into()),
                _ => None,
            };
            NamedPhrase {
                request,
                phrase: phrase.clone(),
                function: function.map(|function| selections.key(function)),
                file: file.map(|file| selections.after.profile().file_path(file).into()),
            }
        };
        let named =
            |all: &[Sentence]| all.iter().map(|one| one.0.iter().map(words).collect()).collect();
        let functions = match selections.before() {
            Some(_) => session.function_page(&self.0, TableLayout::default(), 0..CHANGES)?,
            None => {
                let table = FunctionTable::of_rows(selections.clone(), &found.functions);
                let page =
                    self.0.emphasised(session, &selections, |it| table.page(0..usize::MAX, it));
                let count = selections.after.functions().iter().filter(|it| !it.is_empty()).count();
                TablePage { count, note: found.order_note.clone(), ..page }
            }
        };
        Ok(Findings {
            sentences: named(&found.sentences),
            waste: named(&found.waste),
            parts: selections.legend().into_iter().filter(|part| part.fraction > 0.0).collect(),
            functions,
            unit: selections.after.metric().unit,
            slowest: found.slowest_spans.clone(),
            queries: QueryList::of(&selections.after, QUERIES),
            warnings: found.warnings.clone(),
        })
    }
}

impl Findings {
    /// A cell's amount, with every digit of a count.
    fn exact(&self, cell: &Cell) -> String {
        let marks = cell.amount.trim_end_matches(|c: char| !"≈≥+−-".contains(c));
        cell.value.map_or(cell.amount.clone(), |value| {
            format!("{marks}{}", crate::words::exact_amount(value.abs(), self.unit))
        })
    }

    pub fn text(&self) -> String {
        let said = self.sentences.iter().chain(&self.waste);
        let mut lines: Vec<String> =
            said.map(|one| one.iter().map(|words| &*words.phrase.text).collect()).collect();
        lines.push(String::new());
        lines.extend(self.parts.iter().map(|part| part.explanation.clone()));
        lines.push(String::new());
        for line in &self.functions.lines {
            let cells = self.functions.columns.iter().zip(&line.cells);
            let cells: Vec<_> = cells
                .map(|(column, cell)| format!("{} {}", column.label, self.exact(cell)))
                .collect();
            lines.push(format!("{}: {}", line.name, cells.join(", ")));
        }
        lines.extend(self.functions.note.clone());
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
