//! The activity strip. Dragging in it narrows every view to a range of time.

use serde::{Deserialize, Serialize};
use stackglass_analysis::explorer::Session;
use stackglass_analysis::explorer::selections::{ComparedSelections, DisplayOptions, Paint};
use stackglass_analysis::explorer::strip::Strip;
use stackglass_analysis::model::{HeapMetric, Unit};
use stackglass_analysis::query::{FunctionKey, TimeRange};
use stackglass_analysis::words::amount;
use web_sys::{CanvasRenderingContext2d, HtmlElement};
use yew::prelude::*;

use crate::app::{self, use_answer_if, use_drawn, use_explorer, use_size};
use crate::protocol::Question;
use crate::ui::canvas::{self, Colours};
use crate::ui::tip;

/// The width of a bar in pixels.
const BAR: f64 = 3.0;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Activity(DisplayOptions, usize, Option<FunctionKey>);

impl Question for Activity {
    type Answer = Strip;
    const ASIDE: bool = true;

    fn answer(self, session: &mut Session) -> Result<Strip, String> {
        let Self(display, bins, selected) = self;
        let selections = ComparedSelections::single(session.selection(), display.by_library);
        Ok(Strip::new(&selections, bins, selected.and_then(|key| selections.find(&key))))
    }
}

#[component]
pub(super) fn ActivityStrip() -> Html {
    let explorer = use_explorer();
    let (url_state, node, canvas) = (&explorer.url_state, use_node_ref(), use_node_ref());
    let size = use_size(&node);
    let question =
        Activity(url_state.display(), (size.0 / BAR) as usize, url_state.function().cloned());
    let answer = use_answer_if((size.0 > 0.0).then_some(question));
    use_effect_with(
        (answer.value.clone(), size, explorer.dark, canvas.clone()),
        |(strip, size, _, node)| {
            if let Some((strip, pen)) =
                strip.as_ref().zip(node.cast().and_then(|it| canvas::pen(&it, *size)))
            {
                paint(&pen, strip, *size);
            }
        },
    );
    use_drawn("strip", &answer);

    // Positions are fractions of the strip's width.
    let extent = answer.value.as_ref().map_or(1.0, |strip| strip.extent as f64);
    let chosen =
        url_state.query.range.map(|range| (range.start as f64 / extent, range.end as f64 / extent));
    let top_bytes = answer.value.as_ref().and_then(|strip| strip.top_bytes);
    let has_resident = answer.value.as_ref().is_some_and(|strip| !strip.resident.is_empty());
    let drag = use_state_eq(|| None::<(f64, f64)>);
    let anchor = use_mut_ref(|| None::<f64>);
    let locate = Callback::from({
        let node = node.clone();
        move |x: i32| {
            let left = node
                .cast::<HtmlElement>()
                .map_or(0.0, |strip| strip.get_bounding_client_rect().left());
            ((f64::from(x) - left) / size.0).clamp(0.0, 1.0)
        }
    });
    let onpointerdown = {
        let (anchor, locate) = (anchor.clone(), locate.clone());
        move |event: PointerEvent| {
            let _ = event
                .target_unchecked_into::<HtmlElement>()
                .set_pointer_capture(event.pointer_id());
            let at = locate.emit(event.client_x());
            // Taking hold of one end of the range moves that end.
            let is_near = |end: f64| (end - at).abs() * size.0 < 5.0;
            let held = chosen.and_then(|(from, to)| {
                [(from, to), (to, from)].into_iter().find(|ends| is_near(ends.0))
            });
            anchor.replace((event.button() == 0).then_some(held.map_or(at, |ends| ends.1)));
        }
    };
    let onpointermove = {
        let (anchor, drag, locate, strip) =
            (anchor.clone(), drag.setter(), locate.clone(), answer.value.clone());
        move |event: PointerEvent| {
            let (at, anchor) = (locate.emit(event.client_x()), *anchor.borrow());
            let time = |part: f64| amount(part * extent, Unit::Nanoseconds);
            let text = match (anchor, strip.as_ref().and_then(|strip| describe(strip, at))) {
                (Some(anchor), _) => {
                    format!("{} from {}", time((at - anchor).abs()), time(at.min(anchor)))
                }
                (None, Some(state)) => format!("At {}, {state}", time(at)),
                (None, None) => return,
            };
            tip::show(event.client_x().into(), event.client_y().into(), &text);
            drag.set(anchor.map(|anchor| (at.min(anchor), at.max(anchor))));
        }
    };
    let onpointerup = {
        let (anchor, drag) = (anchor.clone(), drag.setter());
        move |event: PointerEvent| {
            let at = locate.emit(event.client_x());
            drag.set(None);
            match anchor.take() {
                Some(anchor) if (at - anchor).abs() * size.0 >= 3.0 => {
                    choose(at.min(anchor), at.max(anchor), extent);
                }
                Some(_) if top_bytes.is_some() => choose_moment((at * extent) as u64),
                _ => {}
            }
        }
    };
    let dropped = drag.setter();
    let onpointercancel = move |_| dropped.set(anchor.take().and(None));
    let onkeydown = move |event: KeyboardEvent| nudge(&event, chosen, extent);
    let band = drag.or(chosen).map(|(from, to)| {
        format!("left:{:.3}%;right:{:.3}%", from.min(1.0) * 100.0, (1.0 - to).max(0.0) * 100.0)
    });
    let is_busy = answer.stale || answer.value.is_none() && answer.error.is_none();
    html! {
        <div ref={node} class="strip" tabindex="0" role="group" {onpointerdown} {onpointermove} {onpointerup}
            {onpointercancel} {onkeydown} aria-busy={is_busy.to_string()}
            aria-label="Activity over time. Left and right arrows move a range; up and down resize it.">
            <canvas ref={canvas} />
            if let Some(top) = top_bytes {
                <span class="scale">{ format!("{}, up to {}", if has_resident { "Heap, and resident size (line)" } else { "Heap" }, bytes(top)) }</span>
            }
            if let Some(band) = band { <div class="range" ~style={band} /> }
        </div>
    }
}

