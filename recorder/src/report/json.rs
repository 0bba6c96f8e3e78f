//! `report --json`. Its keys are promised: docs/json.md lists them.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::{Duration, UNIX_EPOCH};

use serde::{Serialize, Serializer};
use stackglass_analysis::model::{Exit, FunctionId, Meta, Mode, Profile, Unit, WarningKind};
use stackglass_analysis::select::{Selection, Uncertainty};
use stackglass_analysis::view::memory::resident_by_process;
use stackglass_analysis::view::neighbours::{self, Neighbour};
use stackglass_analysis::view::sentence::Site;
use stackglass_analysis::view::table::{self, Grouping, TableRow};
use stackglass_analysis::view::threads;
use stackglass_analysis::view::warnings::warnings;

use super::{By, Sort};

/// A cost, written without a fraction where it has none.
#[derive(Clone, Copy)]
pub struct Cost(pub f64);

impl Serialize for Cost {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 as i64 {
            whole if whole as f64 == self.0 => serializer.serialize_i64(whole),
            _ => serializer.serialize_f64(self.0),
        }
    }
}

#[derive(Serialize)]
struct Report<'p> {
    metric: &'p str,
    unit: &'static str,
    total: Cost,
    whole: Cost,
    samples: Option<Cost>,
    margin: Option<Cost>,
    lost: u64,
    cut_stacks: u64,
    mode: Option<&'static str>,
    estimated: bool,
    recording: Recording<'p>,
    resident: Vec<Resident<'p>>,
    warnings: Vec<String>,
    warning_kinds: Vec<WarningKind>,
    functions: Vec<Function<'p>>,
    lines: Vec<Line<'p>>,
    #[serde(flatten)]
    by: Option<Extra<'p>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tree: Option<Vec<super::tree::Json<'p>>>,
}

/// Each is `null` where the profile does not have it.
#[derive(Serialize)]
struct Recording<'p> {
    started: Option<String>,
    host: Option<&'p str>,
    labels: Option<&'p BTreeMap<String, String>>,
    command: Option<&'p [String]>,
    exit_status: Option<u8>,
}

impl<'p> Recording<'p> {
    fn of(meta: &'p Meta) -> Self {
        let date = |nanoseconds| {
            let time = UNIX_EPOCH + Duration::from_nanos(nanoseconds);
            humantime::format_rfc3339_millis(time).to_string()
        };
        Self {
            started: meta.started.map(date),
            host: Some(&*meta.host).filter(|host| !host.is_empty()),
            labels: Some(&meta.labels).filter(|labels| !labels.is_empty() || !meta.host.is_empty()),
            command: Some(&meta.command[..]).filter(|words| !words.is_empty()),
            exit_status: meta.run.exit.map(Exit::status),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Extra<'p> {
    Libraries(Vec<Group>),
    Files(Vec<Group>),
    Threads(Vec<Thread<'p>>),
    Processes(Vec<super::processes::Json>),
    Spans(Vec<super::spans::Json>),
    Routes(Vec<super::spans::Json>),
    Queries(Vec<super::queries::Json<'p>>),
    Io(Vec<super::io::Json<'p>>),
    Function(Focus<'p>),
    #[serde(untagged)]
    Locks(super::locks::Json<'p>),
}

#[derive(Serialize)]
pub struct Name<'p> {
    name: &'p str,
    library: Option<&'p str>,
    file: Option<&'p str>,
}

impl<'p> Name<'p> {
    pub fn of(profile: &'p Profile, id: FunctionId) -> Self {
        let function = &profile.functions[id];
        Self {
            name: profile.name(id),
            library: function.library.map(|library| profile.library_name(library)),
            file: function.file.map(|file| profile.file_path(file)),
        }
    }
}

/// A line of a function.
#[derive(Serialize)]
pub struct Frame<'p> {
    pub name: &'p str,
    pub file: Option<&'p str>,
    pub line: Option<u32>,
}

impl<'p> Frame<'p> {
    pub fn of(profile: &'p Profile, Site { function, file, line }: Site) -> Self {
        Self {
            name: profile.name(function),
            file: file.map(|file| profile.file_path(file)),
            line: Some(line).filter(|&line| line != 0),
        }
    }
}

#[derive(Serialize)]
struct Function<'p> {
    #[serde(flatten)]
    name: Name<'p>,
    #[serde(rename = "self")]
    own: Cost,
    total: Option<Cost>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    at_least: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    self_margin: Option<Cost>,
    #[serde(skip_serializing_if = "Option::is_none")]
    total_margin: Option<Cost>,
    #[serde(skip_serializing_if = "Option::is_none")]
    per_call: Option<Spread>,
}

#[derive(Serialize)]
struct Spread {
    min: Cost,
    max: Cost,
    mean: Cost,
    stdev: Cost,
}

#[derive(Serialize)]
struct Line<'p> {
    file: &'p str,
    line: u32,
    #[serde(rename = "self")]
    own: Cost,
}

#[derive(Serialize)]
struct Group {
    name: String,
    #[serde(rename = "self")]
    own: Cost,
    total: Option<Cost>,
}

#[derive(Serialize)]
struct Thread<'p> {
    name: &'p str,
    process: &'p str,
    pid: u32,
    tid: u32,
    total: Cost,
    running: Cost,
    kernel: Cost,
    runnable: Cost,
    stopped: Cost,
    blocked: Cost,
}

#[derive(Serialize)]
struct Focus<'p> {
    #[serde(flatten)]
    name: Name<'p>,
    callers: Vec<Call<'p>>,
    callees: Vec<Call<'p>>,
}

#[derive(Serialize)]
struct Call<'p> {
    #[serde(flatten)]
    name: Name<'p>,
    cost: Option<Cost>,
    calls: Option<u64>,
}

