//! The flame graph.

use serde::{Deserialize, Serialize};
use stackglass_analysis::explorer::Session;
use stackglass_analysis::explorer::flame::FlameKind;
use stackglass_analysis::explorer::link::parts::{FLAME_ZOOM, INVERTED, INVERTED_ZOOM, UNFOLDED};
use stackglass_analysis::export::{self, FlameOptions, Format};

use stackglass_analysis::view::explain;
use yew::prelude::*;

use super::chart::{self, ChartCanvas, Subject};
use super::functions::Vanished;
use super::legend::Legend;
use crate::app::{self, Explorer, UrlState, use_explorer, use_keys};
use crate::protocol::{Question, Questions};
use crate::ui::{self, MenuItem};

pub(super) fn questions(questions: &mut Questions) {
    questions.add::<ui::CallPath>();
    questions.add::<Convert>();
}

#[component]
pub(super) fn FlameView() -> Html {
    let explorer = use_explorer();
    let (url_state, shape) = (&explorer.url_state, shape(&explorer.url_state));
    let zoom_part = if shape == FlameKind::Plain { FLAME_ZOOM } else { INVERTED_ZOOM };
    let fold = !url_state.part::<bool>(UNFOLDED);
    let refold = |_| app::adjust(|url_state| url_state.set_part(UNFOLDED, &false));
    let exports = vec![
        chart::picture_item("-flame.png"),
        convert_item("Flame graph (SVG)", "flamegraph", "-flame.svg"),
        convert_item("Folded stacks", "folded", ".folded"),
        convert_item("Callgrind", "callgrind", ".callgrind"),
        convert_item("pprof", "pprof", ".pb.gz"),
    ];
    html! {
        <>
            <div class="toolbar">
                <Direction />
                if !fold && shape == FlameKind::Plain {
                    <button onclick={refold}>{ "Fold startup frames" }</button>
                }
                { estimate_badge(&explorer) }
                { ui::export_button(exports, "function names and the targets of waits; Callgrind and pprof also file paths, and Callgrind the command line") }
            </div>
            <ChartCanvas name="flame" subject={Subject::Flame { shape, fold }} {zoom_part}
                label="Flame graph. The arrow keys move through it; the Tree view has the same as a table." />
            if explorer.outline.baseline.is_some() { <Vanished /> }
            <Legend of_change={explorer.outline.baseline.is_some()} />
        </>
    }
}

pub(super) fn shape(url_state: &UrlState) -> FlameKind {
    if url_state.part(INVERTED) { FlameKind::Inverted } else { FlameKind::Plain }
}

/// Switches between top down and inverted.
#[component]
pub(super) fn Direction() -> Html {
    let inverted = shape(&use_explorer().url_state) == FlameKind::Inverted;
    let invert = |inverted: bool| app::go(|url_state| url_state.set_part(INVERTED, &inverted));
    use_keys(move |key| (key == "i").then(|| invert(!inverted)).is_some());
    html! {
        <span class="segments" role="group" aria-label="Direction">
            { ui::toggle("Top down", !inverted, move || invert(false)) }
            <button aria-pressed={inverted.to_string()} onclick={move |_| invert(true)}
                data-explain="Starts from where the cost is spent, with the callers below (i).">
                { "Inverted" }
            </button>
        </span>
    }
}

pub(super) fn estimate_badge(explorer: &Explorer) -> Html {
    let why = "A function's cost is shared among its callers in proportion, which may not be how \
        it was spent. The Functions, Graph and Source views are exact.";
    html! {
        if explorer.outline.has_edges {
            <span class="badge" tabindex="0" data-explain={why}>{ explain::ESTIMATE.trim_end_matches('.') }</span>
        }
    }
}

pub(super) fn unfold() {
    app::adjust(|url_state| url_state.set_part(UNFOLDED, &true));
}

/// Saves what the query keeps in another tool's format.
pub(super) fn convert_item(
    label: &'static str,
    format: &'static str,
    ending: &'static str,
) -> MenuItem {
    MenuItem::new(label, move || {
        let url_state = app::url_state();
        let (flipped, inverted) = (url_state.flipped, shape(&url_state) == FlameKind::Inverted);
        app::export_side(ending, Convert { format: format.into(), flipped, inverted });
    })
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Convert {
    format: String,
    flipped: bool,
    inverted: bool,
}

impl Question for Convert {
    type Answer = Vec<u8>;

    fn answer(self, session: &mut Session) -> Result<Vec<u8>, String> {
        let format = Format::from_name(&self.format).ok_or("There is no such format.")?;
        let mut bytes = Vec::new();
        let selection = session.side(self.flipped);
        let side = if self.flipped { "Before" } else { "After" };
        let note = session.baseline().map(|_| format!("This is {side}, one side of a comparison."));
        let options = FlameOptions { inverted: self.inverted, note };
        let written = match format {
            Format::Flamegraph => export::write_flame_graph(&selection, &options, &mut bytes),
            _ => export::write(format, &selection, &mut bytes),
        };
        written.map_err(|error| error.to_string())?;
        Ok(bytes)
    }
}
