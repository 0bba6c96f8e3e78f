//! The Trace Event Format of Chrome, Node, clang's `-ftime-trace` and many tracers.
//!
//! A trace that holds a sampled profile opens as that. Otherwise its duration events are calls.
//! Instant, counter and flow events take no time, and are left out.

mod asynchronous;
mod durations;
mod sampled;

use std::fmt;

use asynchronous::AsyncEvents;
use bstr::ByteSlice;
use durations::Track;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use sampled::Sampled;
use serde::de::{DeserializeOwned, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::json::values::{Index, Raw, Scalar, Text, each};
use super::{Input, OpenError, OpenOptions, dotnet_names, frames, json};
use crate::model::*;

pub(super) const KEYS: &[&str] = &["traceEvents", "stackFrames.*.name", "[].ph"];
/// The category of the events that dotnet-trace writes.
const DOTNET_TRACE: &str = "sampleEvent";

/// Times are in microseconds.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    ph: Text,
    name: Text,
    cat: Option<Raw>,
    pid: Scalar,
    tid: Scalar,
    ts: Scalar,
    dur: Scalar,
    /// The duration by the thread's own clock, which stands in for a missing one.
    tdur: Scalar,
    id: Scalar,
    id2: Option<Raw>,
    /// A sample's entry in `stackFrames`.
    sf: Scalar,
    args: Option<Raw>,
}

/// A process's or a thread's id, which may be any text.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Number(u32),
    Name(String),
}

impl Key {
    fn of(id: &Scalar) -> Self {
        match id.number() {
            Some(number) if f64::from(id.id()) == number => Self::Number(id.id()),
            _ => Self::Name(id.text().into()),
        }
    }

    fn parts(&self) -> (u32, &str) {
        match self {
            Self::Number(number) => (*number, ""),
            Self::Name(name) => (0, name),
        }
    }
}

#[derive(Default)]
struct Trace {
    builder: ProfileBuilder,
    frames: FxHashMap<Text, LocationId>,
    /// By process and thread.
    tracks: IndexMap<(Key, Key), Track, FxBuildHasher>,
    process_names: FxHashMap<Key, Text>,
    sampled: Sampled,
    asynchronous: AsyncEvents,
}

pub(super) fn import(input: &mut Input, _: &mut OpenOptions) -> Result<Profile, OpenError> {
    json::read::<Trace>(input)?.finish(input.is_cut())
}

impl Trace {
    fn track(&mut self, event: &Event) -> usize {
        let entry = self.tracks.entry((Key::of(&event.pid), Key::of(&event.tid)));
        let index = entry.index();
        entry.or_default();
        index
    }

    fn event(&mut self, event: Event) -> Result<(), String> {
        match (&*event.ph, &*event.name) {
            (_, "Profile" | "ProfileChunk" | "CpuProfile")
                if !matches!(&*event.ph, "B" | "E" | "X") =>
            {
                let track = self.track(&event);
                self.sampled.add_chunk(track, &event).map_err(|error| error.cause)?;
            }
            ("X", _) if event.is_summary() => {}
            ("b" | "e" | "S" | "F", _) => {
                let frame = self.frame(&event);
                self.asynchronous.add(&event, event.time()?, frame);
            }
            ("B" | "E" | "X", _) => self.duration(event)?,
            ("P", _) if !matches!(event.sf, Scalar::Null) => self.sample(event)?,
            ("M", "thread_name") => {
                let track = self.track(&event);
                self.tracks[track].name = given_name(&event).to_string();
            }
            ("M", "process_name") => {
                drop(self.process_names.insert(Key::of(&event.pid), given_name(&event)))
            }
            _ => {}
        }
        Ok(())
    }

    fn frame(&mut self, event: &Event) -> LocationId {
        if event.is_in("py-spy") {
            let args = event.args::<SourceArgs>().unwrap_or_default();
            let function = frames::in_source(&mut self.builder, &event.name, &args.filename);
            let location = frames::at_line(&mut self.builder, function, args.line.line());
            return self.builder.location(location);
        }
        if event.is_in(DOTNET_TRACE) && !event.name.is_empty() {
            let function = dotnet_names::function(&mut self.builder, &event.name);
            let location = frames::at_line(&mut self.builder, function, 0);
            return self.builder.location(location);
        }
        self.frames.get(&event.name).copied().unwrap_or_else(|| {
            let name = if event.name.is_empty() { "(unnamed)" } else { &event.name };
            let frame = frames::named(&mut self.builder, name);
            self.frames.insert(event.name.clone(), frame);
            frame
        })
    }

    fn duration(&mut self, event: Event) -> Result<(), String> {
        // py-spy and dotnet-trace write an event wherever a sample's stack differs from the last.
        let is_sampled = event.is_in("py-spy") || event.is_in(DOTNET_TRACE);
        if is_sampled && dotnet_names::marks_self_time(&event.name) {
            return Ok(());
        }
        let (track, time, frame) = (self.track(&event), event.time()?, self.frame(&event));
        let track = &mut self.tracks[track];
        track.is_sampled |= is_sampled;
        match (&*event.ph, event.dur.number().or(event.tdur.number())) {
            ("B", _) => track.begin(time, frame),
            ("E", _) => track.end(time, (!event.name.is_empty()).then_some(frame)),
            // Chrome writes no duration, or -1, for a call that had not ended.
            (_, None | Some(-1.0)) => track.whole(time, None, frame),
            (_, Some(length)) => track.whole(time, Some(nanoseconds(length.max(0.0))), frame),
        }
        Ok(())
    }

