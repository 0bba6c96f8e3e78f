//! What a profile holds, in words for the terminal and the Share dialog alike.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::Part;
use super::folders::folder_ranges;
use crate::export::Format;
use crate::model::{Exit, FunctionId, FunctionKind, LabelValue, Profile, TargetKind, Unit};
use crate::select::Selection;
use crate::view::recording;
use crate::words::{amount, counted};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    /// What is always sent: `The names and costs of 12 functions on 2 threads`.
    pub always: String,
    /// The names of requests and other spans, which are always sent too.
    pub span_names: Vec<String>,
    /// The parts that can be left out, as far as the profile has them.
    pub optional: Vec<Holding>,
    /// What was left out of this profile earlier, and stays out.
    pub withheld: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holding {
    pub part: Part,
    /// `Source text of 3 files (12.0 kB)`.
    pub summary: String,
    /// The files, folders or targets themselves.
    pub items: Vec<String>,
}

impl Contents {
    /// `2 request or span names`, if there are any.
    pub fn span_summary(&self) -> Option<String> {
        let count = self.span_names.len();
        (count > 0).then(|| counted(count as f64, "request or span name"))
    }
}

/// What a `.glass` file of `profile` holds.
pub fn contents(profile: &Profile) -> Contents {
    let always = format!(
        "The names and costs of {} on {}",
        counted(profile.functions.len() as f64, "function"),
        counted(profile.threads.len() as f64, "thread")
    );
    let spans: BTreeSet<_> = profile.spans.iter().map(|span| span.name).collect();
    let span_names: BTreeSet<_> = spans.into_iter().map(|name| &profile.strings[name]).collect();

    let functions: Vec<FunctionId> = profile.functions.ids().collect();
    let of_calls: BTreeSet<_> =
        profile.io_calls.iter().filter_map(|call| Some(call.target?.name)).collect();
    let mut targets = targets_of_waits(profile, &functions);
    targets.extend(of_calls.into_iter().map(|target| &profile.strings[target]));
    let files = profile.files.ids().map(|file| profile.file_path(file));
    let libraries = profile.libraries.ids().map(|library| profile.library_path(library));
    let paths = files.chain(libraries).chain(profile.meta.command.iter().map(String::as_str));
    let paths =
        paths.chain(profile.processes.iter().flat_map(|it| &it.command).map(String::as_str));
    let mut folders = folders(profile, &functions, paths, &targets);
    let project = profile.meta.project.as_str();
    if !folders.iter().any(|folder| folder.starts_with(project)) && !project.is_empty() {
        folders.insert(project);
    }
    let optional = [
        source(profile),
        listed(profile, Part::Paths, folders),
        commands(profile),
        statements(profile),
        listed(profile, Part::IoTargets, targets),
        host(profile),
        labels(profile),
        run(profile.meta.started, profile.meta.run.exit),
    ];
    Contents {
        always,
        span_names: span_names.into_iter().map(String::from).collect(),
        optional: optional.into_iter().flatten().collect(),
        withheld: profile.meta.withheld.iter().copied().collect(),
    }
}

/// What an export of `selection` holds. A picture may show only the costlier part of it.
pub fn contents_of_export(selection: &Selection, format: Format) -> Contents {
    let profile: &Profile = selection.profile();
    if format == Format::Glass {
        return contents(profile);
    }
    let costs = selection.functions();
    let functions: Vec<FunctionId> = costs.ids().filter(|&id| !costs[id].is_empty()).collect();
    let has_libraries = matches!(format, Format::Callgrind | Format::Pprof);
    let has_files = has_libraries || format == Format::Speedscope;
    let paths = functions.iter().flat_map(|&id| {
        let function = profile.functions[id];
        let file = function.file.filter(|_| has_files).map(|file| profile.file_path(file));
        let library = function.library.filter(|_| has_libraries);
        file.into_iter().chain(library.map(|library| profile.library_path(library)))
    });
    let targets = targets_of_waits(profile, &functions);
    let optional = [
        listed(profile, Part::Paths, folders(profile, &functions, paths, &targets)),
        command(profile).filter(|_| format == Format::Callgrind),
        listed(profile, Part::IoTargets, targets),
        labels(profile).filter(|_| format == Format::Pprof),
        run(profile.meta.started, None).filter(|_| format == Format::Pprof),
    ];
    let is_picture = matches!(format, Format::Dot | Format::Svg | Format::Flamegraph | Format::Pdf);
    Contents {
        always: format!(
            "The names and costs of {}{}",
            if is_picture { "up to " } else { "" },
            counted(functions.len() as f64, "function")
        ),
        span_names: Vec::new(),
        optional: optional.into_iter().flatten().collect(),
        withheld: profile.meta.withheld.iter().copied().collect(),
    }
}

/// Folders or I/O targets. Once paths are withheld, the folders that remain are made up.
fn listed(profile: &Profile, part: Part, items: BTreeSet<&str>) -> Option<Holding> {
    let summary = match part {
        Part::Paths => format!("Paths in {}", counted(items.len() as f64, "folder")),
        _ => counted(items.len() as f64, "I/O target"),
    };
    let mut items: Vec<String> = items.into_iter().map(String::from).collect();
    // What every machine has gives least away, so it comes last.
    let common = [".", "/usr/", "/lib", "/rustc/", "/proc/", "/dev/"];
    items.sort_by_key(|item| {
        let kind = TargetKind::of(item);
        kind == TargetKind::Pipe || kind.is_futex() || common.iter().any(|it| item.starts_with(it))
    });
    let is_held = !items.is_empty() && !profile.meta.withheld.contains(&part);
    is_held.then_some(Holding { part, summary, items })
}

