//! Requests and other spans: their figures by route, the slowest ones, and the choice of one.

mod chosen;
pub(super) mod queries;

use stackglass_analysis::explorer::link::parts::{REQUESTS, RequestsState};
use stackglass_analysis::explorer::requests::{Csv, Listed, RequestOrder, Requests};
use stackglass_analysis::model::Unit;
use stackglass_analysis::query::{SpanFilter, SpanPick};
use stackglass_analysis::view::resource::Resource;
use stackglass_analysis::view::spans::{PERCENTILES, SpanGroup, Split};
use stackglass_analysis::words::{amount, count, counted, share};
use yew::prelude::*;

use super::io::{figure, show_more};
use crate::app::{self, Explorer, View, use_answer, use_drawn, use_explorer};
use crate::protocol::{Questions, questions_of_analysis};
use crate::ui::{self, Icon, MenuItem};

const UNKNOWN_WORK: &str =
    "Its thread had other requests too, and when it worked for which is not known.";
const PAGE: usize = 8;
const COLUMNS: [(RequestOrder, &str); 11] = [
    (RequestOrder::Name, "Name"),
    (RequestOrder::Count, "Count"),
    (RequestOrder::Sum, "In all"),
    (RequestOrder::Min, "Min"),
    (RequestOrder::Mean, "Mean"),
    (RequestOrder::Stdev, "Stdev"),
    (RequestOrder::P50, "p50"),
    (RequestOrder::P90, "p90"),
    (RequestOrder::P95, "p95"),
    (RequestOrder::P99, "p99"),
    (RequestOrder::Max, "Max"),
];

questions_of_analysis!(Requests => Listed, Csv => Vec<u8>);

pub(crate) fn questions(questions: &mut Questions) {
    questions.add::<Requests>();
    questions.add::<Csv>();
}

fn edit(change: impl FnOnce(&mut RequestsState)) {
    app::adjust(|url_state| url_state.edit_part(REQUESTS, change));
}

/// Narrows every view to these spans, and goes to the overview of them.
pub fn pick(name: &str, pick: SpanPick) {
    app::go(|url_state| {
        url_state.view = View::Overview;
        url_state.query.spans = Some(SpanFilter { name: name.into(), pick });
    });
}

#[component]
pub fn RequestsView() -> Html {
    let Explorer { outline, url_state, .. } = use_explorer();
    let state: RequestsState = url_state.part(REQUESTS);
    let (names, spans, statements) = (use_state(|| PAGE), use_state(|| PAGE), use_state(|| PAGE));
    let filtered = url_state.query.spans.as_ref().map(|spans| spans.name.clone());
    let flipped = url_state.flipped;
    let listed = use_answer(Requests {
        name: state.name.clone().or(filtered),
        most_names: *names,
        most_spans: *spans,
        most_queries: *statements,
        all_queries: state.all_queries,
        search: url_state.search.clone(),
        order: state.order,
        reversed: state.reversed,
        flipped,
    });
    use_drawn("requests", &listed);
    if !outline.has_spans && !outline.has_queries {
        return ui::empty("This profile has no requests", ui::with_code(&outline.no_spans));
    }
    let export = MenuItem::new("Every request as CSV", move || {
        app::export_side("-requests.csv", Csv { flipped });
    });
    html! {
        <>
            <div class="toolbar">
                <ui::ShownSide />
                { for listed.value.as_deref().map(legend) }
                { ui::export_button(vec![export], "the names of requests") }
            </div>
            { listed.show(|listed| match &listed.chosen {
                None if !outline.has_spans => html! {
                    <div class="requests">{ query_list(listed, None, &statements) }</div>
                },
                None => ui::empty("No requests match", "Clear the search, or remove a filter above.".into()),
                Some(chosen) => html! {
                    <div class="requests">
                        { by_name(listed, chosen, &state) }
                        { show_more(listed.more_names, &names) }
                        { chosen::heading(listed, chosen) }
                        if outline.has_queries { { query_list(listed, Some(state.all_queries), &statements) } }
                        { chosen::details(listed, chosen, &spans) }
                    </div>
                },
            }) }
        </>
    }
}

