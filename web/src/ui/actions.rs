//! What can be done with a function: the same menu and keys in every view.

use serde::{Deserialize, Serialize};
use stackglass_analysis::explorer::Session;
use stackglass_analysis::explorer::flame::FlameKind;
use stackglass_analysis::explorer::highlighting::Highlighting;
use stackglass_analysis::explorer::link::parts::INVERTED;
use stackglass_analysis::model::base_name;
use stackglass_analysis::query::{
    ChosenPath, CodeGroup, FunctionKey, GroupAction, MyCode, Transform,
};
use stackglass_analysis::words::short_name;
use yew::MouseEvent;

use super::{MenuItem, menu};
use crate::app::View;
use crate::app::{self, Selected};
use crate::browser;
use crate::protocol::Question;

/// Selects `function` and opens its menu at the pointer, after a view's own `first` items.
pub fn function_menu(event: &MouseEvent, function: FunctionKey, mut first: Vec<MenuItem>) {
    event.prevent_default();
    app::select(function.clone());
    if !first.is_empty() {
        first.push(MenuItem::heading(""));
    }
    first.extend(function_items(&Selected::from(function)));
    menu::open(event.client_x().into(), event.client_y().into(), first);
}

pub fn function_items(selected: &Selected) -> Vec<MenuItem> {
    let function = &selected.function;
    let keyed = |label: String, key: &'static str| {
        let selected = selected.clone();
        MenuItem::new(label, move || _ = act(key, Some(&selected))).hint(key)
    };
    if let Some(group) = &selected.group {
        let name = describe_group(group);
        return vec![
            keyed(format!("Focus on {name}"), "f"),
            keyed(format!("Hide {name}, giving its time to callers"), "m"),
            keyed("Collapse what it calls".into(), "c"),
            keyed("Exclude its samples".into(), "x"),
        ];
    }
    // A file of calls has no call paths.
    let has_paths = app::state().opened.is_some_and(|opened| !opened.outline.has_edges);
    let mut items = vec![keyed("Focus on this function".into(), "f")];
    items.extend(
        selected
            .path
            .filter(|_| has_paths)
            .map(|_| keyed("Focus on this call path only".into(), "F")),
    );
    items.push(keyed("Hide, giving its time to callers".into(), "m"));
    items.push(keyed("Collapse what it calls".into(), "c"));
    items.push(keyed("Exclude its samples".into(), "x"));
    items.push(MenuItem::heading(""));
    if let Some(library) = function.library.clone() {
        items.push(keyed(format!("Collapse {library}"), "C"));
        items.push(MenuItem::new(
            format!("Hide {library}, giving its time to callers"),
            move || {
                app::transform(Transform::HideLibrary(library.clone()));
            },
        ));
    }
    items.push(keyed("Collapse recursion".into(), "r"));
    items.push(keyed("My code only".into(), "j"));
    items.push(MenuItem::heading(""));
    for (label, view, key) in
        [("Show its source", View::Source, "Enter"), ("Show in the call graph", View::Graph, "5")]
    {
        let function = function.clone();
        items.push(MenuItem::new(label, move || app::show(view, function.clone())).hint(key));
    }
    if browser::can_copy() {
        let name = function.name.clone();
        items.push(MenuItem::new("Copy its name", move || browser::copy(&name)));
    }
    items
}

