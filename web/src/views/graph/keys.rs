//! The keyboard.

use stackglass_analysis::graph::{Edge, Options};

use super::camera::Camera;
use super::questions::Drawn;
use super::{GRAPH, steps};
use crate::app;
use crate::ui::tip;

const PAN: f64 = 90.0;
pub(super) const ZOOM: f64 = 1.25;

/// Does what `key` stands for, and says whether it stands for anything.
pub(super) fn press(key: &str, drawn: &Drawn, selected: Option<usize>, camera: &Camera) -> bool {
    let graph = &drawn.graph;
    let function = selected.map(|node| &graph.nodes[node].function);
    let options: Options = app::url_state().part(GRAPH);
    let detail = steps::detail_of(options.minimum.unwrap_or(graph.minimum));
    let expand = |from, to| {
        let stub = graph.edges.iter().find(|edge| (edge.from, edge.to) == (from, to));
        stub.iter().for_each(|stub| steps::reveal(function, &stub.hides));
    };
    match (key, function) {
        ("w", _) => camera.pan(0.0, PAN),
        ("a", _) => camera.pan(PAN, 0.0),
        ("s", _) => camera.pan(0.0, -PAN),
        ("d", _) => camera.pan(-PAN, 0.0),
        ("+" | "=", _) => camera.zoom(ZOOM, None),
        ("-", _) => camera.zoom(1.0 / ZOOM, None),
        ("0", _) => camera.fit(),
        ("[", _) => steps::set_detail(detail - 2.0),
        ("]", _) => steps::set_detail(detail + 2.0),
        ("%", _) => steps::change(None, |options| options.percent ^= true),
        ("G", _) => steps::whole(),
        ("g", Some(function)) => steps::around(function),
        ("e", Some(_)) => expand(selected, None),
        ("E", Some(_)) => expand(None, selected),
        ("ArrowUp" | "ArrowDown" | "ArrowLeft" | "ArrowRight", _) => {
            let next = selected.map_or(Some(drawn.entry()), |node| neighbour(drawn, node, key));
            if let Some(next) = next {
                app::select(graph.nodes[next].function.clone());
                camera.focus(next);
                // It would cover the nodes that come next. The inspector has the same figures.
                tip::hide();
            }
        }
        _ => return false,
    }
    true
}

/// Up and down follow the heaviest edge that leads that way; left and right go along the row.
fn neighbour(drawn: &Drawn, node: usize, key: &str) -> Option<usize> {
    let centre = |node: usize| drawn.drawing.nodes[node].rect.centre();
    let here = centre(node);
    let way = if matches!(key, "ArrowUp" | "ArrowLeft") { -1.0 } else { 1.0 };
    let is_vertical = matches!(key, "ArrowUp" | "ArrowDown");
    let offsets = |other: usize| (centre(other).x - here.x, centre(other).y - here.y);
    let lies_that_way = |&other: &usize| match offsets(other) {
        (_, down) if is_vertical => down * way > 1.0,
        (across, down) => across * way > 1.0 && down.abs() <= 1.0,
    };
    let other_end = |edge: &Edge| match edge.from.zip(edge.to)? {
        (from, to) if from == node => Some(to),
        (from, to) => (to == node).then_some(from),
    };
    let joined = drawn
        .graph
        .edges
        .iter()
        .filter_map(other_end)
        .filter(lies_that_way)
        .find(|&other| drawn.graph.nodes[other].hides.is_empty());
    let distance = |&other: &usize| (offsets(other).0.abs() + 3.0 * offsets(other).1.abs()) as u32;
    joined.or_else(|| drawn.functions().filter(lies_that_way).min_by_key(distance))
}
