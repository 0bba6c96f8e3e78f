//! Adds spans, requests, their turns and exchanges to a profile.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use stackglass_analysis::model::{Exchange, Mode, Peer, Span, Turn, Work};
use stackglass_ring::requests::MessageId;

use super::awaited::Owed;
use super::timeline::{self, Stretch};
use super::warnings::{Findings, warn};
use super::{Spans, requests};
use crate::assemble::ProfileAssembler;
use crate::collect::recording::Recording;
use crate::event::ThreadKey;

const NO_REPLY_MARK: &str = " (no reply)";

struct RowWriter<'w, 'a> {
    spans: &'w Spans,
    assembler: &'w mut ProfileAssembler<'a>,
    recording: &'w Recording,
    end: u64,
    /// The thread and the time of each request whose runtime gives its turns.
    claimed: FxHashMap<MessageId, (ThreadKey, Range<u64>)>,
    findings: Findings,
}

impl Spans {
    /// What is still open lasts until `end`, or until its thread ended.
    pub fn add_to(&self, assembler: &mut ProfileAssembler, recording: &Recording, end: u64) {
        let findings = Findings { left_out: self.left_out, ..Findings::default() };
        let claimed = FxHashMap::default();
        let mut writer = RowWriter { spans: self, assembler, recording, end, claimed, findings };
        writer.add_spans();
        writer.add_turns();
        writer.add_exchanges();
        let findings = writer.findings;
        warn(&mut assembler.builder, self, findings);
    }
}

impl RowWriter<'_, '_> {
    fn ended(&self, thread: ThreadKey) -> Option<u64> {
        self.recording.threads[&thread].ended
    }

    fn end_of(&self, thread: ThreadKey) -> u64 {
        self.ended(thread).unwrap_or(self.end)
    }

    fn recorded(&self, thread: ThreadKey, stretch: Stretch) -> Option<Stretch> {
        stretch.cut_to(&self.recording.pauses, self.ended(thread).is_some())
    }

    fn add_spans(&mut self) {
        // Each thread's stretches that must nest. Of a request that waited, that is its one turn.
        let mut whole = BTreeMap::<ThreadKey, Vec<(Stretch, Work)>>::new();
        for (&thread, timeline) in &self.spans.threads {
            let all = timeline.all(self.end_of(thread)).filter_map(|it| self.recorded(thread, it));
            whole.entry(thread).or_default().extend(all.map(|it| (it, Work::Whole)));
        }
        let is_loop = |thread| self.spans.loops.contains_key(&thread);
        let mut starts = FxHashSet::default();
        for request in requests::place(&self.spans.requests, is_loop, |it| self.end_of(it)) {
            if request.stretch.is_unfinished && request.stretch.start < self.spans.last_loss {
                self.findings.left_out.abandoned += 1;
                continue;
            }
            // Java's virtual threads run on these, and move between them at any wait.
            let is_carrier =
                self.recording.threads[&request.thread].name.starts_with("ForkJoinPool-");
            let (thread, work) =
                (request.thread, if is_carrier { Work::Unknown } else { request.work });
            self.findings.has_carriers |= is_carrier;
            let mut stretch = request.stretch;
            let has_reply = self.spans.requests[&request.id].has_reply_bytes;
            if self.spans.sees_replies && !has_reply && !stretch.is_unfinished {
                stretch.name = format!("{}{NO_REPLY_MARK}", stretch.name).into();
            }
            let Some(mut stretch) = self.recorded(thread, stretch) else { continue };
            // Its thread and start identify a request, and several may be cut at one moment.
            while !starts.insert((thread, stretch.start)) {
                stretch.start += 1;
                stretch.end = stretch.end.max(stretch.start);
            }
            self.findings.has_unclaimed_on_loop |=
                request.taken_up.is_some() && is_loop(thread) && !stretch.is_unfinished;
            if work != Work::Whole {
                self.add_span(thread, &stretch, work);
            }
            match (work, request.taken_up) {
                (Work::Unknown, _) => {}
                (_, None) => {
                    _ = self.claimed.insert(request.id, (thread, stretch.start..stretch.end))
                }
                (_, Some(taken_up)) => {
                    let start = taken_up.clamp(stretch.start, stretch.end);
                    if work == Work::Turns {
                        self.add_turn(thread, stretch.start, start..stretch.end, None);
                    }
                    whole.entry(thread).or_default().push((Stretch { start, ..stretch }, work));
                }
            }
        }
        for (thread, mut stretches) in whole {
            stretches.sort_by_key(|(it, _)| (it.start, Reverse(it.end)));
            let mut nesting = timeline::Nesting::default();
            for (stretch, work) in &stretches {
                if nesting.admits(stretch, &mut self.findings.left_out) && *work == Work::Whole {
                    self.add_span(thread, stretch, *work);
                }
            }
        }
    }

