//! I/O calls, by file or peer.

use yew::prelude::*;

use crate::worker::Questions;

pub(crate) fn questions(_: &mut Questions) {}

#[component]
pub fn IoView() -> Html {
    Html::default()
}
