//! Pairs one thread's beginnings and ends, and keeps only spans that are that thread's own time.

use stackglass_ring::{Record, spans as kind};

#[derive(Debug, PartialEq)]
pub struct Finished {
    pub name: Box<str>,
    pub start: u64,
    pub end: u64,
    is_request: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LeftOut {
    pub interleaved: u64,
    pub handed_over: u64,
    pub pipelined: u64,
    pub not_http: u64,
    pub crossing: u64,
    pub divided: u64,
    pub overflows: u64,
}

#[derive(Default)]
pub struct Timeline {
    /// With their depths, outermost first.
    open: Vec<(u32, Finished)>,
    spans: Vec<Finished>,
    last_arrival: u64,
    last_reply: u64,
    /// The last reply was to a request that another thread read, and it is in `requests`.
    last_was_handed_over: bool,
    requests: Vec<Finished>,
}

impl Timeline {
    /// `None` for a malformed record, which is ignored.
    pub fn note(&mut self, tid: u32, record: &Record, left_out: &mut LeftOut) -> Option<()> {
        let finished = |name: &[u8], start: u64| Finished {
            name: String::from_utf8_lossy(&name[..name.len().min(kind::MAX_NAME)]).into(),
            start,
            end: record.time.max(start),
            is_request: record.kind == kind::REPLY,
        };
        match record.kind {
            kind::BEGIN | kind::END => {
                let (depth, name) = record.payload.split_first_chunk()?;
                let depth = u32::from_ne_bytes(*depth);
                // Any deeper ones have lost their ends.
                let kept = self.open.partition_point(|(open, _)| *open < depth);
                let same = self.open.drain(kept..).next().filter(|(open, _)| *open == depth);
                if record.kind == kind::BEGIN {
                    self.open.push((depth, finished(name, record.time)));
                } else if let Some((_, span)) = same {
                    self.spans.push(Finished { end: record.time.max(span.start), ..span });
                }
            }
            kind::REQUEST => self.last_arrival = record.time,
            kind::REPLY => {
                let (start, rest) = record.payload.split_first_chunk()?;
                let (reader, name) = rest.split_first_chunk()?;
                let request = finished(name, u64::from_ne_bytes(*start));
                self.reply(request, u32::from_ne_bytes(*reader) == tid, left_out);
            }
            kind::PIPELINED => left_out.pipelined += 1,
            kind::NOT_HTTP => left_out.not_http += 1,
            _ => left_out.overflows += 1,
        }
        Some(())
    }

    /// Keeps a request if this thread had no other from its arrival to its reply.
    fn reply(&mut self, request: Finished, read_here: bool, left_out: &mut LeftOut) {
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

    pub fn finished(&self) -> impl Iterator<Item = &Finished> {
        self.requests.iter().chain(&self.spans)
    }

    pub fn first_start(&self) -> Option<u64> {
        self.finished().next().map(|span| span.start)
    }

    /// Drops the finished spans, and says whether any is open.
    pub fn keep_open(&mut self) -> bool {
        (self.spans, self.requests) = (Vec::new(), Vec::new());
        !self.open.is_empty() || self.last_arrival > self.last_reply
    }
}

/// Of `spans`, which go by start with the longer first, those that nest or are apart. A request that
/// middleware has named again counts once.
pub fn nested<'a>(spans: Vec<&'a Finished>, left_out: &mut LeftOut) -> Vec<&'a Finished> {
    let mut around: Vec<&Finished> = Vec::new();
    let fits = |span: &&'a Finished| {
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
        let shown = |span: &Finished| format!("{} {}-{};", span.name, span.start, span.end);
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
