//! The picker of spans, beside the activity strip.

use yew::prelude::*;

use crate::worker::Questions;

pub(crate) fn questions(_: &mut Questions) {}

#[component]
pub fn RequestsPicker() -> Html {
    Html::default()
}
