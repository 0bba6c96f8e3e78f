//! Pairs one thread's beginnings and ends, and keeps only spans that are that thread's own time.

use std::ops::Range;

use stackglass_ring::{Record, spans as kind};

use crate::collect::pauses::{CUT_MARK, Pauses};

#[derive(Clone, Debug, PartialEq)]
pub struct Stretch {
    pub name: Box<str>,
    pub start: u64,
    pub end: u64,
    is_request: bool,
    /// Whether sampling was paused at its start, and at its end.
    was_paused: [bool; 2],
    is_unfinished: bool,
}

impl Stretch {
    pub fn recorded_part(&self, pauses: &Pauses) -> Option<Range<u64>> {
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

    /// What was recorded of it, with a mark on its name unless that is all of it.
    pub fn cut_to(self, pauses: &Pauses) -> Option<Self> {
        let part = self.recorded_part(pauses)?;
        let is_whole =
            part == (self.start..self.end) && self.was_paused == [false; 2] && !self.is_unfinished;
        let name = if is_whole { self.name } else { format!("{}{CUT_MARK}", self.name).into() };
        Some(Self { name, start: part.start, end: part.end, ..self })
    }
}

/// A request that has had its reply.
pub struct Answered {
    pub start: u64,
    /// The thread that read it.
    pub reader: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LeftOut {
    pub interleaved: u64,
    pub handed_over: u64,
    pub pipelined: u64,
    pub not_http: u64,
    pub crossing: u64,
    pub overflows: u64,
}

#[derive(Default)]
pub struct Timeline {
    pub tid: u32,
    /// The request that this thread read last, until it has had its reply.
    unanswered: Option<Stretch>,
    /// With their depths, outermost first.
    open: Vec<(u32, Stretch)>,
    spans: Vec<Stretch>,
    last_arrival: u64,
    last_reply: u64,
    /// The last reply was to a request that another thread read, and it is in `requests`.
    last_was_handed_over: bool,
    requests: Vec<Stretch>,
}

impl Timeline {
    /// A malformed record is ignored.
    pub fn note(&mut self, tid: u32, record: &Record, left_out: &mut LeftOut) -> Option<Answered> {
        self.tid = tid;
        let (base, is_paused) =
            (record.kind & !kind::WHILE_PAUSED, record.kind & kind::WHILE_PAUSED != 0);
        let finished = |name: &[u8], start: u64| Stretch {
            name: String::from_utf8_lossy(&name[..name.len().min(kind::MAX_NAME)]).into(),
            start,
            end: record.time.max(start),
            is_request: matches!(base, kind::REQUEST | kind::REPLY),
            was_paused: [is_paused; 2],
            is_unfinished: false,
        };
        match base {
            kind::BEGIN | kind::END => {
                let (depth, name) = record.payload.split_first_chunk()?;
                let depth = u32::from_ne_bytes(*depth);
                // Any deeper ones have lost their ends.
                let kept = self.open.partition_point(|(open, _)| *open < depth);
                let same = self.open.drain(kept..).next().filter(|(open, _)| *open == depth);
                if base == kind::BEGIN {
                    self.open.push((depth, finished(name, record.time)));
                } else if let Some((_, span)) = same {
                    let was_paused = [span.was_paused[0], is_paused];
                    self.spans.push(Stretch {
                        end: record.time.max(span.start),
                        was_paused,
                        ..span
                    });
                }
            }
            kind::REQUEST => {
                self.last_arrival = record.time;
                self.unanswered = Some(finished(record.payload, record.time));
            }
            kind::REPLY => {
                let (start, rest) = record.payload.split_first_chunk()?;
                let (reader, name) = rest.split_first_chunk()?;
                let (start, reader) = (u64::from_ne_bytes(*start), u32::from_ne_bytes(*reader));
                let mut request = finished(name, start);
                if let Some(arrival) = self.unanswered.take_if(|arrival| arrival.start == start) {
                    request.was_paused[0] = arrival.was_paused[0];
                }
                // What was left out during a pause is not missing from the profile.
                let mut ignored = LeftOut::default();
                self.reply(request, reader == tid, if is_paused { &mut ignored } else { left_out });
                return Some(Answered { start, reader });
            }
            kind::PIPELINED => {
                self.unanswered = None;
                left_out.pipelined += 1;
            }
            kind::NOT_HTTP => left_out.not_http += 1,
            _ => left_out.overflows += 1,
        }
        None
    }

