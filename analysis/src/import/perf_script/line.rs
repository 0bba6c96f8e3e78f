//! The two kinds of line in `perf script` output. `-F` can leave out any field.

use crate::import::text::{decimal, hex, last_word, seconds, split_once, word};

/// perf pads an address to 16 columns, and puts a space before it.
const ADDRESS_WIDTH: usize = 17;

/// `COMM PID/TID [CPU] TIME: PERIOD EVENT: REST`
#[derive(Default)]
pub(super) struct Header<'a> {
    pub comm: &'a [u8],
    pub pid: u32,
    pub tid: u32,
    pub time: Option<u64>,
    /// How many digits the time has after its point.
    pub decimals: usize,
    pub period: Option<u64>,
    pub event: &'a [u8],
    /// The sampled frame if there is no call graph, or a tracepoint's fields.
    pub rest: &'a [u8],
}

impl<'a> Header<'a> {
    /// A thread's name can look like any other field, so the timestamp is the anchor.
    pub fn timed(line: &'a [u8]) -> Option<Self> {
        let mut times = memchr::memchr_iter(b':', line).take(16).filter_map(|colon| {
            let (task, time) = last_word(&line[..colon]);
            let decimals = split_once(time, b'.')?.1.len();
            let rest = &line[colon + 1..];
            let stands_alone = rest.first().is_none_or(u8::is_ascii_whitespace);
            stands_alone.then_some((task, seconds(time)?, decimals, rest))
        });
        let mut found = times.next()?;
        if !matches!(found.2, 6 | 9) {
            let after_an_id = |(task, ..): &(&'a [u8], _, _, _)| Self::of_task(task).tid != 0;
            let candidates: Vec<_> = std::iter::once(found).chain(times).collect();
            let exact = candidates.iter().copied().find(|found| matches!(found.2, 6 | 9));
            found = exact.or(candidates.into_iter().find(after_an_id))?;
        }
        let (task, time, decimals, rest) = found;
        let mut header = Self { time: Some(time), decimals, rest, ..Self::of_task(task) };
        let (first, after) = word(rest);
        let (second, after_second) = word(after);
        // Otherwise the number is an address that happens to have no letter.
        let precedes_address = hex(second).is_some()
            && rest.len() - after.len() < ADDRESS_WIDTH
            && (after.len() - after_second.len() >= ADDRESS_WIDTH
                || !word(after_second).0.starts_with(b"("));
        let is_last = second.is_empty() && rest.len() - after.len() < ADDRESS_WIDTH;
        if decimal(first).is_some() && (is_last || is_event(second) || precedes_address) {
            (header.period, header.rest) = (decimal(first), after);
        }
        if let (event @ [name @ .., _], rest) = word(header.rest)
            && is_event(event)
        {
            (header.event, header.rest) = (name, rest);
        }
        Some(header)
    }

    /// Reads a fraction of fewer than six digits as a number of microseconds, which is what an older
    /// simpleperf prints, without its leading zeros.
    pub fn restore_microseconds(&mut self) {
        const SECOND: u64 = 1_000_000_000;
        if let (Some(time), 1..6) = (&mut self.time, self.decimals) {
            let fraction = *time % SECOND;
            *time = *time - fraction + fraction / 10u64.pow(6 - self.decimals as u32);
        }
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
        Some(Self { event: &event[..event.len() - 1], rest, ..Self::of_task_and_period(task) })
    }

    /// With neither a timestamp nor an event, the anchor is the sampled address, by its width.
    pub fn flat(line: &'a [u8]) -> Option<Self> {
        let mut rest = line;
        for _ in 0..12 {
            let (field, after) = word(rest);
            let width = rest.len() - after.len();
            // A frame of a call graph is indented further than a sample that starts with its address.
            let fits = if rest.len() == line.len() {
                width == ADDRESS_WIDTH
            } else {
                width >= ADDRESS_WIDTH
            };
            if fits && hex(field).is_some() && !line.starts_with(b"\t") {
                return Some(Self {
                    rest,
                    ..Self::of_task_and_period(&line[..line.len() - rest.len()])
                });
            }
            rest = after;
        }
        None
    }

    /// `COMM PID/TID [CPU] PERIOD`. A period fills ten columns, and an id fewer.
    pub fn of_task_and_period(text: &'a [u8]) -> Self {
        let (before, number) = last_word(text);
        let width = text.trim_ascii_end().len() - before.trim_ascii_end().len();
        let period = decimal(number).filter(|_| width >= 10);
        Self { period, ..Self::of_task(if period.is_some() { before } else { text }) }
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
        let is_padded = after.len() - word(after).1.len() >= ADDRESS_WIDTH;
        let is_address = hex(next).is_some()
            && (next[0].is_ascii_digit() || is_padded || next.starts_with(b"ffff"));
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
