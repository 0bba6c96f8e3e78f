//! From the model to the wire.

use std::io::{self, Write};

use super::columns::{cost_columns, number, optional_number};
use super::memory;
use super::wire::{self, Numbers, Places};
use crate::glass::container::SectionWriter;
use crate::model::*;

const SUMMARY_FUNCTIONS: usize = 5;
const SUMMARY_TEXT: usize = 200;

pub fn write(profile: &Profile, out: &mut SectionWriter<impl Write>) -> io::Result<()> {
    out.section(wire::SUMMARY, &summary(profile))?;
    out.section(wire::META, &meta(profile))?;
    if profile.meta.run != Run::default() {
        out.section(wire::RUN, &run(profile.meta.run))?;
    }
    let Meta { host, labels, warnings, .. } = &profile.meta;
    if warnings.iter().any(|warning| warning.kind != WarningKind::Other) {
        out.section(
            wire::WARNING_KINDS,
            &column(warnings, |it| position(&wire::WARNINGS, it.kind)),
        )?;
    }
    if !host.is_empty() || !labels.is_empty() {
        let labels = labels.clone().into_iter().collect();
        out.section(wire::ORIGIN, &wire::Origin { host: host.clone(), labels })?;
    }
    out.section(wire::STRINGS, &profile.strings.iter().collect::<Vec<_>>())?;
    out.section(wire::LIBRARIES, &column(&profile.libraries, library))?;
    if profile.libraries.iter().any(|library| !library.code.is_empty()) {
        out.section(wire::ARCHITECTURES, &column(&profile.libraries, |it| it.architecture.0))?;
    }
    out.section(wire::FILES, &column(&profile.files, file))?;
    let omissions = omissions(profile);
    if !omissions.withheld.is_empty() || !omissions.lines.is_empty() {
        out.section(wire::OMISSIONS, &omissions)?;
    }
    out.section(wire::FUNCTIONS, &column(&profile.functions, function))?;
    out.section(wire::LOCATIONS, &locations(&profile.locations))?;
    out.section(wire::STACKS, &stacks(profile))?;
    out.section(wire::THREADS, &column(&profile.threads, thread))?;
    if profile.allocations.is_empty() {
        out.section(wire::SAMPLES, &samples(profile))?;
        if !profile.sample_labels.is_empty() {
            out.section(wire::SAMPLE_LABELS, &sample_labels(&profile.sample_labels))?;
        }
    } else {
        out.section(memory::ALLOCATIONS, &memory::Allocations::of(&profile.allocations))?;
    }
    if !profile.resident_sizes.is_empty() {
        out.section(memory::RESIDENT_SIZES, &memory::ResidentSizes::of(&profile.resident_sizes))?;
    }
    if !profile.holds.is_empty() {
        out.section(memory::HOLDS, &memory::Holds::of(&profile.holds))?;
    }
    if let Some(found) = &profile.edges {
        out.section(wire::EDGES, &edges(found))?;
        let entries = (0u32..).zip(&found.calls).filter(|(_, call)| call.enters_recursion);
        let entries: Vec<u32> = entries.map(|(row, _)| row).collect();
        if !entries.is_empty() {
            out.section(wire::RECURSION_ENTRIES, &entries)?;
        }
    }
    out.section(wire::SPANS, &spans(&profile.spans))?;
    super::requests::write(profile, out)?;
    out.section(wire::IO_CALLS, &io_calls(&profile.io_calls))?;
    out.section(wire::CALL_STATS, &column(&profile.call_stats, call_stats))
}

