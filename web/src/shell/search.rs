//! The search field. Searching dims and steps; it never changes a figure.

use serde::{Deserialize, Serialize};
use stackglass_analysis::explorer::Session;
use stackglass_analysis::explorer::search::{Matches, SearchReport};
use stackglass_analysis::explorer::selections::DisplayOptions;
use stackglass_analysis::query::FunctionKey;
use web_sys::HtmlInputElement;
use yew::prelude::*;

use crate::app::{self, UrlState, View, use_answer_if, use_explorer, use_keydown, use_keys};
use crate::protocol::Question;
use crate::ui::Icon;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Search {
    text: String,
    from: Option<FunctionKey>,
    display: DisplayOptions,
}

impl Search {
    fn of(url_state: &UrlState) -> Option<Self> {
        let text = url_state.search.trim();
        // The Requests view searches its own names.
        let is_for_functions = url_state.view != View::Requests;
        (is_for_functions && !text.is_empty()).then(|| Self {
            text: text.into(),
            from: url_state.function().cloned(),
            display: url_state.display(),
        })
    }
}

impl Question for Search {
    type Answer = SearchReport;

    fn answer(self, session: &mut Session) -> Result<SearchReport, String> {
        let selections = session.selections(self.display)?;
        let matches =
            session.cached(self.text.clone(), |_| Matches::in_selections(&selections, &self.text));
        Ok(matches.report(&selections, self.from.and_then(|key| selections.find(&key))))
    }
}

#[component]
pub(super) fn SearchField() -> Html {
    let url_state = use_explorer().url_state;
    let report = use_answer_if(Search::of(&url_state));
    // Once the user has typed, the first match is selected, which every view brings into sight.
    let has_typed = use_mut_ref(|| false);
    let (typed, current) = (has_typed.clone(), report.value.clone().filter(|_| !report.stale));
    use_effect_with(current, move |report| {
        let report = report.as_ref().filter(|_| typed.take());
        if let Some(first) = report.filter(|it| !it.has_selected).and_then(|it| it.next.clone()) {
            app::select(first);
        }
    });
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
    let oninput = move |event: InputEvent| {
        has_typed.replace(true);
        app::adjust(|url_state| {
            url_state.search = event.target_unchecked_into::<HtmlInputElement>().value()
        });
    };
    html! {
        <div class="search" role="search">
            <span class="dim" role="status" aria-busy={report.stale.to_string()}>
                { report.value.as_ref().map(|report| report.text.clone()).unwrap_or_default() }
            </span>
            <input ref={node} type="search" placeholder="Search  /" aria-label={if url_state.view == View::Requests { "Search requests" } else { "Search functions, files and libraries" }}
                spellcheck="false" value={url_state.search.clone()} {oninput} onkeydown={key} />
            { Icon::Search.html() }
        </div>
    }
}

fn key(event: KeyboardEvent) {
    match &*event.key() {
        "Escape" => {
            app::adjust(|url_state| url_state.search.clear());
            let _ = event.target_unchecked_into::<HtmlInputElement>().blur();
        }
        "Enter" => wasm_bindgen_futures::spawn_local(async move {
            let Some(search) = Search::of(&app::url_state()) else { return };
            let Ok(SearchReport { next, previous, .. }) = app::ask(search).await else { return };
            if let Some(function) = if event.shift_key() { previous } else { next } {
                crate::browser::announce(&function.name);
                app::select(function);
            }
        }),
        _ => {}
    }
}
