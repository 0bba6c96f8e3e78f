//! Shapes as SVG elements, and what clicking them does.

use stackglass_analysis::graph::{CallGraph, Colour, Edge, Figure, Rect, Shape, path_data};
use stackglass_analysis::query::FunctionKey;
use yew::prelude::*;
use yew::virtual_dom::VTag;

use super::questions::Drawn;
use super::steps;
use crate::app;
use crate::ui::{self, MenuItem};

/// The longest side of the map, in pixels.
const MAP: f64 = 150.0;

/// `dimmed` says of each node whether the search or the legend is about something else.
pub(super) fn figures(drawn: &Drawn, selected: Option<usize>, dimmed: &[bool]) -> Html {
    let Drawn { graph, drawing } = drawn;
    let groups = graph.groups.iter().zip(&drawing.groups).map(|(group, figure)| {
        let handle = handle(figure.rect, &group.explanation, &[], None, true);
        html! { <g class="graph-group">{ shapes(figure) }{ handle }</g> }
    });
    let edges = graph.edges.iter().zip(&drawing.edges);
    let edges = edges.map(|(edge, figure)| self::edge(graph, edge, figure, selected));
    let tab_stop = selected.unwrap_or(drawn.entry());
    let nodes = drawing.nodes.iter().enumerate().map(|(index, figure)| {
        let is_dimmed = dimmed[index];
        let marks = Marks {
            is_selected: selected == Some(index),
            is_dimmed,
            is_tab_stop: index == tab_stop,
        };
        node(graph, index, figure, marks)
    });
    html! { <><g>{ for groups }</g><g>{ for nodes }</g><g>{ for edges }</g></> }
}

struct Marks {
    is_selected: bool,
    is_dimmed: bool,
    is_tab_stop: bool,
}

fn node(graph: &CallGraph, index: usize, figure: &Figure, marks: Marks) -> Html {
    let node = &graph.nodes[index];
    if !node.hides.is_empty() {
        let member =
            graph.nodes.iter().find(|other| other.group == node.group && other.hides.is_empty());
        let handle = handle(
            figure.rect,
            &node.explanation,
            &node.hides,
            member.map(|member| &member.function),
            true,
        );
        return html! { <g class="graph-rest">{ shapes(figure) }{ handle }</g> };
    }
    let [clicked, doubled, asked] = [(); 3].map(|()| node.function.clone());
    let mut items = vec![{
        let function = node.function.clone();
        MenuItem::new("Show its sub-graph", move || steps::around(&function)).hint("g")
    }];
    for (ends, label, key) in [
        ((Some(index), None), "Show more callees", "e"),
        ((None, Some(index)), "Show more callers", "E"),
    ] {
        if let Some(stub) = graph.edges.iter().find(|edge| (edge.from, edge.to) == ends) {
            let (function, hidden) = (node.function.clone(), stub.hides.clone());
            items.push(
                MenuItem::new(label, move || steps::reveal(Some(&function), &hidden)).hint(key),
            );
        }
    }
    let Rect { x, y, width, height } = figure.rect;
    let ring = Rect { x: x - 3.0, y: y - 3.0, width: width + 6.0, height: height + 6.0 };
    html! {
        <g class={classes!("graph-node", marks.is_dimmed.then_some("dimmed"))} role="button"
            data-node={index.to_string()} data-explain={node.explanation.clone()}
            tabindex={if marks.is_tab_stop { "0" } else { "-1" }}
            aria-pressed={marks.is_selected.to_string()}
            onclick={move |_| app::select(clicked.clone())}
            ondblclick={move |_| steps::around(&doubled)}
            oncontextmenu={move |event| ui::function_menu(&event, asked.clone(), items.clone())}>
            { shapes(figure) }
            { Html::from(rect(ring, 7.5, "graph-ring".into())) }
        </g>
    }
}

fn edge(graph: &CallGraph, edge: &Edge, figure: &Figure, selected: Option<usize>) -> Html {
    let is_near = selected.is_some() && (edge.from == selected || edge.to == selected);
    let still = edge.from.or(edge.to).map(|node| &graph.nodes[node].function);
    html! {
        <g class={classes!("graph-edge", edge.is_stub().then_some("stub"), is_near.then_some("near"))}>
            { shapes(figure) }
            if !edge.label.is_empty() {
                { handle(figure.rect, &edge.explanation, &edge.hides, still, is_near) }
            }
        </g>
    }
}

