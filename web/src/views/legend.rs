//! What the colours mean. A click on one makes it stand out.

use serde::{Deserialize, Serialize};
use stackglass_analysis::explorer::Session;
use stackglass_analysis::explorer::selections::{ComparedSelections, LegendEntry, Paint};
use yew::prelude::*;

use crate::app::{self, use_answer_if, use_explorer};
use crate::app::{COLOURING, Colouring};
use crate::protocol::{Question, Questions};
use crate::ui::{self, MenuButton, MenuItem};

const CHANGES: [(Paint, &str, &str); 3] = [
    (Paint::MORE, "+ More", "Costs more in After."),
    (Paint::SAME, "Same", "Next to no change, or one that sampling alone could explain."),
    (Paint::LESS, "− Less", "Costs less in After."),
];

pub(super) fn questions(questions: &mut Questions) {
    questions.add::<Paints>();
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Paints {
    by_library: bool,
    flipped: bool,
}

impl Question for Paints {
    type Answer = Vec<LegendEntry>;
    const ASIDE: bool = true;

    fn answer(self, session: &mut Session) -> Result<Self::Answer, String> {
        let side = session.side(self.flipped);
        Ok(ComparedSelections::single(side, self.by_library).legend())
    }
}

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    /// The view paints the direction of each change.
    pub of_change: bool,
}

#[component]
pub(super) fn Legend(&Props { of_change }: &Props) -> Html {
    let url_state = use_explorer().url_state;
    let Colouring { by_library, picked } = url_state.part(COLOURING);
    let paints =
        use_answer_if((!of_change).then_some(Paints { by_library, flipped: url_state.flipped }));
    let set =
        |colouring: Colouring| app::adjust(|url_state| url_state.set_part(COLOURING, &colouring));
    // A colour whose button is gone could not be let go of.
    let is_listed = |paint| match (of_change, &paints.value) {
        (true, _) => CHANGES.iter().any(|change| change.0 == paint),
        (false, entries) => {
            paints.stale
                || entries.as_ref().is_none_or(|all| all.iter().any(|it| it.paint == paint))
        }
    };
    use_effect_with(picked.is_some_and(|paint| !is_listed(paint)), move |&is_gone| {
        if is_gone {
            set(Colouring { by_library, picked: None });
        }
    });
    let entry = |(paint, label, explanation): (Paint, &str, &str)| {
        let is_picked = picked == Some(paint);
        let onclick = move |_| set(Colouring { by_library, picked: (!is_picked).then_some(paint) });
        html! {
            <button class="quiet" aria-pressed={is_picked.to_string()} data-explain={explanation.to_string()} {onclick}>
                { ui::swatch(paint) }{ label }
            </button>
        }
    };
    let scheme = |(label, wanted)| {
        MenuItem::new(label, move || set(Colouring { by_library: wanted, picked: None }))
            .checked(by_library == wanted)
    };
    let schemes = [("Colour by category", false), ("Colour by library", true)].map(scheme);
    let entries = paints.value.iter().flat_map(|entries| entries.iter());
    html! {
        <div class="legend" role="group" aria-label="Legend">
            if of_change {
                { for CHANGES.map(entry) }
            } else {
                { for entries.map(|it| entry((it.paint, &it.label, &it.explanation))) }
                <MenuButton class="quiet scheme" items={schemes.to_vec()}>
                    { if by_library { "By library" } else { "By category" } }
                </MenuButton>
            }
        </div>
    }
}
