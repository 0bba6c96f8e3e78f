//! Sharing the open profile: by a link if there is a host, and as a file in any case.

mod form;

mod send;
mod sent;

use stackglass_analysis::explorer::pack::{Describe, Pack, Packed};
use stackglass_analysis::share::Contents;
use yew::prelude::*;

use crate::protocol::{Questions, questions_of_analysis};
use crate::ui::{Dialog, Icon};

pub use sent::Uploads;

questions_of_analysis!(Describe => Vec<Contents>, Pack => Packed);

pub(crate) fn questions(questions: &mut Questions) {
    questions.add::<Describe>();
    questions.add::<Pack>();
}

#[component]
pub fn ShareButton() -> Html {
    let is_open = use_state(|| false);
    let set = |open| {
        let is_open = is_open.clone();
        Callback::from(move |()| is_open.set(open))
    };
    html! {
        <>
            <button class="quiet" onclick={set(true).reform(drop)}>{ Icon::Share.html() }{ "Share" }</button>
            if *is_open {
                <Dialog title="Share this profile" class="share" onclose={set(false)}><form::Form /></Dialog>
            }
        </>
    }
}
