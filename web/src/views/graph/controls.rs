//! The toolbar, the zoom buttons and the legend.

use stackglass_analysis::graph::{CallGraph, Options};
use stackglass_analysis::view::explain;
use stackglass_analysis::words::{share, short_name};
use web_sys::HtmlInputElement;
use yew::prelude::*;

use super::camera::Camera;
use super::keys::ZOOM;
use super::questions::{Drawn, Export, Format, Subject};
use super::steps;
use crate::app;
use crate::ui::{self, Icon, MenuItem};

const MOST_LEVELS: u8 = 20;

pub(super) fn toolbar(subject: &Subject, drawn: Option<&Drawn>) -> Html {
    let options = &subject.options;
    let has_centre = drawn.is_none_or(|drawn| drawn.graph.centre.is_some());
    let percent = |on: bool| move || steps::change(None, |options| options.percent = on);
    let formats = [
        ("SVG", "-graph.svg", Format::Svg),
        ("PDF", "-graph.pdf", Format::Pdf),
        ("DOT, for Graphviz", "-graph.dot", Format::Dot),
    ];
    let exports = formats.map(|(label, ending, format)| {
        let subject = subject.clone();
        MenuItem::new(label, move || app::export(ending, Export(subject.clone(), format)))
    });
    let reset =
        |_| steps::change(None, |options| (options.minimum, options.also) = (None, Vec::new()));
    html! {
        <div class="toolbar graph-tools">
            if let Some(centre) = &options.around {
                <span class="graph-around">
                    <span class="clipped">
                        if has_centre { { "Around " } }
                        <b>{ short_name(&centre.name, 28).to_string() }</b>
                        if !has_centre { { " has no cost here" } }
                    </span>
                    <button class="quiet" aria-label="Show the whole graph" onclick={|_| steps::whole()}
                        data-explain="Show the whole graph (G). A sub-graph changes no figure.">
                        { Icon::Close.html() }
                    </button>
                </span>
                if has_centre {
                    { stepper("Callers", options.up, |options| &mut options.up) }
                    { stepper("Callees", options.down, |options| &mut options.down) }
                }
            }
            { slider(options.minimum, drawn.map(|drawn| drawn.graph.minimum)) }
            if options.minimum.is_some() || !options.also.is_empty() {
                <button class="link" onclick={reset} data-explain="Back to about 25 functions.">{ "Reset" }</button>
            }
            <span class="spacer" />
            <span class="segments" role="group" aria-label="Figures">
                { ui::toggle("Amounts", !options.percent, percent(false)) }
                { ui::toggle("%", options.percent, percent(true)) }
            </span>
            { ui::export_button(exports.into(), "function and file names, and the targets of waits") }
        </div>
    }
}

fn stepper(what: &'static str, levels: u8, field: fn(&mut Options) -> &mut u8) -> Html {
    let button = |icon: Icon, word: &str, target: Option<u8>| {
        let onclick =
            move |_| steps::change(None, |options| *field(options) = target.unwrap_or(levels));
        let label = format!("One level {word} of {}", what.to_lowercase());
        html! {
            <button class="quiet" aria-label={label.clone()} data-explain={label} disabled={target.is_none()} {onclick}>
                { icon.html() }
            </button>
        }
    };
    html! {
        <span class="graph-stepper" role="group" aria-label={what}>
            <span class="dim">{ what }</span>
            { button(Icon::Minus, "fewer", levels.checked_sub(1)) }
            <output>{ levels }</output>
            { button(Icon::Plus, "more", (levels < MOST_LEVELS).then(|| levels + 1)) }
        </span>
    }
}

/// The thumb follows what was `asked`, and the figure says what is `in_effect`.
fn slider(asked: Option<f64>, in_effect: Option<f64>) -> Html {
    let minimum = share(in_effect.or(asked).unwrap_or_default(), 1.0);
    let explanation = format!(
        "Functions that cost under {minimum} are hidden, and so are most that only pass their cost \
         from one caller to one callee. Their cost stays in every figure."
    );
    let oninput = |event: InputEvent| {
        steps::set_detail(event.target_unchecked_into::<HtmlInputElement>().value_as_number());
    };
    html! {
        <label class="graph-detail" data-explain={explanation}>
            <span class="dim">{ "Detail" }</span>
            <input type="range" min="0" max={steps::SLIDER_STEPS.to_string()} aria-label="Detail" {oninput}
                value={steps::detail_of(asked.or(in_effect).unwrap_or(1.0)).to_string()}
                aria-valuetext={format!("Minimum cost {minimum}")} />
            <span class="graph-minimum">{ if in_effect.is_some() { format!("from {minimum}") } else { String::new() } }</span>
        </label>
    }
}

pub(super) fn zoom(camera: &Camera) -> Html {
    let button = |label: &'static str, face: Html, act: fn(&Camera)| {
        let camera = camera.clone();
        html! { <button aria-label={label} data-explain={label} onclick={move |_| act(&camera)}>{ face }</button> }
    };
    html! {
        <span class="segments graph-zoom" role="group" aria-label="Zoom">
            { button("Zoom out (-)", Icon::Minus.html(), |camera| camera.zoom(1.0 / ZOOM, None)) }
            { button("Fit the whole graph (0)", html! { "Fit" }, Camera::fit) }
            { button("Zoom in (+)", Icon::Plus.html(), |camera| camera.zoom(ZOOM, None)) }
        </span>
    }
}

pub(super) fn legend(graph: &CallGraph) -> Html {
    let key = |class: &'static str, path: &'static str, word: &str, explanation: &'static str| {
        html! {
            <li tabindex="0" data-explain={explanation}>
                <svg class={classes!("graph-key", class)} viewBox="0 0 18 12" aria-hidden="true"><path d={path} /></svg>
                { word }
            </li>
        }
    };
    html! {
        <div class="graph-legend">
            <ul aria-label="Marks">
                { key("total", "M0 6h18", "Total", "The pale bar is a function's Total: its cost including what it calls.") }
                { key("own", "M0 6h18", "Self", explain::SELF) }
                { key("call", "M0 6h17M12.5 2.5L17 6l-4.5 3.5", "Calls", "An arrow runs from a caller to its callee. The wider, the more those calls cost.") }
                { key("call dashed", "M0 6h18", "Hidden functions", "A dashed line passes through or ends at functions that are not shown. Click its label to show them.") }
                if graph.nodes.iter().any(|node| node.recursive) {
                    { key("call", "M13 7a4 4 0 11-4-4h2M9.5 .8L12 3 9.5 5.2", "Recursive", explain::RECURSIVE) }
                }
            </ul>
            <p role="status">{ graph.notes.join(" ") }</p>
        </div>
    }
}