    fn sample(&mut self, event: Event) -> Result<(), String> {
        let track = self.track(&event);
        self.sampled.add_sample(track, event.time()?, event.sf);
        Ok(())
    }

    fn finish(self, is_cut: bool) -> Result<Profile, OpenError> {
        let Self { mut builder, tracks, process_names, sampled, asynchronous, .. } = self;
        let thread = |builder: &mut ProfileBuilder, track: usize| {
            let ((process, thread), track) =
                tracks.get_index(track).expect("tracks are never removed");
            let ((pid, process_key), (tid, thread_key)) = (process.parts(), thread.parts());
            let name = if track.name.is_empty() { thread_key } else { &track.name };
            let process = process_names.get(process).map_or(process_key, |name| name);
            // Not interned: two tracks may have one name and no numbers.
            let (name, process) = (builder.string(name), builder.string(process));
            builder.threads.push(Thread { pid, tid, name, process })
        };
        if !sampled.add_to(&mut builder, &thread, is_cut)? {
            let used = (0..tracks.len()).filter(|&track| !tracks[track].is_empty());
            let threads: Vec<_> = used.map(|track| thread(&mut builder, track)).collect();
            let used = tracks.into_values().filter(|track| !track.is_empty());
            let mut tracks: Vec<_> = threads.into_iter().zip(used).collect();
            let (lanes, unpaired) = asynchronous.into_tracks();
            if tracks.is_empty() && lanes.is_empty() {
                return Err(OpenError::new("the trace has no duration events and no samples")
                    .remedy("Record it with a category that has them, or with the sampling profiler on."));
            }
            if !tracks.is_empty() && !lanes.is_empty() {
                builder.warn("The trace also has asynchronous calls. They overlap the others, so they are not in `time`.",
                    "Choose the metric `async` to see them.");
            }
            if unpaired > 0 {
                builder.warn(
                    format!(
                        "Asynchronous events that have no partner, and are left out: {unpaired}."
                    ),
                    "",
                );
            }
            for (process, lane) in lanes {
                let (pid, key) = process.parts();
                let process = process_names.get(&process).map_or(key, |name| name);
                tracks.push((builder.thread(pid, 0, &lane.name, process), lane));
            }
            durations::add(&mut builder, tracks)?;
        }
        Ok(builder.finish())
    }
}

/// Where py-spy says that a function was running.
#[derive(Default, Deserialize)]
#[serde(default)]
struct SourceArgs {
    filename: Text,
    line: Index,
}

impl Event {
    fn time(&self) -> Result<i64, String> {
        match self.ts.number() {
            Some(time) if time < LATEST => Ok(nanoseconds(time)),
            Some(_) => Err(
                "an event's time (`ts`) is too large to be in microseconds, as the format needs it"
                    .into(),
            ),
            None => Err("an event has no time (`ts`)".into()),
        }
    }

    fn args<T: Default + DeserializeOwned>(&self) -> Result<T, OpenError> {
        self.args.as_ref().map_or_else(|| Ok(T::default()), |args| json::inner(&args.0, "args"))
    }

    #[inline]
    fn is_in(&self, category: &str) -> bool {
        matches!(self.cat.as_ref().map(|own| &own.0[..]), Some([b'"', own @ .., b'"']) if own == category.as_bytes())
    }

    /// Whether it repeats time that other events have: the sums that end a trace of clang or lld,
    /// and the bar that PyTorch draws over its whole recording.
    fn is_summary(&self) -> bool {
        self.name.starts_with("Total ")
            && self.args.as_ref().is_some_and(|args| args.0.contains_str("\"avg ms\""))
            || self.is_in("Trace") && self.pid.text() == "Spans"
    }
}

/// A time since 1970 is less than this many microseconds.
const LATEST: f64 = 4e15;

/// Whole and fraction apart, since a time since 1970 leaves a float no room for both.
fn nanoseconds(microseconds: f64) -> i64 {
    let microseconds = microseconds.clamp(-2e15, LATEST);
    microseconds as i64 * 1000 + (microseconds.fract() * 1e3).round() as i64
}

fn given_name(event: &Event) -> Text {
    #[derive(Default, Deserialize)]
    struct Args {
        name: Text,
    }
    event.args::<Args>().unwrap_or_default().name
}

impl<'de> Deserialize<'de> for Trace {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_any(Self {
            builder: ProfileBuilder::new("trace events"),
            ..Self::default()
        })
    }
}

impl<'de> Visitor<'de> for Trace {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an array of events, or an object with `traceEvents`")
    }

    fn visit_seq<Seq: SeqAccess<'de>>(mut self, events: Seq) -> Result<Self, Seq::Error> {
        each(|event| self.event(event)).visit_seq(events)?;
        Ok(self)
    }

    fn visit_map<Map: MapAccess<'de>>(mut self, mut map: Map) -> Result<Self, Map::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match &*key {
                "traceEvents" => map.next_value_seed(each(|event| self.event(event)))?,
                "samples" => map.next_value_seed(each(|event| self.sample(event)))?,
                "stackFrames" => self.sampled.stack_frames = map.next_value()?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(self)
    }
}
