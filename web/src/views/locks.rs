//! The contended locks: who waited for each, and what its holder was doing meanwhile.

use stackglass_analysis::explorer::locks::{
    Csv, Frame, Listed, ListedLock, ListedParty, ListedThread, Locks,
};
use stackglass_analysis::model::{Unit, base_name};
use stackglass_analysis::words::{amount, counted, share};
use yew::prelude::*;

use super::io::{figure, show_more};
use super::source;
use crate::app::{self, View, use_answer, use_drawn, use_explorer};
use crate::protocol::{Questions, questions_of_analysis};
use crate::ui::{self, Icon, MenuItem};

const PAGE: usize = 20;

questions_of_analysis!(Locks => Listed, Csv => Vec<u8>);

pub(super) fn questions(questions: &mut Questions) {
    questions.add::<Locks>();
    questions.add::<Csv>();
}

#[component]
pub(super) fn LocksView() -> Html {
    let (flipped, most) = (use_explorer().url_state.flipped, use_state(|| PAGE));
    let listed = use_answer(Locks { most: *most, flipped });
    use_drawn("locks", &listed);
    let export =
        MenuItem::new("Table as CSV", move || app::export_side("-locks.csv", Csv { flipped }));
    html! {
        <>
            <div class="toolbar">
                <ui::ShownSide />
                { ui::export_button(vec![export], "the names of locks and functions") }
            </div>
            { listed.show(|listed| match listed.locks.is_empty() && listed.deadlocks.is_empty() {
                true => ui::empty("No contended locks", ui::with_code(&listed.why_none)),
                false => html! {
                    <div class="locks">
                        { for listed.deadlocks.iter().map(|threads| deadlock(threads)) }
                        { for listed.locks.iter().map(lock) }
                        { show_more(listed.more, &most) }
                    </div>
                },
            }) }
        </>
    }
}

fn time(nanoseconds: f64) -> String {
    amount(nanoseconds.round(), Unit::Nanoseconds)
}

fn lock(lock: &ListedLock) -> Html {
    let row = |role: &str, who: Html, note: String, cost: f64, explanation: String| {
        html! {
            <tr>
                <td class="dim">{ role }</td>
                <th scope="row"><span class="party">{ who }<span class="dim clipped" data-explain={note.clone()}>{ note }</span></span></th>
                { figure(time(cost), explanation) }
                <td class="portion"><span>{ ui::bar(cost / lock.waited) }<span class="figure">{ share(cost, lock.waited) }</span></span></td>
            </tr>
        }
    };
    let waiter = |ListedParty { frame: at, cost, threads, .. }: &ListedParty| {
        let (threads, name) = (counted(*threads as f64, "thread"), &at.function.name);
        let explanation = format!("{threads} waited {} for this lock in {name}.", time(*cost));
        row("Waiter", frame(at), threads, *cost, explanation)
    };
    let holder = |ListedParty { frame: at, cost, activity, .. }: &ListedParty| {
        let note = activity.as_ref().map(|name| format!("mostly in {name}")).unwrap_or_default();
        let explanation =
            format!("Others waited {} while the holder was in {}.", time(*cost), at.function.name);
        row("Holder", frame(at), note, *cost, explanation)
    };
    html! {
        <table class="listing-of">
            <caption><code>{ &lock.name }</code><b>{ format!("{} waited", time(lock.waited)) }</b></caption>
            <thead><tr>
                <th scope="col">{ "Role" }</th>
                <th scope="col">{ "Function" }</th>
                <th scope="col" class="figure">{ "Waiting" }</th>
                <th scope="col" class="figure">{ "Share" }</th>
            </tr></thead>
            <tbody>
                { for lock.waiters.iter().map(waiter) }
                { for lock.holders.iter().map(holder) }
                if lock.unknown > lock.waited * 0.005 {
                    { row("Holder", "Unknown".into(), lock.why_unknown.clone(), lock.unknown, lock.why_unknown.clone()) }
                }
                if lock.unlisted > 0 {
                    <tr><td /><td class="dim" colspan="3">{ format!("The CSV export has {}.", counted(lock.unlisted as f64, "more row")) }</td></tr>
                }
            </tbody>
        </table>
    }
}

/// A function that leads to the flame graph, and its line that leads to the source.
fn frame(Frame { function, place }: &Frame) -> Html {
    let (shown, pointed) = (function.clone(), function.clone());
    let line = place.clone().map(|(file, line)| {
        let (label, function) = (format!("{}:{line}", base_name(&file)), function.clone());
        let onclick = move |_| source::show_line(function.clone(), file.clone(), line);
        html! { <button class="link" {onclick}>{ label }</button> }
    });
    html! {
        <>
            <button class="quiet" onclick={move |_| app::show(View::Flame, shown.clone())}
                oncontextmenu={move |event| ui::function_menu(&event, pointed.clone(), Vec::new())}>
                <span class="clipped">{ &function.name }</span>
            </button>
            { for line }
        </>
    }
}

fn deadlock(threads: &[ListedThread]) -> Html {
    let thread = |ListedThread { thread, lock, holder, stack }: &ListedThread| {
        html! {
            <div>
                <p>{ thread }{ " waits for " }<code>{ lock }</code>{ ", held by " }{ holder }</p>
                <ol>for at in stack { <li class="party">{ frame(at) }</li> }</ol>
            </div>
        }
    };
    html! {
        <section class="deadlock">
            <h2>{ Icon::Warning.html() }{ "Deadlock" }</h2>
            { for threads.iter().map(thread) }
        </section>
    }
}
