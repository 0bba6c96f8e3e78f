//! Pairs the beginnings and ends of one thread's spans, and cuts them to what was recorded.

use std::ops::Range;

use stackglass_analysis::model::UNFINISHED_MARK;
use stackglass_ring::{Record, spans as kind};

use super::warnings::LeftOut;
use crate::collect::pauses::{CUT_MARK, Pauses};

#[derive(Clone, Debug, PartialEq)]
pub struct Stretch {
    pub name: Box<str>,
    pub start: u64,
    pub end: u64,
    pub is_request: bool,
    /// Whether sampling was paused at its start, and at its end.
    pub was_paused: [bool; 2],
    pub is_unfinished: bool,
}

impl Stretch {
    fn recorded_part(&self, pauses: &Pauses) -> Option<Range<u64>> {
        /// The recorder notices a pause late, so a brief one may really lie before the span.
        const SURELY_INSIDE: u64 = 50_000_000;
        let whole = self.start..self.end;
        let [began_paused, ended_paused] = self.was_paused;
        let overlapping = pauses.overlapping(&whole);
        let is_real = |pause: &&Range<u64>| match (pause.start <= self.start, pause.end >= self.end)
        {
            (true, true) => began_paused && (ended_paused || self.is_unfinished),
            (true, false) => began_paused,
            (false, true) => ended_paused || self.is_unfinished,
            (false, false) => {
                began_paused || ended_paused || pause.end - pause.start > SURELY_INSIDE
            }
        };
        let was_ever_on =
            !began_paused || !ended_paused || overlapping.iter().any(|it| it.end < self.end);
        pauses.longest_part(whole, overlapping.iter().filter(is_real)).filter(|_| was_ever_on)
    }

    pub fn is_unrecorded(&self, pauses: &Pauses) -> bool {
        self.was_paused == [true; 2] && self.recorded_part(pauses).is_none()
    }

    /// What was recorded of it, with a mark on its name unless that is all of it. `is_final` says
    /// that its thread has ended, or the recording has.
    pub fn cut_to(self, pauses: &Pauses, is_final: bool) -> Option<Self> {
        let part = self.recorded_part(pauses)?;
        let mark = if self.is_request && self.is_unfinished && is_final && part.end == self.end {
            UNFINISHED_MARK
        } else if self.is_unfinished
            || part != (self.start..self.end)
            || self.was_paused != [false; 2]
        {
            CUT_MARK
        } else {
            ""
        };
        let name = if mark.is_empty() { self.name } else { format!("{}{mark}", self.name).into() };
        Some(Self { name, start: part.start, end: part.end, ..self })
    }
}

pub fn name(bytes: &[u8]) -> Box<str> {
    String::from_utf8_lossy(&bytes[..bytes.len().min(kind::MAX_NAME)]).into()
}

#[derive(Default)]
pub struct Timeline {
    /// With their depths, outermost first.
    open: Vec<(u32, Stretch)>,
    spans: Vec<Stretch>,
}

impl Timeline {
    /// Takes a span's beginning or end. A malformed record is ignored.
    pub fn note(&mut self, record: &Record) -> Option<()> {
        let (time, is_paused) = (record.time, record.kind & kind::WHILE_PAUSED != 0);
        let (depth, text) = record.payload.split_first_chunk()?;
        let depth = u32::from_ne_bytes(*depth);
        // Any deeper ones have lost their ends.
        let kept = self.open.partition_point(|(open, _)| *open < depth);
        let same = self.open.drain(kept..).next().filter(|(open, _)| *open == depth);
        if record.kind & !kind::WHILE_PAUSED == kind::BEGIN {
            let span = Stretch {
                name: name(text),
                start: time,
                end: time,
                is_request: false,
                was_paused: [is_paused, false],
                is_unfinished: true,
            };
            self.open.push((depth, span));
        } else {
            let (_, span) = same?;
            let (end, was_paused) = (time.max(span.start), [span.was_paused[0], is_paused]);
            self.spans.push(Stretch { end, was_paused, is_unfinished: false, ..span });
        }
        Some(())
    }

    /// A recording may stay paused for days.
    pub fn drop_latest_if_unrecorded(&mut self, pauses: &Pauses) {
        self.spans.pop_if(|span| span.is_unrecorded(pauses));
    }

