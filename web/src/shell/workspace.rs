//! The page while a profile is open.

use stackglass_analysis::explorer::summary::Summary;
use stackglass_analysis::query::Query;
use yew::prelude::*;

use super::comparing::Comparing;
use super::crumbs::{self, Crumbs};
use super::header::Header;
use super::inspector::Inspector;
use super::strip::ActivityStrip;
use super::summary::SummaryQuestion;
use super::threads::ThreadPicker;
use crate::app::View;
use crate::app::{self, Answer, Explorer, use_answer, use_explorer, use_keys};
use crate::{browser, ui, views};

/// The thread picker lists so many until the user asks for more.
const FIRST_THREADS: usize = 200;

#[component]
pub(super) fn Workspace() -> Html {
    let explorer = use_explorer();
    let most_threads = use_state(|| FIRST_THREADS);
    let summary = use_answer(SummaryQuestion { most_threads: *most_threads });
    use_keys(shortcut);
    let (outline, view) = (&explorer.outline, explorer.url_state.view);
    let several_threads = summary.value.clone().filter(|summary| summary.threads.len() > 1);
    let onmore = Callback::from(move |()| most_threads.set(*most_threads * 4));
    let thread_picker =
        several_threads.map(|summary| html! { <ThreadPicker {summary} {onmore} /> });

    html! {
        <>
            <Header />
            if outline.has_timestamps {
                <section class="activity" aria-label="Activity">
                    // The thread picker decides its width, and each width is a pass over all samples.
                    if summary.value.is_some() { <ActivityStrip /> } else { <div class="strip" /> }
                    { for thread_picker.clone() }
                </section>
            }
            <Crumbs summary={summary.value.clone()} is_stale={summary.stale} />
            if outline.baseline.is_some() { <Comparing /> }
            <main>
                <div class="tabbar">
                    { tabs(&explorer) }
                    if !outline.has_timestamps { { for thread_picker } }
                </div>
                <div class="panes">
                    <section class={classes!("view", format!("view-{}", view.name()))} role="tabpanel"
                        aria-label={view.label()}>
                        { nothing_matches(&explorer, &summary).unwrap_or_else(|| views::html(view)) }
                    </section>
                    if explorer.url_state.selected.is_some() || has_inspector(&explorer) { <Inspector /> }
                </div>
            </main>
        </>
    }
}

/// Whether room is kept for the inspector, so that selecting does not move the picture.
fn has_inspector(Explorer { url_state, outline, .. }: &Explorer) -> bool {
    !matches!(
        url_state.view,
        View::Overview | View::Io | View::Requests | View::Locks | View::Source
    ) && url_state.view.has_data(outline)
}

fn tabs(explorer: &Explorer) -> Html {
    let view = explorer.url_state.view;
    let tab = |tab: View| {
        let lacking = !tab.has_data(&explorer.outline);
        html! {
            <button role="tab" class={classes!(lacking.then_some("lacking"))}
                aria-selected={(tab == view).to_string()} aria-keyshortcuts={tab.key()}
                onclick={move |event: MouseEvent| open_tab(tab, &event)}>
                { tab.label() }
            </button>
        }
    };
    html! { <div class="tabs" role="tablist" aria-label="Views">{ for View::all().map(tab) }</div> }
}

fn open_tab(view: View, event: &MouseEvent) {
    app::go(|url_state| url_state.view = view);
    // After a click, Enter and Space are meant for the view and not for its tab.
    if event.detail() > 0 {
        browser::find("[role=tab]:focus").iter().for_each(|tab| drop(tab.blur()));
    }
}

/// What stands in for the view when the query fails or keeps nothing.
fn nothing_matches(explorer: &Explorer, summary: &Answer<Summary>) -> Option<Html> {
    let query = &explorer.url_state.query;
    if let Some(error) = summary.error.as_ref().filter(|_| !summary.stale) {
        let clear = |_| app::go(|url_state| url_state.query = Query::default());
        return Some(html! {
            <div class="empty" role="alert">
                <h2>{ "This cannot be shown" }</h2>
                <p>{ error }</p>
                if *query != Query::default() { <button onclick={clear}>{ "Show the whole profile" }</button> }
            </div>
        });
    }
    // Before may have something, and the I/O view has calls of its own.
    let has_more = explorer.outline.baseline.is_some() || explorer.url_state.view == View::Io;
    let found = summary.value.as_deref().filter(|_| !summary.stale && !has_more)?;
    let chip = found.culprit?;
    Some(html! {
        <div class="empty">
            <h2>{ "No samples match" }</h2>
            <button onclick={move |_| crumbs::remove(chip)}>{ format!("Remove “{}”", crumbs::label(chip, query, Some(found))) }</button>
        </div>
    })
}

fn shortcut(key: &str) -> bool {
    let url_state = app::url_state();
    match key {
        "Escape" if !url_state.search.is_empty() => {
            app::adjust(|url_state| url_state.search.clear())
        }
        "Escape" => app::adjust(|url_state| url_state.selected = None),
        "u" => url_state.last_chip().into_iter().for_each(crumbs::remove),
        _ => match View::all().find(|view| view.key() == key) {
            Some(view) => app::go(|url_state| url_state.view = view),
            None => return ui::act(key, url_state.selected.as_ref()),
        },
    }
    true
}
