//! Takes files that are dropped, pasted or chosen, and works out what the user means by them.

use std::cell::Cell;
use std::collections::BTreeSet;

use gloo::events::{EventListener, EventListenerOptions};
use js_sys::{Array, Promise, Uint8Array};
use serde::{Deserialize, Serialize};
use stackglass_analysis::explorer::Session;
use stackglass_analysis::import::is_binary;
use stackglass_analysis::model::base_name;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{JsFuture, spawn_local};
use web_sys::{
    ClipboardEvent, DataTransfer, File, FileList, FileSystemDirectoryEntry, FileSystemEntry,
    FileSystemFileEntry, HtmlInputElement,
};
use yew::prelude::*;

use crate::app::{self, Inputs, UrlState, load, storage};
use crate::browser;
use crate::protocol::Question;
use crate::ui::Dialog;
use crate::views::source;

/// Folders that are large, and hold neither profiles nor the user's sources.
const PASSED_OVER: [&str; 4] = [".git", ".hg", ".svn", "node_modules"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Intent {
    Open,
    /// The file is After, and what is open is Before.
    Compare,
    /// The file is Before.
    CompareWithEarlier,
    Merge,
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

#[derive(Clone, Default, PartialEq)]
struct Arrival {
    profiles: Vec<File>,
    binaries: Vec<File>,
}

#[component]
pub(super) fn Intake() -> Html {
    let undecided = use_state(|| None::<Arrival>);
    let setter = undecided.setter();
    use_effect_with((), move |()| {
        let listeners = listen(setter);
        move || drop(listeners)
    });
    let setter = undecided.setter();
    let onchange = move |event: Event| {
        let input: HtmlInputElement = event.target_unchecked_into();
        let files = named(input.files());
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

fn listen(ask: UseStateSetter<Option<Arrival>>) -> [EventListener; 4] {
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
        let (loose, folders, ask) = (named(data.files()), folders(&data), ask.clone());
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

fn paste(data: &DataTransfer, ask: UseStateSetter<Option<Arrival>>) {
    let mut files = named(data.files());
    let text = data.get_data("text/plain").unwrap_or_default();
    let url = text.trim();
    if files.is_empty() && !url.is_empty() {
        let is_url = url.starts_with("http://") || url.starts_with("https://");
        if is_url && !url.contains(char::is_whitespace) {
            return load::open(UrlState::of(Inputs {
                profiles: vec![url.into()],
                ..Inputs::default()
            }));
        }
        let file = File::new_with_str_sequence(&Array::of1(&text.as_str().into()), "pasted text");
        files.extend(file.map(|file| (file.name(), file)));
    }
    spawn_local(receive(files, None, ask));
}

fn named(list: Option<FileList>) -> Vec<(String, File)> {
    let files = list.iter().flat_map(|list| (0..list.length()).filter_map(|index| list.get(index)));
    files.map(|file| (file.name(), file)).collect()
}

fn folders(data: &DataTransfer) -> Vec<FileSystemEntry> {
    let items = data.items();
    let entries = (0..items.length()).filter_map(|at| items.get(at)?.webkit_get_as_entry().ok()?);
    entries.filter(FileSystemEntry::is_directory).collect()
}

/// Replaces the folders among `files` by what is in them, each file with its path.
async fn unpack(
    mut files: Vec<(String, File)>,
    mut entries: Vec<FileSystemEntry>,
) -> Vec<(String, File)> {
    files.retain(|(name, _)| entries.iter().all(|folder| folder.name() != *name));
    while let Some(entry) = entries.pop() {
        if entry.is_file() {
            let file = JsFuture::from(Promise::new(&mut |found, failed| {
                entry
                    .unchecked_ref::<FileSystemFileEntry>()
                    .file_with_callback_and_callback(&found, &failed);
            }));
            let path = entry.full_path().trim_start_matches('/').to_string();
            files.extend(file.await.map(|file| (path, file.unchecked_into())));
        } else if !PASSED_OVER.contains(&&*entry.name()) {
            let reader = entry.unchecked_ref::<FileSystemDirectoryEntry>().create_reader();
            let batch = || {
                JsFuture::from(Promise::new(&mut |found, failed| {
                    let _ = reader.read_entries_with_callback_and_callback(&found, &failed);
                }))
            };
            while let Some(batch) =
                batch().await.ok().map(Array::unchecked_from_js).filter(|b: &Array| b.length() > 0)
            {
                entries.extend(batch.iter().map(JsCast::unchecked_into::<FileSystemEntry>));
            }
        }
    }
    files
}

async fn receive(
    mut files: Vec<(String, File)>,
    intent: Option<Intent>,
    ask: UseStateSetter<Option<Arrival>>,
) {
    let is_open = app::state().opened.is_some();
    if is_open && intent.is_none() && !files.is_empty() {
        let names = files.iter().map(|(_, file)| file.name()).collect();
        let wanted = app::ask(WhichAreSources(names)).await.unwrap_or_default();
        let sources: Vec<_> =
            files.extract_if(.., |(_, file)| wanted.contains(&file.name())).collect();
        if !sources.is_empty() {
            // The rest of a source folder is no profile.
            files.retain(|(path, _)| !path.contains('/'));
            source::add_sources(sources).await;
        } else if files.iter().any(|(path, _)| path.contains('/')) {
            let cause = "No file in it has the name of a source file of this profile. To open \
                profiles that are in it, drop the files themselves.";
            return app::complain("That folder was not used", cause.into());
        }
    }
    let mut arrival = Arrival::default();
    for (_, file) in files {
        let list =
            if is_program(&file).await { &mut arrival.binaries } else { &mut arrival.profiles };
        list.push(file);
    }
    arrival.profiles.sort_by_key(|file| {
        let name = file.name().to_lowercase();
        (!name.contains("before"), name.contains("after"), file.last_modified() as u64, name)
    });
    match (arrival.profiles.len(), intent) {
        (0, _) if arrival.binaries.is_empty() => {}
        (0, _) if is_open => open(&arrival, Intent::Merge),
        (0, _) => {
            let cause = "Drop it together with a profile to name that profile's addresses, or \
                record it: stackglass record -- ./app";
            app::complain("That is a program, not a profile", cause.into());
        }
        (1, None) if !is_open => open(&arrival, Intent::Open),
        (1, Some(intent)) | (_, Some(intent @ Intent::Merge)) => open(&arrival, intent),
        _ => ask.set(Some(arrival)),
    }
}

async fn is_program(file: &File) -> bool {
    let Ok(head) = file.slice_with_i32_and_i32(0, 4) else { return false };
    let head = JsFuture::from(head.array_buffer()).await;
    head.is_ok_and(|head| is_binary(&Uint8Array::new(&head).to_vec()))
}

fn open(arrival: &Arrival, intent: Intent) {
    let hold = |files: &[File]| files.iter().cloned().map(storage::hold).collect::<Vec<_>>();
    let mut new = hold(&arrival.profiles);
    let mut url_state = (*app::url_state()).clone();
    match intent {
        Intent::Open => url_state = UrlState::of(Inputs { profiles: new, ..Inputs::default() }),
        Intent::Compare if new.len() == 2 => {
            let profiles = new.split_off(1);
            url_state = UrlState::of(Inputs { profiles, baselines: new, binaries: Vec::new() });
        }
        Intent::Compare => {
            url_state.inputs.baselines = std::mem::replace(&mut url_state.inputs.profiles, new)
        }
        Intent::CompareWithEarlier => url_state.inputs.baselines = new,
        Intent::Merge => url_state.inputs.profiles.extend(new),
    }
    if matches!(intent, Intent::Compare | Intent::CompareWithEarlier) {
        // These name parts of one run.
        (url_state.query.threads, url_state.query.range) = (Vec::new(), None);
    }
    url_state.inputs.binaries.extend(hold(&arrival.binaries));
    load::open(url_state);
}

/// Asks what several profiles are for. They are never merged unasked.
fn decide(arrival: &Arrival, close: Callback<()>) -> Html {
    let open_name = app::state().opened.map(|opened| opened.outline.name.clone());
    let names: Vec<String> = arrival.profiles.iter().map(File::name).collect();
    let versus = |before, after| format!("{before} is Before, {after} is After");
    let choices = match (&names[..], &open_name) {
        ([new], Some(old)) => vec![
            ("Compare", versus(old, new), Intent::Compare),
            ("Merge", "Add both up into one profile".into(), Intent::Merge),
            ("Open alone", format!("Close {old}"), Intent::Open),
        ],
        ([first, second], _) => vec![
            ("Compare", versus(first, second), Intent::Compare),
            ("Merge", "Add both up into one profile".into(), Intent::Open),
        ],
        _ => vec![("Merge", format!("Add all {} up into one profile", names.len()), Intent::Open)],
    };
    let choice = |(label, meaning, intent): (&str, String, Intent)| {
        let (arrival, close) = (arrival.clone(), close.clone());
        let onclick = move |_| {
            close.emit(());
            open(&arrival, intent);
        };
        html! { <button {onclick}><b>{ label }</b>{ " " }<span class="dim">{ meaning }</span></button> }
    };
    html! {
        <Dialog title="More than one profile" class="choices" onclose={close.clone()}>
            { for choices.into_iter().map(choice) }
        </Dialog>
    }
}

/// Which of these file names belong to source files of the profile.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct WhichAreSources(BTreeSet<String>);

impl Question for WhichAreSources {
    type Answer = BTreeSet<String>;

    fn answer(self, session: &mut Session) -> Result<Self::Answer, String> {
        let profile = session.selection().profile().clone();
        let names = profile.files.ids().map(|file| base_name(profile.file_path(file)));
        Ok(names.filter(|name| self.0.contains(*name)).map(String::from).collect())
    }
}
