//! The search field. Searching dims and steps; it never changes a figure.

use serde::{Deserialize, Serialize};
use stackglass_analysis::picture::search::{Matches, Report};
use stackglass_analysis::query::FunctionKey;
use web_sys::HtmlInputElement;
use yew::prelude::*;

use crate::app::{self, Place, use_answer_if, use_explorer, use_keydown, use_keys};
use crate::protocol::Question;
use crate::ui::Icon;
use crate::worker::Session;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Search {
    text: String,
    from: Option<FunctionKey>,
}

impl Search {
    fn of(place: &Place) -> Option<Self> {
        let text = place.search.trim();
        (!text.is_empty()).then(|| Self { text: text.into(), from: place.function().cloned() })
    }
}

impl Question for Search {
    type Answer = Report;

    fn answer(self, session: &mut Session) -> Result<Report, String> {
        let selection = session.selection();
        let matches = session.cached(self.text.clone(), |_| Matches::new(&selection, &self.text));
        Ok(matches.report(&selection, self.from.and_then(|key| key.find(selection.profile()))))
    }
}

#[component]
pub(super) fn SearchField() -> Html {
    let place = use_explorer().place;
    let report = use_answer_if(Search::of(&place));
    let node = use_node_ref();
    let field = node.clone();
    let focus = move || {
        if let Some(field) = field.cast::<HtmlInputElement>() {
            let _ = field.focus();
            field.select();
        }
    };
    let by_slash = focus.clone();
    use_keys(move |key| (key == "/").then(&by_slash).is_some());
    use_keydown(move |event| {
        let is_find = (event.ctrl_key() || event.meta_key()) && event.key() == "f";
        is_find.then(&focus).is_some()
    });
    let oninput = |event: InputEvent| {
        app::adjust(|place| {
            place.search = event.target_unchecked_into::<HtmlInputElement>().value()
        });
    };
    html! {
        <div class="search" role="search">
            <span class="dim" role="status" aria-busy={report.stale.to_string()}>
                { report.value.as_ref().map(|report| report.text.clone()).unwrap_or_default() }
            </span>
            <input ref={node} type="search" placeholder="Search  /" aria-label="Search functions, files and libraries"
                spellcheck="false" value={place.search.clone()} {oninput} onkeydown={key} />
            { Icon::Search.html() }
        </div>
    }
}

fn key(event: KeyboardEvent) {
    match &*event.key() {
        "Escape" => {
            app::adjust(|place| place.search.clear());
            let _ = event.target_unchecked_into::<HtmlInputElement>().blur();
        }
        "Enter" => wasm_bindgen_futures::spawn_local(async move {
            let Some(search) = Search::of(&app::place()) else { return };
            let Ok(Report { next, previous, .. }) = app::ask(search).await else { return };
            if let Some(function) = if event.shift_key() { previous } else { next } {
                crate::browser::announce(&function.name);
                app::select(function);
            }
        }),
        _ => {}
    }
}
