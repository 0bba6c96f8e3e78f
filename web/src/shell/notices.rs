//! Progress and errors. They float above the page, so an open profile stays usable.

use stackglass_analysis::model::Unit;
use stackglass_analysis::words::amount;
use yew::prelude::*;

use crate::app::{self, Loading, load};
use crate::ui::Icon;

pub(super) fn loading(Loading { phase, done, size }: Loading) -> Html {
    let bytes = |bytes| amount(bytes as f64, Unit::Bytes);
    let known = done < size;
    let extent = match (done, known) {
        (0, _) => String::new(),
        (_, true) => format!("{} of {}", bytes(done), bytes(size)),
        (_, false) => bytes(done),
    };
    let cancel = |_| {
        load::cancel();
        app::restore_url();
    };
    html! {
        <section class="notice loading" aria-label="Loading">
            <div>
                <p><b role="status">{ phase }{ "…" }</b>{ " " }<span class="dim">{ extent }</span></p>
                // Without a value the bar shows that work goes on, but not how much is left.
                <progress key={known.to_string()} aria-label={phase} max={size.max(1).to_string()}
                    value={known.then(|| done.to_string())} />
            </div>
            <button onclick={cancel}>{ "Cancel" }</button>
        </section>
    }
}

pub(super) fn problem((heading, cause): &(&'static str, String)) -> Html {
    let dismiss = |_| app::update(|state| state.problem = None);
    html! {
        <section class="notice problem" role="alert">
            { Icon::Warning.html() }
            <div><b>{ *heading }</b><p>{ cause }</p></div>
            <button class="quiet" aria-label="Dismiss" onclick={dismiss}>{ Icon::Close.html() }</button>
        </section>
    }
}
