//! Tells the first sample of `perf script` from other text, whatever fields it has.

use super::line::{Frame, Header};
use crate::import::text;

pub(in crate::import) fn recognises(head: &[u8]) -> bool {
    let head = &head[..head.len().min(8192)];
    let first = text::lines(head).find(|line| !line.is_empty()).unwrap_or_default();
    let next = || text::lines(head).filter(|line| !line.is_empty()).nth(1).unwrap_or(b"-");
    let frames_follow = || is_frame(next());
    let has_frame =
        |header: &Header| Frame::on_header(header.rest).is_some_and(|frame| is_code(&frame));
    if first.starts_with(b"#") {
        false
    } else if let Some(header) = Header::timed(first) {
        let is_tracepoint = header.event.contains(&b':') && header.tid != 0;
        has_frame(&header)
            || header.period.is_some() && !header.event.is_empty()
            || is_tracepoint
            || is_sampled_event(header.event)
            || header.rest.is_empty() && is_bare_frame(next())
            || frames_follow()
    } else if let Some(header) = Header::untimed(first) {
        let is_sample =
            is_sampled_event(header.event) || header.tid != 0 || header.period.is_some();
        is_sample
            && has_frame(&header)
            && (is_sampled_event(header.event) || is_followed_by_samples(head, Header::untimed))
            || header.rest.is_empty()
                && (frames_follow() || is_sampled_event(header.event) && is_bare_frame(next()))
    } else if first.starts_with(b"\t") {
        is_frame(first)
    } else if let Some(header) = Header::flat(first) {
        // The kernel cuts a task's name short, and perf pads an address with spaces, not zeros.
        header.comm.len() <= 16
            && !text::word(header.rest).0.starts_with(b"00")
            && is_followed_by_samples(head, Header::flat)
    } else {
        let ends_in_a_space = head.get(first.len()) == Some(&b' ');
        let header = Header::of_task_and_period(first);
        (header.tid != 0 || header.period.is_some() || ends_in_a_space && first.len() <= 16)
            && frames_follow()
    }
}

/// A line of a call graph: padded as perf pads it, or else with its object.
fn is_frame(line: &[u8]) -> bool {
    let (address, rest) = text::word(line);
    // A tab and 16 columns, unless the tab has become spaces.
    let is_padded = line[0].is_ascii_whitespace() && (16..=24).contains(&(line.len() - rest.len()));
    let has_digit = address.iter().any(u8::is_ascii_digit);
    Frame::parse(line).is_some_and(|frame| {
        let is_exact = line.starts_with(b"\t ") && line.len() - rest.len() == 17;
        has_digit && names_an_object(&frame)
            || (is_exact || is_padded && is_code(&frame) && !frame.symbol.is_empty())
                && is_symbol(frame.symbol)
                && (has_digit || !frame.symbol.is_empty())
    })
}

/// A line of a call graph that has lost its indentation. Alone it is no evidence.
fn is_bare_frame(line: &[u8]) -> bool {
    text::word(line).0.iter().any(u8::is_ascii_digit)
        && Frame::parse(line)
            .is_some_and(|frame| !frame.symbol.is_empty() && is_symbol(frame.symbol))
}

fn names_an_object(frame: &Frame) -> bool {
    matches!(frame.object, [b'/' | b'[', _, ..] | b"inlined")
}

/// Whether a frame has an object, or an address at which programs are loaded.
fn is_code(frame: &Frame) -> bool {
    names_an_object(frame) || frame.address >= 0x1_0000 && is_symbol(frame.symbol)
}

/// Unlike a sentence or the row of a table, a symbol has spaces only beside punctuation.
fn is_symbol(text: &[u8]) -> bool {
    let is_number = text::hex(text::word(text).0).is_some() && text[0].is_ascii_digit();
    !is_number
        && !matches!(text, [b'=' | b'|' | b'-' | b'#', ..])
        && (!text.contains(&b' ') || text.iter().any(|byte| b":<(".contains(byte)))
}

fn is_sampled_event(event: &[u8]) -> bool {
    const STARTS: [&str; 7] =
        ["cpu-clock", "task-clock", "cycles", "cpu-cycles", "instructions", "cpu_", "cpu/"];
    STARTS.iter().any(|start| event.starts_with(start.as_bytes()))
}

/// Whether the first lines are all samples of code. `-F +srcline` puts a line under each.
fn is_followed_by_samples<'a>(head: &'a [u8], parse: fn(&'a [u8]) -> Option<Header<'a>>) -> bool {
    let is_source = |line: &[u8]| {
        line.starts_with(b"  ")
            && !line.trim_ascii().contains(&b' ')
            && (line.contains(&b':') || line.ends_with(b"]"))
    };
    let lines = text::lines(head).filter(|line| !line.is_empty() && !is_source(line)).take(4);
    let frames: Option<Vec<_>> = lines.map(|line| Frame::on_header(parse(line)?.rest)).collect();
    frames.is_some_and(|frames| {
        // A column of decimal numbers is no column of addresses.
        let has_letter =
            |frame: &Frame| format!("{:x}", frame.address).contains(char::is_alphabetic);
        frames.iter().any(|frame| {
            is_code(frame) && !frame.symbol.is_empty()
                || names_an_object(frame)
                || frame.address >> 40 != 0
        }) && frames.iter().any(|frame| names_an_object(frame) || has_letter(frame))
            && frames.iter().all(|frame| names_an_object(frame) || is_symbol(frame.symbol))
    })
}
