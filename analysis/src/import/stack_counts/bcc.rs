//! The stacks that bcc's `profile`, `offcputime` and `stackcount` print: indented frames, a line
//! for the process, and a number. The tool's first line says what that is.

use bstr::ByteSlice;

use crate::import::text::{self, Skipped};
use crate::import::{Input, OpenError, OpenOptions};
use crate::model::*;

/// How far to look for the end of the first stack.
const REACH: usize = 16 << 10;

pub(in crate::import) fn recognises(head: &[u8]) -> bool {
    let head = &head[..head.len().min(REACH)];
    let mut lines = text::lines(head).filter(|line| !line.is_empty());
    let is_count =
        |line: &[u8]| line.starts_with(b" ") && text::decimal(line.trim_ascii()).is_some();
    if head.starts_with(b"Sampling at ") || head.starts_with(b"Tracing ") {
        let has_title = lines.next().is_some_and(|line| metric(&text::lossy(line)).is_some());
        return has_title
            && lines
                .skip_while(|line| *line == b"^C" || is_time_of_day(line))
                .take_while(|line| line.starts_with(b"  "))
                .any(is_count);
    }
    let mut lines = lines.take_while(|line| line.starts_with(b"    "));
    head.starts_with(b"    ")
        && head.contains_str("    -        ")
        && lines.any(|line| process(&text::lossy(line)).is_some())
        && lines.next().is_some_and(is_count)
}

/// `stackcount -T` prints one above each interval's stacks.
fn is_time_of_day(line: &[u8]) -> bool {
    let line = line.trim_ascii_end();
    line.len() == 8 && line.split_str(":").all(|it| it.len() == 2 && text::decimal(it).is_some())
}

/// The metric that a tool's first line announces, and how many of its unit each number is.
fn metric(title: &str) -> Option<(&'static str, Unit, f64)> {
    if title.starts_with("Sampling at ") && title.contains(" stack") {
        Some((SAMPLES, Unit::Samples, 1.0))
    } else if title.starts_with("Tracing off-CPU time (us)") {
        Some(("off-cpu", Unit::Nanoseconds, 1e3))
    } else {
        title.contains(" functions for \"").then_some(("calls", Unit::Count, 1.0))
    }
}

/// From `-   NAME (ID)`, or from `NAME [ID]`, which `stackcount` indents further than its frames.
fn process(line: &str) -> Option<(&str, u32)> {
    let (name, id) = match line.trim().strip_prefix("-  ") {
        Some(rest) => rest.strip_suffix(')')?.rsplit_once(" (")?,
        None => line.strip_prefix("    ")?.trim_end().strip_suffix(']')?.rsplit_once(" [")?,
    };
    let name = name.trim();
    Some((
        name.strip_prefix("b'").and_then(|name| name.strip_suffix('\'')).unwrap_or(name),
        id.parse().ok()?,
    ))
}

pub(in crate::import) fn import(
    input: &mut Input,
    _: &mut OpenOptions,
) -> Result<Profile, OpenError> {
    let mut builder = ProfileBuilder::new("bcc");
    let (mut frames, mut thread, mut skipped) = (Vec::new(), None, Skipped::default());
    let (mut measure, mut is_all_kernel) = (None, false);
    while let Some(line) = input.next_line()? {
        let text = text::lossy(line.text);
        let count = text::decimal(line.text.trim_ascii());
        if let Some((name, id)) = process(&text) {
            thread = Some(builder.thread(id, 0, "", name));
        } else if let Some(count) = count.filter(|_| thread.is_some() || !frames.is_empty()) {
            let (name, unit, scale) = *measure.get_or_insert(("count", Unit::Count, 1.0));
            builder.metric(name, unit);
            let stack = super::stack(&mut builder, &std::mem::take(&mut frames), is_all_kernel)?;
            let thread = thread.take().unwrap_or_else(|| builder.thread(0, 0, "", ""));
            builder.sample(stack, thread, None, &[count as f64 * scale]);
        } else if matches!(text.trim(), "" | "--" | "^C" | "Detaching...")
            || is_time_of_day(line.text)
        {
            // `-d` puts two dashes between the kernel's frames and the program's.
        } else if text.starts_with("  ") {
            frames.push(text.into_owned());
        } else if let Some(announced) = metric(&text).filter(|_| measure.is_none()) {
            (measure, is_all_kernel) = (Some(announced), text.contains(" by kernel stack"));
        } else {
            skipped.add(line.number);
            frames.clear();
        }
    }
    if !frames.is_empty() || thread.is_some() {
        input.cut_short();
    }
    // The tools run no program whose output could stand among the stacks.
    let stacks = builder.samples.stack.len();
    skipped.refuse_more_than(20 + stacks / 4, stacks)?;
    skipped.report(&mut builder, "part of a stack");
    Ok(builder.finish())
}
