//! The thread picker.

use std::rc::Rc;

use stackglass_analysis::explorer::summary::Summary;
use stackglass_analysis::words::counted;
use yew::prelude::*;

use super::crumbs::thread_names;
use crate::app::{self, use_explorer, use_keys};
use crate::browser;
use crate::ui::{MenuButton, MenuItem};

#[derive(PartialEq, Properties)]
pub(super) struct Props {
    pub summary: Rc<Summary>,
    /// Asks for a longer list.
    pub onmore: Callback<()>,
}

#[component]
pub(super) fn ThreadPicker(Props { summary, onmore }: &Props) -> Html {
    let explorer = use_explorer();
    let query = &explorer.url_state.query;
    // The menu closes when more threads are asked for, and opens again with them.
    let wants_more = use_mut_ref(|| false);
    use_effect_with(summary.threads.len(), {
        let wants_more = wants_more.clone();
        move |_| {
            if wants_more.take() {
                open_menu();
            }
        }
    });
    let known = summary.clone();
    use_keys(move |key| {
        // "All threads" is the stop between the last and the first.
        let (threads, stops) = (&known.threads, known.threads.len() + 1);
        let current = app::url_state().query.threads.first().cloned();
        let at = threads
            .iter()
            .position(|thread| Some(&thread.name) == current.as_ref())
            .unwrap_or(threads.len());
        let step =
            |by: usize| choose(threads.get((at + by) % stops).map(|thread| thread.name.clone()));
        match key {
            "n" => step(1),
            "p" => step(stops - 1),
            "t" => open_menu(),
            _ => return false,
        }
        true
    });

    let mut items =
        vec![MenuItem::new("All threads", || choose(None)).checked(query.threads.is_empty())];
    if explorer.outline.idle_threads > 0 {
        let label =
            format!("Leave out {}", counted(explorer.outline.idle_threads as f64, "idle thread"));
        let switch = || app::go(|url_state| url_state.query.hide_idle_threads ^= true);
        items.push(MenuItem::new(label, switch).checked(query.hide_idle_threads));
    }
    items.push(MenuItem::heading("Busiest first"));
    items.extend(summary.threads.iter().map(|thread| {
        let name = thread.name.clone();
        MenuItem::new(thread.label.clone(), move || choose(Some(name.clone())))
            .hint(thread.busy.clone())
            .checked(query.threads.contains(&thread.name))
    }));
    if summary.more_threads > 0 {
        let (label, onmore) = (
            format!("List more ({} left)", counted(summary.more_threads as f64, "thread")),
            onmore.clone(),
        );
        items.push(MenuItem::new(label, move || {
            wants_more.replace(true);
            onmore.emit(());
        }));
    }
    html! {
        <MenuButton class="threads" {items}>
            <span class="clipped">{ thread_names(query, Some(summary)) }</span>
        </MenuButton>
    }
}

fn open_menu() {
    if let Some(button) = browser::find("button.threads") {
        button.click();
    }
}

fn choose(thread: Option<String>) {
    app::go(|url_state| url_state.query.threads = thread.into_iter().collect());
}