pub fn write(
    selection: &Selection,
    by: By,
    sort: Sort,
    function: Option<FunctionId>,
    tree: Option<super::tree::Tree>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let profile = selection.profile();
    let lines = table::rows(selection, Grouping::Line)
        .into_iter()
        .filter(|row| row.own != 0.0 && row.line != 0);
    let lines = lines.filter_map(|row| {
        Some(Line { file: profile.file_path(row.file?), line: row.line, own: Cost(row.own) })
    });
    let warnings = warnings(selection);
    let report = Report {
        metric: &selection.metric().name,
        unit: unit_name(selection.metric().unit),
        total: Cost(selection.total()),
        whole: Cost(selection.whole()),
        samples: selection.samples().map(Cost),
        margin: selection.uncertainty().map(margin),
        resident: resident(profile),
        lost: profile.meta.lost,
        cut_stacks: profile.meta.cut_stacks,
        mode: profile.meta.mode.map(Mode::name),
        estimated: selection.is_estimate(),
        recording: Recording::of(&profile.meta),
        warning_kinds: warnings.iter().map(|warning| warning.kind).collect(),
        warnings: warnings.into_iter().map(|warning| warning.text).collect(),
        functions: functions(selection, sort),
        lines: lines.collect(),
        by: function
            .map(|function| focus(selection, function))
            .or_else(|| extra(selection, by, sort)),
        tree: tree.map(|tree| super::tree::json(selection, tree)),
    };
    print(&report, out)
}

pub fn print(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, Inert))?;
    writeln!(out)
}

/// Also escapes the control characters that JSON allows as they are, since terminals obey them.
struct Inert;

impl serde_json::ser::Formatter for Inert {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut written = 0;
        for (at, c) in text.char_indices().filter(|(_, c)| c.is_control()) {
            write!(out, "{}\\u{:04x}", &text[written..at], u32::from(c))?;
            written = at + c.len_utf8();
        }
        out.write_all(&text.as_bytes()[written..])
    }
}

fn margin(uncertainty: Uncertainty) -> Cost {
    Cost(uncertainty.margin().round())
}