    /// Those that are still open last until `end`.
    pub fn all(&self, end: u64) -> impl Iterator<Item = Stretch> {
        let open = self.open.iter().map(|(_, span)| span).filter(move |span| span.start < end);
        self.spans.iter().cloned().chain(open.map(move |span| Stretch { end, ..span.clone() }))
    }

    /// Drops the finished spans, and says whether any is open.
    pub fn keep_open(&mut self) -> bool {
        self.spans = Vec::new();
        !self.open.is_empty()
    }
}

/// Of a thread's spans, which go by start with the longer first, admits those that nest or are apart.
#[derive(Default)]
pub struct Nesting<'s> {
    around: Vec<&'s Stretch>,
}

impl<'s> Nesting<'s> {
    /// A request that middleware has named again counts once.
    pub fn admits(&mut self, span: &'s Stretch, left_out: &mut LeftOut) -> bool {
        self.around.truncate(self.around.partition_point(|outer| outer.end > span.start));
        match self.around.last() {
            // A request is never left out, whatever span it began in.
            _ if span.is_request => self.around.clear(),
            Some(outer) if outer.end < span.end => {
                left_out.crossing += 1;
                return false;
            }
            Some(outer) if outer.is_request && outer.name == span.name => return false,
            _ => {}
        }
        self.around.push(span);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn begin(time: u64, depth: u32, name: &str) -> (u32, u64, Vec<u8>) {
        (kind::BEGIN, time, [&depth.to_ne_bytes(), name.as_bytes()].concat())
    }

    fn end(time: u64, depth: u32) -> (u32, u64, Vec<u8>) {
        (kind::END, time, depth.to_ne_bytes().into())
    }

    fn play(records: &[(u32, u64, Vec<u8>)]) -> Vec<Stretch> {
        let mut timeline = Timeline::default();
        for &(kind, time, ref payload) in records {
            timeline.note(&Record { kind, time, payload });
        }
        let mut spans: Vec<_> = timeline.all(40).collect();
        spans.sort_by_key(|span| span.start);
        spans
    }

    fn shown(spans: impl IntoIterator<Item = Stretch>) -> String {
        spans
            .into_iter()
            .map(|span| format!("{} {}-{};", span.name, span.start, span.end))
            .collect()
    }

    #[test]
    fn a_lost_end_loses_only_its_span() {
        let records = [
            begin(1, 1, "a"),
            begin(2, 2, "lost"),
            begin(3, 2, "b"),
            end(4, 2),
            end(5, 1),
            end(6, 1),
        ];
        assert_eq!(shown(play(&records)), "a 1-5;b 3-4;");
    }

    #[test]
    fn a_span_across_a_start_or_a_stop_is_cut_and_marked() {
        let paused = |(kind, time, payload)| (kind | kind::WHILE_PAUSED, time, payload);
        let mut pauses = Pauses::default();
        for (is_paused, time) in [(true, 1), (false, 10), (true, 20), (false, 30)] {
            pauses.note(is_paused, time);
            pauses.begin_profile(1);
        }
        let spans = play(&[
            paused(begin(2, 1, "unseen")),
            paused(end(3, 1)),
            paused(begin(5, 1, "early")),
            end(12, 1),
            begin(13, 1, "whole"),
            end(14, 1),
            begin(15, 1, "late"),
            paused(end(25, 1)),
            begin(35, 1, "open"),
        ]);
        for (is_final, mark) in [(false, "cut"), (true, "unfinished")] {
            let cut = spans.iter().filter_map(|span| {
                Stretch { is_request: true, ..span.clone() }.cut_to(&pauses, is_final)
            });
            let expected =
                format!("early (cut) 10-12;whole 13-14;late (cut) 15-20;open ({mark}) 35-40;");
            assert_eq!(shown(cut), expected);
        }
    }

    #[test]
    fn spans_nest_in_requests_and_do_not_repeat_them() {
        let mut spans = play(&[
            begin(2, 1, "GET /"),
            begin(3, 2, "query"),
            end(4, 2),
            end(5, 1),
            begin(6, 1, "late"),
            end(8, 1),
        ]);
        spans.insert(0, Stretch { start: 1, end: 7, is_request: true, ..spans[0].clone() });
        let (mut nesting, mut left_out) = (Nesting::default(), LeftOut::default());
        let admitted = spans.iter().filter(|span| nesting.admits(span, &mut left_out)).cloned();
        assert_eq!((&*shown(admitted), left_out.crossing), ("GET / 1-7;query 3-4;", 1));
    }
}