    /// Another thread has replied to the request that came at `start`.
    pub fn forget_request(&mut self, start: u64) {
        self.unanswered.take_if(|request| request.start == start);
    }

    pub fn drop_latest_if(&mut self, is_unwanted: impl Fn(&Stretch) -> bool) {
        for list in [&mut self.spans, &mut self.requests] {
            list.pop_if(|span| span.was_paused == [true; 2] && is_unwanted(span));
        }
    }

    /// Keeps a request if this thread had no other from its arrival to its reply.
    fn reply(&mut self, request: Stretch, read_here: bool, left_out: &mut LeftOut) {
        let is_alone = self.last_reply <= request.start && self.last_arrival <= request.start;
        let previous = std::mem::replace(&mut self.last_was_handed_over, is_alone && !read_here);
        self.last_reply = request.end;
        if is_alone {
            self.requests.push(request);
        } else if read_here {
            // The thread may have worked on this one in the middle of those inside it.
            let before = self.requests.partition_point(|other| other.end <= request.start);
            left_out.interleaved += 1 + self.requests.drain(before..).count() as u64;
        } else {
            // When a thread takes up what another has read cannot be seen, so it may have had both.
            let spoilt = self.requests.pop_if(|other| previous && other.end > request.start);
            left_out.handed_over += 1 + u64::from(spoilt.is_some());
        }
    }

    pub fn finished(&self) -> impl Iterator<Item = &Stretch> {
        self.requests.iter().chain(&self.spans)
    }

    /// The spans and the request that are still open, as far as `end`.
    pub fn unfinished(&self, end: u64) -> impl Iterator<Item = Stretch> {
        let request = self.unanswered.iter().filter(|request| request.start >= self.last_reply);
        let open = request
            .chain(self.open.iter().map(|(_, span)| span))
            .filter(move |span| span.start < end);
        open.map(move |span| Stretch {
            end,
            is_unfinished: true,
            was_paused: [span.was_paused[0], false],
            ..span.clone()
        })
    }

