//! Which function was at an address at which time, since a JIT compiler reuses its memory.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use stackglass_analysis::import::elf::SymbolFrame;

use super::v8;

/// Stands for a time that is not known. Times are nanoseconds of `CLOCK_MONOTONIC`.
pub const UNKNOWN_TIME: u64 = u64::MAX;

/// The earliest and the latest time at which something can have happened.
pub type Between = (u64, u64);
pub const AT_ANY_TIME: Between = (0, UNKNOWN_TIME);

#[derive(Clone, Default)]
pub struct NameHistory {
    /// From when each function was there, in time order and beginning at 0. `None` is for a while
    /// in which it may have been one or another.
    periods: Vec<(u64, Option<SymbolFrame>)>,
    /// The latest time at which the first function can have come.
    first_came: u64,
}

impl NameHistory {
    pub fn is_empty(&self) -> bool {
        self.periods.is_empty()
    }

    /// The function at `time`, and the times for which the answer is the same.
    pub fn at(&self, time: u64) -> (Option<&SymbolFrame>, RangeInclusive<u64>) {
        match &self.periods[..] {
            [] => (None, 0..=UNKNOWN_TIME),
            [(_, only)] => (only.as_ref(), 0..=UNKNOWN_TIME),
            _ if time == UNKNOWN_TIME => (None, time..=time),
            periods => {
                let next = periods.partition_point(|period| period.0 <= time);
                let (from, frame) = &periods[next - 1];
                (frame.as_ref(), *from..=periods.get(next).map_or(UNKNOWN_TIME, |it| it.0) - 1)
            }
        }
    }

    fn add(&mut self, frame: &SymbolFrame, (earliest, latest): Between) {
        let Some((_, last)) = self.periods.last() else {
            // Some programs write their map long after they ran the code.
            self.periods.push((0, Some(frame.clone())));
            self.first_came = latest;
            return;
        };
        if last.as_ref() != Some(frame) {
            // Of two that were written together, it is not known when the second replaced the first.
            self.begin(if earliest < self.first_came { 0 } else { earliest }, None);
            self.begin(latest.max(1), Some(frame.clone()));
        }
    }

    fn begin(&mut self, from: u64, frame: Option<SymbolFrame>) {
        while self.periods.pop_if(|period| period.0 >= from).is_some() {}
        self.periods.push((from, frame));
    }
}

/// The histories of the sampled addresses. A map may list millions of others.
pub struct Wanted {
    index_of: BTreeMap<u64, usize>,
    histories: Vec<NameHistory>,
}

impl Wanted {
    pub fn new(addresses: &[u64]) -> Self {
        let histories = vec![NameHistory::default(); addresses.len()];
        Self { index_of: addresses.iter().copied().zip(0..).collect(), histories }
    }

    /// Functions must be added in the order in which they were generated.
    pub fn add(&mut self, addresses: Range<u64>, name: &[u8], when: Between) {
        let mut frame = None;
        for (_, &index) in self.index_of.range(addresses) {
            let frame = frame.get_or_insert_with(|| {
                let name = String::from_utf8_lossy(name);
                v8::function(&name).unwrap_or_else(|| SymbolFrame::named(&name))
            });
            self.histories[index].add(frame, when);
        }
    }

    pub fn into_histories(self) -> impl Iterator<Item = NameHistory> {
        self.histories.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names_at<const N: usize>(entries: &[(&str, Between)], times: [u64; N]) -> [String; N] {
        let mut history = NameHistory::default();
        for &(name, when) in entries {
            history.add(&SymbolFrame::named(name), when);
        }
        times.map(|time| history.at(time).0.map_or("?", |frame| &frame.name).to_owned())
    }

    #[test]
    fn an_address_has_the_name_of_its_time_and_none_while_that_is_in_doubt() {
        let entries = [("old", (10, 20)), ("new", (50, 60)), ("new", (70, 80))];
        let names = names_at(&entries, [5, 49, 55, 60, 75, UNKNOWN_TIME]);
        assert_eq!(names, ["old", "old", "?", "new", "new", "?"]);
    }

    #[test]
    fn two_names_that_were_written_together_name_only_what_came_after() {
        assert_eq!(names_at(&[("old", (10, 20)), ("new", (10, 20))], [5, 20]), ["?", "new"]);
        assert_eq!(names_at(&[("old", AT_ANY_TIME), ("new", AT_ANY_TIME)], [5]), ["?"]);
        assert_eq!(names_at(&[("only", AT_ANY_TIME)], [5, UNKNOWN_TIME]), ["only", "only"]);
    }
}
