//! speedscope's own JSON: sampled and evented profiles over one table of frames.
//!
//! Each profile becomes a thread. Only evented ones have timestamps, and since speedscope writes
//! its sampled imports that way too, their events are not taken for calls.

use std::fmt;

use rustc_hash::FxHashSet;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::error::quote;
use super::frames::{self, StackPath};
use super::json::values::{Index, Text, each};
use super::{Input, OpenError, OpenOptions, dotnet_names, json};
use crate::model::*;

pub(super) const KEYS: &[&str] = &[
    "activeProfileIndex",
    "shared.frames",
    "profiles[].startValue",
    "profiles[].samples",
    "profiles[].events",
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    name: Text,
    exporter: Text,
    shared: Shared,
    profiles: Vec<Part>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Shared {
    frames: Vec<Frame>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Frame {
    name: Text,
    file: Text,
    line: Index,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    name: Text,
    unit: Text,
    samples: Stacks,
    weights: Option<Vec<f64>>,
    events: Vec<Event>,
}

#[derive(Deserialize)]
struct Event {
    r#type: Edge,
    frame: u32,
    at: f64,
}

#[derive(Deserialize)]
#[serde(variant_identifier)]
enum Edge {
    #[serde(rename = "O")]
    Open,
    #[serde(rename = "C")]
    Close,
}

/// Lists of frames, as a prefix tree that is built while they are read. The table of frames may
/// come later in the file, so a location here is only a row of that table.
#[derive(Default)]
struct Stacks {
    tree: Table<StackId, Stack>,
    /// One for each list, unless that is empty.
    leaves: Vec<Option<StackId>>,
    fault: Option<OpenError>,
}

pub(super) fn import(input: &mut Input, _: &mut OpenOptions) -> Result<Profile, OpenError> {
    build(json::read(input)?, input.is_cut())
}

fn build(file: File, is_cut: bool) -> Result<Profile, OpenError> {
    let mut builder = ProfileBuilder::new("speedscope");
    builder.meta.title = file.name.to_string();
    // These write a frame for each line that was running, and others one for each function.
    let by_line = ["py-spy", "rbspy", "Austin"].iter().any(|tool| file.exporter.starts_with(tool));
    // Older versions of dotnet-trace give speedscope itself as the exporter.
    let is_dotnet = file.shared.frames.iter().any(|it| dotnet_names::marks_self_time(&it.name))
        && file.shared.frames.iter().all(|it| it.file.is_empty());
    let frames = file.shared.frames.iter().map(|frame| {
        let function = match is_dotnet {
            true => dotnet_names::function(&mut builder, &frame.name),
            false => frames::in_source(&mut builder, &frame.name, &frame.file),
        };
        let function = Function { line: if by_line { 0 } else { frame.line.line() }, ..function };
        let location = frames::at_line(&mut builder, function, frame.line.line());
        let is_pyinstruments_mark = frame.file.is_empty() && &*frame.name == "[self]";
        let marks_self_time =
            is_pyinstruments_mark || is_dotnet && dotnet_names::marks_self_time(&frame.name);
        (builder.location(location), marks_self_time)
    });
    let frames = frames.collect();
    // rbspy gives each process the times between the samples of all, which weigh none of them.
    let ignores_weights = file.exporter.starts_with("rbspy") && file.profiles.len() > 1;
    let mut reader = Reader { builder, frames, is_cut, ignores_weights };
    let firsts = file
        .profiles
        .iter()
        .filter_map(|part| Some(part.events.first()?.at * measure(&part.unit)?.2));
    let origin = firsts.fold(f64::INFINITY, f64::min);
    let mut names = FxHashSet::default();
    for (number, part) in (1..).zip(&file.profiles) {
        let (metric, name) = match file.exporter.starts_with("Austin") {
            true => metric_and_thread(&part.name),
            false => (None, &*part.name),
        };
        let name =
            if names.insert((metric, name)) { name.into() } else { format!("{name} ({number})") };
        let thread = reader.builder.thread(0, 0, &name, "");
        let within = |error: OpenError| OpenError {
            cause: format!("in profile {number}, {}", error.cause),
            ..error
        };
        reader.part(part, metric, thread, origin).map_err(within)?;
    }
    if reader.builder.metrics.is_empty() {
        reader.builder.metric(SAMPLES, Unit::Samples);
    }
    Ok(reader.builder.finish())
}

/// Austin's converter writes a profile for each metric of a thread, and names both in its title.
fn metric_and_thread(title: &str) -> (Option<&'static str>, &str) {
    match title.split_once(" profile for ") {
        Some(("Wall time", thread)) => (Some("wall"), thread),
        Some(("CPU time", thread)) => (Some("cpu"), thread),
        Some(("Memory allocation", thread)) => (Some("allocated"), thread),
        Some(("Memory deallocation", thread)) => (Some("released"), thread),
        _ => (None, title),
    }
}

/// The metric for a unit, and how many of the metric's unit it is.
fn measure(unit: &str) -> Option<(&'static str, Unit, f64)> {
    let time = |scale| ("time", Unit::Nanoseconds, scale);
    Some(match unit {
        "nanoseconds" => time(1.0),
        "microseconds" => time(1e3),
        "milliseconds" => time(1e6),
        "seconds" => time(1e9),
        "bytes" => ("bytes", Unit::Bytes, 1.0),
        "none" | "" => (SAMPLES, Unit::Samples, 1.0),
        _ => return None,
    })
}

struct Reader {
    builder: ProfileBuilder,
    /// Each with whether it only stands for its caller's self time.
    frames: Vec<(LocationId, bool)>,
    is_cut: bool,
    ignores_weights: bool,
}

/// Where one profile's costs go.
struct Column {
    thread: ThreadId,
    metric: usize,
    scale: f64,
}

impl Reader {
    fn part(
        &mut self,
        part: &Part,
        metric: Option<&str>,
        thread: ThreadId,
        origin: f64,
    ) -> Result<(), OpenError> {
        // Samples that have lost their weights can still be counted.
        let is_counted = part.events.is_empty()
            && (self.ignores_weights || part.weights.as_ref().is_none_or(Vec::is_empty));
        if is_counted && part.samples.leaves.is_empty() {
            return Ok(());
        }
        let (name, unit, scale) = measure(if is_counted { "none" } else { &part.unit })
            .ok_or_else(|| OpenError::new(format!("{} is not a unit", quote(&*part.unit))))?;
        let name = metric.filter(|_| !is_counted).unwrap_or(name);
        let column = Column { thread, metric: self.builder.metric(name, unit), scale };
        if part.events.is_empty() {
            self.sampled(&part.samples, part.weights.as_deref().filter(|_| !is_counted), &column)
        } else {
            self.evented(&part.events, &column, (unit == Unit::Nanoseconds).then_some(origin))
        }
    }

    fn sampled(
        &mut self,
        stacks: &Stacks,
        weights: Option<&[f64]>,
        column: &Column,
    ) -> Result<(), OpenError> {
        let samples = stacks.leaves.len();
        let weighed = weights.map_or(samples, <[f64]>::len);
        if samples != weighed && !self.is_cut {
            return Err(OpenError::new(format!(
                "there are {samples} samples and {weighed} weights"
            )));
        }
        stacks.fault.clone().map_or(Ok(()), Err)?;
        let mut known = Table::<StackId, StackId>::default();
        for (sample, leaf) in stacks.leaves.iter().enumerate().take(weighed) {
            while leaf.is_some_and(|leaf| !known.has(leaf)) {
                let Stack { caller, location } = stacks.tree[StackId::at(known.len())];
                let stack = self.stack(caller.map(|it| known[it]), location.index() as u32)?;
                known.push(stack);
            }
            let weight = weights.map_or(1.0, |weights| weights[sample]);
            if weight < 0.0 {
                return Err(OpenError::new(format!("sample {} has a negative weight", sample + 1)));
            }
            if let Some(leaf) = *leaf {
                self.add(known[leaf], column, None, weight);
            }
        }
        Ok(())
    }

    fn evented(
        &mut self,
        events: &[Event],
        column: &Column,
        origin: Option<f64>,
    ) -> Result<(), OpenError> {
        let mut open: Vec<(u32, StackId)> = Vec::new();
        let mut last = events[0].at;
        for (number, event) in (1..).zip(events) {
            let fault = |cause: &str| Err(OpenError::new(format!("event {number} {cause}")));
            if event.at < last {
                return fault("is earlier than the one before it");
            }
            let top = open.last().copied();
            if let Some((_, stack)) = top.filter(|_| event.at > last) {
                let since = |at: f64| origin.map(|origin| (at * column.scale - origin) as u64);
                self.add(stack, column, since(last), event.at - last);
                self.builder.meta.duration =
                    self.builder.meta.duration.max(since(event.at).unwrap_or(0));
            }
            last = event.at;
            match event.r#type {
                Edge::Open if open.len() == MAX_DEPTH => return Err(OpenError::too_deep()),
                Edge::Open => {
                    open.push((event.frame, self.stack(top.map(|top| top.1), event.frame)?))
                }
                Edge::Close if open.pop_if(|top| top.0 == event.frame).is_some() => {}
                Edge::Close => return fault("closes a frame that is not the innermost open one"),
            }
        }
        if !open.is_empty() && !self.is_cut {
            self.builder
                .warn("Some frames are never closed. They end at their profile's last event.", "");
        }
        Ok(())
    }

    /// The stack of `caller` with the frame in row `index` of the table.
    fn stack(&mut self, caller: Option<StackId>, index: u32) -> Result<StackId, OpenError> {
        let frame = match (self.frames.get(index as usize), caller) {
            (Some((_, true)), Some(caller)) => return Ok(caller),
            (Some(&(frame, _)), _) => frame,
            (None, _) if self.is_cut => {
                self.builder.frame(&format!("[frame {index}]"), FunctionKind::Unnamed)
            }
            (None, _) => return Err(OpenError::new(format!("there is no frame {index}"))),
        };
        Ok(self.builder.stack(caller, frame))
    }

    fn add(&mut self, stack: StackId, column: &Column, time: Option<u64>, weight: f64) {
        // Three metrics by unit, and four by title.
        let mut costs = [0.0; 7];
        costs[column.metric] = weight * column.scale;
        self.builder.sample(stack, column.thread, time, &costs[..=column.metric]);
    }
}

impl<'de> Deserialize<'de> for Stacks {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Stacks {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an array of stacks")
    }

    fn visit_seq<Seq: SeqAccess<'de>>(mut self, mut stacks: Seq) -> Result<Self, Seq::Error> {
        let (mut tree, mut path) = (ProfileBuilder::default(), StackPath::default());
        let mut frames = Vec::new();
        loop {
            let stack = each(|row: u32| {
                frames.push(LocationId::at(row as usize));
                Ok(())
            });
            if stacks.next_element_seed(stack)?.is_none() {
                return Ok(Self { tree: std::mem::take(&mut tree.stacks), ..self });
            }
            let leaf = path.stack(&mut tree, frames.drain(..));
            self.leaves.push(leaf.unwrap_or_else(|fault| {
                self.fault = Some(fault);
                None
            }));
        }
    }
}
