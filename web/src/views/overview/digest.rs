//! The worker's side of the overview.

use serde::{Deserialize, Serialize};
use stackglass_analysis::model::Warning;
use stackglass_analysis::picture::functions::Layout;
use stackglass_analysis::picture::scene::LegendEntry;
use stackglass_analysis::picture::sheet::Sheet;
use stackglass_analysis::query::FunctionKey;
use stackglass_analysis::view::overview::overview;
use stackglass_analysis::view::sentence::{Link, Phrase, Sentence};
use stackglass_analysis::view::spans::SpanRow;

use crate::protocol::Question;
use crate::views::functions::Rows;
use crate::views::stage::{self, Stage};
use crate::worker::Session;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Digest(pub Stage);

#[derive(Serialize, Deserialize)]
pub(super) struct Findings {
    pub sentences: Vec<Vec<Words>>,
    pub waste: Vec<Vec<Words>>,
    pub parts: Vec<LegendEntry>,
    pub functions: Sheet,
    pub slowest: Vec<SpanRow>,
    pub warnings: Vec<Warning>,
}

/// A phrase, with the names of what its link's ids stand for.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Words {
    pub phrase: Phrase,
    pub function: Option<FunctionKey>,
    pub file: Option<String>,
}

impl Question for Digest {
    type Answer = Findings;

    fn answer(self, session: &mut Session) -> Result<Findings, String> {
        let scene = stage::scene(session, self.0.staging)?;
        let found = session.cached((), |_| overview(&scene.after));
        let words = |phrase: &Phrase| {
            let (function, file) = match phrase.link {
                Some(Link::Function(function)) => (Some(function), None),
                Some(Link::Line { function, file, .. }) => (Some(function), Some(file)),
                _ => (None, None),
            };
            Words {
                phrase: phrase.clone(),
                function: function.map(|function| scene.key(function)),
                file: file.map(|file| scene.after.profile().file_path(file).into()),
            }
        };
        let named =
            |all: &[Sentence]| all.iter().map(|one| one.0.iter().map(words).collect()).collect();
        let rows = if scene.before().is_some() { 8 } else { 5 };
        Ok(Findings {
            sentences: named(&found.sentences),
            waste: named(&found.waste),
            parts: scene.legend().into_iter().filter(|part| part.fraction > 0.0).collect(),
            functions: Rows(self.0, Layout::default(), 0..rows).answer(session)?,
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
            .map(|line| stackglass_analysis::words::plain(line) + "\n")
            .collect()
    }
}