#[derive(Serialize)]
struct Resident<'p> {
    pid: u32,
    name: &'p str,
    highest: u64,
    last: u64,
}

fn resident(profile: &Profile) -> Vec<Resident<'_>> {
    let processes = resident_by_process(profile).into_iter().filter_map(|sizes| {
        let (last, highest) = (sizes.last()?, sizes.iter().map(|size| size.bytes).max()?);
        let thread = &profile.threads[last.thread];
        let name = &profile.strings[thread.process];
        Some(Resident { pid: thread.pid, name, highest, last: last.bytes })
    });
    processes.collect()
}

pub fn unit_name(unit: Unit) -> &'static str {
    match unit {
        Unit::Nanoseconds => "nanoseconds",
        Unit::Bytes => "bytes",
        Unit::Count | Unit::Samples => "count",
    }
}

fn functions(selection: &Selection, sort: Sort) -> Vec<Function<'_>> {
    let profile = selection.profile();
    let mut stats = profile.functions.with(None);
    for found in
        profile.call_stats.iter().filter(|found| Some(found.metric) == selection.metric_index())
    {
        stats[found.function] = Some(&found.costs);
    }
    let function = |row: TableRow| Function {
        name: Name::of(profile, row.function),
        own: Cost(row.own),
        total: row.total.map(Cost),
        at_least: row.at_least,
        calls: row.calls,
        self_margin: selection.uncertainty_in(row.function).map(|[own, _]| margin(own)),
        total_margin: selection.uncertainty_in(row.function).map(|[_, total]| margin(total)),
        per_call: stats[row.function].filter(|stats| row.calls == Some(stats.count)).map(|stats| {
            Spread {
                min: Cost(stats.min),
                max: Cost(stats.max),
                mean: Cost(stats.mean),
                stdev: Cost(stats.stdev()),
            }
        }),
    };
    sort.rows(selection, Grouping::Function).into_iter().map(function).collect()
}

fn focus(selection: &Selection, function: FunctionId) -> Extra<'_> {
    let name = |function| Name::of(selection.profile(), function);
    let call = |Neighbour { function, cost, calls }| Call {
        name: name(function),
        cost: cost.map(Cost),
        calls,
    };
    Extra::Function(Focus {
        name: name(function),
        callers: neighbours::callers(selection, function).into_iter().map(call).collect(),
        callees: neighbours::callees(selection, function).into_iter().map(call).collect(),
    })
}

fn extra(selection: &Selection, by: By, sort: Sort) -> Option<Extra<'_>> {
    let profile = selection.profile();
    let groups = |grouping| {
        let group = |row: TableRow| Group {
            name: row.name(profile, grouping),
            own: Cost(row.own),
            total: row.total.map(Cost),
        };
        sort.rows(selection, grouping).into_iter().map(group).collect()
    };
    let thread = |row: threads::ThreadRow| {
        let (thread, [running, kernel, runnable, stopped, blocked]) =
            (profile.threads[row.thread], row.states.map(Cost));
        let (name, process) = (&profile.strings[thread.name], &profile.strings[thread.process]);
        Thread {
            name,
            process,
            pid: thread.pid,
            tid: thread.tid,
            total: Cost(row.total()),
            running,
            kernel,
            runnable,
            stopped,
            blocked,
        }
    };
    Some(match by {
        By::Function | By::Line => return None,
        By::Library => Extra::Libraries(groups(Grouping::Library)),
        By::File => Extra::Files(groups(Grouping::File)),
        By::Thread => Extra::Threads(threads::rows(selection).into_iter().map(thread).collect()),
        By::Lock => Extra::Locks(super::locks::json(selection)),
        By::Process => Extra::Processes(super::processes::json(selection)),
        By::Span => Extra::Spans(super::spans::json(selection, by)),
        By::Route => Extra::Routes(super::spans::json(selection, by)),
        By::Query => Extra::Queries(super::queries::json(selection)),
        By::Io => Extra::Io(super::io::json(selection)),
    })
}
