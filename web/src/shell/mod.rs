//! Everything around the views.

mod comparing;
mod crumbs;
mod header;
mod help;
mod inspector;
mod intake;
mod notices;
mod search;
mod strip;
mod summary;
mod theme;
mod threads;
mod welcome;
mod workspace;

use yew::prelude::*;

use crate::app::{self, Explorer};
use crate::browser;
use crate::live::{self, LiveBar};
use crate::protocol::Questions;
use crate::ui::{menu::MenuLayer, tip};

pub fn start() {
    let Some(root) = browser::find("#app") else { return };
    theme::install();
    tip::install();
    app::follow_url();
    yew::Renderer::<Page>::with_root(root.into()).render();
}

pub(crate) fn questions(questions: &mut Questions) {
    questions.add::<intake::WhichAreSources>();
    questions.add::<comparing::Headline>();
    questions.add::<inspector::Inspect>();
    questions.add::<inspector::CallSite>();
    questions.add::<search::Search>();
    questions.add::<strip::Activity>();
    questions.add::<summary::SummaryQuestion>();
}

#[component]
fn Page() -> Html {
    let state = app::use_state_of_page();
    let explorer = state.opened.as_ref().map(|opened| Explorer {
        url_state: state.url_state.clone(),
        outline: opened.outline.clone(),
        dark: state.dark,
        version: opened.serial,
        is_restored: state.is_restored,
    });
    use_effect_with(explorer.as_ref().map(|explorer| explorer.outline.name.clone()), |name| {
        let title =
            name.as_ref().map_or("stackglass".into(), |name| format!("{name} · stackglass"));
        gloo::utils::document().set_title(&title);
    });
    html! {
        <>
            <LiveBar />
            if let Some(context) = explorer {
                <ContextProvider<Explorer> {context}>
                    <workspace::Workspace />
                </ContextProvider<Explorer>>
            } else if browser::meta("live").is_some() {
                <live::Waiting />
            } else if state.loading.is_none() {
                <welcome::Welcome />
            }
            <div class="notices">
                { for state.loading.map(notices::loading) }
                { for state.problem.as_ref().map(notices::problem) }
            </div>
            <intake::Intake />
            <MenuLayer />
        </>
    }
}
