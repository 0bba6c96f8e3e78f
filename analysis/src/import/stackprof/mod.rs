//! Stackprof's dumps, as Ruby's Marshal or as JSON.
//!
//! Every dump has a table of frames with their sample counts and callees. Only one taken with
//! `raw: true` has stacks. The layout is that of `stackprof_results` in the gem's `stackprof.c`.

mod frames;
mod marshal;
mod stacks;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::{Input, OpenError, OpenOptions, json};
use crate::model::*;
use frames::Frames;

pub(super) const JSON_KEYS: &[&str] = &["gc_samples", "missed_samples", "frames.*.total_samples"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Dump {
    mode: String,
    /// Microseconds, or allocations in `object` mode.
    interval: Option<f64>,
    samples: u64,
    /// Signals less samples, which wraps around where samples come without a signal.
    missed_samples: f64,
    #[serde(deserialize_with = "by_frame_id")]
    frames: BTreeMap<u64, Frame>,
    /// Runs of: a depth, that many frame ids from the root, a count.
    raw: Vec<u64>,
    /// Laid out as `raw`, with lines for ids. Newer versions have it.
    raw_lines: Vec<u64>,
    /// The microseconds before each sample.
    raw_timestamp_deltas: Vec<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Frame {
    name: Option<String>,
    file: Option<String>,
    line: Option<i64>,
    samples: u64,
    total_samples: u64,
    /// Samples by callee. Each level of a recursion counts.
    #[serde(deserialize_with = "by_frame_id")]
    edges: BTreeMap<u64, u64>,
    /// Total and self samples by line. Each level of a recursion counts in the total.
    #[serde(deserialize_with = "whole_pairs")]
    lines: BTreeMap<u32, (u64, u64)>,
}

/// A file that was cut off may end within a pair.
fn whole_pairs<'de, D: Deserializer<'de>>(
    parser: D,
) -> Result<BTreeMap<u32, (u64, u64)>, D::Error> {
    let lines = BTreeMap::<u32, Vec<u64>>::deserialize(parser)?.into_iter();
    Ok(lines.filter_map(|(line, pair)| Some((line, (*pair.first()?, *pair.get(1)?)))).collect())
}

/// An id is an address or, in a dump that Stackprof merged from several, a digest.
fn by_frame_id<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    parser: D,
) -> Result<BTreeMap<u64, T>, D::Error> {
    let entries = BTreeMap::<String, T>::deserialize(parser)?.into_iter();
    let entries = entries.map(|(id, value)| Some((digest_id(&id).or(id.parse().ok())?, value)));
    entries
        .collect::<Option<_>>()
        .ok_or_else(|| D::Error::custom("a frame's id is no number and no digest"))
}

/// The start of a digest in hexadecimal.
fn digest_id(id: &str) -> Option<u64> {
    u64::from_str_radix(id.get(..16).filter(|_| id.len() >= 32)?, 16).ok()
}

pub(super) fn recognises(head: &[u8]) -> bool {
    head.starts_with(b"\x04\x08{")
}

pub(super) fn import(input: &mut Input, _: &mut OpenOptions) -> Result<Profile, OpenError> {
    build(&marshal::read(input)?, input)
}

pub(super) fn import_json(input: &mut Input, _: &mut OpenOptions) -> Result<Profile, OpenError> {
    build(&json::read(input)?, input)
}

fn build(dump: &Dump, input: &mut Input) -> Result<Profile, OpenError> {
    if dump.frames.is_empty() && dump.mode.is_empty() {
        return Err(OpenError::new("the hash has neither `mode` nor `frames`")
            .remedy("Give a file that `StackProf.run(out: PATH)` wrote."));
    }
    let mut builder = ProfileBuilder::new("Stackprof");
    builder.metric(SAMPLES, Unit::Samples);
    builder.meta.mode = match &*dump.mode {
        "cpu" => Some(Mode::Cpu),
        "wall" => Some(Mode::Wall),
        "object" => Some(Mode::Object),
        _ => None,
    };
    if matches!(builder.meta.mode, Some(Mode::Cpu | Mode::Wall)) {
        builder.meta.interval = (dump.interval.unwrap_or(0.0) * 1e3) as u64;
    }
    if builder.meta.mode.is_some() && dump.missed_samples < i64::MAX as f64 {
        builder.meta.lost = dump.missed_samples as u64;
    }
    let frames = Frames::new(dump, &mut builder);
    let thread = builder.thread(0, 0, "", "");
    let stacked = sum(stacks::runs(&dump.raw).map(|run| run.count));
    if stacked > 0 && stacked >= frames.own_samples() {
        stacks::add(dump, frames, thread, &mut builder)?;
    } else {
        // The stacks are missing or cut off, but the table of frames comes before them.
        if !dump.raw.is_empty() {
            input.cut_short();
        }
        builder.edges = Some(frames.edges(thread, &mut builder));
    }
    Ok(builder.finish())
}

/// Stackprof counts a sample even when Ruby gives it no frames.
fn without_frames(builder: &mut ProfileBuilder) -> LocationId {
    builder.frame("[no Ruby frames]", FunctionKind::Runtime)
}

fn sum(counts: impl Iterator<Item = u64>) -> u64 {
    counts.fold(0, u64::saturating_add)
}
