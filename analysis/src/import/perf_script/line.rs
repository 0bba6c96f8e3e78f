//! The two kinds of line in `perf script` output. `-F` can leave out any field.

use crate::import::text::{decimal, hex, last_word, seconds, split_once, word};

/// `COMM PID/TID [CPU] TIME: PERIOD EVENT: REST`
#[derive(Default)]
pub(super) struct Header<'a> {
    pub comm: &'a [u8],
    pub pid: u32,
    pub tid: u32,
    pub time: Option<u64>,
    pub period: Option<u64>,
    pub event: &'a [u8],
    /// The sampled frame if there is no call graph, or a tracepoint's fields.
    pub rest: &'a [u8],
}

impl<'a> Header<'a> {
    /// A thread's name can look like any other field, so the timestamp is the anchor.
    pub fn timed(line: &'a [u8]) -> Option<Self> {
        let (task, time, rest) = memchr::memchr_iter(b':', line).take(16).find_map(|colon| {
            let (task, time) = last_word(&line[..colon]);
            let decimals = split_once(time, b'.')?.1.len();
            let rest = &line[colon + 1..];
            let stands_alone = rest.first().is_none_or(u8::is_ascii_whitespace);
            (matches!(decimals, 6 | 9) && stands_alone).then_some((task, seconds(time)?, rest))
        })?;
        let mut header = Self { time: Some(time), rest, ..Self::of_task(task) };
        let (first, after) = word(rest);
        let (second, after_second) = word(after);
        // Otherwise the number is an address that happens to have no letter.
        let precedes_address = hex(second).is_some() && !word(after_second).0.starts_with(b"(");
        if decimal(first).is_some() && (second.is_empty() || is_event(second) || precedes_address) {
            (header.period, header.rest) = (decimal(first), after);
        }
        if let (event @ [name @ .., _], rest) = word(header.rest)
            && is_event(event)
        {
            (header.event, header.rest) = (name, rest);
        }
        Some(header)
    }

    /// With no timestamp, the anchor is the event.
    pub fn untimed(line: &'a [u8]) -> Option<Self> {
        let (task, event, rest) = memchr::memchr_iter(b':', line).take(16).find_map(|colon| {
            let (before, rest) = line.split_at(colon + 1);
            let (task, event) = last_word(before);
            let follows_a_field =
                task.trim_ascii().last().is_none_or(|byte| b"0123456789]".contains(byte));
            let stands_alone = rest.first().is_none_or(u8::is_ascii_whitespace);
            (is_event(event) && stands_alone && follows_a_field).then_some((task, event, rest))
        })?;
        // A period fills ten columns, and an id fewer.
        let (before, number) = last_word(task);
        let width = task.trim_ascii_end().len() - before.trim_ascii_end().len();
        let period = decimal(number).filter(|_| width >= 10);
        let task = if period.is_some() { before } else { task };
        Some(Self { period, event: &event[..event.len() - 1], rest, ..Self::of_task(task) })
    }

    /// `COMM PID/TID [CPU]`
    pub fn of_task(mut task: &'a [u8]) -> Self {
        // `-F +misc` adds the processor's mode.
        if let (before, b"U" | b"K" | b"H" | b"G" | b"g") = last_word(task) {
            task = before;
        }
        if let (before, [b'[', cpu @ .., b']']) = last_word(task)
            && id(cpu).is_some()
        {
            task = before;
        }
        let (comm, ids) = last_word(task);
        let (pid, tid) = split_once(ids, b'/').unwrap_or((b"0", ids));
        match (id(pid), id(tid)) {
            (Some(pid), Some(tid)) => Self { comm: comm.trim_ascii(), pid, tid, ..Self::default() },
            _ => Self { comm: task.trim_ascii(), ..Self::default() },
        }
    }
}

/// perf prints -1 for an id that it does not know.
fn id(text: &[u8]) -> Option<u32> {
    if text.starts_with(b"-") {
        decimal(&text[1..]).map(|_| 0)
    } else {
        decimal(text)?.try_into().ok()
    }
}

fn is_event(word: &[u8]) -> bool {
    matches!(word, [first, .., b':'] if first.is_ascii_alphanumeric())
}

/// `ADDRESS SYMBOL+0xOFFSET (OBJECT)`
pub(super) struct Frame<'a> {
    pub address: u64,
    pub symbol: &'a [u8],
    pub object: &'a [u8],
}

impl<'a> Frame<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let (address, rest) = word(line);
        let address = hex(address)?;
        let (symbol, object) = split_object(rest.trim_ascii_end());
        Some(Self {
            address,
            symbol: without_offset(symbol.trim_ascii()),
            object: without_offset(object),
        })
    }

    pub fn is_at_kernel_address(&self) -> bool {
        self.address >> 48 == 0xffff
    }

    /// The frame on a sample's own line. A data address (`perf record -d`) may stand before it.
    pub fn on_header(rest: &'a [u8]) -> Option<Self> {
        let after = word(rest).1;
        let next = word(after).0;
        let is_address =
            hex(next).is_some() && next[0].is_ascii_digit() || next.starts_with(b"ffff");
        Self::parse(if is_address { after } else { rest })
    }
}

/// The object is in the last parentheses, which follow a space. A C++ name's own do not.
fn split_object(text: &[u8]) -> (&[u8], &[u8]) {
    let mut depth = 0;
    for at in (1..text.len()).rev() {
        depth += i32::from(text[at] == b')') - i32::from(text[at] == b'(');
        if depth <= 0 {
            if text[at - 1..].starts_with(b" (") && text.ends_with(b")") {
                return (&text[..at], &text[at + 1..text.len() - 1]);
            }
            break;
        }
    }
    (text, b"")
}

fn without_offset(text: &[u8]) -> &[u8] {
    match memchr::memrchr(b'+', text).map(|plus| text.split_at(plus)) {
        Some((name, [b'+', b'0', b'x', offset @ ..])) if hex(offset).is_some() => name,
        _ => text,
    }
}
