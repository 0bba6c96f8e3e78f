//! What a reader should know before trusting a profile, each with its remedy.

use super::request_sentences::{
    queries_of_other_threads, suspended_tasks, unknown_work, unseen_client,
};
use crate::model::*;
use crate::query::Transform;
use crate::select::{Category, Selection};
use crate::words::{amount, count, counted, share};

/// Under this many samples a whole profile is rough.
const FEW_SAMPLES: f64 = 100.0;
const NOTABLE_SHARE: f64 = 0.01;
const GUESSED_SHARE: f64 = 0.1;

/// All of them. How the command ended comes first.
pub fn warnings(selection: &Selection) -> Vec<Warning> {
    failure(selection.profile()).into_iter().chain(caveats(selection)).collect()
}

/// That the recorded command crashed, was killed or failed.
pub fn failure(profile: &Profile) -> Option<Warning> {
    Some(Warning {
        kind: WarningKind::Failure,
        text: format!("The command {}.", profile.meta.run.exit?.failure()?),
        remedy: "The profile may cover only part of its work.".into(),
    })
}

/// All but the [`failure`].
pub fn caveats(selection: &Selection) -> Vec<Warning> {
    let derived = [
        (WarningKind::Other, unknown_work(selection)),
        (WarningKind::Other, queries_of_other_threads(selection)),
        (WarningKind::SuspendedTasks, suspended_tasks(selection)),
        (WarningKind::MissingQueries, unseen_client(selection)),
        (WarningKind::MyCode, my_code(selection)),
        (WarningKind::MostlyWaited, waited(selection)),
        (WarningKind::FewSamples, few_samples(selection)),
        (WarningKind::LostSamples, lost(selection)),
        (WarningKind::CutStacks, cut_stacks(selection)),
        (WarningKind::MissingNames, unnamed(selection)),
        (WarningKind::LargerWhole, overclaimed(selection)),
        (WarningKind::Estimated, estimated(selection)),
    ];
    let derived = derived.into_iter();
    let derived =
        derived.filter_map(|(kind, found)| found.map(|(text, remedy)| kind.warning(text, remedy)));
    selection.profile().meta.warnings.iter().cloned().chain(derived).collect()
}

type Found = Option<(String, &'static str)>;

/// The samples of the whole profile, whatever the query.
pub fn all_samples(profile: &Profile) -> Option<f64> {
    if !profile.allocations.is_empty() {
        return Some(profile.allocations.iter().map(|it| it.weight.samples as f64).sum());
    }
    let metric = profile.sample_count_metric(profile.meta.default_metric)?;
    let costs = profile.edges.as_ref().map_or(&profile.samples.costs, |edges| &edges.own_costs);
    Some(costs.columns[metric].iter().fold(0.0, |sum, count| sum + count))
}

/// Where "my code only" has too little to go by.
fn my_code(selection: &Selection) -> Found {
    let rule = selection.query().transforms.iter().rev().find_map(|transform| match transform {
        Transform::MyCode(rule) => Some(rule),
        _ => None,
    })?;
    let profile = selection.profile();
    let mine = || profile.functions.ids().filter(|&id| selection.category(id) == Category::Mine);
    if mine().next().is_none() {
        let remedy = match rule.folders.is_empty() {
            _ if profile.files.is_empty() => "It has no source paths to tell by.",
            false if profile.meta.withheld.contains(&Part::Paths) => {
                "Its folders were left out. `--my-code` without a folder gives the sender's code."
            }
            true => "If some is, name its folder: `--my-code=DIR`.",
            false => "Its paths are listed by `stackglass report --by file`.",
        };
        return Some(("None of the code in this profile is known to be yours.".into(), remedy));
    }
    let guessed = mine().filter(|&id| profile.functions[id].file.is_none());
    let guessed: f64 = guessed.map(|id| selection.functions()[id].own).sum();
    (guessed > selection.whole() * GUESSED_SHARE).then(|| {
        let text = format!(
            "Cannot tell for certain which code is yours: {} of the cost is in functions that have \
             no source path.",
            share(guessed, selection.whole())
        );
        (
            text,
            "Standard libraries are known by their names, but other libraries may count as yours.",
        )
    })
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
        let text = match meta.format == RECORDING {
            true => format!(
                "The recorded threads mostly waited, or had no core: they used {cpu} of CPU time \
                 in {elapsed}."
            ),
            // Other profilers may leave out the kernel, native code or some threads.
            false => format!(
                "The samples cover {cpu} of the {elapsed} that elapsed. The file does not say \
                 whether the rest was waiting, or work that was not sampled."
            ),
        };
        (text, "`stackglass record --mode wall` shows waiting.")
    })
}

