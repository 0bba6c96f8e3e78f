//! The text of Austin, a sampler for Python: `P510;T0:510;FILE:FUNCTION:LINE;… VALUE`.
//!
//! It looks like folded stacks, but a line is one sample, and its value is microseconds or bytes, as
//! the header's `mode` says.

use super::byte_map::ByteMap;
use super::error::quote;
use super::frames::{self, StackPath};
use super::text::{self, Skipped};
use super::{Input, OpenError, OpenOptions};
use crate::model::*;

pub(super) fn recognises(head: &[u8]) -> bool {
    let is_sample = |line: &[u8]| Sample::parse(line).is_some();
    match head {
        [b'P', b'0'..=b'9', ..] => text::lines(head).next().is_some_and(is_sample),
        _ => head.starts_with(b"# austin: "),
    }
}

pub(super) fn import(input: &mut Input, _: &mut OpenOptions) -> Result<Profile, OpenError> {
    let mut builder = ProfileBuilder::new("Austin");
    let (mut known, mut path, mut skipped) =
        (ByteMap::default(), StackPath::default(), Skipped::default());
    let (mut mode, mut frames, mut has_header, mut is_complete) = (None, Vec::new(), false, false);
    while let Some(line) = input.next_line()? {
        if let Some(field) = line.text.strip_prefix(b"# ") {
            let (key, value) = text::split_once(field, b':').unwrap_or_default();
            let nanoseconds = text::decimal(value.trim_ascii()).unwrap_or(0).saturating_mul(1000);
            match key {
                b"austin" => has_header = true,
                b"mode" if mode.is_none() => {
                    mode = Some(
                        Measure::begin(value.trim_ascii(), &mut builder)
                            .map_err(|error| error.on_line(line.number))?,
                    );
                }
                b"interval" => builder.meta.interval = nanoseconds,
                b"duration" => (builder.meta.duration, is_complete) = (nanoseconds, true),
                _ => {}
            }
            continue;
        }
        // The last line of a file that lacks its footer may have lost digits.
        let Some(sample) = Sample::parse(line.text).filter(|_| line.ended || !has_header) else {
            if line.ended && !line.text.trim_ascii().is_empty() {
                skipped.add(line.number);
            }
            continue;
        };
        let measure = match mode {
            Some(measure) => measure,
            None => *mode.insert(Measure::assume(&sample, &mut builder)?),
        };
        frames.clear();
        for text in sample.frames.split(|&byte| byte == b';').filter(|text| !text.is_empty()) {
            frames.push(
                known
                    .get(text)
                    .unwrap_or_else(|| known.insert(text, frame(&mut builder, &text::lossy(text)))),
            );
        }
        if frames.is_empty() {
            frames.push(frames::named(&mut builder, NO_STACK));
        }
        let costs = measure.costs(sample.values).ok_or_else(|| {
            line.error(format!("{} does not fit the file's mode", quote(sample.values)))
        })?;
        // Versions before 3.6 give a thread's address in place of its id.
        let tid =
            text::decimal(sample.thread.rsplit(|&byte| byte == b':').next().unwrap_or_default());
        let tid = tid.and_then(|tid| u32::try_from(tid).ok());
        let name = if tid.is_some() { "".into() } else { text::lossy(sample.thread) };
        let thread = builder.thread(sample.pid, tid.unwrap_or(0), &name, "");
        if let Some(stack) = path.stack(&mut builder, frames.iter().copied())? {
            let metrics = builder.metrics.len();
            builder.sample(stack, thread, None, &costs[..metrics]);
        }
    }
    if has_header && !is_complete {
        input.cut_short();
    }
    if builder.samples.stack.is_empty() {
        return Err(match skipped.first() {
            Some(line) => {
                OpenError::at_line(line, "expected a sample such as `P1;T1;app.py:main:3 100`")
            }
            None => OpenError::empty("the file has no samples").remedy("Record for longer."),
        });
    }
    skipped.refuse_an_excerpt(builder.samples.stack.len())?;
    skipped.report(&mut builder, "a sample");
    Ok(builder.finish())
}

struct Sample<'a> {
    pid: u32,
    thread: &'a [u8],
    frames: &'a [u8],
    values: &'a [u8],
}

