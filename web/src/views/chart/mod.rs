//! A pannable, zoomable chart of boxes: the flame graphs and the timeline.

mod chart_state;
mod input;
mod paint;
mod questions;
mod viewport;

use stackglass_analysis::explorer::link::parts::Zoom;
use wasm_bindgen::prelude::*;
use web_sys::{Blob, HtmlCanvasElement};
use yew::prelude::*;

use chart_state::{ChartSettings, ChartState};
pub use questions::Subject;

use crate::app::{self, use_explorer, use_keys, use_size};
use crate::browser;
use crate::protocol::Questions;
use crate::ui::MenuItem;

pub(super) fn questions(questions: &mut Questions) {
    questions.add::<questions::Draw>();
    questions.add::<questions::HitQuestion>();
}

#[derive(PartialEq, Properties)]
pub struct Props {
    /// For its performance mark.
    pub name: &'static str,
    pub label: &'static str,
    pub subject: Subject,
    /// Where the URL keeps its viewport, if it is its view's main picture.
    #[prop_or_default]
    pub zoom_part: Option<&'static str>,
}

#[component]
pub fn ChartCanvas(props: &Props) -> Html {
    let explorer = use_explorer();
    let chart_state = use_memo((), |()| ChartState::new(props.name));
    let size = use_size(&chart_state.scroller);

    let listening = chart_state.clone();
    use_effect_with((), move |()| {
        let listeners = input::listen(&listening);
        move || {
            drop(listeners);
            listening.close();
        }
    });
    let (keyed, is_main) = (chart_state.clone(), props.zoom_part.is_some());
    use_keys(move |key| is_main && input::key(&keyed, key));

    let url_state = &explorer.url_state;
    let setting = ChartSettings {
        subject: props.subject.clone(),
        highlighting: url_state.highlighting(),
        zoom_part: props.zoom_part,
    };
    let zoom: Option<Zoom> = props.zoom_part.and_then(|part| url_state.part(part));
    let also = (url_state.query.clone(), explorer.version, explorer.dark);
    let set = chart_state.clone();
    use_effect_with((setting, zoom, size, also), move |(setting, zoom, size, _)| {
        if size.0 > 0.0 {
            set.set(setting.clone(), zoom.clone(), *size);
        }
    });

    html! {
        <div ref={&chart_state.scroller} class="chart" tabindex="0" role="group" aria-busy="true"
            aria-label={props.label}>
            <canvas ref={&chart_state.canvas} />
            <div ref={&chart_state.filler} />
        </div>
    }
}

/// Saves the view's chart as it is on screen.
pub fn picture_item(ending: &'static str) -> MenuItem {
    MenuItem::new("This picture (PNG)", move || {
        let save = Closure::once_into_js(move |picture: Blob| {
            browser::save(&app::export_name(&app::with_side(ending)), &picture)
        });
        if let Some(canvas) = browser::find(".chart canvas") {
            let _ = canvas.unchecked_into::<HtmlCanvasElement>().to_blob(save.unchecked_ref());
        }
    })
}
