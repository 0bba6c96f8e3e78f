//! The call graph. The worker prunes it and lays it out; the page paints its shapes as SVG.

mod camera;
mod controls;
mod keys;
mod picture;
mod questions;
mod steps;

use std::rc::Rc;

use stackglass_analysis::explorer::link::parts::GRAPH;
use stackglass_analysis::graph::{Node, Options};
use yew::prelude::*;

use super::legend::Legend;
use crate::app;
use crate::app::{COLOURING, Colouring};
use crate::ui;
pub(crate) use questions::questions;
use questions::{Draw, Drawn, Match, Subject};

/// For the help dialog: keys, and what they do here.
pub(crate) const KEYS: &[(&str, &str)] = &[
    ("g", "Sub-graph around the selection; or double-click"),
    ("G", "Back to the whole graph"),
    ("e E", "Show more of its callees, callers"),
    ("[ ]", "Less, more detail"),
    ("%", "Amounts or shares"),
];

#[component]
pub fn GraphView() -> Html {
    let url_state = app::use_explorer().url_state;
    let options: Options = url_state.part(GRAPH);
    let subject = Subject {
        options: options.clone(),
        flipped: url_state.flipped,
        display: url_state.display(),
    };
    let answer = app::use_answer(Draw(subject.clone()));
    app::use_drawn("graph", &answer);

    // A function that was selected in another view is brought into the picture.
    let drawn = answer.value.clone();
    use_effect_with((url_state.function().cloned(), drawn.is_some()), move |(selected, _)| {
        if let Some((function, drawn)) = selected.clone().zip(drawn)
            && drawn.node_of(&function).is_none()
        {
            app::adjust(|url_state| {
                url_state.edit_part(GRAPH, |options| steps::add(options, &[function]))
            });
        }
    });

    html! {
        <>
            { controls::toolbar(&subject, answer.value.as_deref()) }
            { answer.show(|drawn| match drawn.graph.nodes.is_empty() {
                true => nothing(drawn),
                false => html! { <Canvas drawn={drawn.clone()} /> },
            }) }
        </>
    }
}

fn nothing(drawn: &Drawn) -> Html {
    if drawn.graph.functions == 0 {
        return ui::empty("No samples match", html! { "Remove a chip above to see more." });
    }
    let reset = |_| steps::change(None, |options| options.minimum = None);
    let advice = html! { <button onclick={reset}>{ "Show the costliest" }</button> };
    ui::empty("No function costs that much", advice)
}

#[derive(Properties)]
struct CanvasProps {
    drawn: Rc<Drawn>,
}

impl PartialEq for CanvasProps {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.drawn, &other.drawn)
    }
}

#[component]
fn Canvas(CanvasProps { drawn }: &CanvasProps) -> Html {
    let explorer = app::use_explorer();
    let url_state = &explorer.url_state;
    let selected = url_state.function().and_then(|function| drawn.node_of(function));
    let frame = use_node_ref();
    let camera = camera::use_camera(&frame, drawn, selected);
    app::use_keys({
        let (drawn, camera) = (drawn.clone(), camera.clone());
        move |key| keys::press(key, &drawn, selected, &camera)
    });
    let matches = app::use_answer_if((!url_state.search.is_empty()).then(|| Match {
        search: url_state.search.clone(),
        flipped: url_state.flipped,
        functions: drawn.graph.nodes.iter().map(|node| node.function.clone()).collect(),
    }));
    let matches = matches.value.filter(|_| !matches.stale);
    let picked = url_state.part::<Colouring>(COLOURING).picked;
    let is_dimmed = |(index, node): (usize, &Node)| {
        picked.is_some_and(|paint| paint != node.paint)
            || matches.as_ref().is_some_and(|matches| matches.get(index) == Some(&false))
    };
    let dimmed: Vec<bool> = drawn.graph.nodes.iter().enumerate().map(is_dimmed).collect();
    // Panning rewrites the URL, which must not cost a new tree of elements.
    let figures = use_memo(
        (CanvasProps { drawn: drawn.clone() }, selected, dimmed),
        |(_, selected, dimmed)| picture::figures(drawn, *selected, dimmed),
    );
    html! {
        <>
            <div class="graph-frame" ref={frame}>
                <svg class="graph-canvas" role="group" aria-label={drawn.graph.title.clone()}>
                    <g class="graph-world">{ (*figures).clone() }</g>
                </svg>
                { picture::map(drawn) }
                { controls::zoom(&camera) }
            </div>
            { controls::legend(&drawn.graph) }
            <Legend of_change={explorer.outline.baseline.is_some()} />
        </>
    }
}
