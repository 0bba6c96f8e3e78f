//! V8's sampled profiles, as Chrome, Node and Deno save them: `.cpuprofile` and `.heapprofile`.
//!
//! The file says when each sample was taken, not how long it lasted. Time is spread as speedscope
//! does it: a sample lasts until the next, and time never runs backwards.

mod nested;
mod tree;

use std::fmt;
use std::ops::Range;

use serde::de::{Error, IgnoredAny, MapAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};
use tree::Tree;
pub(super) use tree::{Node, Nodes};

use super::json::values::{Raw, Scalar};
use super::{Input, OpenError, OpenOptions, json};
use crate::model::*;

pub(super) const KEYS: &[&str] =
    &["nodes[].callFrame", "head.callFrame", "head.functionName", "timeDeltas"];

/// Times are in microseconds.
#[derive(Default)]
pub(super) struct CpuProfile {
    pub nodes: Nodes,
    pub start_time: f64,
    pub samples: Vec<i32>,
    /// The time before each sample.
    pub time_deltas: Vec<f64>,
    /// The line of each sample, or 0. A trace has these in place of each node's counts by line.
    pub lines: Vec<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct File {
    nodes: Nodes,
    /// Older files and heap profiles nest their nodes.
    head: Option<Raw>,
    start_time: Scalar,
    samples: Option<Vec<Sample>>,
    time_deltas: Vec<f64>,
    /// Older files have these in place of deltas.
    timestamps: Vec<f64>,
}

/// A node's id. A heap profile has objects here, which are passed over: its nodes hold their sum.
struct Sample(i32);

impl<'de> Deserialize<'de> for Sample {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_any(Sample(0))
    }
}

impl<'de> Visitor<'de> for Sample {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("the id of a node")
    }

    fn visit_u64<E: Error>(self, id: u64) -> Result<Self, E> {
        id.try_into().map(Self).map_err(|_| E::invalid_value(Unexpected::Unsigned(id), &self))
    }

    fn visit_i64<E: Error>(self, id: i64) -> Result<Self, E> {
        id.try_into().map(Self).map_err(|_| E::invalid_value(Unexpected::Signed(id), &self))
    }

    fn visit_map<Map: MapAccess<'de>>(self, map: Map) -> Result<Self, Map::Error> {
        IgnoredAny.visit_map(map).map(|_| self)
    }
}

pub(super) fn import(input: &mut Input, options: &mut OpenOptions) -> Result<Profile, OpenError> {
    let file: File = json::read(input)?;
    let start = file.start_time.number().filter(|&start| start > 0.0).zip(file.time_deltas.first());
    options.origin.clock = start.map(|(start, delay)| ((start + delay) * 1e3) as u64);
    build(file, input.is_cut())
}

fn build(file: File, is_cut: bool) -> Result<Profile, OpenError> {
    let nodes = file.head.map_or(Ok(file.nodes), |head| nested::nodes(&head.0))?;
    let mut builder = ProfileBuilder::new("V8");
    let thread = builder.thread(0, 0, "", "");
    if nodes.have_sizes {
        builder.metric("bytes", Unit::Bytes);
        Tree::new(&mut builder, &nodes)?.add_totals(&mut builder, thread, |node| node.self_size);
        return Ok(builder.finish());
    }
    let samples: Vec<i32> =
        file.samples.unwrap_or_default().into_iter().map(|Sample(id)| id).collect();
    let mut time_deltas = file.time_deltas;
    if let Some(&first) = file.timestamps.first() {
        let delta = |last: &mut f64, &time: &f64| Some(time - std::mem::replace(last, time));
        time_deltas = file.timestamps.iter().scan(first, delta).collect();
    }
    if time_deltas.is_empty() {
        builder.metric(SAMPLES, Unit::Samples);
        let mut tree = Tree::new(&mut builder, &nodes)?;
        if nodes.list.iter().any(|node| node.hit_count > 0.0) {
            tree.add_totals(&mut builder, thread, |node| node.hit_count);
        } else {
            for id in samples {
                let previous = builder.samples.stack.last().copied();
                let stack = tree.sampled(&mut builder, id, previous).0;
                builder.sample(stack, thread, None, &[1.0]);
            }
        }
        return Ok(builder.finish());
    }
    // A profile that was stopped early can have one more of either.
    if !is_cut && samples.len().abs_diff(time_deltas.len()) > 1 {
        let (samples, deltas) = (samples.len(), time_deltas.len());
        return Err(OpenError::new(format!("there are {samples} samples and {deltas} times")));
    }
    let start_time = -time_deltas[0];
    add(
        &mut builder,
        thread,
        CpuProfile { nodes, start_time, samples, time_deltas, lines: Vec::new() },
        &[],
    )?;
    Ok(builder.finish())
}

/// Adds one thread's samples, in the metrics `time` and `samples`, to a builder with no others.
/// It leaves out the stretches in `covered`, which another profile of the thread has given, and
/// returns its own stretch.
pub(super) fn add(
    builder: &mut ProfileBuilder,
    thread: ThreadId,
    profile: CpuProfile,
    covered: &[Range<f64>],
) -> Result<Range<f64>, OpenError> {
    builder.metric("time", Unit::Nanoseconds);
    builder.metric(SAMPLES, Unit::Samples);
    let CpuProfile { nodes, start_time, mut samples, time_deltas: mut times, lines } = profile;
    let mut tree = Tree::new(builder, &nodes)?;
    samples.truncate(times.len());
    times.truncate(samples.len());
    deltas_to_times(&mut times, &samples, start_time);
    let mut previous = None;
    for (index, &id) in samples.iter().enumerate() {
        let (mut stack, is_idle) = tree.sampled(builder, id, previous);
        if tree.is_interruption(stack) {
            stack = tree::on_top_of(builder, previous, stack);
        } else {
            let line = lines.get(index).copied().unwrap_or_else(|| tree.next_line(id));
            stack = tree::on_line(builder, stack, line);
        }
        previous = Some(stack).filter(|_| !is_idle);
        let now = times[index];
        if covered.iter().any(|stretch| (stretch.start..=stretch.end).contains(&now)) {
            continue;
        }
        let next = times.get(index + 1).copied().unwrap_or(now);
        let starts = covered.iter().map(|stretch| stretch.start).filter(|&start| start > now);
        let (start, length) = (now * 1e3, (starts.fold(next, f64::min) - now) * 1e3);
        builder.sample(
            stack,
            thread,
            Some(start as u64),
            &[if is_idle { 0.0 } else { length }, 1.0],
        );
        builder.meta.duration = builder.meta.duration.max(start as u64);
    }
    Ok(times.first().copied().unwrap_or(0.0)..times.last().copied().unwrap_or(0.0))
}

/// V8 emits negative deltas. A change of stack waits for the latest change before it, and the
/// samples between two changes are kept between them.
fn deltas_to_times(times: &mut [f64], samples: &[i32], start: f64) {
    let is_change =
        |at: usize| at == 0 || at + 1 == samples.len() || samples[at] != samples[at - 1];
    let (mut now, mut changed) = (start, f64::NEG_INFINITY);
    for (at, time) in times.iter_mut().enumerate() {
        now += *time;
        *time = now.max(changed);
        if is_change(at) {
            changed = *time;
        }
    }
    for at in (1..times.len()).rev() {
        times[at - 1] = times[at - 1].min(times[at]);
    }
}
