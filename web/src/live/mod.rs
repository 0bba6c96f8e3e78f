//! The controls of a recording that is under way.

use yew::prelude::*;

#[component]
pub fn LiveBar() -> Html {
    Html::default()
}
