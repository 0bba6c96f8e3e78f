//! Sharing the open profile.

use yew::prelude::*;

use crate::worker::Questions;

pub(crate) fn questions(_: &mut Questions) {}

#[component]
pub fn ShareButton() -> Html {
    Html::default()
}
