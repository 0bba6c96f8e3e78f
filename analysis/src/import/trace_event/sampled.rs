//! The samples in a trace: V8's profiles, whole or in chunks, or the format's own `samples`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Deserialize;

use super::{Event, Key};
use crate::import::error::quote;
use crate::import::json::values::{Index, Scalar, Text};
use crate::import::v8::{self, CpuProfile, Node};
use crate::import::{OpenError, frames};
use crate::model::*;

/// Each sample is compared with every other profile of its thread.
const MOST_PROFILES: usize = 1000;

#[derive(Default)]
pub(super) struct Sampled {
    /// By process and id. A chunk comes from the profiler's thread, not the profiled one.
    profiles: IndexMap<(Key, String), Chunks, FxBuildHasher>,
    /// The track, the time and the innermost frame.
    samples: Vec<(usize, i64, Scalar)>,
    pub stack_frames: BTreeMap<String, StackFrame>,
}

struct Chunks {
    track: usize,
    /// The time and the data of each event.
    events: Vec<(f64, Option<Chunk>)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct StackFrame {
    name: Text,
    parent: Scalar,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Args {
    data: Option<Chunk>,
}

/// V8 puts the same fields on two levels.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Chunk {
    start_time: Option<f64>,
    nodes: Vec<Node>,
    samples: Vec<i32>,
    time_deltas: Vec<f64>,
    lines: Vec<Index>,
    cpu_profile: Option<Box<Chunk>>,
}

type ThreadOf<'a> = &'a dyn Fn(&mut ProfileBuilder, usize) -> ThreadId;

impl Sampled {
    pub fn add_chunk(&mut self, track: usize, event: &Event) -> Result<(), OpenError> {
        let data = event.args::<Args>()?.data;
        let id = match &*event.name {
            "CpuProfile" => format!("whole {}", self.profiles.len()),
            _ if matches!(event.id, Scalar::Null) => format!("track {track}"),
            _ => event.id.text().into(),
        };
        let entry = self.profiles.entry((Key::of(&event.pid), id));
        let chunks = entry.or_insert(Chunks { track, events: Vec::new() });
        if &*event.name == "Profile" {
            chunks.track = track;
        }
        chunks.events.push((event.ts.number().unwrap_or(0.0), data));
        Ok(())
    }

    pub fn add_sample(&mut self, track: usize, time: i64, frame: Scalar) {
        self.samples.push((track, time, frame));
    }

    /// Returns whether there were any samples.
    pub fn add_to(
        mut self,
        builder: &mut ProfileBuilder,
        thread_of: ThreadOf,
        is_cut: bool,
    ) -> Result<bool, OpenError> {
        let mut profiles = Vec::new();
        for chunks in std::mem::take(&mut self.profiles).into_values() {
            profiles.push((chunks.track, chunks.join()));
        }
        profiles.retain(|(_, profile)| !profile.samples.is_empty());
        if profiles.is_empty() {
            return self.add_own_samples(builder, thread_of, is_cut);
        }
        let starts = profiles.iter().map(|(_, profile)| profile.start_time);
        let origin = starts.fold(f64::INFINITY, f64::min);
        // Of two profiles of one thread at one time, the one with more samples counts.
        profiles.sort_by_key(|(track, profile)| (*track, Reverse(profile.samples.len())));
        let mut threads = FxHashMap::<_, (_, Vec<Range<f64>>)>::default();
        for (track, profile) in profiles {
            let (thread, covered) =
                threads.entry(track).or_insert_with(|| (thread_of(builder, track), Vec::new()));
            if covered.len() == MOST_PROFILES {
                return Err(OpenError::new(format!(
                    "a thread has more than {MOST_PROFILES} profiles"
                )));
            }
            let profile = CpuProfile { start_time: profile.start_time - origin, ..profile };
            let own = v8::add(builder, *thread, profile, covered)?;
            if covered.iter().any(|other| other.start < own.end && own.start < other.end) {
                builder.warn("A thread was sampled by two profiles at once. That time is counted once, from the profile with more samples.", "");
            }
            covered.push(own);
        }
        Ok(true)
    }

    /// As with V8's, a sample lasts until the next.
    fn add_own_samples(
        mut self,
        builder: &mut ProfileBuilder,
        thread_of: ThreadOf,
        is_cut: bool,
    ) -> Result<bool, OpenError> {
        let Some(origin) = self.samples.iter().map(|sample| sample.1).min() else {
            return Ok(false);
        };
        builder.metric("time", Unit::Nanoseconds);
        builder.metric(SAMPLES, Unit::Samples);
        let rows: FxHashMap<&str, u32> =
            self.stack_frames.keys().map(String::as_str).zip(0..).collect();
        let nodes: Vec<_> = self.stack_frames.values().collect();
        let parents: Vec<_> =
            nodes.iter().map(|node| rows.get(&*node.parent.text()).copied()).collect();
        let stacks = frames::tree_stacks(&parents, |row, caller| {
            let lacks_caller = caller.is_none() && !matches!(nodes[row].parent, Scalar::Null);
            let caller = caller.or((is_cut && lacks_caller).then(|| {
                let frame = frames::named(builder, CUT_STACK);
                builder.stack(None, frame)
            }));
            let frame = frames::named(builder, &nodes[row].name);
            Some(builder.stack(caller, frame))
        })?;
        self.samples.sort_by_key(|&(track, time, _)| (track, time));
        for samples in self.samples.chunk_by(|a, b| a.0 == b.0) {
            let thread = thread_of(builder, samples[0].0);
            for (index, (_, time, frame)) in samples.iter().enumerate() {
                let stack = match rows.get(&*frame.text()).and_then(|&row| stacks[row as usize]) {
                    Some(stack) => stack,
                    None if is_cut || matches!(frame, Scalar::Null) => {
                        let frame = frames::named(builder, NO_STACK);
                        builder.stack(None, frame)
                    }
                    None => {
                        return Err(OpenError::new(format!(
                            "there is no stack frame {}",
                            quote(&*frame.text())
                        )));
                    }
                };
                let length = samples.get(index + 1).map_or(0, |next| next.1 - time);
                builder.sample(stack, thread, Some((time - origin) as u64), &[length as f64, 1.0]);
                builder.meta.duration = builder.meta.duration.max((time - origin) as u64);
            }
        }
        Ok(true)
    }
}

impl Chunks {
    fn join(mut self) -> CpuProfile {
        self.events.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut profile = CpuProfile { start_time: self.events[0].0, ..CpuProfile::default() };
        for (_, mut next) in self.events {
            // Not every chunk has lines.
            profile.lines.resize(profile.samples.len(), 0);
            while let Some(chunk) = next {
                profile.start_time = chunk.start_time.unwrap_or(profile.start_time);
                chunk.nodes.into_iter().for_each(|node| profile.nodes.push(node));
                profile.samples.extend(chunk.samples);
                profile.lines.extend(chunk.lines.iter().map(|line| line.line()));
                profile.time_deltas.extend(chunk.time_deltas);
                next = chunk.cpu_profile.map(|inner| *inner);
            }
        }
        if profile.lines.iter().all(|&line| line == 0) {
            profile.lines.clear();
        }
        profile
    }
}
