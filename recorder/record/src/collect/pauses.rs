//! Which stretches of time belong to the present profile.

use std::ops::Range;

/// Ends the name of a span or call of which only a part was recorded.
pub const CUT_MARK: &str = " (cut)";

/// Times are `CLOCK_MONOTONIC`. A pause that the program makes is noticed up to 10 ms late.
#[derive(Default)]
pub struct Pauses {
    /// When the present profile began.
    start: u64,
    /// In order. One that goes on ends at `u64::MAX`.
    pauses: Vec<Range<u64>>,
    pub has_ever_paused: bool,
}

impl Pauses {
    pub fn note(&mut self, is_paused: bool, time: u64) {
        self.has_ever_paused |= is_paused;
        match self.pauses.last_mut().filter(|last| last.end == u64::MAX) {
            Some(last) if !is_paused => last.end = time,
            // A recording that starts paused has recorded nothing before the pause is noticed.
            None if is_paused => self.pauses.push(if self.start == 0 { 0 } else { time }..u64::MAX),
            _ => {}
        }
    }

    pub fn begin_profile(&mut self, time: u64) {
        self.start = time;
        self.pauses.retain(|pause| pause.end > time);
    }

    pub fn overlapping(&self, whole: &Range<u64>) -> &[Range<u64>] {
        let later = &self.pauses[self.pauses.partition_point(|pause| pause.end <= whole.start)..];
        &later[..later.partition_point(|pause| pause.start <= whole.end)]
    }

    /// The longest part of `whole` that has none of `pauses` in it, and lies inside the profile.
    pub fn longest_part<'a>(
        &self,
        whole: Range<u64>,
        pauses: impl IntoIterator<Item = &'a Range<u64>>,
    ) -> Option<Range<u64>> {
        let mut start = whole.start.max(self.start);
        let mut parts = Vec::new();
        for pause in pauses {
            parts.extend((start < pause.start).then_some(start..pause.start));
            start = start.max(pause.end);
        }
        parts.extend((start <= whole.end).then_some(start..whole.end));
        parts.into_iter().max_by_key(|part| part.end - part.start)
    }

    pub fn recorded_part(&self, whole: Range<u64>) -> Option<Range<u64>> {
        self.longest_part(whole.clone(), self.overlapping(&whole))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_crosses_a_start_or_a_stop_is_cut_there() {
        let mut pauses = Pauses::default();
        pauses.begin_profile(10);
        for (is_paused, time) in [(true, 20), (false, 30), (true, 50)] {
            pauses.note(is_paused, time);
        }
        let parts = [5..15, 12..18, 15..25, 22..28, 25..35, 15..45, 45..60, 55..60];
        let expected = [
            Some(10..15),
            Some(12..18),
            Some(15..20),
            None,
            Some(30..35),
            Some(30..45),
            Some(45..50),
            None,
        ];
        assert_eq!(parts.map(|whole| pauses.recorded_part(whole)), expected);
    }
}
