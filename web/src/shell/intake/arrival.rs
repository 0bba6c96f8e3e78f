//! Sorts files that arrive together into profiles, binaries and sources, and opens them.

use std::cell::RefCell;

use js_sys::Uint8Array;
use stackglass_analysis::explorer::given::{Role, is_named_like_a_profile};
use stackglass_analysis::import::is_binary;
use stackglass_analysis::model::base_name;
use stackglass_analysis::share::has_source_ending;
use wasm_bindgen_futures::JsFuture;
use web_sys::File;
use yew::prelude::*;

use super::{Intent, WhichAreSources};
use crate::app::{self, Inputs, UrlState, load, storage};
use crate::browser;
use crate::ui::Dialog;

#[derive(Clone, Default, PartialEq)]
pub(super) struct SortedFiles {
    profiles: Vec<File>,
    /// The binaries and sources.
    others: Vec<(Role, File)>,
}

thread_local! {
    /// The binaries and sources that came before any profile.
    static EARLY: RefCell<Vec<(Role, File)>> = RefCell::default();
}

pub(super) async fn receive(
    files: Vec<File>,
    intent: Option<Intent>,
    ask: UseStateSetter<Option<SortedFiles>>,
) {
    if intent == Some(Intent::BaselineSource) {
        let others = files.into_iter().map(|file| (Role::BaselineSource, file)).collect();
        return open(&SortedFiles { profiles: Vec::new(), others }, Intent::Merge);
    }
    let is_open = app::state().opened.is_some();
    let arrival = sorted(files, is_open).await;
    match (arrival.profiles.len(), intent) {
        (0, _) if arrival.others.is_empty() => {}
        (0, _) if is_open => open(&arrival, Intent::Merge),
        (0, _) => {
            let has_program = arrival.others.iter().any(|(role, _)| *role == Role::Binary);
            let heading = if has_program {
                "That is a program, not a profile"
            } else {
                "That is source code, not a profile"
            };
            EARLY.with_borrow_mut(|early| early.extend(arrival.others));
            let advice = "It will be used for the profile that you open next. To make one, run: \
                          stackglass record -- ./app";
            app::complain(heading, advice.into());
        }
        (1, None) if !is_open => open(&arrival, Intent::Open),
        (1, Some(intent)) | (_, Some(intent @ Intent::Merge)) => open(&arrival, intent),
        _ => ask.set(Some(arrival)),
    }
}

async fn sorted(files: Vec<File>, is_open: bool) -> SortedFiles {
    let names = files.iter().map(|file| base_name(&file.name()).into()).collect();
    let wanted = match is_open {
        true => app::ask(WhichAreSources(names)).await.unwrap_or_default(),
        false => Default::default(),
    };
    let (mut arrival, mut in_folders) = (SortedFiles::default(), Vec::new());
    for file in files {
        let path = file.name();
        // Code without debug information names its binary as its source file.
        if !has_source_ending(&path) && is_program(&file).await {
            arrival.others.push((Role::Binary, file));
        } else if !is_named_like_a_profile(&path)
            && (has_source_ending(&path) || wanted.contains(base_name(&path)))
        {
            arrival.others.push((Role::Source, file));
        } else if path.contains('/') {
            in_folders.push(file);
        } else {
            arrival.profiles.push(file);
        }
    }
    // A folder that comes with a profile, or to one, is a project, whatever else is in it.
    let has_code = arrival.others.iter().any(|(_, file)| file.name().contains('/'));
    if arrival.profiles.is_empty() && !(is_open && has_code) {
        let has_named = in_folders.iter().any(|file| is_named_like_a_profile(&file.name()));
        in_folders.retain(|file| is_named_like_a_profile(&file.name()) || !has_named && !has_code);
        let by_name =
            |file: &File| browser::file(file, base_name(&file.name()), file.last_modified()).ok();
        arrival.profiles = in_folders.iter().filter_map(by_name).collect();
    }
    arrival.profiles.sort_by_key(|file| {
        let name = file.name().to_lowercase();
        (!name.contains("before"), name.contains("after"), file.last_modified() as u64, name)
    });
    arrival
}

async fn is_program(file: &File) -> bool {
    let Ok(head) = file.slice_with_i32_and_i32(0, 4) else { return false };
    let head = JsFuture::from(head.array_buffer()).await;
    head.is_ok_and(|head| is_binary(&Uint8Array::new(&head).to_vec()))
}

fn open(arrival: &SortedFiles, intent: Intent) {
    let mut new: Vec<_> =
        arrival.profiles.iter().map(|file| storage::hold(vec![file.clone()])).collect();
    let is_comparison = matches!(intent, Intent::Compare | Intent::CompareWithEarlier);
    let mut url_state = (*app::url_state()).clone();
    if intent == Intent::Open {
        url_state = UrlState::default();
    } else if is_comparison && new.len() == 2 {
        // The first of the two stands for the open profile.
        url_state = UrlState::of(Inputs::of(vec![new.remove(0)]));
    }
    let inputs = &mut url_state.inputs;
    if is_comparison {
        (inputs.baselines, inputs.baseline_sources) = (new, Vec::new());
        if intent == Intent::Compare {
            inputs.swap();
        }
        // These name parts of one run.
        (url_state.query.threads, url_state.query.range) = (Vec::new(), None);
        url_state.query.metric = None;
    } else {
        inputs.profiles.extend(new);
    }
    load::open_with(url_state, [EARLY.take(), arrival.others.clone()].concat());
}

/// Asks what several profiles are for. They are never merged unasked.
pub(super) fn decide(arrival: &SortedFiles, close: Callback<()>) -> Html {
    let open_name = app::state().opened.map(|opened| opened.outline.name.clone());
    let names: Vec<String> = arrival.profiles.iter().map(File::name).collect();
    let comparisons = |first: &String, second: &String| {
        let sides = |before, after| format!("{before} is Before, {after} is After");
        vec![
            ("Compare", sides(first, second), Intent::Compare),
            ("The other way round", sides(second, first), Intent::CompareWithEarlier),
        ]
    };
    let merge = |intent| ("Merge", "Add both up into one profile".into(), intent);
    let choices = match (&names[..], &open_name) {
        ([new], Some(old)) => {
            let alone = ("Open alone", format!("Close {old}"), Intent::Open);
            [comparisons(old, new), vec![merge(Intent::Merge), alone]].concat()
        }
        ([first, second], _) => [comparisons(first, second), vec![merge(Intent::Open)]].concat(),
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
