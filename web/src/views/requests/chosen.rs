//! The spans of one route: the slowest, and how they differ from the typical ones.

use stackglass_analysis::explorer::requests::{Contrast, Listed};
use stackglass_analysis::model::Unit;
use stackglass_analysis::query::{FunctionKey, SpanPick};
use stackglass_analysis::view::diff::Change;
use stackglass_analysis::view::histogram::bins;
use stackglass_analysis::view::resource::Resource;
use stackglass_analysis::view::spans::{SpanGroup, SpanRow};
use stackglass_analysis::words::{amount, count, counted};
use yew::prelude::*;

use super::{pick, split_bar, time};
use crate::app;
use crate::views::io::histogram::histogram;
use crate::views::io::{figure, show_more};

pub fn heading(listed: &Listed, chosen: &SpanGroup) -> Html {
    let choice = |label: String, which: SpanPick| {
        let name = chosen.name.clone();
        html! { <button onclick={move |_| pick(&name, which)}>{ label }</button> }
    };
    html! {
        <div class="chosen">
            <h3 class="clipped">{ &chosen.name }</h3>
            <span class="dim">{ "Show in every view:" }</span>
            { choice(format!("All {}", count(chosen.durations.count as f64)), SpanPick::All) }
            if listed.contrast.is_some() {
                { choice("Slow ones".into(), SpanPick::Slow) }
                { choice("Typical ones".into(), SpanPick::Typical) }
            }
        </div>
    }
}

pub fn details(listed: &Listed, chosen: &SpanGroup, most: &UseStateHandle<usize>) -> Html {
    let durations = bins(&chosen.durations, Unit::Nanoseconds);
    html! {
        <div class="sides">
            <div>
                <table class="listing-of slowest">
                    <thead><tr>
                        <th scope="col">{ "Slowest" }</th>
                        for label in ["Duration", "CPU", "Database"] { <th scope="col" class="figure">{ label }</th> }
                        <th scope="col" class="parts">{ "Split" }</th>
                    </tr></thead>
                    <tbody>{ for listed.slowest.iter().map(|span| span_row(span, chosen)) }</tbody>
                </table>
                { show_more((chosen.durations.count as usize).saturating_sub(listed.slowest.len()), most) }
            </div>
            <div>
                if let Some(Contrast { counts, changes }) = &listed.contrast { { contrast(*counts, changes, &chosen.name, listed.metric.unit) } }
                // A single bar would say less than the least and the most in the table above.
                if durations.len() > 1 { { histogram("Durations", "request", &durations) } }
            </div>
        </div>
    }
}

fn span_row(span: &SpanRow, route: &SpanGroup) -> Html {
    let label =
        format!("{} #{}", if span.name == route.name { "" } else { &span.name }, span.number);
    let (name, number, duration) = (span.name.clone(), span.number, span.duration as f64);
    let part = |resource: Resource, was: &str| {
        let Some(part) = span.split.of(resource).map(time) else {
            return figure("?".into(), "This part of the request is not known.".into());
        };
        figure(part.clone(), format!("By its samples, about {part} of this request was {was}."))
    };
    html! {
        <tr>
            <th scope="row">
                <button class="link" onclick={move |_| pick(&name, SpanPick::Number(number))}><span class="clipped">{ label.trim_start() }</span></button>
            </th>
            { figure(time(duration), format!("It began {} after the start, on {}, and took {}.", time(span.start as f64), span.thread, time(duration))) }
            { part(Resource::Cpu, "running, apart from GC and database clients") }
            { part(Resource::Database, "in a database's client or waiting for its server") }
            <td class="parts">{ split_bar(span.split, route.durations.max) }</td>
        </tr>
    }
}

fn contrast(
    [typical, slow]: [usize; 2],
    changes: &[(FunctionKey, Change)],
    name: &str,
    unit: Unit,
) -> Html {
    let (typical, slow) =
        (counted(typical as f64, "typical request"), counted(slow as f64, "slow request"));
    let row = |(function, change): &(FunctionKey, Change)| {
        let (key, name) = (function.clone(), name.to_owned());
        let show = move |_| {
            pick(&name, SpanPick::Slow);
            app::select(key.clone());
        };
        let mean = |cost: f64, of: &str| {
            figure(
                amount(cost, unit),
                format!("Its self cost was {} on average in {of}.", amount(cost, unit)),
            )
        };
        let (tone, verdict) = match change.difference() > 0.0 {
            _ if change.is_noise => ("dim", "Sampling alone could explain this difference."),
            true => ("grew", "The slow requests spend this much more here, each."),
            false => ("shrank", "The slow requests spend this much less here, each."),
        };
        html! {
            <tr>
                <th scope="row"><button class="quiet" onclick={show}><span class="clipped">{ &function.name }</span></button></th>
                { mean(change.before, &format!("the middle half, {typical}")) }
                { mean(change.after, &format!("the slowest tenth, {slow}")) }
                <td class={classes!("figure", tone)} tabindex="0" data-explain={verdict}>
                    { if change.is_noise { "≈" } else { "" } }{ change.signed(unit) }
                </td>
            </tr>
        }
    };
    html! {
        <table class="listing-of contrast">
            <thead><tr>
                <th scope="col">{ "Slow against typical" }</th>
                for label in ["Typical", "Slow", "Change"] { <th scope="col" class="figure">{ label }</th> }
            </tr></thead>
            <tbody>{ for changes.iter().map(row) }</tbody>
        </table>
    }
}