/// Does what `key` stands for, and says whether it stands for anything.
pub(crate) fn act(key: &str, selected: Option<&Selected>) -> bool {
    let action = match key {
        "f" | "F" => Some(GroupAction::Focus),
        "m" => Some(GroupAction::Hide),
        "c" => Some(GroupAction::Collapse),
        "x" => Some(GroupAction::Exclude),
        _ => None,
    };
    // A library or a file is selected only for as long as its row is on show.
    let group =
        selected.and_then(|it| it.group.clone()).filter(|_| app::url_state().shows_groups());
    if let Some((action, group)) = action.zip(group) {
        app::transform(Transform::OnGroup(action, group));
        return true;
    }
    let function = selected.map(|selected| selected.function.clone());
    match (key, function) {
        ("r", _) => switch(Transform::CollapseRecursion),
        ("j", _) => switch(Transform::MyCode(MyCode::default())),
        ("f", Some(function)) => app::transform(Transform::Focus(function)),
        ("m", Some(function)) => app::transform(Transform::Hide(function)),
        ("c", Some(function)) => app::transform(Transform::Collapse(function)),
        ("x", Some(function)) => app::transform(Transform::Exclude(function)),
        ("C", Some(FunctionKey { library: Some(library), .. })) => {
            app::transform(Transform::CollapseLibrary(library));
        }
        ("F", Some(_)) => selected.cloned().into_iter().for_each(focus_on_path),
        ("Enter", Some(function)) => app::show(View::Source, function),
        _ => return false,
    }
    true
}

/// Adds a transform that makes sense only once, or removes it if it is there.
fn switch(transform: Transform) {
    app::go(|url_state| {
        let query = &mut url_state.query;
        let kind = std::mem::discriminant(&transform);
        match query.transforms.iter().position(|other| std::mem::discriminant(other) == kind) {
            Some(index) => query.remove_transform(index),
            None => query.transforms.push(transform),
        }
    });
}

/// The words on a transform's chip.
pub(crate) fn describe(transform: &Transform) -> String {
    let name = |function: &FunctionKey| short_name(&function.name, 40).to_string();
    match transform {
        Transform::Focus(function) => format!("Focus: {}", name(function)),
        Transform::FocusPath(path) => {
            format!("Path to {}", path.last().map(name).unwrap_or_default())
        }
        Transform::Hide(function) => format!("Hidden: {}", name(function)),
        Transform::HideLibrary(library) => format!("Hidden: {library}"),
        Transform::Collapse(function) => format!("Collapsed: {}", name(function)),
        Transform::CollapseLibrary(library) => format!("Collapsed: {library}"),
        Transform::Exclude(function) => format!("Without {}", name(function)),
        Transform::CollapseRecursion => "Recursion collapsed".into(),
        Transform::MyCode(_) => "My code".into(),
        Transform::FocusChosenPath(ChosenPath { functions, inverted, .. }) => {
            let [first, last] =
                [functions.first(), functions.last()].map(|it| it.map(name).unwrap_or_default());
            match (inverted, functions.len()) {
                (false, _) => format!("Path to {last}"),
                (true, 1) => format!("Self of {first}"),
                (true, _) => format!("Self of {first} under {last}"),
            }
        }
        Transform::OnGroup(action, group) => {
            let start = match action {
                GroupAction::Focus => "Focus:",
                GroupAction::Hide => "Hidden:",
                GroupAction::Collapse => "Collapsed:",
                GroupAction::Exclude => "Without",
            };
            format!("{start} {}", describe_group(group))
        }
        _ => "Transformed".into(),
    }
}

fn describe_group(group: &CodeGroup) -> &str {
    match group {
        CodeGroup::Library(name) => name,
        CodeGroup::File(path) => base_name(path),
        CodeGroup::Waiting => "[waiting]",
        CodeGroup::NoLibrary => "[no library]",
        _ => "[no source file]",
    }
}

fn focus_on_path(selected: Selected) {
    wasm_bindgen_futures::spawn_local(async move {
        let url_state = app::url_state();
        let shape = if url_state.part(INVERTED) { FlameKind::Inverted } else { FlameKind::Plain };
        if let Ok(Some(focus)) = app::ask(CallPath(url_state.highlighting(), shape, selected)).await
        {
            app::transform(focus);
        }
    });
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct CallPath(Highlighting, FlameKind, Selected);

impl Question for CallPath {
    type Answer = Option<Transform>;

    fn answer(self, session: &mut Session) -> Result<Self::Answer, String> {
        session.path_focus(&self.0, self.1, &self.2)
    }
}
