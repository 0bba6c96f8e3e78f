//! The keys, and the few words that the page relies on.

use yew::prelude::*;

use crate::app::View;
use crate::app::use_keys;
use crate::browser;
use crate::ui::{Dialog, Icon};
use crate::views::{graph, source};

type Entries<'a> = &'a [(&'a str, &'a str)];

const MOVING: Entries = &[
    ("w a s d", "Pan; or drag"),
    ("+ - 0", "Zoom in, out, to fit; or Ctrl+wheel"),
    ("← ↑ → ↓", "Move the selection"),
    ("Enter", "Show the selection's source"),
    ("/", "Search; Enter and Shift+Enter step"),
    ("n p t", "Next, previous, choose a thread"),
    ("i", "Invert the flame graph or tree"),
    ("*", "Expand all of the tree"),
    ("b", "Flip between Before and After"),
    ("Esc", "Clear the search, then the selection"),
];

const FILTERS: Entries = &[
    ("f", "Focus on this function"),
    ("F", "Focus on this call path only"),
    ("m", "Hide, giving its time to callers"),
    ("c", "Collapse what it calls"),
    ("C", "Collapse its library"),
    ("x", "Exclude its samples"),
    ("r", "Collapse recursion"),
    ("j", "My code only"),
    ("u", "Remove the last filter"),
];

const WORDS: Entries = &[
    ("Self", "What a function costs in its own code."),
    ("Total", "Self, and everything that it calls."),
    ("Wall time", "Time by the clock: running and waiting."),
    ("↻", "Calls itself, directly or through others. Its time is counted once."),
    ("≈", "An estimate, or from too few samples to trust."),
];

#[component]
pub(super) fn HelpButton() -> Html {
    let open = use_state(|| false);
    let setter = open.setter();
    use_keys(move |key| (key == "?").then(|| setter.set(true)).is_some());
    let setter = open.setter();
    let set = Callback::from(move |open| setter.set(open));
    let views: Vec<_> = View::all().map(|view| (view.key(), view.label())).collect();
    let switch = |event: Event| {
        let on = event.target_unchecked_into::<web_sys::HtmlInputElement>().checked();
        browser::keep_setting("keys", if on { "on" } else { "off" });
    };
    html! {
        <>
            <button class="quiet" aria-label="Help" data-explain="Keys and words (?)" onclick={set.reform(|_| true)}>
                { Icon::Help.html() }
            </button>
            if *open {
                <Dialog title="Keys and words" class="help" onclose={set.reform(|()| false)}>
                    <label>
                        <input type="checkbox" onchange={switch}
                            checked={browser::setting("keys").as_deref() != Some("off")} />
                        { "Single-key shortcuts" }
                    </label>
                    <div class="columns">
                        { keys("Views", &views) }
                        { keys("Filters", FILTERS) }
                        { keys("Moving", MOVING) }
                        { keys("Graph", graph::KEYS) }
                        { keys("Source", source::KEYS) }
                        { section("Words", WORDS, |word| html! { <b>{ word }</b> }) }
                    </div>
                </Dialog>
            }
        </>
    }
}

fn keys(title: &str, entries: Entries) -> Html {
    section(title, entries, |keys| {
        keys.split(' ').map(|key| html! { <kbd>{ key }</kbd> }).collect()
    })
}

fn section(title: &str, entries: Entries, term: fn(&str) -> Html) -> Html {
    html! {
        if !entries.is_empty() {
            <section>
                <h3>{ title }</h3>
                <dl>for (name, meaning) in entries { <dt>{ term(name) }</dt><dd>{ *meaning }</dd> }</dl>
            </section>
        }
    }
}
