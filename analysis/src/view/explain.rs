//! Sentences that say what a number means, made from its own values.

use serde::{Deserialize, Serialize};

use crate::model::*;
use crate::query::{Query, SpanPick};
use crate::select::{Selection, Uncertainty};
use crate::words::{amount, count, counted, exact_quantity, quantity, share, short_name};

pub const SELF: &str = "Self is the cost in a function's own code, without what it calls.";
pub const TOTAL: &str = "Total is a function's cost including what it calls. Callers include their callees, so this column adds up to over 100%.";
pub const RECURSIVE: &str = "Calls itself, directly or through others. Its time is counted once.";
pub const CYCLE: &str = "These functions call each other, and this file cannot tell their totals apart. The group's total is exact; a member's is a lower bound.";
pub const BOUND_CHANGE: &str =
    "The change is not known: under recursion, this file gives only a lower bound for the total.";
pub const WALL_TIME: &str =
    "Wall time is time on the clock, running or waiting, added up over threads.";
pub const CPU_TIME: &str = "CPU time counts only the time that threads ran. Waiting is not in it.";
pub const ESTIMATE: &str = "Estimated: this file records calls, not stacks.";

/// Under this many samples a figure is marked `≈`.
pub const TOO_FEW: f64 = 20.0;
const NAME_WIDTH: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Figure {
    Own,
    Total,
}

/// Explains a function's self or total cost.
pub fn function(selection: &Selection, function: FunctionId, figure: Figure) -> String {
    let (cost, samples) = (selection.functions()[function], selection.samples_of(function));
    let name = selection.profile().name(function);
    let mut text = match figure {
        _ if selection.heap_metric().is_some() => {
            let cost = [cost.own, cost.total][figure as usize];
            let uncertainty = selection.uncertainty_in(function).map(|it| it[figure as usize]);
            heap_cost(selection, name, figure, cost, uncertainty)
        }
        Figure::Own => {
            self::cost(selection, name, figure, cost.own, samples.map(|counts| counts.0))
        }
        Figure::Total => {
            self::cost(selection, name, figure, cost.total, samples.map(|counts| counts.1))
        }
    };
    let notes = [
        (
            figure == Figure::Total && cost.cycle.is_some(),
            "This is a lower bound: it is in a recursive group, whose members this file cannot tell apart.",
        ),
        (figure == Figure::Total && cost.recursive && cost.cycle.is_none(), RECURSIVE),
        (selection.is_estimate(), ESTIMATE),
    ];
    notes.iter().filter(|(applies, _)| *applies).for_each(|(_, note)| text += &format!(" {note}"));
    text
}

/// Explains the cost of anything named, such as a box, a line or a library. Without an exact
/// number of `samples` it goes by the cost's share.
pub fn cost(
    selection: &Selection,
    name: &str,
    figure: Figure,
    cost: f64,
    samples: Option<f64>,
) -> String {
    if selection.heap_metric().is_some() {
        return heap_cost(selection, name, figure, cost, selection.uncertainty_behind(cost));
    }
    let name = short_name(name, NAME_WIDTH);
    let (behind, all) = (samples.or(selection.samples_behind(cost)), selection.samples());
    let Some((behind, all)) = behind.zip(all) else {
        let part =
            if figure == Figure::Own { "in its own code" } else { "including what it calls" };
        return format!(
            "{name} cost {} {part}: {}.",
            exact_quantity(cost, selection.metric()),
            of_scope(selection, cost)
        );
    };
    let was = if figure == Figure::Own { "was in its own code" } else { "was on the stack" };
    let is_count = selection.metric().unit == Unit::Samples;
    let roughly = if samples.is_some() || is_count { "" } else { "about " };
    let about = if is_count {
        String::new()
    } else {
        format!("about {}, ", quantity(cost, selection.metric()))
    };
    let (seen, all_seen) = (count(behind), counted(all, "sample"));
    format!(
        "{name} {was} in {roughly}{seen} of {all_seen}: {about}{}.{}",
        of_scope(selection, cost),
        error(behind, all)
    )
}