/// An unseen box over a label, which explains it and, if it hides functions, reveals them.
fn handle(
    area: Rect,
    explanation: &str,
    hidden: &[FunctionKey],
    still: Option<&FunctionKey>,
    is_tab_stop: bool,
) -> Html {
    let (area, label) = (Html::from(rect(area, 6.0, "graph-ring".into())), explanation.to_owned());
    let tabindex = if is_tab_stop { "0" } else { "-1" };
    if hidden.is_empty() {
        return html! {
            <g class="graph-handle" role="img" {tabindex} aria-label={label.clone()} data-explain={label}>{ area }</g>
        };
    }
    let (hidden, still) = (hidden.to_vec(), still.cloned());
    let reveal = Callback::from(move |()| steps::reveal(still.as_ref(), &hidden));
    let onkeydown = reveal.filter_reform(|event: KeyboardEvent| {
        matches!(event.key().as_str(), "Enter" | " ").then(|| event.prevent_default())
    });
    html! {
        <g class="graph-handle" role="button" {tabindex} data-explain={format!("{label} Click to show more.")}
            aria-label={label} onclick={reveal.reform(|_| ())} onkeydown={move |event| { onkeydown.emit(event); }}>
            { area }
        </g>
    }
}

/// The whole drawing in small, with a window on the part that is in view.
pub(super) fn map(Drawn { graph, drawing }: &Drawn) -> Html {
    let size = drawing.size;
    let scale = MAP / size.width.max(size.height);
    let curves =
        drawing.edges.iter().flat_map(|edge| &edge.shapes).filter_map(|shape| match shape {
            Shape::Line { curves, .. } => Some(path_data(curves)),
            _ => None,
        });
    let nodes = graph.nodes.iter().zip(&drawing.nodes);
    html! {
        <svg class="graph-map" aria-hidden="true" viewBox={format!("0 0 {} {}", size.width, size.height)}
            width={number(size.width * scale)} height={number(size.height * scale)}>
            <path d={curves.collect::<String>()} />
            <g>{ for nodes.map(|(node, figure)| Html::from(rect(figure.rect, 0.0, class("fill", Colour::Paint(node.paint))))) }</g>
            <rect class="graph-window" />
        </svg>
    }
}

fn shapes(figure: &Figure) -> Html {
    figure.shapes.iter().map(|shape| Html::from(element(shape))).collect()
}

fn element(shape: &Shape) -> VTag {
    let (mut element, dashes) = match shape {
        &Shape::Box { rect: area, radius, fill, outline, dashed } => {
            let colours = [
                fill.map(|colour| class("fill", colour)),
                outline.map(|colour| class("stroke", colour)),
            ];
            (
                rect(area, radius, colours.map(Option::unwrap_or_default).join(" ")),
                dashed.then_some(1.0),
            )
        }
        Shape::Line { curves, thickness, colour, dashed } => {
            let width = ("stroke-width", number(*thickness));
            let line =
                tag("path", [("class", class("stroke", *colour)), ("d", path_data(curves)), width]);
            (line, dashed.then_some(*thickness))
        }
        Shape::Triangle { corners, colour } => {
            let points = corners.map(|at| format!("{},{}", number(at.x), number(at.y))).join(" ");
            (tag("polygon", [("class", class("fill", *colour)), ("points", points)]), None)
        }
        Shape::Text(text) => {
            let mut line = tag(
                "text",
                [
                    ("class", class("fill", text.colour)),
                    ("x", number(text.at.x)),
                    ("y", number(text.at.y)),
                    ("font-size", number(text.size)),
                    ("font-weight", if text.bold { "bold" } else { "normal" }.into()),
                    ("text-anchor", if text.centred { "middle" } else { "start" }.into()),
                ],
            );
            if let Some(width) = text.fitted_width() {
                line.add_attribute("textLength", number(width));
                line.add_attribute("lengthAdjust", "spacingAndGlyphs");
            }
            line.add_child(text.text.clone().into());
            (line, None)
        }
    };
    if let Some(thickness) = dashes {
        element.add_attribute("stroke-dasharray", Shape::dashes(thickness).map(number).join(" "));
    }
    element
}

fn rect(Rect { x, y, width, height }: Rect, radius: f64, class: String) -> VTag {
    let sizes = [("x", x), ("y", y), ("width", width), ("height", height), ("rx", radius)];
    tag(
        "rect",
        sizes.map(|(name, size)| (name, number(size))).into_iter().chain([("class", class)]),
    )
}

fn tag(name: &'static str, attributes: impl IntoIterator<Item = (&'static str, String)>) -> VTag {
    let mut tag = VTag::new(name);
    attributes.into_iter().for_each(|(name, value)| tag.add_attribute(name, value));
    tag
}

/// The class that gives a `fill` or a `stroke` its colour.
fn class(part: &str, colour: Colour) -> String {
    match colour {
        Colour::Paint(paint) => format!("{part}-paint paint-{}", paint.0),
        _ => format!("{part}-{}", colour.name()),
    }
}

fn number(value: f64) -> String {
    format!("{value:.1}")
}
