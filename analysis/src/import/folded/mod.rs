//! Folded stacks: `main;parse;read 12`, a line for each stack, as the FlameGraph scripts write.
//!
//! The format has no threads, times or source positions, and does not say what it counts.

mod line;
mod recognise;

use line::{bad_count, continues, has_frames, is_remark, reads_as_prose, split};
pub(super) use recognise::{data_start, doubt};

use super::byte_map::ByteMap;
use super::error::quote;
use super::frames;
use super::text::{self, Skipped};
use super::{Input, OpenError, OpenOptions};
use crate::model::*;

pub(super) fn import(input: &mut Input, _: &mut OpenOptions) -> Result<Profile, OpenError> {
    let mut reader = Reader { builder: ProfileBuilder::new("folded stacks"), ..Reader::default() };
    let mut skipped = Skipped::default();
    // Lines such as `Listening on port 8080` above the stacks or after other text, which may be a
    // program's own output.
    let (mut doubtful, mut among_stacks) = (Vec::new(), false);
    let mut rows = Vec::new();
    let mut all_have_two_counts = true;
    let mut last_is_open = false;
    while let Some(line) = input.next_line()? {
        match split(line.text) {
            _ if is_remark(line.text) => {}
            Some((stack, count)) if !among_stacks && reads_as_prose(stack) => {
                doubtful.push((line.number, stack.to_vec(), count));
            }
            Some((stack, count)) => {
                all_have_two_counts = all_have_two_counts && split(stack).is_some();
                let stack = reader.stack(stack).map_err(|error| error.on_line(line.number))?;
                rows.push((stack, count));
                (last_is_open, among_stacks) = (!line.ended, true);
            }
            None if !line.ended && line.text.contains(&b';') => input.cut_short(),
            None if has_frames(line.text)
                && (among_stacks || rows.is_empty() || reader.knows_root(line.text)) =>
            {
                return Err(line.error(bad_count(line.text)));
            }
            None => {
                skipped.add(line.number);
                among_stacks = false;
            }
        }
    }
    if last_is_open && input.is_cut() {
        // Its count may have lost digits.
        rows.pop();
    }
    skipped.refuse_an_excerpt(rows.len() + doubtful.len())?;
    let is_flat = reader.builder.stacks.iter().all(|stack| stack.caller.is_none());
    for (number, name, count) in doubtful {
        if is_flat || reader.knows_root(&name) {
            rows.push((reader.stack(&name)?, count));
        } else {
            reader.builder.warn(
                format!("Line {number}, {}, was taken for a program's output.", quote(&name)),
                "If it is a stack, move it below a line that has several frames.",
            );
        }
        if reader.builder.meta.warnings.len() > 3 {
            reader.builder.meta.warnings.pop();
            skipped.add(number);
        }
    }
    let mut builder = reader.builder;
    skipped.report(&mut builder, "a stack with a count");
    if all_have_two_counts && rows.len() > 2 {
        builder.warn(
            "Every line ends in two numbers, as in a differential file. Only the last is counted.",
            "Compare the two original files with `stackglass diff`.",
        );
    }
    let is_whole = rows.iter().all(|(_, count)| count.fract() == 0.0);
    builder.metric(SAMPLES, if is_whole { Unit::Samples } else { Unit::Count });
    let thread = builder.thread(0, 0, "", "");
    for (stack, count) in rows {
        builder.sample(stack, thread, None, &[count]);
    }
    Ok(builder.finish())
}

#[derive(Default)]
struct Reader {
    builder: ProfileBuilder,
    frames: ByteMap<LocationId>,
    /// The last stack's text, and where in it each frame ends. Files are mostly sorted, so a line
    /// repeats much of the one before.
    last_text: Vec<u8>,
    last_frames: Vec<(usize, StackId)>,
}

impl Reader {
    /// Whether the first frame of `line` has been in a stack.
    fn knows_root(&self, line: &[u8]) -> bool {
        self.frames.get(text::split_once(line, b';').map_or(line, |(root, _)| root)).is_some()
    }

    fn stack(&mut self, text: &[u8]) -> Result<StackId, OpenError> {
        let shared = shared_length(&self.last_text, text);
        // The byte after a semicolon can decide whether that ends a frame.
        self.last_frames.truncate(self.last_frames.partition_point(|&(end, _)| end + 1 < shared));
        self.last_text.truncate(shared);
        self.last_text.extend_from_slice(&text[shared..]);
        let first = self.last_frames.last().map_or(0, |&(end, _)| end + 1);
        let mut stack = self.last_frames.last().map(|&(_, stack)| stack);
        let mut start = first;
        for end in
            memchr::memchr_iter(b';', &text[first..]).map(|at| first + at).chain([text.len()])
        {
            let name = text[start..end].trim_ascii();
            let known = self.frames.get(name);
            if known.is_none() && continues(name, &text[end..]) {
                continue;
            }
            start = end + 1;
            if name.is_empty() {
                continue;
            }
            if self.last_frames.len() == MAX_DEPTH {
                return Err(OpenError::too_deep());
            }
            let frame = known.unwrap_or_else(|| self.new_frame(name));
            let callee = self.builder.stack(stack, frame);
            self.last_frames.push((end, callee));
            stack = Some(callee);
        }
        Ok(stack.unwrap_or_else(|| {
            let frame = frames::named(&mut self.builder, NO_STACK);
            self.builder.stack(None, frame)
        }))
    }

    fn new_frame(&mut self, text: &[u8]) -> LocationId {
        let mut frame = frames::named(&mut self.builder, &frames::without_tier(&text::lossy(text)));
        if text.ends_with(b"_[i]") {
            let location = Location { inlined: true, ..self.builder.locations[frame] };
            frame = self.builder.location(location);
        }
        self.frames.insert(text, frame)
    }
}

fn shared_length(a: &[u8], b: &[u8]) -> usize {
    const STEP: usize = 16;
    let steps = a.as_chunks::<STEP>().0.iter().zip(b.as_chunks::<STEP>().0);
    let start = steps.take_while(|(a, b)| a == b).count() * STEP;
    start + a[start..].iter().zip(&b[start..]).take_while(|(a, b)| a == b).count()
}