fn bytes(bytes: f32) -> String {
    amount(bytes.round().into(), Unit::Bytes)
}

/// What the strip shows at this fraction of its width, and what can be done there.
fn describe(strip: &Strip, at: f64) -> Option<String> {
    let bin = (at * strip.ground.len() as f64) as usize;
    let resident = strip.resident.get(bin).filter(|&&size| size > 0.0);
    let resident = resident.map(|&size| format!(", {} resident", bytes(size))).unwrap_or_default();
    Some(match strip.top_bytes {
        Some(top) => format!(
            "the heap held up to {}{resident}. Click for that moment, or drag to choose a range.",
            bytes(strip.ground.get(bin)? * top)
        ),
        None => {
            format!("{:.1} cores busy{resident}. Drag to choose a range.", strip.cores.get(bin)?)
        }
    })
}

/// What the heap held at one moment is the peak of a range that has only that moment.
fn choose_moment(start: u64) {
    app::go(|url_state| {
        url_state.query.range = Some(TimeRange { start, end: start + 1 });
        url_state.query.metric = Some(HeapMetric::Peak.name().into());
    });
}

fn choose(from: f64, to: f64, extent: f64) {
    let (start, end) = ((from * extent) as u64, (to * extent).ceil() as u64);
    app::go(|url_state| {
        url_state.query.range =
            (to - from < 1.0).then_some(TimeRange { start, end: end.max(start + 1) })
    });
}

fn nudge(event: &KeyboardEvent, chosen: Option<(f64, f64)>, extent: f64) {
    let (from, width) = chosen.map_or((0.0, 1.0), |(from, to)| (from, to - from));
    let (from, width) = match &*event.key() {
        "ArrowLeft" | "ArrowRight" if chosen.is_none() => (0.0, 0.1),
        "ArrowLeft" => (from - width / 2.0, width),
        "ArrowRight" => (from + width / 2.0, width),
        "ArrowUp" => (from + width / 4.0, width / 2.0),
        "ArrowDown" => (from - width / 2.0, width * 2.0),
        _ => return,
    };
    event.prevent_default();
    let width = width.clamp(0.0, 1.0);
    let from = from.clamp(0.0, 1.0 - width);
    choose(from, from + width, extent);
}

fn paint(pen: &CanvasRenderingContext2d, strip: &Strip, (width, height): (f64, f64)) {
    let colours = Colours::of_theme();
    let (step, tall) = (width / strip.ground.len() as f64, height - 4.0);
    let bars = |heights: &[f32], floors: &mut [f64]| {
        for (bin, (&part, floor)) in
            heights.iter().zip(floors).enumerate().filter(|(_, (part, _))| **part > 0.0)
        {
            let (left, right) = ((bin as f64 * step).round(), ((bin + 1) as f64 * step).round());
            let top = (*floor + f64::from(part) * tall).clamp(1.0, tall);
            pen.fill_rect(left, height - top, right - left, top - *floor);
            *floor = top;
        }
    };
    let ground = || vec![0.0; strip.ground.len()];
    pen.set_fill_style_str(&colours.line);
    bars(&strip.ground, &mut ground());
    let mut floors = ground();
    for (paint, heights) in &strip.layers {
        let stands_out = strip.shade.is_empty() && *paint != Paint::WAITING;
        pen.set_global_alpha(if stands_out { 1.0 } else { 0.5 });
        colours.fill_with(pen, *paint);
        bars(heights, &mut floors);
    }
    pen.set_global_alpha(1.0);
    pen.set_fill_style_str(&colours.accent);
    bars(&strip.shade, &mut ground());
    let Some(top) = strip.top_bytes else { return };
    if let Some(peak) = strip.peak {
        pen.fill_rect(
            (peak as f64 / strip.extent as f64 * width).floor().min(width - 1.0),
            0.0,
            1.0,
            height,
        );
    }
    pen.set_stroke_style_str(&colours.dim);
    pen.begin_path();
    for (bin, size) in strip.resident.iter().enumerate() {
        let y = (height - f64::from(size / top) * tall).round() - 0.5;
        pen.line_to(bin as f64 * step, y);
        pen.line_to((bin + 1) as f64 * step, y);
    }
    pen.stroke();
}
