//! The views: angles on one selection.

mod chart;
pub(crate) mod flame;
mod functions;
pub mod graph;
pub(crate) mod grid;
pub mod io;
mod legend;
mod overview;
pub mod requests;
pub mod source;
pub(crate) mod stage;
mod timeline;
mod tree;

use yew::prelude::*;

use crate::worker::{Outline, Questions};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum View {
    #[default]
    Overview,
    Timeline,
    Flame,
    Functions,
    Tree,
    Graph,
    Source,
    Io,
}

/// Each view with its name in URLs and marks, its label and its key.
const VIEWS: [(View, &str, &str, &str); 8] = [
    (View::Overview, "overview", "Overview", "o"),
    (View::Timeline, "timeline", "Timeline", "1"),
    (View::Flame, "flame", "Flame graph", "2"),
    (View::Functions, "functions", "Functions", "3"),
    (View::Tree, "tree", "Tree", "4"),
    (View::Graph, "graph", "Graph", "5"),
    (View::Source, "source", "Source", "6"),
    (View::Io, "io", "I/O", "7"),
];

impl View {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        VIEWS.iter().map(|view| view.0)
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::all().find(|view| view.name() == name)
    }

    pub(crate) fn name(self) -> &'static str {
        VIEWS[self as usize].1
    }

    pub(crate) fn label(self) -> &'static str {
        VIEWS[self as usize].2
    }

    pub(crate) fn key(self) -> &'static str {
        VIEWS[self as usize].3
    }

    /// Whether the profile has what the view shows. If not, the view says how to get it.
    pub(crate) fn has_data(self, outline: &Outline) -> bool {
        match self {
            Self::Timeline => outline.has_timestamps,
            Self::Source => outline.has_lines,
            Self::Io => outline.has_io,
            _ => true,
        }
    }

    pub(crate) fn html(self) -> Html {
        match self {
            Self::Overview => html! { <overview::OverviewView /> },
            Self::Timeline => html! { <timeline::TimelineView /> },
            Self::Flame => html! { <flame::FlameView /> },
            Self::Functions => html! { <functions::FunctionsView /> },
            Self::Tree => html! { <tree::TreeView /> },
            Self::Graph => html! { <graph::GraphView /> },
            Self::Source => html! { <source::SourceView /> },
            Self::Io => html! { <io::IoView /> },
        }
    }
}

pub(crate) fn questions(questions: &mut Questions) {
    chart::questions(questions);
    flame::questions(questions);
    functions::questions(questions);
    legend::questions(questions);
    overview::questions(questions);
    tree::questions(questions);
    graph::questions(questions);
    io::questions(questions);
    requests::questions(questions);
    source::questions(questions);
}
