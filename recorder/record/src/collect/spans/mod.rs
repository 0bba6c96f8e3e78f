//! Spans that the program names, and those that `--requests` finds.

mod timeline;

use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use stackglass_analysis::model::Span;
use stackglass_analysis::words;
use stackglass_ring::{Header, Record, settings, spans as kind};

use super::pauses::Pauses;
use super::recording::Recording;
use crate::assemble::ProfileAssembler;
use crate::event::{ThreadKey, ThreadRef};
use timeline::{Answered, LeftOut, Stretch, Timeline};

#[derive(Default)]
pub struct Spans {
    threads: FxHashMap<ThreadKey, Timeline>,
    left_out: LeftOut,
    /// Requests were asked for, and none has come.
    awaits_a_request: bool,
}

impl Spans {
    pub fn new(requests: bool, header: &Header) -> Self {
        if requests {
            header.settings.fetch_or(settings::REQUESTS, Relaxed);
        }
        Self { awaits_a_request: requests, ..Self::default() }
    }

    pub fn record(&mut self, from: ThreadRef, record: &Record, pauses: &Pauses) {
        let base = record.kind & !kind::WHILE_PAUSED;
        if !(kind::BEGIN..=kind::LOST).contains(&base) {
            return;
        }
        self.awaits_a_request &= base != kind::REQUEST;
        let timeline = self.threads.entry(from.key).or_default();
        let answered = timeline.note(from.tid, record, &mut self.left_out);
        // A recording may stay paused for days.
        timeline.drop_latest_if(|span| span.recorded_part(pauses).is_none());
        if let Some(Answered { start, reader }) = answered.filter(|it| it.reader != from.tid) {
            let readers = self.threads.values_mut().filter(|timeline| timeline.tid == reader);
            readers.for_each(|timeline| timeline.forget_request(start));
        }
    }

    /// Spans that are still open are cut at `end`, or where their thread ended.
    pub fn add_to(&self, assembler: &mut ProfileAssembler, recording: &Recording, end: u64) {
        let mut left_out = self.left_out;
        let mut threads: Vec<_> = self.threads.iter().collect();
        threads.sort_by_key(|&(thread, _)| thread);
        for (&thread, timeline) in threads {
            let end = recording.threads[&thread].ended.unwrap_or(end);
            let all = timeline.finished().cloned().chain(timeline.unfinished(end));
            let mut spans: Vec<Stretch> =
                all.filter_map(|span| span.cut_to(&recording.pauses)).collect();
            spans.sort_by_key(|span| (span.start, Reverse(span.end)));
            for span in timeline::nested(spans.iter().collect(), &mut left_out) {
                let (start, duration) = (assembler.time(span.start), span.end - span.start);
                let (thread, name) =
                    (assembler.thread(thread), assembler.builder.string(&span.name));
                assembler.builder.spans.push(Span { name, thread, start, duration });
            }
        }
        warn(assembler, left_out);
        if self.awaits_a_request {
            assembler.builder.warn(
                "No plain HTTP/1 request was seen.",
                "The server must accept, read and write through libc, with no TLS. \
                 Otherwise name its requests with the SDK.",
            );
        }
    }

    /// Drops what has been saved. Spans that are still open go on.
    pub fn forget(&mut self, recording: &Recording) {
        self.left_out = LeftOut::default();
        let is_alive =
            |thread: &ThreadKey| recording.threads.get(thread).is_some_and(|it| it.ended.is_none());
        self.threads.retain(|thread, timeline| is_alive(thread) && timeline.keep_open());
    }
}

fn warn(assembler: &mut ProfileAssembler, left_out: LeftOut) {
    const USE_THE_SDK: &str = "Name the work of each request with the SDK's spans.";
    let reasons = [
        (
            left_out.interleaved,
            "Requests left out because they interleaved on one thread",
            "Send one request at a time, or name the work of each with the SDK's spans.",
        ),
        (
            left_out.handed_over,
            "Requests left out because they were handed to a thread that had another",
            USE_THE_SDK,
        ),
        (
            left_out.pipelined,
            "Connections left out because their requests were pipelined",
            USE_THE_SDK,
        ),
        (
            left_out.not_http,
            "Connections left out because they were not plain HTTP/1",
            "Record the server behind TLS and HTTP/2, or use the SDK's spans.",
        ),
        (
            left_out.crossing,
            "Spans left out because they crossed the end of a request or span",
            "End each span inside the request in which it began.",
        ),
        (
            left_out.overflows,
            "Times that spans came faster than they could be recorded, and some were lost",
            "Put spans around larger pieces of work.",
        ),
    ];
    for (count, text, remedy) in reasons.into_iter().filter(|reason| reason.0 > 0) {
        assembler.builder.warn(format!("{text}: {}.", words::count(count as f64)), remedy);
    }
}
