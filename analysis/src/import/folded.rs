//! Folded stacks: `main;parse;read 12`, a line for each stack, as the FlameGraph scripts write.
//!
//! The format has no threads, times or source positions, and does not say what it counts.

use super::byte_map::ByteMap;
use super::error::quote;
use super::frames;
use super::text::{self, Skipped};
use super::{Input, OpenError, OpenOptions};
use crate::model::*;

/// The offset of the first line that is a stack, if most lines from there on are stacks.
pub(super) fn data_start(window: &[u8]) -> Option<usize> {
    let mut offset = 0;
    let mut lines = Vec::new();
    for line in window.split_inclusive(|&byte| byte == b'\n') {
        if !is_remark(line) {
            lines.push((offset, line));
        }
        offset += line.len();
    }
    let is_stack = |line: &[u8]| split(line).is_some() || resembles_a_stack(line);
    let start = match lines.iter().position(|(_, line)| resembles_a_stack(line)) {
        Some(first) => {
            lines[..first].iter().rposition(|(_, line)| !is_stack(line)).map_or(0, |at| at + 1)
        }
        None => {
            lines.iter().position(|(_, line)| is_stack(line)).filter(|at| at * 2 < lines.len())?
        }
    };
    let data = &lines[start..];
    let stacks = data.iter().filter(|(_, line)| is_stack(line) && !line.contains(&0)).count();
    (stacks * 2 >= data.len()).then_some(data[0].0)
}

pub(super) fn import(input: &mut Input, _: &mut OpenOptions) -> Result<Profile, OpenError> {
    let mut reader = Reader { builder: ProfileBuilder::new("folded stacks"), ..Reader::default() };
    let mut skipped = Skipped::default();
    // Lines at the top such as `Listening on port 8080`, which may be a program's own output.
    let mut doubtful = Vec::new();
    let mut rows = Vec::new();
    let mut all_have_two_counts = true;
    let mut last_is_open = false;
    while let Some(line) = input.next_line()? {
        match split(line.text) {
            _ if is_remark(line.text) => {}
            Some((stack, count)) if rows.is_empty() && reads_as_prose(stack) => {
                doubtful.push((line.number, stack.to_vec(), count));
            }
            Some((stack, count)) => {
                all_have_two_counts = all_have_two_counts && split(stack).is_some();
                let stack = reader.stack(stack).map_err(|error| error.on_line(line.number))?;
                rows.push((stack, count));
                last_is_open = !line.ended;
            }
            None if !line.ended && line.text.contains(&b';') => input.cut_short(),
            None if has_frames(line.text) => return Err(line.error(bad_count(line.text))),
            None => skipped.add(line.number),
        }
    }
    if last_is_open && input.is_cut() {
        // Its count may have lost digits.
        rows.pop();
    }
    let is_flat = reader.builder.stacks.iter().all(|stack| stack.caller.is_none());
    for (number, name, count) in doubtful {
        if is_flat || reader.frames.get(&name).is_some() {
            rows.push((reader.stack(&name)?, count));
        } else {
            reader.builder.warn(
                format!("Line {number}, {}, was taken for a program's output.", quote(&name)),
                "If it is a stack, move it to the end of the file.",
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
    fn stack(&mut self, text: &[u8]) -> Result<StackId, OpenError> {
        let shared = shared_length(&self.last_text, text);
        self.last_frames.truncate(self.last_frames.partition_point(|&(end, _)| end < shared));
        self.last_text.truncate(shared);
        self.last_text.extend_from_slice(&text[shared..]);
        let first = self.last_frames.last().map_or(0, |&(end, _)| end + 1);
        let mut stack = self.last_frames.last().map(|&(_, stack)| stack);
        let mut start = first;
        for end in
            memchr::memchr_iter(b';', &text[first..]).map(|at| first + at).chain([text.len()])
        {
            let name = text[start..end].trim_ascii();
            start = end + 1;
            if name.is_empty() {
                continue;
            }
            if self.last_frames.len() == MAX_DEPTH {
                return Err(OpenError::too_deep());
            }
            let frame = self.frame(name);
            let callee = self.builder.stack(stack, frame);
            self.last_frames.push((end, callee));
            stack = Some(callee);
        }
        Ok(stack.unwrap_or_else(|| {
            let frame = self.frame(NO_STACK.as_bytes());
            self.builder.stack(None, frame)
        }))
    }

    fn frame(&mut self, name: &[u8]) -> LocationId {
        self.frames.get(name).unwrap_or_else(|| {
            self.frames.insert(name, frames::named(&mut self.builder, &text::lossy(name)))
        })
    }
}

fn shared_length(a: &[u8], b: &[u8]) -> usize {
    const STEP: usize = 16;
    let steps = a.as_chunks::<STEP>().0.iter().zip(b.as_chunks::<STEP>().0);
    let start = steps.take_while(|(a, b)| a == b).count() * STEP;
    start + a[start..].iter().zip(&b[start..]).take_while(|(a, b)| a == b).count()
}

/// Names hold spaces and digits, so only the last word is the count.
fn split(line: &[u8]) -> Option<(&[u8], f64)> {
    let (stack, count) = text::last_word(line);
    let whole = text::decimal(count).map(|count| count as f64);
    let count = whole.or_else(|| str::from_utf8(count).ok()?.parse().ok())?;
    (!stack.is_empty() && (0.0..1e30).contains(&count)).then_some((stack.trim_ascii(), count))
}

fn is_remark(line: &[u8]) -> bool {
    // Ruby's `#<Class:Foo>#bar` is a frame.
    matches!(
        line.trim_ascii(),
        [] | [b'#'] | [b'#', b' ' | b'#' | b'\t', ..] | [b'/', b'/', b' ', ..]
    )
}

/// In a sentence a space follows a semicolon, and in a colour code a digit stands before it.
fn has_frames(line: &[u8]) -> bool {
    let joins = |pair: &[u8]| pair[0] == b';' && !pair[1].is_ascii_whitespace();
    line.windows(2).any(joins) && !line.contains(&0x1b)
}

/// Several frames, and a count or an attempt at one.
fn resembles_a_stack(line: &[u8]) -> bool {
    let (stack, count) = text::last_word(line);
    let in_a_number = |byte: &u8| byte.is_ascii_digit() || b"+-.,eE".contains(byte);
    has_frames(stack) && count.iter().all(in_a_number) && count.iter().any(u8::is_ascii_digit)
}

fn reads_as_prose(stack: &[u8]) -> bool {
    let has = |wanted: &[u8]| stack.iter().any(|byte| wanted.contains(byte));
    let is_label = matches!(stack.last(), Some(b':' | b'='));
    let is_code = has(b"(<") || stack.ends_with(b"]");
    !has_frames(stack) && (is_label || has(b" \t") && !is_code)
}

fn bad_count(line: &[u8]) -> String {
    let count = text::last_word(line).1;
    let hint = match count {
        [b'-', ..] => ": a count cannot be negative",
        [b'0'..=b'9', ..] if count.contains(&b',') => ": write counts as 1234.5, with no comma",
        _ => "",
    };
    format!("expected a space and a count after the stack, found {}{hint}", quote(count))
}
