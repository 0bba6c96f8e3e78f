//! The line that leads every view of a comparison.

use serde::{Deserialize, Serialize};
use stackglass_analysis::explorer::Session;
use stackglass_analysis::explorer::selections::{DisplayOptions, Paint};
use yew::prelude::*;

use crate::app::View;
use crate::app::{self, use_answer, use_explorer, use_keys};
use crate::protocol::Question;
use crate::ui;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Headline(DisplayOptions);

impl Question for Headline {
    /// The change, its colour, and the sides whose commands failed.
    type Answer = (String, Paint, Vec<String>);

    fn answer(self, session: &mut Session) -> Result<Self::Answer, String> {
        let selections = session.selections(self.0)?;
        let comparison = selections.comparison().ok_or("Nothing is being compared.")?;
        let failures = comparison.failures();
        Ok(match self.0.as_shares {
            true => (comparison.headline(), Paint::SAME, failures),
            false => (comparison.headline(), Paint::of_change(comparison.total()), failures),
        })
    }
}

#[component]
pub(super) fn Comparing() -> Html {
    let url_state = use_explorer().url_state;
    let headline = use_answer(Headline(url_state.display()));
    let (flipped, as_shares) = (url_state.flipped, url_state.as_shares);
    let flip = |flipped: bool| app::adjust(|url_state| url_state.flipped = flipped);
    use_keys(move |key| (key == "b").then(|| flip(!flipped)).is_some());
    html! {
        <section class="comparing" aria-label="Comparison">
            if let Some((text, paint, failures)) = headline.value.as_deref() {
                { ui::swatch(*paint) }<b>{ text }</b>
                for failure in failures { <span class="badge">{ failure }</span> }
            }
            { for headline.error.as_ref().map(|error| html! { <span>{ error }</span> }) }
            <span class="spacer" />
            if !matches!(url_state.view, View::Overview | View::Tree | View::Source) {
                <span class="segments" role="group" aria-label="Side shown" data-explain="Which run the view shows (b).">
                    { ui::toggle("Before", flipped, move || flip(true)) }
                    { ui::toggle("After", !flipped, move || flip(false)) }
                </span>
            }
            <span data-explain="For runs of unequal length: compares each function's share of its own run.">
                { ui::toggle("As shares", as_shares, move || app::go(|url_state| url_state.as_shares = !as_shares)) }
            </span>
        </section>
    }
}
