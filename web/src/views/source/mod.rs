//! Annotated source and assembly.

use yew::prelude::*;

use crate::worker::Questions;

/// For the help dialog: keys, and what they do here.
pub(crate) const KEYS: &[(&str, &str)] = &[];

pub(crate) fn questions(_: &mut Questions) {}

#[component]
pub fn SourceView() -> Html {
    Html::default()
}

/// Takes the dropped files that are source text of the open profile, each with its path inside
/// the dropped folder.
pub(crate) async fn add_sources(_: Vec<(String, web_sys::File)>) {}