    fn add_span(&mut self, thread: ThreadKey, stretch: &Stretch, work: Work) {
        let (start, duration) = (self.assembler.time(stretch.start), stretch.end - stretch.start);
        let (thread, name) =
            (self.assembler.thread(thread), self.assembler.builder.string(&stretch.name));
        self.assembler.builder.spans.push(Span { name, thread, start, duration, work });
    }

    fn add_turn(
        &mut self,
        thread: ThreadKey,
        request_start: u64,
        time: Range<u64>,
        cpu: Option<u64>,
    ) {
        let turn = Turn {
            thread: self.assembler.thread(thread),
            start: self.assembler.time(time.start),
            duration: time.end - time.start,
            since_request: time.start - request_start,
            cpu,
        };
        self.assembler.builder.turns.push(turn);
    }

    fn add_turns(&mut self) {
        let loops: BTreeMap<_, _> = self.spans.loops.iter().collect();
        for (&thread, event_loop) in loops {
            for owned in event_loop.times(self.end_of(thread)) {
                let request = self.spans.exchanges.request_of(owned.owner);
                let request =
                    request.and_then(|id| self.claimed.get(&id)).filter(|it| it.0 == thread);
                let Some((_, request)) = request.cloned() else {
                    let is_recorded = self.recording.pauses.overlapping(&owned.time).is_empty();
                    self.findings.untied_cpu += owned.cpu.filter(|_| is_recorded).unwrap_or(0);
                    continue;
                };
                self.findings.tied_cpu += owned.cpu.unwrap_or(0);
                let inside = owned.time.start.max(request.start)..owned.time.end.min(request.end);
                if !inside.is_empty() {
                    let length = |time: &Range<u64>| (time.end - time.start) as f64;
                    let part = length(&inside) / length(&owned.time);
                    let cpu = owned.cpu.map(|cpu| (cpu as f64 * part) as u64);
                    self.add_turn(thread, request.start, inside, cpu);
                }
            }
        }
    }

    fn add_exchanges(&mut self) {
        let exchanges = &self.spans.exchanges;
        let sent = exchanges.all.values().filter_map(|it| Some((it.sending.as_ref()?, it.end)));
        let mut sent: Vec<_> = sent.collect();
        sent.sort_by_key(|&(sending, end)| (sending.time, end));
        let (mut owed, mut texts) = (Owed::default(), FxHashMap::default());
        for (sending, end) in sent {
            // One that goes on is for a later profile. Other writes than statements may have no reply.
            let may_be_open = sending.text != 0 && sending.time > self.spans.last_loss;
            let end = end.or(self.ended(sending.thread).filter(|_| may_be_open));
            let whole =
                end.map(|end| sending.time..end.clamp(sending.time, self.end.max(sending.time)));
            let Some(time) = whole.and_then(|it| self.recording.pauses.recorded_part(it)) else {
                continue;
            };
            let builder = &mut self.assembler.builder;
            let text = *texts.entry(sending.text).or_insert_with(|| {
                exchanges.texts.get(&sending.text).map(|text| match &**text {
                    "" => builder.string("(empty)"),
                    text => builder.string(text),
                })
            });
            self.findings.lost_texts += u64::from(sending.text != 0 && text.is_none());
            let request = sending.request.and_then(|id| self.claimed.get(&id));
            let request = request.filter(|it| it.0 == sending.thread && time.start <= it.1.end);
            // A pool may have sent it from inside another request's code.
            let stack = sending.stack.filter(|_| sending.request == sending.sender);
            let exchange = Exchange {
                peer: sending.peer.peer,
                text,
                thread: self.assembler.thread(sending.thread),
                stack: stack.map(|node| self.assembler.stack_at(node, sending.time)),
                start: self.assembler.time(time.start),
                duration: time.end - time.start,
                since_request: request.and_then(|it| time.start.checked_sub(it.1.start)),
            };
            if exchange.peer != Peer::Sqlite {
                owed.add(
                    exchange.thread,
                    exchange.start..exchange.start + exchange.duration,
                    sending.peer,
                );
            }
            self.assembler.builder.exchanges.push(exchange);
        }
        if self.assembler.builder.meta.mode == Some(Mode::Wall) {
            owed.name_waits(&mut self.assembler.builder, &exchanges.ports);
        }
    }
}
