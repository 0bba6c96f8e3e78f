//! Files of Java's Flight Recorder, as the JDK and async-profiler write them.
//!
//! The format has no specification. It is read as the JDK's `jdk.jfr.internal.consumer` reads it.

mod chunk;
mod cursor;
mod source_files;
mod stacks;
mod types;

use std::io::Read;

use rustc_hash::FxHashMap;

use super::{Input, OpenError, OpenOptions};
use crate::model::*;
use chunk::{Chunk, HEADER_BYTES, Header, Value};
use source_files::SourceFiles;
use stacks::Stacks;

const MAGIC: &[u8] = b"FLR\0";

/// What one event adds to its metric.
#[derive(Clone, Copy)]
enum Weight {
    One,
    Field(&'static str),
    /// A field that is a time in the chunk's ticks.
    Ticks(&'static str),
}

const DURATION: Weight = Weight::Ticks("duration");

/// The events that are read, with their metrics. The first metric that a file has is its default.
const EVENTS: &[(&str, &str, Unit, Weight)] = &[
    ("jdk.ExecutionSample", SAMPLES, Unit::Samples, Weight::One),
    ("jdk.CPUTimeSample", "cpu", Unit::Nanoseconds, Weight::Ticks("samplingPeriod")),
    ("profiler.WallClockSample", "wall-samples", Unit::Samples, Weight::Field("samples")),
    ("jdk.ObjectAllocationSample", "allocated", Unit::Bytes, Weight::Field("weight")),
    ("jdk.ObjectAllocationInNewTLAB", TLAB, Unit::Bytes, Weight::Field("tlabSize")),
    ("jdk.ObjectAllocationOutsideTLAB", TLAB, Unit::Bytes, Weight::Field("allocationSize")),
    ("profiler.LiveObject", "live-sampled", Unit::Bytes, Weight::Field("allocationSize")),
    ("profiler.Malloc", "malloc", Unit::Bytes, Weight::Field("size")),
    ("jdk.NativeMethodSample", "native-samples", Unit::Samples, Weight::One),
    ("jdk.JavaMonitorEnter", "monitor-enter", Unit::Nanoseconds, DURATION),
    ("jdk.JavaMonitorWait", "monitor-wait", Unit::Nanoseconds, DURATION),
    ("jdk.ThreadPark", "park", Unit::Nanoseconds, DURATION),
    ("jdk.ThreadSleep", "sleep", Unit::Nanoseconds, DURATION),
    ("jdk.FileRead", "file-io", Unit::Nanoseconds, DURATION),
    ("jdk.FileWrite", "file-io", Unit::Nanoseconds, DURATION),
    ("jdk.FileForce", "file-io", Unit::Nanoseconds, DURATION),
    ("jdk.SocketRead", "socket-io", Unit::Nanoseconds, DURATION),
    ("jdk.SocketWrite", "socket-io", Unit::Nanoseconds, DURATION),
];
/// The older way to sample allocations. It measures the same bytes as `allocated`.
const TLAB: &str = "allocated-tlab";

pub(super) fn recognises(head: &[u8]) -> bool {
    head.starts_with(MAGIC)
}

/// An event that has a cost.
struct Row {
    /// An index into [`EVENTS`].
    event: usize,
    stack: stacks::Stack,
    thread: ThreadId,
    /// In nanoseconds since 1970.
    time: u64,
    cost: f64,
}

pub(super) fn import(input: &mut Input, _: &mut OpenOptions) -> Result<Profile, OpenError> {
    let (mut builder, mut rows) = (ProfileBuilder::new("JFR"), Vec::new());
    let (mut start, mut end, mut files) = (u64::MAX, 0, SourceFiles::default());
    while let Some(header) = next_header(input)? {
        let (offset, mut bytes) = (input.offset(), Vec::new());
        input.by_ref().take(header.size).read_to_end(&mut bytes)?;
        let is_cut = (bytes.len() as u64) < header.size;
        if is_cut {
            input.cut_short();
        }
        let chunk = match Chunk::read(&bytes, offset) {
            Err(_) if is_cut && !rows.is_empty() => break,
            chunk => chunk?,
        };
        let whole = chunk.end_of_events();
        if whole < bytes.len() && !is_cut {
            return Err(OpenError::at_offset(offset + whole as u64, "an event has a wrong size"));
        }
        read_events(&chunk, &header, &mut files, &mut builder, &mut rows)?;
        start = start.min(header.start);
        end = end.max(header.start.saturating_add(header.duration));
        if header.is_unfinished && !recognises(input.peek(MAGIC.len())?) {
            input.cut_short();
            break;
        }
    }
    if rows.is_empty() {
        return Err(OpenError::empty("the recording has no samples").remedy(
            "Record for longer, with `-XX:StartFlightRecording=settings=profile,filename=FILE`.",
        ));
    }
    (builder.meta.started, builder.meta.duration) = (Some(start), end.saturating_sub(start));
    add_rows(&rows, start, &mut builder);
    files.finish(&mut builder);
    Ok(builder.finish())
}

/// Looks at the header of the next chunk, if there is one.
fn next_header(input: &mut Input) -> Result<Option<Header>, OpenError> {
    let (offset, head) = (input.offset(), input.peek(HEADER_BYTES)?);
    if !MAGIC.starts_with(&head[..head.len().min(MAGIC.len())]) {
        return Err(OpenError::at_offset(offset, "other data follows the last chunk"));
    }
    let Some(header) = head.first_chunk().map(Header::parse) else {
        if !head.is_empty() {
            input.cut_short();
        }
        return Ok(None);
    };
    if !(1..=2).contains(&header.major_version) {
        let cause = format!("its format version is {}, not 1 or 2", header.major_version);
        return Err(OpenError::new(cause).remedy("Record with OpenJDK 8u262 or later."));
    }
    if header.size < HEADER_BYTES as u64 {
        return Err(OpenError::at_offset(offset, "a chunk was never completed")
            .remedy("Let the JVM exit, or run `jcmd PID JFR.dump filename=FILE`."));
    }
    Ok(Some(header))
}

fn read_events(
    chunk: &Chunk,
    header: &Header,
    files: &mut SourceFiles,
    builder: &mut ProfileBuilder,
    rows: &mut Vec<Row>,
) -> Result<(), OpenError> {
    let wanted: FxHashMap<u64, usize> = (chunk.types.iter())
        .filter_map(|(&id, of)| Some((id, EVENTS.iter().position(|it| it.0 == &*of.name)?)))
        .collect();
    let mut stacks = Stacks::new(chunk, files);
    for (type_id, mut cursor) in chunk.events() {
        let Some(&event) = wanted.get(&type_id) else {
            if chunk.types.get(&type_id).is_some_and(|it| &*it.name == "jdk.CPUTimeSamplesLost") {
                let lost = chunk.decode(type_id, &mut cursor)?.field("lostSamples").number();
                builder.meta.lost = builder.meta.lost.saturating_add(lost);
            }
            continue;
        };
        let fields = chunk.decode(type_id, &mut cursor)?;
        let amount = |name| fields.field(name).number() as i64;
        let cost = match EVENTS[event].3 {
            Weight::One => 1.0,
            // async-profiler leaves the size of the buffer out where it samples by the object.
            Weight::Field("tlabSize") if amount("tlabSize") == 0 => amount("allocationSize") as f64,
            Weight::Field(name) => amount(name) as f64,
            Weight::Ticks(name) => header.nanoseconds(fields.field(name).number()).round(),
        };
        let thread = match fields.field("sampledThread") {
            Value::Missing => fields.field("eventThread"),
            sampled => sampled,
        };
        if cost > 0.0 {
            rows.push(Row {
                event,
                stack: stacks.stack(fields.field("stackTrace"), builder)?,
                thread: stacks.thread(thread, builder)?,
                time: header.time(fields.field("startTime").number()),
                cost,
            });
        }
    }
    Ok(())
}

/// Adds the metrics that have rows, and the rows.
fn add_rows(rows: &[Row], start: u64, builder: &mut ProfileBuilder) {
    let mut is_present = [false; EVENTS.len()];
    for row in rows {
        is_present[row.event] = true;
    }
    let has_allocated = EVENTS.iter().zip(is_present).any(|(it, has)| has && it.1 == "allocated");
    let metrics: Vec<_> = (EVENTS.iter().zip(is_present))
        .map(|(&(_, name, unit, _), is_present)| {
            let name = if name == TLAB && !has_allocated { "allocated" } else { name };
            is_present.then(|| builder.metric(name, unit))
        })
        .collect();
    let mut costs = vec![0.0; builder.metrics.len()];
    for row in rows {
        let Some(metric) = metrics[row.event] else { continue };
        costs[metric] = row.cost;
        builder.sample(row.stack.id, row.thread, Some(row.time.saturating_sub(start)), &costs);
        costs[metric] = 0.0;
        builder.meta.cut_stacks += u64::from(row.stack.is_cut && metric == 0);
    }
}
