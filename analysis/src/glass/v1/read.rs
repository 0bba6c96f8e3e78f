//! From the wire to the model. A conversion gives `None` for content that no writer makes.

use std::io::Read;

use serde::de::DeserializeOwned;

use super::columns::{costs, id, optional_id, rows};
use super::requests::{self, Exchanges, SharedRequests, Turns, WireProcess};
use super::{memory, wire};
use crate::glass::container::{Section, SectionReader};
use crate::glass::{GlassError, Summary};
use crate::model::*;

const MAX_SUMMARY: u64 = 1 << 16;

pub fn read_summary(input: &mut SectionReader<impl Read>) -> Result<Summary, GlassError> {
    let fits = |section: &Section| section.tag == wire::SUMMARY && section.unpacked <= MAX_SUMMARY;
    let section = input.next_section()?.filter(fits);
    let section = section.ok_or_else(|| GlassError::Damaged("it has no summary".into()))?;
    let wire::Summary { title, format, metric: shown, total, top } = input.decode(section)?;
    Ok(Summary { title, format, metric: metric(shown)?, total, top })
}

pub fn read(input: &mut SectionReader<impl Read>) -> Result<Profile, GlassError> {
    let mut profile = Profile::default();
    while let Some(section) = input.next_section()? {
        match section.tag {
            wire::META => (profile.meta, profile.metrics) = meta(input.decode(section)?)?,
            wire::RUN => profile.meta.run = run(input.decode(section)?),
            wire::STRINGS => {
                for text in input.decode::<Vec<String>>(section)? {
                    profile.strings.push(&text);
                }
            }
            wire::LIBRARIES => profile.libraries = convert(input, section, each(library))?,
            wire::ARCHITECTURES => {
                convert(input, section, |found| architectures(found, &mut profile.libraries))?
            }
            wire::WARNING_KINDS => {
                let kinds: Vec<u8> = input.decode(section)?;
                for (warning, kind) in profile.meta.warnings.iter_mut().zip(kinds) {
                    // A kind from a later version still has its sentences.
                    warning.kind = listed(&wire::WARNINGS, kind, "warning").unwrap_or_default();
                }
            }
            wire::ORIGIN => {
                let wire::Origin { host, labels } = input.decode(section)?;
                (profile.meta.host, profile.meta.labels) = (host, labels.into_iter().collect());
            }
            wire::SAMPLE_LABELS => profile.sample_labels = convert(input, section, sample_labels)?,
            wire::FILES => profile.files = convert(input, section, each(file))?,
            wire::OMISSIONS => convert(input, section, |found| omissions(found, &mut profile))?,
            wire::FUNCTIONS => {
                let found = input.decode::<Vec<_>>(section)?.into_iter();
                profile.functions = found.map(function).collect::<Result<_, _>>()?;
            }
            wire::LOCATIONS => profile.locations = convert(input, section, locations)?,
            wire::STACKS => profile.stacks = convert(input, section, stacks)?,
            wire::THREADS => profile.threads = convert(input, section, each(thread))?,
            wire::SAMPLES => {
                let threads = profile.threads.len();
                profile.samples = convert(input, section, |found| samples(found, threads))?;
            }
            wire::EDGES => profile.edges = Some(convert(input, section, edges)?),
            wire::RECURSION_ENTRIES => convert(input, section, |rows: Vec<u32>| {
                for row in rows {
                    profile.edges.as_mut()?.calls.get_mut(row as usize)?.enters_recursion = true;
                }
                Some(())
            })?,
            wire::SPANS => profile.spans = convert(input, section, spans)?,
            requests::SHARED_REQUESTS => {
                convert(input, section, |it: SharedRequests| it.add_to(&mut profile.spans))?;
            }
            requests::TURNS => profile.turns = convert(input, section, Turns::rows)?,
            requests::EXCHANGES => profile.exchanges = convert(input, section, Exchanges::rows)?,
            requests::PROCESSES => {
                profile.processes = convert(input, section, each(WireProcess::row))?;
            }
            wire::IO_CALLS => profile.io_calls = convert(input, section, io_calls)?,
            wire::CALL_STATS => profile.call_stats = convert(input, section, each(call_stats))?,
            memory::ALLOCATIONS => {
                profile.allocations = convert(input, section, memory::Allocations::rows)?
            }
            memory::RESIDENT_SIZES => {
                profile.resident_sizes = convert(input, section, memory::ResidentSizes::rows)?
            }
            memory::HOLDS => profile.holds = convert(input, section, memory::Holds::rows)?,
            _ => input.skip(section)?,
        }
    }
    Ok(profile)
}

