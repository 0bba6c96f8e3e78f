//! Reads `/tmp/perf-PID.map`, where each line is `START SIZE NAME` with the numbers in hex.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use nix::time::ClockId;

use super::history::{Between, UNKNOWN_TIME, Wanted};
use super::read_clock;

pub struct PerfMap {
    file: File,
    growth: Vec<Growth>,
    /// When its length was last read.
    observed: u64,
    /// It has been seen to end inside a line, so its writer holds lines back.
    is_buffered: bool,
}

/// The file was seen to be longer than before.
struct Growth {
    length: u64,
    /// When it was last seen at its former length.
    since: u64,
    last_write: Between,
}

impl PerfMap {
    pub fn new(file: File) -> Self {
        Self { file, growth: Vec::new(), observed: 0, is_buffered: false }
    }

    pub fn observe(&mut self) {
        let since = std::mem::replace(&mut self.observed, read_clock(ClockId::CLOCK_MONOTONIC));
        let Ok(facts) = self.file.metadata() else { return };
        let (length, known) = (facts.len(), self.growth.last().map_or(0, |it| it.length));
        if length < known {
            // The program has begun it anew.
            self.growth.clear();
        } else if length == known {
            return;
        }
        let now = read_clock(ClockId::CLOCK_MONOTONIC);
        let age = facts.modified().ok().and_then(|it| it.elapsed().ok());
        let last_write = time_of_write((since, now), age);
        let mut last_byte = [b'\n'];
        self.file.read_at(&mut last_byte, length.saturating_sub(1)).ok();
        self.is_buffered |= last_byte != [b'\n'];
        self.growth.push(Growth { length, since, last_write });
    }

    pub fn read(&self, wanted: &mut Wanted) {
        let mut lines = BufReader::new(&self.file);
        let (mut line, mut end) = (Vec::new(), 0);
        lines.rewind().ok();
        while let Ok(length @ 1..) = lines.read_until(b'\n', &mut line) {
            end += length as u64;
            if let Some((start, size, name)) = parse(&line) {
                wanted.add(start..start.saturating_add(size), name, self.when_generated(end));
            }
            line.clear();
        }
    }

    /// For the code of the line that ends at offset `end`.
    fn when_generated(&self, end: u64) -> Between {
        let index = self.growth.partition_point(|growth| growth.length < end);
        let write_before = self.growth[..index].last().map_or(0, |it| it.last_write.0);
        match self.growth.get(index) {
            Some(growth) if self.is_buffered => (write_before, growth.last_write.1),
            Some(growth) if growth.length == end => growth.last_write,
            Some(growth) => (growth.since, growth.last_write.1),
            None if self.is_buffered => (write_before, UNKNOWN_TIME),
            None => (self.observed, UNKNOWN_TIME),
        }
    }
}

/// When a file was written, given that it grew between `since` and `now`, and the age of its time.
/// That time comes from the kernel's coarse clock, which can be several ticks behind.
fn time_of_write((since, now): Between, age: Option<Duration>) -> Between {
    const MOST_LAG: u64 = 25_000_000;
    let stamp = age.map(|age| now.saturating_sub(age.as_nanos() as u64));
    match stamp {
        Some(stamp) if stamp < now && stamp + MOST_LAG > since => {
            (stamp.max(since), now.min(stamp + MOST_LAG))
        }
        // The clock was set, or it was even further behind.
        _ => (since, now),
    }
}

fn parse(line: &[u8]) -> Option<(u64, u64, &[u8])> {
    let mut rest = line.trim_ascii();
    let mut hex = || {
        let (number, after) = rest.split_at(rest.iter().position(u8::is_ascii_whitespace)?);
        rest = after.trim_ascii_start();
        u64::from_str_radix(str::from_utf8(number).ok()?.trim_start_matches("0x"), 16).ok()
    };
    Some((hex()?, hex()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_of_a_write_allows_for_a_clock_that_is_behind() {
        const MS: u64 = 1_000_000;
        let write = |since: u64, age: Option<u64>| {
            let time = time_of_write((since * MS, 1000 * MS), age.map(Duration::from_millis));
            (time.0 / MS, time.1 / MS)
        };
        assert_eq!(write(0, Some(500)), (500, 525));
        assert_eq!(write(990, Some(3)), (997, 1000));
        // The file's time is from before it was last seen at its former length.
        for age in [Some(11), Some(500), Some(0), None] {
            assert_eq!(write(998, age), (998, 1000));
        }
    }

    #[test]
    fn a_line_is_two_numbers_and_a_name() {
        assert_eq!(parse(b"10 8 a name\n"), Some((16, 8, &b"a name"[..])));
        assert_eq!(parse(b"0x10  0x4\tfib\r\n"), Some((16, 4, &b"fib"[..])));
        assert_eq!([parse(b"some nonsense here\n"), parse(b"10 8\n")], [None, None]);
    }
}
