//! Requests and other spans: their figures by name, the slowest ones, and the choice of one.

mod chosen;
mod questions;

use serde::{Deserialize, Serialize};
use stackglass_analysis::model::Unit;
use stackglass_analysis::query::{SpanFilter, SpanPick};
use stackglass_analysis::view::resource::Resource;
use stackglass_analysis::view::spans::{PERCENTILES, SpanGroup, Split};
use stackglass_analysis::words::{amount, count, counted, share};
use yew::prelude::*;

use super::io::{figure, show_more};
use crate::app::{self, use_answer, use_drawn, use_explorer};
use crate::ui::{self, Dialog, Icon, MenuItem};
use crate::worker::Questions;
use questions::{Csv, Listed, Requests};

const PART: &str = "requests";
const PAGE: usize = 8;

pub(crate) fn questions(questions: &mut Questions) {
    questions.add::<Requests>();
    questions.add::<Csv>();
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct State {
    open: bool,
    name: Option<String>,
}

pub fn open() {
    let name = app::place().query.spans.as_ref().map(|spans| spans.name.clone());
    app::go(|place| place.set_part(PART, &State { open: true, name }));
}

/// Narrows every view to these spans.
pub fn pick(name: &str, pick: SpanPick) {
    app::go(|place| {
        place.set_part(PART, &State::default());
        place.query.spans = Some(SpanFilter { name: name.into(), pick });
    });
}

#[component]
pub fn RequestsPicker() -> Html {
    let explorer = use_explorer();
    let state: State = explorer.place.part(PART);
    let close = |()| app::adjust(|place| place.set_part(PART, &State::default()));
    html! {
        <>
            <button class={classes!((!explorer.outline.has_spans).then_some("dim"))} aria-haspopup="dialog" onclick={|_| open()}>
                { "Requests" }{ Icon::Down.html() }
            </button>
            if state.open {
                <Dialog title="Requests" class="requests" onclose={close}><List name={state.name} /></Dialog>
            }
        </>
    }
}

#[derive(PartialEq, Properties)]
struct ListProps {
    name: Option<String>,
}

#[component]
fn List(props: &ListProps) -> Html {
    let outline = use_explorer().outline;
    let (names, spans) = (use_state(|| PAGE), use_state(|| PAGE));
    let listed =
        use_answer(Requests { name: props.name.clone(), most_names: *names, most_spans: *spans });
    use_drawn("requests", &listed);
    listed.show(|listed| match &listed.chosen {
        None => ui::empty("There are no requests here", ui::with_code(&outline.no_spans)),
        Some(chosen) => html! {
            <>
                { by_name(listed, chosen) }
                { show_more(listed.more_names, &names) }
                { legend(listed) }
                { chosen::details(listed, chosen, &spans) }
            </>
        },
    })
}

fn time(nanoseconds: f64) -> String {
    amount(nanoseconds.round(), Unit::Nanoseconds)
}

fn by_name(listed: &Listed, chosen: &SpanGroup) -> Html {
    let row = |SpanGroup { name, durations, percentiles, split }: &SpanGroup| {
        let (all, shown) = (counted(durations.count as f64, "request"), Some(name.clone()));
        let took = |value: f64, subject: String| {
            figure(time(value), format!("{subject} {}.", time(value)))
        };
        let choose = move |_| {
            app::adjust(|place| place.set_part(PART, &State { open: true, name: shown.clone() }))
        };
        html! {
            <tr class={classes!((*name == chosen.name).then_some("open"))}>
                <th scope="row">
                    <button class="quiet" aria-current={(*name == chosen.name).to_string()} onclick={choose}>
                        <span class="clipped">{ name }</span>
                    </button>
                </th>
                { figure(count(durations.count as f64), format!("{all}, each timed exactly.")) }
                { took(durations.min, format!("The fastest of {all} took")) }
                { took(durations.mean, format!("On average, {all} took")) }
                { took(durations.stdev(), format!("The durations of {all} have a standard deviation of")) }
                for (rank, value) in PERCENTILES.iter().zip(percentiles) { { took(*value, format!("{rank}% of {all} took at most")) } }
                { took(durations.max, format!("The slowest of {all} took")) }
                <td class="parts">{ split_bar(split.map(|part| part / durations.count as f64), durations.mean, durations.mean) }</td>
            </tr>
        }
    };
    let labels = ["Count", "Min", "Mean", "Stdev", "p50", "p90", "p95", "p99", "Max"];
    html! {
        <table class="listing-of names">
            <thead><tr>
                <th scope="col">{ "Name" }</th>
                for label in labels { <th scope="col" class="figure">{ label }</th> }
                <th scope="col" class="parts">{ "On average" }</th>
            </tr></thead>
            <tbody>{ for listed.groups.iter().map(row) }</tbody>
        </table>
    }
}

fn legend(listed: &Listed) -> Html {
    let occurs = |resource: &Resource| {
        listed.groups.iter().any(|group| group.split[*resource as usize] > 0.0)
    };
    let entry = |resource: Resource| html! { <span><span class={classes!("swatch", paint(resource))} />{ resource.label() }</span> };
    html! {
        <div class="key">
            { for Resource::ALL.into_iter().filter(occurs).map(entry) }
            if listed.lacks_waiting { <span class="dim">{ "Waiting was not recorded; --mode wall shows the rest." }</span> }
            { ui::export_button(vec![MenuItem::new("Every request as CSV", || app::export("-requests.csv", Csv))], "the names of requests") }
        </div>
    }
}

fn paint(resource: Resource) -> String {
    format!("resource-{}", resource as usize)
}

/// A span's parts side by side, on a scale where `longest` fills the width.
fn split_bar(split: Split, duration: f64, longest: f64) -> Html {
    let parts = || Resource::ALL.into_iter().zip(split).filter(|&(_, part)| part > 0.0);
    let width = |part: f64, whole: f64| format!("width:{:.2}%", part / whole.max(1.0) * 100.0);
    let words = parts().map(|(resource, part)| {
        format!("{}: {} ({})", resource.label(), time(part), share(part, duration))
    });
    let words = format!(
        "{}, split by its samples\n{}",
        time(duration),
        words.collect::<Vec<_>>().join("\n")
    );
    html! {
        <span class="split" role="img" tabindex="0" aria-label={words.clone()} data-explain={words} ~style={width(duration, longest)}>
            for (resource, part) in parts() { <span class={paint(resource)} ~style={width(part, duration)} /> }
        </span>
    }
}