/// Where there are requests, `are_all` says whether the list goes beyond the chosen ones.
fn query_list(listed: &Listed, are_all: Option<bool>, most: &UseStateHandle<usize>) -> Html {
    let (title, other) = match are_all {
        Some(false) => ("Their queries", Some("List all queries")),
        Some(true) => ("All queries", Some("List only theirs")),
        None => ("Queries", None),
    };
    let switch = |_| edit(|state| state.all_queries = !state.all_queries);
    let heading = html! {
        <>{ title }{ " " } if let Some(other) = other { <button class="link" onclick={switch}>{ other }</button> }</>
    };
    html! {
        <section class="query-list">
            { queries::table(heading, &listed.queries.lines) }
            if listed.queries.lines.is_empty() { <p class="dim">{ "No statement is known here." }</p> }
            { show_more(listed.queries.more, most) }
        </section>
    }
}

fn time(nanoseconds: f64) -> String {
    amount(nanoseconds.round(), Unit::Nanoseconds)
}

fn by_name(listed: &Listed, chosen: &SpanGroup, state: &RequestsState) -> Html {
    let row = |SpanGroup { name, durations, percentiles, split, .. }: &SpanGroup| {
        let (all, shown) = (counted(durations.count as f64, "request"), Some(name.clone()));
        let took = |value: f64, subject: String| {
            figure(time(value), format!("{subject} {}.", time(value)))
        };
        let choose = move |_| edit(|state| state.name.clone_from(&shown));
        html! {
            <tr class={classes!((*name == chosen.name).then_some("open"))}>
                <th scope="row">
                    <button class="quiet" aria-current={(*name == chosen.name).to_string()} onclick={choose}>
                        <span class="clipped" data-explain={(name.len() > 36).then(|| name.clone())}>{ name }</span>
                    </button>
                </th>
                { figure(count(durations.count as f64), format!("{all}, each timed exactly.")) }
                { took(durations.sum(), format!("Together, {all} took")) }
                { took(durations.min, format!("The fastest of {all} took")) }
                { took(durations.mean, format!("On average, {all} took")) }
                { took(durations.stdev(), format!("The durations of {all} have a standard deviation of")) }
                for (rank, value) in PERCENTILES.iter().zip(percentiles) { { took(*value, format!("{rank}% of {all} took at most")) } }
                { took(durations.max, format!("The slowest of {all} took")) }
                <td class="parts">{ split_bar(*split, split.duration) }</td>
            </tr>
        }
    };
    let heading = |(order, label): (RequestOrder, &str)| {
        let is_sorted = state.order == order;
        let ascends = (order == RequestOrder::Name) != state.reversed;
        let reversed = is_sorted && !state.reversed;
        html! {
            <th scope="col" class={classes!((order != RequestOrder::Name).then_some("figure"))}
                aria-sort={is_sorted.then_some(if ascends { "ascending" } else { "descending" })}>
                <button class="sort" onclick={move |_| edit(|state| *state = RequestsState { order, reversed, ..state.clone() })}>
                    { label }
                    if is_sorted { { Icon::Down.html() } }
                </button>
            </th>
        }
    };
    html! {
        <table class="listing-of names">
            <thead><tr>
                { for COLUMNS.map(heading) }
                <th scope="col" class="parts">{ "On average" }</th>
            </tr></thead>
            <tbody>{ for listed.groups.iter().map(row) }</tbody>
        </table>
    }
}

fn legend(listed: &Listed) -> Html {
    let occurs = |resource: &Resource| {
        listed.groups.iter().any(|group| group.split.of(*resource) > Some(0.0))
    };
    let entry = |resource: Resource| html! { <span><span class={classes!("swatch", paint(resource))} />{ resource.label() }</span> };
    html! {
        <div class="key">
            { for Resource::ALL.into_iter().filter(occurs).map(entry) }
            if listed.lacks_waiting { <span class="dim">{ "Waiting was not recorded; --mode wall shows the rest." }</span> }
        </div>
    }
}

fn paint(resource: Resource) -> String {
    format!("resource-{}", resource as usize)
}

/// A span's parts side by side, on a scale where `longest` fills the width.
fn split_bar(split: Split, longest: f64) -> Html {
    if !split.is_known() {
        return html! { <span class="dim" tabindex="0" data-explain={UNKNOWN_WORK}>{ "not known" }</span> };
    }
    let (duration, parts) = (split.duration, || split.spent());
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
