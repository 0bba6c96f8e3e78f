//! The call graph.

use yew::prelude::*;

use crate::worker::Questions;

/// For the help dialog: keys, and what they do here.
pub(crate) const KEYS: &[(&str, &str)] = &[];

pub(crate) fn questions(_: &mut Questions) {}

#[component]
pub fn GraphView() -> Html {
    Html::default()
}
