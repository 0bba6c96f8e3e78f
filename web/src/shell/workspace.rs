//! The page while a profile is open.

use yew::prelude::*;

use super::crumbs::Crumbs;
use super::header::Header;
use super::summary::Summarise;
use crate::app::{self, use_answer, use_explorer, use_keys};
use crate::ui;
use crate::views::View;
use crate::views::requests::RequestsPicker;

#[component]
pub(super) fn Workspace() -> Html {
    let explorer = use_explorer();
    let summary = use_answer(Summarise);
    use_keys(shortcut);
    let view = explorer.place.view;
    let tab = |tab: View| {
        let lacking = !tab.has_data(&explorer.outline);
        html! {
            <button role="tab" class={classes!(lacking.then_some("lacking"))}
                aria-selected={(tab == view).to_string()} aria-keyshortcuts={tab.key()}
                onclick={move |_| app::go(|place| place.view = tab)}>
                { tab.label() }
            </button>
        }
    };
    html! {
        <>
            <Header />
            <section class="activity" aria-label="Activity"><RequestsPicker /></section>
            <Crumbs summary={summary.value.clone()} />
            <main>
                <div class="tabs" role="tablist" aria-label="Views">{ for View::all().map(tab) }</div>
                <div class="panes">
                    <section class={classes!("view", format!("view-{}", view.name()))} role="tabpanel"
                        aria-label={view.label()}>
                        { view.html() }
                    </section>
                </div>
            </main>
        </>
    }
}

fn shortcut(key: &str) -> bool {
    if let Some(view) = View::all().find(|view| view.key() == key) {
        app::go(|place| place.view = view);
        return true;
    }
    ui::act(key, app::place().selected.as_ref())
}
