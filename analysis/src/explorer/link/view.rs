//! Which views there are.

use crate::explorer::outline::Outline;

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
    Requests,
    Locks,
}

/// Each view with its name in URLs and marks, its label and its key.
const VIEWS: [(View, &str, &str, &str); 10] = [
    (View::Overview, "overview", "Overview", "o"),
    (View::Timeline, "timeline", "Timeline", "1"),
    (View::Flame, "flame", "Flame graph", "2"),
    (View::Functions, "functions", "Functions", "3"),
    (View::Tree, "tree", "Tree", "4"),
    (View::Graph, "graph", "Graph", "5"),
    (View::Source, "source", "Source", "6"),
    (View::Io, "io", "I/O", "7"),
    (View::Requests, "requests", "Requests", "8"),
    (View::Locks, "locks", "Locks", "9"),
];

impl View {
    pub fn all() -> impl Iterator<Item = Self> {
        VIEWS.iter().map(|view| view.0)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|view| view.name() == name)
    }

    pub fn name(self) -> &'static str {
        VIEWS[self as usize].1
    }

    pub fn label(self) -> &'static str {
        VIEWS[self as usize].2
    }

    pub fn key(self) -> &'static str {
        VIEWS[self as usize].3
    }

    /// Whether the profile has what the view shows. If not, the view says how to get it.
    pub fn has_data(self, outline: &Outline) -> bool {
        match self {
            Self::Timeline => outline.has_timestamps,
            Self::Source => outline.has_lines,
            Self::Io => outline.has_io,
            Self::Requests => outline.has_spans || outline.has_queries,
            Self::Locks => outline.has_locks,
            _ => true,
        }
    }
}
