//! The views: angles on one selection.

mod chart;
pub(crate) mod flame;
mod functions;
pub mod graph;
pub(crate) mod grid;
pub mod io;
mod legend;
mod locks;
mod overview;
pub mod requests;
pub mod source;

mod timeline;
mod tree;

use yew::prelude::*;

use crate::app::View;
use crate::protocol::Questions;

pub(crate) fn html(view: View) -> Html {
    match view {
        View::Overview => html! { <overview::OverviewView /> },
        View::Timeline => html! { <timeline::TimelineView /> },
        View::Flame => html! { <flame::FlameView /> },
        View::Functions => html! { <functions::FunctionsView /> },
        View::Tree => html! { <tree::TreeView /> },
        View::Graph => html! { <graph::GraphView /> },
        View::Source => html! { <source::SourceView /> },
        View::Io => html! { <io::IoView /> },
        View::Requests => html! { <requests::RequestsView /> },
        View::Locks => html! { <locks::LocksView /> },
    }
}

pub(crate) fn questions(questions: &mut Questions) {
    chart::questions(questions);
    flame::questions(questions);
    functions::questions(questions);
    legend::questions(questions);
    locks::questions(questions);
    overview::questions(questions);
    tree::questions(questions);
    graph::questions(questions);
    io::questions(questions);
    requests::questions(questions);
    source::questions(questions);
}