fn few_samples(selection: &Selection) -> Found {
    let samples = selection.samples().filter(|&samples| samples < FEW_SAMPLES)?;
    let profile = selection.profile();
    let counts_objects = profile.meta.mode == Some(Mode::Object);
    // With an interval of 1, every allocation was counted.
    let is_exact = |costs: &Vec<f64>| Some(costs.iter().sum()) == all_samples(profile);
    if counts_objects
        && profile.meta.format == RECORDING
        && profile.samples.costs.columns.iter().all(is_exact)
    {
        return None;
    }
    let text = match samples {
        0.0 if selection.whole() == 0.0 => "There are no samples here.".into(),
        0.0 => "No sample fell in this time, so where it went is unknown.".into(),
        _ => format!("These figures rest on {}, so they are rough.", counted(samples, "sample")),
    };
    let remedy = match all_samples(profile).unwrap_or(0.0) {
        all if all >= FEW_SAMPLES || samples == 0.0 && all > 0.0 => "Select more of the profile.",
        _ if counts_objects => "Record a longer run, or with a shorter interval.",
        // A longer run of a program that only waits would have no more.
        _ if waited(selection).is_some() => "",
        _ => "Record a longer run, or at a higher rate.",
    };
    Some((text, remedy))
}

fn lost(selection: &Selection) -> Found {
    let meta = &selection.profile().meta;
    let lost = Some(meta.lost as f64).filter(|&lost| lost > 0.0)?;
    let due = lost + all_samples(selection.profile()).unwrap_or(0.0);
    let text = format!("Lost samples: {} of {} ({}).", count(lost), count(due), share(lost, due));
    let remedy = match &*meta.format {
        RECORDING if meta.mode == Some(Mode::Heap) => {
            "The recorder was stopped or far behind. Those allocations are in no figure here."
        }
        RECORDING => {
            "The recorder fell behind the program. A lower rate (`-F`) leaves it more room."
        }
        "Stackprof" => "Stackprof misses those that fall due while Ruby cannot stop to take one.",
        format if format.starts_with("perf") => {
            "perf's buffer was full. A larger one (`perf record -m`) or a lower rate loses fewer."
        }
        _ => "The file does not say why.",
    };
    Some((text, remedy))
}

fn cut_stacks(selection: &Selection) -> Found {
    let meta = &selection.profile().meta;
    let cut = Some(meta.cut_stacks as f64).filter(|&cut| cut > 0.0)?;
    let all = all_samples(selection.profile()).unwrap_or(0.0).max(cut);
    let text = format!(
        "Stacks that stop short of their thread's start: {} of {} ({}).",
        count(cut),
        count(all),
        share(cut, all)
    );
    let remedy = match &*meta.format {
        _ if cut <= all * NOTABLE_SHARE => "",
        // The recorder has given the cause.
        _ if meta.warnings.iter().any(|it| it.kind == WarningKind::CutStacks) => "",
        format if format.starts_with("perf") => {
            "Their outer callers miss that cost. The file does not say why: perf keeps only so \
             much of a stack, and some code cannot be unwound."
        }
        _ => {
            "Their outer callers miss that cost. The cause is not recorded: it can be a very deep \
             stack, or code with neither unwind tables nor frame pointers."
        }
    };
    Some((text, remedy))
}

fn unnamed(selection: &Selection) -> Found {
    let profile = selection.profile();
    let functions = profile.functions.iter().zip(selection.functions().iter());
    let unnamed = functions.filter(|(function, _)| function.kind == FunctionKind::Unnamed);
    let cost: f64 = unnamed.map(|(_, cost)| cost.own).sum();
    (cost > selection.whole() * NOTABLE_SHARE).then(|| {
        let text =
            format!("{} of the cost is in code that has no names.", share(cost, selection.whole()));
        // Where stackglass names addresses itself, it gives the cause for each binary.
        let is_named_here = [RECORDING, "perf.data", "gperftools", "gprof"];
        let remedy = match &*profile.meta.format {
            format if is_named_here.contains(&format) => "",
            "Callgrind" => "Valgrind found no symbol for it.",
            _ => {
                "The file does not say why: the profiler may have lacked a binary's symbols, or a \
                 map of generated code."
            }
        };
        (text, remedy)
    })
}

fn overclaimed(selection: &Selection) -> Found {
    let [whole, total] =
        [selection.whole(), selection.total()].map(|cost| amount(cost, selection.metric().unit));
    (selection.whole() > selection.total().abs() * (1.0 + 1e-9) && whole != total).then(|| {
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

/// What to say where a view of I/O calls is empty.
pub fn no_io_calls(profile: &Profile) -> &'static str {
    match profile.io_calls.is_empty() {
        false => "The filters leave none of this profile's I/O calls.",
        true if profile.meta.run.traced_io => "I/O was traced, and no call was recorded.",
        true => "Record with `stackglass record --io`, or open an strace log.",
    }
}

/// What to say where a view of spans is empty.
pub fn no_spans(profile: &Profile) -> &'static str {
    match profile.spans.is_empty() {
        false => "The filters leave none of this profile's spans.",
        true if profile.meta.run.traced_requests => {
            "No whole plain HTTP/1 request was recorded. Mark other work as spans with the SDK."
        }
        true => "Record with `stackglass record --requests`, or mark spans with the SDK.",
    }
}