fn column<Row, T>(rows: &[Row], field: impl FnMut(&Row) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

fn position<T: PartialEq>(list: &[T], value: T) -> u8 {
    list.iter().position(|entry| *entry == value).expect("the wire lists every variant") as u8
}

fn metric(metric: &Metric) -> (String, u8) {
    (metric.name.clone(), position(&wire::UNITS, metric.unit))
}

fn summary(profile: &Profile) -> wire::Summary {
    let short = |text: &str| text.chars().take(SUMMARY_TEXT).collect::<String>();
    let index = profile.meta.default_metric;
    let mut own = profile.functions.with(0.0);
    for (&stack, cost) in profile.samples.stack.iter().zip(&profile.samples.costs.columns[index]) {
        own[profile.leaf(stack)] += cost;
    }
    if let Some(edges) = &profile.edges {
        for (block, cost) in edges.own.iter().zip(&edges.own_costs.columns[index]) {
            own[block.function] += cost;
        }
    }
    let mut top: Vec<_> = own.ids().filter(|&function| own[function] > 0.0).collect();
    top.sort_by(|&a, &b| own[b].total_cmp(&own[a]));
    top.truncate(SUMMARY_FUNCTIONS);
    let (name, unit) = metric(&profile.metrics[index]);
    wire::Summary {
        title: short(&profile.meta.title),
        format: short(&profile.meta.format),
        metric: (short(&name), unit),
        total: own.iter().sum(),
        top: column(&top, |&function| (short(profile.name(function)), own[function])),
    }
}

fn meta(profile: &Profile) -> wire::Meta {
    let meta = profile.meta.clone();
    wire::Meta {
        title: meta.title,
        command: meta.command,
        format: meta.format,
        mode: position(&wire::MODES, meta.mode),
        metrics: column(&profile.metrics, metric),
        default_metric: meta.default_metric as u32,
        started: meta.started,
        duration: meta.duration,
        has_gaps: meta.has_gaps,
        interval: meta.interval,
        lost: meta.lost,
        cut_stacks: meta.cut_stacks,
        project: meta.project,
        warnings: meta.warnings.into_iter().map(|warning| (warning.text, warning.remedy)).collect(),
    }
}

fn run(Run { exit, traced_io, traced_requests }: Run) -> wire::Run {
    let exit = exit.map(|exit| match exit {
        Exit::Status(status) => (false, status),
        Exit::Signal(signal) => (true, signal),
    });
    wire::Run { exit, traced_io, traced_requests }
}

fn library(library: &Library) -> wire::Library {
    wire::Library {
        path: number(library.path),
        build_id: library.build_id.clone(),
        code: column(&library.code, |block| {
            (block.address, block.bytes.clone(), Places::of(block.lines.iter().copied()))
        }),
    }
}

fn file(file: &SourceFile) -> wire::File {
    wire::File { path: number(file.path), text: file.text.clone(), changed: file.changed }
}

fn omissions(profile: &Profile) -> wire::Omissions {
    let parts = (0..).zip(wire::PARTS).filter(|(_, part)| profile.meta.withheld.contains(part));
    let lines = profile.files.entries().flat_map(|(id, file)| {
        file.left_out.iter().map(move |lines| (number(id), *lines.start(), *lines.end()))
    });
    wire::Omissions {
        withheld: parts.map(|(position, _)| position).collect(),
        lines: lines.collect(),
    }
}

fn function(function: &Function) -> wire::Function {
    wire::Function {
        name: number(function.name),
        library: optional_number(function.library),
        file: optional_number(function.file),
        line: function.line,
        kind: position(&wire::KINDS, function.kind),
    }
}

fn locations(locations: &[Location]) -> wire::Locations {
    wire::Locations {
        function: column(locations, |location| number(location.function)),
        place: Places::of(locations.iter().map(|location| location.place)),
        inlined: column(locations, |location| location.inlined),
    }
}

fn stacks(profile: &Profile) -> wire::Stacks {
    let back = |(id, stack): (StackId, &Stack)| number(id) - number(stack.caller.unwrap_or(id));
    wire::Stacks {
        caller: profile.stacks.entries().map(back).collect(),
        location: column(&profile.stacks, |stack| number(stack.location)),
    }
}

fn thread(&Thread { pid, tid, name, process }: &Thread) -> wire::Thread {
    wire::Thread { pid, tid, name: number(name), process: number(process) }
}

fn samples(profile: &Profile) -> wire::Samples {
    let samples = &profile.samples;
    let (mut highest, mut latest) = (0, profile.threads.with(0));
    let steps = samples.time.iter().zip(&samples.thread).map(|(&time, &thread)| {
        time.wrapping_sub(std::mem::replace(&mut latest[thread], time)) as i64
    });
    wire::Samples {
        stack: column(&samples.stack, |&stack| {
            let step = i64::from(number(stack)) - highest;
            highest += step.max(0);
            step
        }),
        thread: column(&samples.thread, |&thread| number(thread)),
        time: Numbers::of(steps),
        costs: cost_columns(&samples.costs),
    }
}

fn sample_labels(labels: &[SampleLabel]) -> wire::SampleLabels {
    let values = labels.iter().map(|label| match label.value {
        LabelValue::Text(text) => (number(text), None),
        LabelValue::Number(value, unit) => (number(unit), Some(value)),
    });
    let (text, values) = values.unzip();
    wire::SampleLabels {
        key: column(labels, |label| number(label.key)),
        sample: Numbers::steps_of(labels.iter().map(|label| label.sample.into())),
        text,
        number: values,
    }
}

fn edges(edges: &Edges) -> wire::Edges {
    wire::Edges {
        own: column(&edges.own, |OwnBlock { function, thread, places }| {
            (number(*function), number(*thread), places.start as u64, places.end as u64)
        }),
        own_costs: cost_columns(&edges.own_costs),
        places: edges.places.bytes.clone(),
        calls: column(&edges.calls, |call| {
            (number(call.caller), number(call.callee), number(call.thread), call.count, call.nested)
        }),
        call_sites: Places::of(edges.calls.iter().map(|call| call.site)),
        call_costs: cost_columns(&edges.call_costs),
        jumps: column(&edges.jumps, |jump| {
            (number(jump.function), number(jump.thread), jump.taken, jump.executed)
        }),
        jumps_from: Places::of(edges.jumps.iter().map(|jump| jump.from)),
        jumps_to: Places::of(edges.jumps.iter().map(|jump| jump.to)),
        stated: column(&edges.stated, |&(function, thread)| (number(function), number(thread))),
        stated_costs: cost_columns(&edges.stated_costs),
        counts_calls: edges.counts_calls,
        marks_recursion: edges.marks_recursion,
    }
}

fn spans(spans: &[Span]) -> wire::Spans {
    let spans = &Vec::from_iter(spans.iter().filter(|span| span.work == Work::Whole));
    wire::Spans {
        name: column(spans, |span| number(span.name)),
        thread: column(spans, |span| number(span.thread)),
        start: Numbers::steps_of(spans.iter().map(|span| span.start)),
        duration: column(spans, |span| span.duration),
    }
}

fn io_calls(calls: &[IoCall]) -> wire::IoCalls {
    wire::IoCalls {
        call: column(calls, |call| number(call.call)),
        target: column(calls, |call| optional_number(call.target.map(|it| it.name))),
        thread: column(calls, |call| number(call.thread)),
        stack: column(calls, |call| optional_number(call.stack)),
        start: Numbers::steps_of(calls.iter().map(|call| call.start)),
        duration: column(calls, |call| call.duration),
        bytes: column(calls, |call| call.bytes),
        result: column(calls, |call| call.result),
    }
}

fn call_stats(stats: &CallStats) -> wire::CallStats {
    let Distribution { count, min, max, mean, squares, buckets } = stats.costs.clone();
    let (function, metric) = (number(stats.function), stats.metric as u32);
    let slowest = stats.slowest.map(|(thread, time)| (number(thread), time));
    wire::CallStats { function, metric, count, min, max, mean, squares, buckets, slowest }
}
