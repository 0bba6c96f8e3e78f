//! What the colours mean. A click on one makes it stand out.

use serde::{Deserialize, Serialize};
use stackglass_analysis::picture::scene::{LegendEntry, Paint, Scene};
use yew::prelude::*;

use super::stage::{COLOURING, Colouring};
use crate::app::{self, use_answer_if, use_explorer};
use crate::protocol::Question;
use crate::ui::{self, MenuButton, MenuItem};
use crate::worker::{Questions, Session};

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
        let side = session.baseline().filter(|_| self.flipped).unwrap_or(session.selection());
        Ok(Scene::single(side, self.by_library).legend())
    }
}

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    /// The view paints the direction of each change.
    pub of_change: bool,
}

#[component]
pub(super) fn Legend(&Props { of_change }: &Props) -> Html {
    let place = use_explorer().place;
    let Colouring { by_library, picked } = place.part(COLOURING);
    let paints =
        use_answer_if((!of_change).then_some(Paints { by_library, flipped: place.flipped }));
    let set = |colouring: Colouring| app::adjust(|place| place.set_part(COLOURING, &colouring));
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