fn convert<Wire: DeserializeOwned, T>(
    input: &mut SectionReader<impl Read>,
    section: Section,
    conversion: impl FnOnce(Wire) -> Option<T>,
) -> Result<T, GlassError> {
    let inconsistent = section.damaged("is inconsistent");
    conversion(input.decode(section)?).ok_or(inconsistent)
}

fn each<Wire, T, Rows: FromIterator<T>>(
    conversion: fn(Wire) -> Option<T>,
) -> impl FnOnce(Vec<Wire>) -> Option<Rows> {
    move |rows| rows.into_iter().map(conversion).collect()
}

/// The section has passed its checksum, so a position past the list was written by a later version.
fn listed<T: Copy>(list: &[T], position: u8, noun: &'static str) -> Result<T, GlassError> {
    list.get(usize::from(position)).copied().ok_or(GlassError::Unknown(noun))
}

fn run(wire::Run { exit, traced_io, traced_requests }: wire::Run) -> Run {
    let exit = exit.map(|exit| match exit {
        (false, status) => Exit::Status(status),
        (true, signal) => Exit::Signal(signal),
    });
    Run { exit, traced_io, traced_requests }
}

fn metric((name, unit): (String, u8)) -> Result<Metric, GlassError> {
    Ok(Metric { name, unit: listed(&wire::UNITS, unit, "unit")? })
}

fn meta(found: wire::Meta) -> Result<(Meta, Vec<Metric>), GlassError> {
    let warnings =
        found.warnings.into_iter().map(|(text, remedy)| WarningKind::Other.warning(text, remedy));
    let meta = Meta {
        title: found.title,
        command: found.command,
        format: found.format,
        mode: listed(&wire::MODES, found.mode, "mode")?,
        run: Run::default(),
        host: String::new(),
        labels: <_>::default(),
        default_metric: found.default_metric as usize,
        started: found.started,
        duration: found.duration,
        has_gaps: found.has_gaps,
        interval: found.interval,
        lost: found.lost,
        cut_stacks: found.cut_stacks,
        project: found.project,
        warnings: warnings.collect(),
        withheld: <_>::default(),
    };
    Ok((meta, found.metrics.into_iter().map(metric).collect::<Result<_, _>>()?))
}

fn library(found: wire::Library) -> Option<Library> {
    let block = |(address, bytes, lines): (_, _, wire::Places)| {
        Some(CodeBlock { address, bytes, lines: lines.places()? })
    };
    Some(Library {
        path: id(found.path),
        build_id: found.build_id,
        code: each(block)(found.code)?,
        architecture: Architecture::X86_64,
    })
}

fn architectures(found: Vec<u16>, libraries: &mut [Library]) -> Option<()> {
    let pairs = (found.len() == libraries.len()).then(|| libraries.iter_mut().zip(found))?;
    pairs.for_each(|(library, machine)| library.architecture = Architecture(machine));
    Some(())
}

fn sample_labels(found: wire::SampleLabels) -> Option<Vec<SampleLabel>> {
    let wire::SampleLabels { key, sample, text, number } = found;
    let sample = sample.running_sums();
    rows(&[key.len(), sample.len(), text.len(), number.len()], |row| {
        let text = id(text[row]);
        let value = number[row].map_or(LabelValue::Text(text), |it| LabelValue::Number(it, text));
        Some(SampleLabel { sample: sample[row].try_into().ok()?, key: id(key[row]), value })
    })?
}

fn file(found: wire::File) -> Option<SourceFile> {
    let wire::File { path, text, changed } = found;
    Some(SourceFile { text, changed, ..SourceFile::without_text(id(path)) })
}

fn omissions(found: wire::Omissions, profile: &mut Profile) -> Option<()> {
    // A part that only a later release knows is one that this release cannot put back.
    profile
        .meta
        .withheld
        .extend(found.withheld.iter().filter_map(|&at| wire::PARTS.get(usize::from(at)).copied()));
    for (file, first, last) in found.lines {
        let left_out = &mut profile.files.get_mut(file as usize)?.left_out;
        let before = left_out.last().map_or(0, |lines| *lines.end());
        (before < first && first <= last).then(|| left_out.push(first..=last))?;
    }
    Some(())
}

fn function(found: wire::Function) -> Result<Function, GlassError> {
    Ok(Function {
        name: id(found.name),
        library: optional_id(found.library),
        file: optional_id(found.file),
        line: found.line,
        kind: listed(&wire::KINDS, found.kind, "kind of function")?,
    })
}

fn locations(found: wire::Locations) -> Option<Table<LocationId, Location>> {
    let places = found.place.places()?;
    rows(&[found.function.len(), places.len(), found.inlined.len()], |row| Location {
        function: id(found.function[row]),
        place: places[row],
        inlined: found.inlined[row],
    })
}