    /// Drops the finished spans, and says whether any is open.
    pub fn keep_open(&mut self) -> bool {
        (self.spans, self.requests) = (Vec::new(), Vec::new());
        !self.open.is_empty() || self.last_arrival > self.last_reply
    }
}

/// Of `spans`, which go by start with the longer first, those that nest or are apart. A request that
/// middleware has named again counts once.
pub fn nested<'a>(spans: Vec<&'a Stretch>, left_out: &mut LeftOut) -> Vec<&'a Stretch> {
    let mut around: Vec<&Stretch> = Vec::new();
    let fits = |span: &&'a Stretch| {
        around.truncate(around.partition_point(|outer| outer.end > span.start));
        match around.last() {
            Some(outer) if outer.end < span.end => left_out.crossing += 1,
            Some(outer) if outer.is_request && outer.name == span.name => {}
            _ => {
                around.push(span);
                return true;
            }
        }
        false
    };
    spans.into_iter().filter(fits).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TID: u32 = 7;

    fn begin(time: u64, depth: u32, name: &str) -> (u32, u64, Vec<u8>) {
        (kind::BEGIN, time, [&depth.to_ne_bytes(), name.as_bytes()].concat())
    }

    fn end(time: u64, depth: u32) -> (u32, u64, Vec<u8>) {
        (kind::END, time, depth.to_ne_bytes().into())
    }

    fn request(time: u64) -> (u32, u64, Vec<u8>) {
        (kind::REQUEST, time, vec![])
    }

    fn reply(time: u64, start: u64, reader: u32, name: &str) -> (u32, u64, Vec<u8>) {
        let payload = [&start.to_ne_bytes()[..], &reader.to_ne_bytes(), name.as_bytes()];
        (kind::REPLY, time, payload.concat())
    }

    fn play(records: &[(u32, u64, Vec<u8>)]) -> (String, LeftOut) {
        let (mut timeline, mut left_out) = (Timeline::default(), LeftOut::default());
        for &(kind, time, ref payload) in records {
            timeline.note(TID, &Record { kind, time, payload }, &mut left_out);
        }
        let mut spans: Vec<_> = timeline.finished().collect();
        spans.sort_by_key(|span| span.start);
        let shown = |span: &Stretch| format!("{} {}-{};", span.name, span.start, span.end);
        (nested(spans, &mut left_out).into_iter().map(shown).collect(), left_out)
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
        assert_eq!(play(&records).0, "a 1-5;b 3-4;");
    }

    #[test]
    fn requests_that_share_a_stretch_are_all_left_out() {
        let inside = [request(1), request(2), reply(3, 2, TID, "b"), reply(4, 1, TID, "a")];
        let crossing = [request(5), request(6), reply(7, 5, TID, "c"), reply(8, 6, TID, "d")];
        let alone = [request(9), reply(10, 9, TID, "e")];
        let left_out = LeftOut { interleaved: 4, ..LeftOut::default() };
        assert_eq!(play(&[&inside[..], &crossing, &alone].concat()), ("e 9-10;".into(), left_out));
    }

    #[test]
    fn a_request_that_was_handed_over_counts_if_its_thread_was_free() {
        let free = [request(1), reply(3, 2, TID + 1, "a")];
        let queued = [request(4), reply(6, 4, TID, "b"), reply(7, 5, TID + 1, "c")];
        let together = [reply(10, 8, TID + 1, "d"), reply(11, 9, TID + 1, "e")];
        let left_out = LeftOut { handed_over: 3, ..LeftOut::default() };
        let expected = ("a 2-3;b 4-6;".into(), left_out);
        assert_eq!(play(&[&free[..], &queued, &together].concat()), expected);
    }

    #[test]
    fn a_span_across_a_start_or_a_stop_is_cut_and_marked() {
        let paused = |(kind, time, payload)| (kind | kind::WHILE_PAUSED, time, payload);
        let mut pauses = Pauses::default();
        for (is_paused, time) in [(true, 1), (false, 10), (true, 20), (false, 30)] {
            pauses.note(is_paused, time);
            pauses.begin_profile(1);
        }
        let records = [
            paused(begin(2, 1, "unseen")),
            paused(end(3, 1)),
            paused(begin(5, 1, "early")),
            end(12, 1),
            begin(13, 1, "whole"),
            end(14, 1),
            request(15),
            paused(reply(25, 15, TID, "GET /")),
            begin(35, 1, "open"),
        ];
        let mut timeline = Timeline::default();
        for (kind, time, payload) in &records {
            timeline.note(
                TID,
                &Record { kind: *kind, time: *time, payload },
                &mut LeftOut::default(),
            );
        }
        let all = timeline.finished().cloned().chain(timeline.unfinished(40));
        let cut = all.filter_map(|span| span.cut_to(&pauses));
        let shown: Vec<_> =
            cut.map(|span| format!("{} {}-{}", span.name, span.start, span.end)).collect();
        assert_eq!(
            shown,
            ["GET / (cut) 15-20", "early (cut) 10-12", "whole 13-14", "open (cut) 35-40"]
        );
    }

    #[test]
    fn spans_nest_in_requests_and_do_not_repeat_them() {
        let records = [
            request(1),
            begin(2, 1, "GET /"),
            begin(3, 2, "query"),
            end(4, 2),
            end(5, 1),
            begin(6, 1, "late"),
            reply(7, 1, TID, "GET /"),
            end(8, 1),
        ];
        let left_out = LeftOut { crossing: 1, ..LeftOut::default() };
        assert_eq!(play(&records), ("GET / 1-7;query 3-4;".into(), left_out));
    }
}
