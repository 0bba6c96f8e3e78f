//! What the view asks the worker.

use serde::{Deserialize, Serialize};
use stackglass_analysis::explorer::Session;
use stackglass_analysis::explorer::search::Matches;
use stackglass_analysis::explorer::selections::DisplayOptions;
use stackglass_analysis::graph::{CallGraph, Drawing, Options};
use stackglass_analysis::query::FunctionKey;

use crate::protocol::{Question, Questions};

pub(crate) fn questions(questions: &mut Questions) {
    questions.add::<Draw>();
    questions.add::<Export>();
    questions.add::<Match>();
}

/// Which graph is meant.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Subject {
    pub options: Options,
    pub flipped: bool,
    pub display: DisplayOptions,
}

impl Subject {
    fn graph(&self, session: &mut Session) -> Result<CallGraph, String> {
        let selections = session.selections(self.display)?;
        Ok(CallGraph::of_selections(&selections, self.flipped, &self.options))
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Draw(pub Subject);

#[derive(Serialize, Deserialize)]
pub(super) struct Drawn {
    pub graph: CallGraph,
    pub drawing: Drawing,
}

impl Drawn {
    /// Where reading starts: a sub-graph's centre, or else the costliest node of the top row.
    pub fn entry(&self) -> usize {
        let row = |&node: &usize| self.drawing.nodes[node].rect.centre().y as u32;
        self.graph.centre.or(self.functions().min_by_key(row)).unwrap_or(0)
    }

    /// The node with the highest self cost.
    pub fn hottest(&self) -> usize {
        let own = |node: &usize| self.graph.nodes[*node].own;
        self.functions().min_by(|one, other| own(other).total_cmp(&own(one))).unwrap_or(0)
    }

    /// The nodes that are one function each.
    pub fn functions(&self) -> impl Iterator<Item = usize> {
        (0..self.graph.nodes.len()).filter(|&node| self.graph.nodes[node].hides.is_empty())
    }

    /// A key with only a name, as typed into a URL, stands for the costliest function of that name.
    pub fn node_of(&self, function: &FunctionKey) -> Option<usize> {
        let keys =
            || self.graph.nodes.iter().map(|node| node.hides.is_empty().then_some(&node.function));
        let is_vague = function.library.is_none() && function.file.is_none();
        let namesake =
            || keys().position(|key| is_vague && key.is_some_and(|key| key.name == function.name));
        keys().position(|key| key == Some(function)).or_else(namesake)
    }
}

impl Question for Draw {
    type Answer = Drawn;

    fn answer(self, session: &mut Session) -> Result<Drawn, String> {
        let graph = self.0.graph(session)?;
        Ok(Drawn { drawing: graph.draw(), graph })
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Format {
    Svg,
    Pdf,
    Dot,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Export(pub Subject, pub Format);

impl Question for Export {
    type Answer = Vec<u8>;

    fn answer(self, session: &mut Session) -> Result<Vec<u8>, String> {
        let (graph, mut file) = (self.0.graph(session)?, Vec::new());
        let written = match self.1 {
            Format::Svg => graph.write_svg(&mut file),
            Format::Pdf => graph.write_pdf(&mut file),
            Format::Dot => graph.write_dot(&mut file),
        };
        written.map(|()| file).map_err(|error| error.to_string())
    }
}

/// Which of the functions the search finds.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Match {
    pub search: String,
    pub flipped: bool,
    pub functions: Vec<FunctionKey>,
}

impl Question for Match {
    type Answer = Vec<bool>;

    fn answer(self, session: &mut Session) -> Result<Vec<bool>, String> {
        let selection = session.side(self.flipped);
        let matches = Matches::new(&selection, &self.search);
        let is_found = |key: &FunctionKey| selection.find(key).is_some_and(|id| matches.has(id));
        Ok(self.functions.iter().map(is_found).collect())
    }
}
