//! The timeline: a lane for each thread.

use stackglass_analysis::explorer::link::parts::{LANES, TIMELINE_ZOOM};
use yew::prelude::*;

use super::chart::{self, ChartCanvas, Subject};
use super::flame::convert_item;
use super::legend::Legend;
use crate::app::{self, use_explorer};
use crate::ui;

#[component]
pub(super) fn TimelineView() -> Html {
    let explorer = use_explorer();
    let (outline, url_state) = (&explorer.outline, &explorer.url_state);
    if !outline.has_timestamps {
        let advice = html! {
            <>
                { format!("This {} file says how much each function cost, but not when. ", outline.format) }
                { "For a timeline, record with " }<code>{ "stackglass record -- ./app" }</code>{ "." }
            </>
        };
        return ui::empty("No timestamps", advice);
    }
    let exports = vec![
        chart::picture_item("-timeline.png"),
        convert_item("speedscope", "speedscope", ".speedscope.json"),
    ];
    html! {
        <>
            <div class="toolbar">
                <ui::ShownSide />
                <span class="dim">{ "Time runs left to right. Ctrl+wheel zooms; double-click fits a box." }</span>
                { ui::export_button(exports, "the names of functions, threads and requests, file paths and I/O targets") }
            </div>
            <ChartCanvas name="timeline" zoom_part={TIMELINE_ZOOM}
                subject={Subject::Timeline { toggled: url_state.part(LANES) }}
                label="Timeline. The arrow keys move through it, and Space opens or closes a thread." />
            <Legend of_change=false />
        </>
    }
}

pub(super) fn toggle_lane(label: &str) {
    app::adjust(|url_state| {
        url_state.edit_part(LANES, |toggled: &mut Vec<String>| {
            if toggled.extract_if(.., |other| other == label).count() == 0 {
                toggled.push(label.into());
            }
        });
    });
}