fn stacks(found: wire::Stacks) -> Option<Table<StackId, Stack>> {
    rows(&[found.caller.len(), found.location.len()], |row| {
        let caller = match found.caller[row] {
            0 => None,
            back => Some(StackId::at(row.checked_sub(back as usize)?)),
        };
        Some(Stack { caller, location: id(found.location[row]) })
    })?
}

fn thread(wire::Thread { pid, tid, name, process }: wire::Thread) -> Option<Thread> {
    Some(Thread { pid, tid, name: id(name), process: id(process) })
}

fn samples(found: wire::Samples, threads: usize) -> Option<Samples> {
    let (mut highest, mut latest) = (0i64, vec![0u64; threads]);
    let stack = found.stack.iter().map(|&step| {
        let stack = u32::try_from(highest.checked_add(step)?).ok()?;
        highest += step.max(0);
        Some(id(stack))
    });
    let time = found.time.values().enumerate().map(|(row, step)| {
        let latest = latest.get_mut(*found.thread.get(row)? as usize)?;
        *latest = latest.wrapping_add_signed(step);
        Some(*latest)
    });
    Some(Samples {
        stack: stack.collect::<Option<_>>()?,
        time: time.collect::<Option<_>>()?,
        costs: costs(found.costs, found.thread.len()),
        thread: found.thread.into_iter().map(id).collect(),
    })
}

fn edges(found: wire::Edges) -> Option<Edges> {
    let own = found.own.iter().map(|&(function, thread, start, end)| {
        let places = usize::try_from(start).ok()?..usize::try_from(end).ok()?;
        Some(OwnBlock { function: id(function), thread: id(thread), places })
    });
    let sites = found.call_sites.places()?;
    let calls = rows(&[found.calls.len(), sites.len()], |row| {
        let (caller, callee, thread, count, nested) = found.calls[row];
        let (caller, callee, thread) = (id(caller), id(callee), id(thread));
        Call { caller, callee, thread, site: sites[row], count, nested, enters_recursion: false }
    });
    let (from, to) = (found.jumps_from.places()?, found.jumps_to.places()?);
    let jumps = rows(&[found.jumps.len(), from.len(), to.len()], |row| {
        let (function, thread, taken, executed) = found.jumps[row];
        let (function, thread) = (id(function), id(thread));
        Jump { function, thread, from: from[row], to: to[row], taken, executed }
    });
    Some(Edges {
        own: own.collect::<Option<_>>()?,
        own_costs: costs(found.own_costs, found.own.len()),
        places: PlaceCosts::from_bytes(found.places),
        calls: calls?,
        call_costs: costs(found.call_costs, found.calls.len()),
        jumps: jumps?,
        stated: found.stated.iter().map(|&(function, thread)| (id(function), id(thread))).collect(),
        stated_costs: costs(found.stated_costs, found.stated.len()),
        counts_calls: found.counts_calls,
        marks_recursion: found.marks_recursion,
    })
}

fn spans(found: wire::Spans) -> Option<Vec<Span>> {
    let start = found.start.running_sums();
    rows(&[found.name.len(), found.thread.len(), start.len(), found.duration.len()], |row| Span {
        name: id(found.name[row]),
        thread: id(found.thread[row]),
        start: start[row],
        duration: found.duration[row],
        work: Work::Whole,
    })
}

fn io_calls(found: wire::IoCalls) -> Option<Vec<IoCall>> {
    let wire::IoCalls { call, target, thread, stack, start, duration, bytes, result } = found;
    let start = start.running_sums();
    let ids = [&call, &target, &thread, &stack].map(Vec::len);
    let figures = [start.len(), duration.len(), bytes.len(), result.len()];
    rows([ids, figures].as_flattened(), |row| IoCall {
        call: id(call[row]),
        // The kind is derived once the name is known to exist.
        target: optional_id(target[row]).map(|name| Target { kind: TargetKind::Other, name }),
        thread: id(thread[row]),
        stack: optional_id(stack[row]),
        start: start[row],
        duration: duration[row],
        bytes: bytes[row],
        result: result[row],
    })
}

fn call_stats(found: wire::CallStats) -> Option<CallStats> {
    let wire::CallStats { function, metric, count, min, max, mean, squares, buckets, slowest } =
        found;
    Some(CallStats {
        function: id(function),
        metric: metric as usize,
        costs: Distribution { count, min, max, mean, squares, buckets },
        slowest: slowest.map(|(thread, time)| (id(thread), time)),
    })
}