fn heap_cost(
    selection: &Selection,
    name: &str,
    figure: Figure,
    cost: f64,
    uncertainty: Option<Uncertainty>,
) -> String {
    let (name, metric) = (short_name(name, NAME_WIDTH), selection.metric());
    let part = if figure == Figure::Own { "by itself" } else { "including what it calls" };
    let scope = of_scope(selection, cost);
    match uncertainty.map(Uncertainty::margin).filter(|&margin| margin >= 0.5) {
        Some(margin) => format!(
            "{name} accounts for about {} {part}: {scope}. Sampling error: up to ±{}.",
            quantity(cost.round(), metric),
            amount(margin.round(), metric.unit)
        ),
        None => format!("{name} accounts for {} {part}: {scope}.", exact_quantity(cost, metric)),
    }
}

/// What a metric of the heap counts.
pub fn heap_metric(metric: HeapMetric) -> &'static str {
    match metric {
        HeapMetric::Peak => "These are the bytes that were held when the heap was highest.",
        HeapMetric::Live => "These are the bytes that were allocated and not freed by the end.",
        HeapMetric::Allocated => "These are all the bytes that were asked for, freed or not.",
        HeapMetric::Allocations => "A realloc counts as an allocation.",
        HeapMetric::Temporary => "These blocks were freed before their thread's next allocation.",
        HeapMetric::Mapped => "These are the pages from mmap that were left, touched or not.",
    }
}

/// Explains the cost of the calls from one function to another.
pub fn call(
    selection: &Selection,
    caller: FunctionId,
    callee: FunctionId,
    cost: Option<f64>,
    calls: Option<u64>,
) -> String {
    let [caller, callee] =
        [caller, callee].map(|id| short_name(selection.profile().name(id), NAME_WIDTH));
    let times =
        calls.map(|calls| format!(" {}", counted(calls as f64, "time"))).unwrap_or_default();
    let Some(cost) = cost else {
        return format!(
            "{caller} called {callee}{times} inside a recursion. The outermost call already has that cost."
        );
    };
    let error =
        selection.samples_behind(cost).zip(selection.samples()).map(|(seen, all)| error(seen, all));
    let amount = match selection.samples() {
        Some(_) => quantity(cost, selection.metric()),
        None => exact_quantity(cost, selection.metric()),
    };
    format!(
        "{caller} called {callee}{times}, which cost {amount}: {}.{}",
        of_scope(selection, cost),
        error.unwrap_or_default()
    )
}

/// A cost as it stands in a cell, with `≈` where it is an estimate or rests on too few samples.
pub fn marked_amount(selection: &Selection, cost: f64) -> String {
    let is_rough = selection.is_estimate()
        || selection.samples_behind(cost).is_some_and(|seen| seen < TOO_FEW)
        // That is the error of so few samples.
        || selection.uncertainty_behind(cost).is_some_and(|it| it.variance * TOO_FEW > cost * cost);
    format!(
        "{}{}",
        if is_rough && cost != 0.0 { "≈" } else { "" },
        amount(cost, selection.metric().unit)
    )
}

/// What shares are taken of: `this request`, `the profile`.
pub fn scope(query: &Query) -> &'static str {
    let is_narrowed =
        !query.threads.is_empty() || query.hide_idle_threads || !query.transforms.is_empty();
    match &query.spans {
        _ if is_narrowed || query.range.is_some() => "what is showing",
        Some(spans) if matches!(spans.pick, SpanPick::Number(_)) => "this request",
        Some(_) => "these requests",
        None => "the profile",
    }
}

fn of_scope(selection: &Selection, cost: f64) -> String {
    format!("{} of {}", share(cost, selection.whole()), scope(selection.query()))
}

/// Two standard errors of a binomial share: the true share lies that close 19 times in 20.
fn error(seen: f64, all: f64) -> String {
    let part = (seen / all.max(1.0)).clamp(0.0, 1.0);
    match 200.0 * (part * (1.0 - part) / all.max(1.0)).sqrt() {
        _ if seen == 0.0 => String::new(),
        _ if seen < TOO_FEW => " That is too few to trust.".into(),
        0.0 => String::new(),
        ..0.1 => " Sampling error: under 0.1 points.".into(),
        points => format!(" Sampling error: ±{points:.1} points."),
    }
}