fn command(profile: &Profile) -> Option<Holding> {
    let command = &profile.meta.command;
    (!command.is_empty()).then(|| Holding {
        part: Part::Command,
        summary: "The command line".into(),
        items: vec![command.join(" ")],
    })
}

fn host(profile: &Profile) -> Option<Holding> {
    let host = &profile.meta.host;
    (!host.is_empty()).then(|| Holding {
        part: Part::Host,
        summary: "The machine's name".into(),
        items: vec![host.clone()],
    })
}

fn labels(profile: &Profile) -> Option<Holding> {
    let text = &profile.strings;
    let of_samples: FxHashSet<_> =
        profile.sample_labels.iter().map(|label| (label.key, label.value)).collect();
    let of_samples = of_samples.into_iter().map(|(key, value)| match value {
        LabelValue::Text(value) => format!("{}={}", &text[key], &text[value]),
        LabelValue::Number(number, _) => format!("{}={number}", &text[key]),
    });
    let items: BTreeSet<String> = recording::labels(&profile.meta).chain(of_samples).collect();
    (!items.is_empty()).then(|| Holding {
        part: Part::Labels,
        summary: counted(items.len() as f64, "label"),
        items: items.into_iter().collect(),
    })
}

fn run(started: Option<u64>, exit: Option<Exit>) -> Option<Holding> {
    let summary = match (started, exit) {
        (None, None) => return None,
        (_, None) => "The start time",
        (None, _) => "The exit status",
        _ => "The start time and the exit status",
    };
    let items = started.map(recording::date).into_iter().chain(exit.map(recording::ending));
    Some(Holding { part: Part::Run, summary: summary.into(), items: items.collect() })
}

/// The recorded command, and those of its processes.
fn commands(profile: &Profile) -> Option<Holding> {
    let all = profile.processes.iter().map(|process| &process.command);
    let others = all.filter(|words| !words.is_empty() && **words != profile.meta.command);
    let others: BTreeSet<_> = others.map(|words| words.join(" ")).collect();
    if others.is_empty() {
        return command(profile);
    }
    let items: Vec<_> =
        command(profile).into_iter().flat_map(|it| it.items).chain(others).collect();
    let summary = counted(items.len() as f64, "command line");
    Some(Holding { part: Part::Command, summary, items })
}

fn statements(profile: &Profile) -> Option<Holding> {
    let texts: BTreeSet<_> = profile.exchanges.iter().filter_map(|it| it.text).collect();
    (!texts.is_empty()).then(|| Holding {
        part: Part::Queries,
        summary: format!("{}, without values", counted(texts.len() as f64, "database statement")),
        items: texts.into_iter().map(|text| profile.strings[text].into()).collect(),
    })
}

fn source(profile: &Profile) -> Option<Holding> {
    let (mut items, mut bytes, mut is_whole) = (Vec::new(), 0, true);
    for (id, file) in profile.files.entries() {
        let (kept, path) = (file.lines().flatten().count(), profile.file_path(id));
        bytes += file.lines().flatten().map(|line| line.len() + 1).sum::<usize>();
        is_whole &= file.left_out.is_empty();
        match kept {
            0 => {}
            _ if file.left_out.is_empty() => items.push(path.to_owned()),
            _ => {
                let all = counted(file.lines().count() as f64, "line");
                items.push(format!("{path} ({kept} of {all})"));
            }
        }
    }
    items.sort();
    let text = format!(
        "Source text of {}{} ({})",
        if is_whole { "" } else { "the sampled functions in " },
        counted(items.len() as f64, if is_whole { "whole file" } else { "file" }),
        amount(bytes as f64, Unit::Bytes)
    );
    let blocks = profile.libraries.iter().map(|library| library.code.len()).sum::<usize>();
    let code = counted(blocks as f64, "function");
    let summary = match (items.len(), blocks) {
        (0, 0) => return None,
        (_, 0) => text,
        (0, _) => format!("Machine code of {code}"),
        _ => format!("{text}, machine code of {code}"),
    };
    Some(Holding { part: Part::Source, summary, items })
}

/// The folders of `paths`, of the paths among `targets`, and of those inside the functions' names.
fn folders<'p>(
    profile: &'p Profile,
    functions: &[FunctionId],
    paths: impl Iterator<Item = &'p str>,
    targets: &BTreeSet<&'p str>,
) -> BTreeSet<&'p str> {
    let code = functions.iter().filter(|&&id| profile.functions[id].kind != FunctionKind::Wait);
    let names = code.map(|&id| profile.name(id));
    let in_names = names.flat_map(|name| folder_ranges(name).map(|range| &name[range]));
    let targets = targets.iter().copied().filter(|target| target.starts_with('/'));
    let paths = paths.chain(targets).chain(in_names);
    paths.filter_map(|path| Some(&path[..=path.rfind(['/', '\\'])?])).collect()
}

fn targets_of_waits<'p>(profile: &'p Profile, functions: &[FunctionId]) -> BTreeSet<&'p str> {
    functions.iter().filter_map(|&id| Some(&*profile.wait(id)?.target.as_ref()?.name)).collect()
}
