//! What a reader should know before trusting a profile, each with its remedy.

use crate::model::*;
use crate::select::Selection;
use crate::words::{amount, count, counted, share};

/// Under this many samples a whole profile is rough.
const FEW_SAMPLES: f64 = 100.0;
const NOTABLE_SHARE: f64 = 0.01;

pub fn warnings(selection: &Selection) -> Vec<Warning> {
    let derived = [waited, few_samples, lost, cut_stacks, unnamed, overclaimed, estimated];
    let derived = derived.iter().filter_map(|warning| warning(selection));
    let derived = derived.map(|(text, remedy)| Warning { text, remedy: remedy.into() });
    selection.profile().meta.warnings.iter().cloned().chain(derived).collect()
}

type Found = Option<(String, &'static str)>;

/// The samples of the whole profile, whatever the query.
pub fn all_samples(profile: &Profile) -> Option<f64> {
    let metric = profile.sample_count_metric(profile.meta.default_metric)?;
    let costs = profile.edges.as_ref().map_or(&profile.samples.costs, |edges| &edges.own_costs);
    Some(costs.columns[metric].iter().fold(0.0, |sum, count| sum + count))
}

fn waited(selection: &Selection) -> Found {
    const SHORTEST: u64 = 100_000_000;
    let profile = selection.profile();
    let (meta, metric) = (&profile.meta, &profile.metrics[profile.meta.default_metric]);
    let is_cpu_time = meta.mode == Some(Mode::Cpu) && metric.unit == Unit::Nanoseconds;
    let cpu: f64 = profile.samples.costs.columns[meta.default_metric].iter().sum();
    let mostly_waited =
        !meta.has_gaps && meta.duration >= SHORTEST && cpu < meta.duration as f64 / 2.0;
    (is_cpu_time && profile.edges.is_none() && mostly_waited).then(|| {
        let [cpu, elapsed] =
            [cpu.abs(), meta.duration as f64].map(|time| amount(time, Unit::Nanoseconds));
        let text = format!(
            "The program mostly waited, or had no core: it used {cpu} of CPU time in {elapsed}."
        );
        (text, "Record with `--mode wall` to see what it waited for.")
    })
}

fn few_samples(selection: &Selection) -> Found {
    let samples = selection.samples().filter(|&samples| samples < FEW_SAMPLES)?;
    let text = format!("These figures rest on {}, so they are rough.", counted(samples, "sample"));
    let is_part = all_samples(selection.profile()).is_some_and(|all| all >= FEW_SAMPLES);
    Some((
        text,
        if is_part {
            "Select more of the profile."
        } else {
            "Record a longer run, or at a higher rate."
        },
    ))
}

fn lost(selection: &Selection) -> Found {
    let lost = Some(selection.profile().meta.lost as f64).filter(|&lost| lost > 0.0)?;
    let due = lost + all_samples(selection.profile()).unwrap_or(0.0);
    let text = format!("Lost samples: {} of {} ({}).", count(lost), count(due), share(lost, due));
    Some((text, "A lower sampling rate loses fewer."))
}

fn cut_stacks(selection: &Selection) -> Found {
    let cut = Some(selection.profile().meta.cut_stacks as f64).filter(|&cut| cut > 0.0)?;
    let all = all_samples(selection.profile()).unwrap_or(0.0).max(cut);
    let text = format!(
        "Stacks that stop short of their thread's start: {} of {} ({}).",
        count(cut),
        count(all),
        share(cut, all)
    );
    let remedy = "Their outer callers miss that cost. Code needs unwind tables \
        (`-fasynchronous-unwind-tables`) or frame pointers.";
    Some((text, if cut > all * NOTABLE_SHARE { remedy } else { "" }))
}

fn unnamed(selection: &Selection) -> Found {
    let profile = selection.profile();
    let functions = profile.functions.iter().zip(selection.functions().iter());
    let unnamed = functions.filter(|(function, _)| function.kind == FunctionKind::Unnamed);
    let cost: f64 = unnamed.map(|(_, cost)| cost.own).sum();
    (cost > selection.whole() * NOTABLE_SHARE).then(|| {
        let text =
            format!("{} of the cost is in code that has no names.", share(cost, selection.whole()));
        // The recorder may have said what to do, for each library.
        let advises =
            |text: &str| text.ends_with("shown by address.") || text.ends_with("has no names.");
        let is_advised = profile.meta.warnings.iter().any(|warning| advises(&warning.text));
        let remedy = "Install its debug symbols, or build it with `-g` and do not strip it.";
        (text, if is_advised { "" } else { remedy })
    })
}

fn overclaimed(selection: &Selection) -> Found {
    (selection.whole() > selection.total().abs() * (1.0 + 1e-9)).then(|| {
        let [whole, total] = [selection.whole(), selection.total()]
            .map(|cost| amount(cost, selection.metric().unit));
        let cause = match selection.tree_is_estimate() {
            true => {
                format!("This file's calls claim {whole}, though its self costs add up to {total}.")
            }
            false => format!(
                "Some costs are negative: they add up to {total}, or {whole} without their signs."
            ),
        };
        (cause + " Shares are taken of the larger figure.", "")
    })
}

fn estimated(selection: &Selection) -> Found {
    selection.is_estimate().then(|| {
        let text =
            "Estimated: this file records calls, not stacks, and focusing or hiding needs stacks.";
        (text.into(), "Without those filters its figures are exact.")
    })
}
