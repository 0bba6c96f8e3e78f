//! Takes files that are dropped, pasted or chosen, and works out what the user means by them.

mod arrival;
mod folders;

use std::cell::Cell;
use std::collections::BTreeSet;

use gloo::events::{EventListener, EventListenerOptions};
use js_sys::Array;
use serde::{Deserialize, Serialize};
use stackglass_analysis::explorer::Session;
use stackglass_analysis::model::base_name;
use stackglass_analysis::pairing::Side;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::spawn_local;
use web_sys::{ClipboardEvent, DataTransfer, File, HtmlInputElement, Url};
use yew::prelude::*;

use crate::app::{self, UrlState, load};
use crate::browser;
use crate::protocol::Question;
use arrival::{SortedFiles, decide, receive};
use folders::{folders, listed, unpack};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Intent {
    Open,
    /// The file is After, and what is open is Before.
    Compare,
    /// The file is Before.
    CompareWithEarlier,
    Merge,
    /// The files are Before's source.
    BaselineSource,
}

thread_local! {
    /// What the user said that the files being chosen are for.
    static INTENT: Cell<Option<Intent>> = const { Cell::new(None) };
}

/// Opens the browser's file chooser.
pub(crate) fn choose_files(intent: Option<Intent>) {
    INTENT.set(intent);
    browser::find("input[type=file]").iter().for_each(|input| input.click());
}

#[component]
pub(super) fn Intake() -> Html {
    let undecided = use_state(|| None::<SortedFiles>);
    let setter = undecided.setter();
    use_effect_with((), move |()| {
        let listeners = listen(setter);
        browser::mark("listening");
        move || drop(listeners)
    });
    let setter = undecided.setter();
    let onchange = move |event: Event| {
        let input: HtmlInputElement = event.target_unchecked_into();
        let files = listed(input.files());
        // Or the same file could not be chosen twice.
        input.set_value("");
        spawn_local(receive(files, INTENT.take(), setter.clone()));
    };
    let setter = undecided.setter();
    html! {
        <>
            <input type="file" multiple=true hidden=true aria-label="Profiles to open" {onchange}
                oncancel={|_| INTENT.set(None)} />
            <div class="dropping" aria-hidden="true">{ "Drop to open" }</div>
            if let Some(arrival) = &*undecided {
                { decide(arrival, Callback::from(move |()| setter.set(None))) }
            }
        </>
    }
}

fn listen(ask: UseStateSetter<Option<SortedFiles>>) -> [EventListener; 4] {
    let on = |kind, handle: Box<dyn FnMut(&Event)>| {
        let options = EventListenerOptions::enable_prevent_default();
        EventListener::new_with_options(&gloo::utils::window(), kind, options, handle)
    };
    let hover =
        |over| drop(gloo::utils::body().class_list().toggle_with_force("dragged-over", over));
    let files_of = |event: &Event| {
        let data = event.unchecked_ref::<DragEvent>().data_transfer()?;
        data.types().includes(&"Files".into(), 0).then_some(data)
    };
    let ask_again = ask.clone();
    let dragged = move |event: &Event| {
        if files_of(event).is_some() {
            event.prevent_default();
            hover(true);
        }
    };
    let dropped = move |event: &Event| {
        hover(false);
        let Some(data) = files_of(event) else { return };
        event.prevent_default();
        let (loose, folders, ask) = (listed(data.files()), folders(&data), ask.clone());
        spawn_local(async move { receive(unpack(loose, folders).await, None, ask).await });
    };
    let pasted = move |event: &Event| {
        let data = event.unchecked_ref::<ClipboardEvent>().clipboard_data();
        if let Some(data) = data.filter(|_| browser::closest(event, "input, textarea").is_none()) {
            paste(&data, ask_again.clone());
        }
    };
    [
        on("dragover", Box::new(dragged)),
        on("dragleave", Box::new(move |_| hover(false))),
        on("drop", Box::new(dropped)),
        on("paste", Box::new(pasted)),
    ]
}

fn paste(data: &DataTransfer, ask: UseStateSetter<Option<SortedFiles>>) {
    let mut files = listed(data.files());
    let text = data.get_data("text/plain").unwrap_or_default();
    let url = text.trim();
    if files.is_empty() && !url.is_empty() {
        let is_url = url.starts_with("http://") || url.starts_with("https://");
        if is_url && !url.contains(char::is_whitespace) {
            return open_link(url);
        }
        let file = File::new_with_str_sequence(&Array::of1(&text.as_str().into()), "pasted text");
        files.extend(file);
    }
    spawn_local(receive(files, None, ask));
}

/// Opens the URL of a profile, or a link to a view of one.
fn open_link(link: &str) {
    let (address, fragment) = link.split_once('#').unwrap_or((link, ""));
    let mut url_state = match UrlState::parse(fragment) {
        Ok(url_state) => url_state,
        Err(cause) => return app::complain("This link could not be followed", cause.to_string()),
    };
    let inputs = &mut url_state.inputs;
    if inputs.profiles.is_empty() {
        inputs.profiles.push(address.into());
    }
    // The link names its files from its own address.
    for input in
        [&mut inputs.profiles, &mut inputs.baselines, &mut inputs.binaries].into_iter().flatten()
    {
        if let Ok(url) = Url::new_with_base(input, address) {
            *input = url.href();
        }
    }
    load::open(url_state);
}

/// Which of these file names belong to source files of the profile.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct WhichAreSources(BTreeSet<String>);

impl Question for WhichAreSources {
    type Answer = BTreeSet<String>;

    fn answer(self, session: &mut Session) -> Result<Self::Answer, String> {
        let before = session.pairing().map(|pairing| &**pairing.profile(Side::Before));
        let profiles = std::iter::once(session.profile()).chain(before);
        let names =
            profiles.flat_map(|it| it.files.ids().map(|file| base_name(it.file_path(file))));
        Ok(names.filter(|name| self.0.contains(*name)).map(String::from).collect())
    }
}
