//! I/O calls, by file or peer, by system call or by calling function.

mod calls;
pub(crate) mod histogram;

use stackglass_analysis::explorer::io::{Calls, Csv, Detail, Groups, Listed};
use stackglass_analysis::explorer::link::parts::{IO, IoState};
use stackglass_analysis::model::Unit;
use stackglass_analysis::select::IO_METRICS;
use stackglass_analysis::view::io::{IoGroup, IoGrouping};
use stackglass_analysis::words::{amount, count, counted, share};
use yew::prelude::*;

use crate::app::View;
use crate::app::{self, use_answer, use_drawn, use_explorer};
use crate::protocol::{Questions, questions_of_analysis};
use crate::ui::{self, Icon, MenuButton, MenuItem};
use calls::CallList;

const PAGE: usize = 100;

questions_of_analysis!(Groups => Listed, Calls => Detail, Csv => Vec<u8>);

pub(crate) fn questions(questions: &mut Questions) {
    questions.add::<Groups>();
    questions.add::<Calls>();
    questions.add::<Csv>();
}

fn edit(change: impl FnOnce(&mut IoState)) {
    app::adjust(|url_state| url_state.edit_part(IO, change));
}

#[component]
pub fn IoView() -> Html {
    let explorer = use_explorer();
    let state: IoState = explorer.url_state.part(IO);
    let most = use_state(|| PAGE);
    let flipped = explorer.url_state.flipped;
    let listed = use_answer(Groups { grouping: state.by, most: *most, flipped });
    use_drawn("io", &listed);
    if !explorer.outline.has_io {
        let advice = ui::with_code(&explorer.outline.no_io_calls);
        return ui::empty("This profile has no I/O calls", advice);
    }
    let groupings = [
        (IoGrouping::Target, "File or peer"),
        (IoGrouping::Call, "Call"),
        (IoGrouping::Function, "Calling function"),
    ];
    let heading = groupings
        .iter()
        .find(|(by, _)| *by == state.by)
        .map_or("Call and target", |(_, label)| label);
    let choice = |(by, label)| {
        ui::toggle(label, state.by == by, move || edit(|state| (state.by, state.open) = (by, None)))
    };
    let flames =
        IO_METRICS.into_iter().zip(["By count", "By bytes", "By time"]).map(|(metric, label)| {
            MenuItem::new(label, move || {
                app::go(|url_state| {
                    (url_state.view, url_state.query.metric) = (View::Flame, Some(metric.into()))
                })
            })
        });
    let by = state.by;
    html! {
        <>
            <div class="toolbar">
                <ui::ShownSide />
                <span class="segments" role="group" aria-label="Group by">{ for groupings.map(choice) }</span>
                <MenuButton items={flames.collect::<Vec<_>>()}>{ "Flame graph" }</MenuButton>
                { ui::export_button(vec![MenuItem::new("Table as CSV", move || app::export_side("-io.csv", Csv { grouping: by, flipped }))], "function names, file paths and the addresses of peers") }
            </div>
            { listed.show(|listed| table(listed, heading, &state, &most)) }
        </>
    }
}

fn table(listed: &Listed, heading: &str, state: &IoState, most: &UseStateHandle<usize>) -> Html {
    if listed.groups.is_empty() {
        return ui::empty("No I/O calls match", "Remove a filter above to see more.".into());
    }
    let row = |(name, group): &(String, IoGroup)| {
        let is_open = state.open.as_ref() == Some(name);
        let next = (!is_open).then(|| name.clone());
        html! {
            <>
                <tr class={classes!("group", is_open.then_some("open"))}>
                    <th scope="row">
                        <button class="quiet" aria-expanded={is_open.to_string()} onclick={move |_| edit(|state| state.open.clone_from(&next))}>
                            { if is_open { Icon::Down.html() } else { Icon::Right.html() } }
                            <span class="clipped">{ name }</span>
                            if let Some(database) = &group.database { <span class="badge">{ database }</span> }
                        </button>
                    </th>
                    { figures(name, group, &listed.all) }
                </tr>
                if is_open {
                    <tr class="detail"><td colspan="7">
                        <CallList grouping={state.by} name={name.clone()} slowest_first={state.slowest_first} />
                    </td></tr>
                }
            </>
        }
    };
    html! {
        <div class="io">
            for text in &listed.waste { <p class="waste">{ Icon::Warning.html() }<span>{ text }</span></p> }
            <table class="listing-of">
                <thead><tr>
                    <th scope="col">{ heading }</th>
                    for label in ["Calls", "Failed", "Bytes", "Time", "Share of time", "Slowest"] { <th scope="col" class="figure">{ label }</th> }
                </tr></thead>
                <tbody>
                    <tr class="all"><th scope="row">{ "All" }</th>{ figures("I/O", &listed.all, &listed.all) }</tr>
                    { for listed.groups.iter().map(row) }
                </tbody>
            </table>
            { show_more(listed.more, most) }
        </div>
    }
}

fn figures(name: &str, group: &IoGroup, all: &IoGroup) -> Html {
    let [calls, failed, bytes, time, slowest] =
        [group.count, group.failed, group.bytes, group.time, group.slowest].map(|n| n as f64);
    let (made, took) = (counted(calls, "call"), |time| amount(time, Unit::Nanoseconds));
    let (moved, part) = (amount(bytes, Unit::Bytes), share(time, all.time as f64));
    let cell = |value: f64, text: String, explanation: String| match value {
        0.0 => html! { <td /> },
        _ => figure(text, explanation),
    };
    html! {
        <>
            { cell(calls, count(calls), format!("{name}: {made}, {} of all. Every call is counted.", share(calls, all.count as f64))) }
            { cell(failed, count(failed), format!("{} of these {made} returned an error.", count(failed))) }
            { cell(bytes, moved.clone(), format!("These {made} moved {moved}.")) }
            { cell(time, took(time), format!("These {made} took {} on the clock, {} on average.", took(time), took((time / calls).round()))) }
            <td class="portion" data-explain={format!("{part} of the time in all I/O calls.")}>
                if time > 0.0 { <span>{ ui::bar(time / all.time as f64) }<span class="figure">{ part }</span></span> }
            </td>
            { cell(slowest, took(slowest), format!("The slowest of these {made} took {}.", took(slowest))) }
        </>
    }
}

/// A cell whose figure explains itself.
pub(super) fn figure(text: String, explanation: String) -> Html {
    html! { <td class="figure" tabindex="0" data-explain={explanation}>{ text }</td> }
}

/// A button that lengthens a list, if any rows were left off it.
pub(super) fn show_more(more: usize, most: &UseStateHandle<usize>) -> Html {
    let most = most.clone();
    html! {
        if more > 0 {
            <button class="link lengthen" onclick={move |_| most.set(*most * 2)}>
                { format!("Show more ({} left)", count(more as f64)) }
            </button>
        }
    }
}
