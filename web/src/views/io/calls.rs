//! One group's single calls and their stacks.

use stackglass_analysis::explorer::io::{Call, Calls, Frame};
use stackglass_analysis::model::Unit;

use stackglass_analysis::view::io::IoGrouping;
use stackglass_analysis::words::{amount, error_name, short_name};
use yew::prelude::*;

use super::histogram::histogram;
use super::{edit, show_more};
use crate::app::View;
use crate::app::{self, use_answer, use_explorer};
use crate::ui;
use crate::views::source;

const PAGE: usize = 20;
const NAME_WIDTH: usize = 90;

#[derive(PartialEq, Properties)]
pub struct Props {
    pub grouping: IoGrouping,
    pub name: String,
    pub slowest_first: bool,
}

#[component]
pub fn CallList(props: &Props) -> Html {
    let (most, &Props { grouping, slowest_first, .. }) = (use_state(|| PAGE), props);
    let flipped = use_explorer().url_state.flipped;
    let detail = use_answer(Calls {
        flipped,
        grouping,
        name: props.name.clone(),
        slowest_first,
        most: *most,
    });
    let order = |label, slowest| {
        ui::toggle(label, slowest_first == slowest, move || {
            edit(|state| state.slowest_first = slowest)
        })
    };
    detail.show(|detail| {
        html! {
            <>
                <div class="spreads">
                    { histogram("Size", "call", &detail.sizes) }
                    { histogram("Duration", "call", &detail.durations) }
                    <span class="segments">{ order("In order", false) }{ order("Slowest first", true) }</span>
                </div>
                { for detail.calls.iter().map(|call| row(call, grouping)) }
                { show_more(detail.more, &most) }
            </>
        }
    })
}

fn row(call: &Call, grouping: IoGrouping) -> Html {
    let time = |time: u64| amount(time as f64, Unit::Nanoseconds);
    let outcome = match call.error {
        Some(number) => error_name(number.unsigned_abs()),
        None if call.bytes > 0 => amount(call.bytes as f64, Unit::Bytes),
        None => String::new(),
    };
    let explanation =
        format!("{} made this call {} after the start.", call.thread, time(call.start));
    let frame = |Frame { function, position, label }: &Frame| {
        let (key, position) = (function.clone(), position.clone());
        let onclick = move |_| match position.clone() {
            Some((file, line)) => source::show_line(key.clone(), file, line),
            None => app::show(View::Source, key.clone()),
        };
        html! {
            <li>
                <button class="link code" {onclick}>
                    { short_name(&function.name, NAME_WIDTH).into_owned() }
                </button>
                <span class="dim">{ label }</span>
            </li>
        }
    };
    html! {
        <details class="call">
            <summary data-explain={explanation}>
                <span class="figure dim">{ format!("{:.3} ms", call.start as f64 / 1e6) }</span>
                <span class="code">{ &call.call }</span>
                <span class="figure">{ outcome }</span>
                <span class="figure">if call.duration > 0 { { time(call.duration) } }</span>
                <span class="clipped">{ if grouping == IoGrouping::Target { &call.site } else { &call.target } }</span>
            </summary>
            <ol>{ for call.stack.iter().map(frame) }</ol>
        </details>
    }
}