impl<'a> Sample<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let (stack, values) = text::last_word(line);
        let (pid, rest) = text::split_once(stack.trim_ascii_end().strip_prefix(b"P")?, b';')?;
        let (pid, rest) = (text::decimal(pid)?.try_into().ok()?, rest.strip_prefix(b"T")?);
        let (thread, frames) = text::split_once(rest, b';').unwrap_or((rest, b""));
        let is_id = thread.iter().all(|&byte| byte.is_ascii_hexdigit() || byte == b':');
        let are_numbers = values.iter().all(|byte| byte.is_ascii_digit() || b",-".contains(byte));
        (is_id && are_numbers).then_some(Self { pid, thread, frames, values })
    }
}

/// What a sample's values are.
#[derive(Clone, Copy)]
enum Measure {
    Time,
    /// The change in the process's resident size.
    Memory,
    /// The wall time, whether the thread was idle, and the change in memory.
    Full,
}

impl Measure {
    /// Adds the metrics of `mode`, in the order of [`Self::costs`].
    fn begin(mode: &[u8], builder: &mut ProfileBuilder) -> Result<Self, OpenError> {
        let (measure, times, mode): (_, &[&str], _) = match mode {
            b"wall" => (Self::Time, &["wall"], Some(Mode::Wall)),
            b"cpu" => (Self::Time, &["cpu"], Some(Mode::Cpu)),
            b"" => (Self::Time, &["time"], None),
            b"full" => (Self::Full, &["wall", "cpu"], Some(Mode::Wall)),
            b"memory" => (Self::Memory, &[], None),
            _ => return Err(OpenError::new(format!("{} is not a mode of Austin", quote(mode)))),
        };
        times.iter().for_each(|name| _ = builder.metric(name, Unit::Nanoseconds));
        if !matches!(measure, Self::Time) {
            builder.metric("allocated", Unit::Bytes);
            builder.metric("released", Unit::Bytes);
        }
        builder.metric(SAMPLES, Unit::Samples);
        builder.meta.mode = mode;
        Ok(measure)
    }

    /// For a file that has lost its header.
    fn assume(sample: &Sample, builder: &mut ProfileBuilder) -> Result<Self, OpenError> {
        if sample.values.contains(&b',') {
            return Self::begin(b"full", builder);
        }
        builder.warn(
            "The file lacks the header in which Austin states its mode. Its values are taken for microseconds.",
            "If they are bytes, put the line `# mode: memory` below a first line `# austin: 3`.",
        );
        Self::begin(b"", builder)
    }

    fn costs(self, values: &[u8]) -> Option<[f64; 5]> {
        let mut values =
            str::from_utf8(values).ok()?.split(',').map(|value| value.parse::<f64>().ok());
        let mut next = || values.next().flatten();
        let costs = match (self, next()?) {
            (Self::Time, time) => [time * 1e3, 1.0, 0.0, 0.0, 0.0],
            (Self::Memory, change) => [change.max(0.0), (-change).max(0.0), 1.0, 0.0, 0.0],
            (Self::Full, time) => {
                let (running, change) = (if next()? == 0.0 { time } else { 0.0 }, next()?);
                [time * 1e3, running * 1e3, change.max(0.0), (-change).max(0.0), 1.0]
            }
        };
        next().is_none().then_some(costs)
    }
}

/// From `FILE:FUNCTION:LINE`, or a mark such as `:GC:`.
fn frame(builder: &mut ProfileBuilder, text: &str) -> LocationId {
    if text == ":GC:" {
        return frames::named(builder, "(garbage collector)");
    }
    let parts = text.rsplit_once(':').and_then(|(place, line)| {
        // A path of Windows has a colon of its own.
        let colon = place
            .match_indices(':')
            .map(|(at, _)| at)
            .find(|&at| at != 1 || !place[2..].starts_with(['\\', '/']))?;
        Some((&place[..colon], &place[colon + 1..], line.parse().ok()?))
    });
    let Some((path, name, line)) = parts else { return frames::named(builder, text) };
    let function = frames::in_source(builder, name, path);
    let location = frames::at_line(builder, function, line);
    builder.location(location)
}
