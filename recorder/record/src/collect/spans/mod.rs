//! Spans that the program names, and the requests and exchanges that `--requests` finds.

mod awaited;
mod event_loop;
mod exchanges;
mod requests;
mod rows;
mod timeline;
mod warnings;

use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use stackglass_ring::requests::{self as kind, MessageId, Switch};
use stackglass_ring::{Header, Plain, Record, settings, spans};

use super::pauses::Pauses;
use super::recording::Recording;
use super::stacks::Node;
use crate::event::ThreadKey;
use crate::{Options, now};
use event_loop::EventLoop;
use exchanges::Exchanges;
use requests::{Moment, Request};
use timeline::Timeline;
use warnings::LeftOut;

#[derive(Default)]
pub struct Spans {
    threads: FxHashMap<ThreadKey, Timeline>,
    requests: FxHashMap<MessageId, Request>,
    exchanges: Exchanges,
    loops: FxHashMap<ThreadKey, EventLoop>,
    left_out: LeftOut,
    /// When a record was last lost. What began earlier and seems open may have ended.
    last_loss: u64,
    /// Requests were asked for, and none has come.
    awaits_a_request: bool,
    skips_queries: bool,
    /// Some reply was written with a function that the agent watches.
    sees_replies: bool,
}

impl Spans {
    pub fn new(options: &Options, header: &Header) -> Self {
        if options.requests {
            let queries = if options.queries { settings::QUERIES } else { 0 };
            header.settings.fetch_or(settings::REQUESTS | queries, Relaxed);
        }
        let skips_queries = options.requests && !options.queries;
        Self { awaits_a_request: options.requests, skips_queries, ..Self::default() }
    }

    /// The stack of the statements that `thread` sends at `time`.
    pub fn note_caller(&mut self, thread: ThreadKey, time: u64, stack: Node) {
        self.exchanges.note_caller(thread, time, stack);
    }

    /// Takes a record of any kind. A malformed one is ignored.
    pub fn record(&mut self, thread: ThreadKey, record: &Record, pauses: &Pauses) -> Option<()> {
        let (mut payload, time) = (record.payload, record.time);
        let moment = Moment { thread, time, is_paused: record.kind & spans::WHILE_PAUSED != 0 };
        match record.kind & !spans::WHILE_PAUSED {
            spans::BEGIN | spans::END => {
                let timeline = self.threads.entry(thread).or_default();
                timeline.note(record);
                timeline.drop_latest_if_unrecorded(pauses);
            }
            spans::LOST => {
                self.left_out.overflows += 1;
                self.last_loss = self.last_loss.max(time);
            }
            kind::REQUEST => {
                let id = u64::take(&mut payload)?;
                self.awaits_a_request = false;
                self.requests.entry(id).or_default().arrival =
                    Some((moment, timeline::name(payload)));
                self.drop_if_unrecorded(id, pauses);
            }
            kind::REPLY => {
                let id = u64::take(&mut payload)?;
                // A parent may have closed the connection on which its child replies.
                let request = self.requests.entry(id).or_default();
                request.reply = request.reply.filter(|other| other.time > time).or(Some(moment));
                request.has_reply_bytes |= payload != kind::WITHOUT_BYTES;
                self.sees_replies |= request.has_reply_bytes;
                self.drop_if_unrecorded(id, pauses);
                self.loops.get_mut(&thread)?.resume(id, false, &mut self.exchanges);
            }
            kind::ABANDONED => {
                self.requests.remove(&u64::take(&mut payload)?);
                self.left_out.abandoned += 1;
            }
            kind::CLAIMED => self.requests.get_mut(&u64::take(&mut payload)?)?.is_claimed = true,
            kind::NOT_HTTP => self.left_out.not_http += 1,
            kind::EVENT_LOOP => _ = self.loops.entry(thread).or_default(),
            kind::SWITCH => {
                let switch = Switch::take(&mut payload)?;
                self.loops.entry(thread).or_default().switch(switch, time, &mut self.exchanges);
            }
            kind::TEXT..=kind::SQLITE_CONTINUED => {
                self.exchanges.note(thread, record);
                if record.kind == kind::SENT {
                    self.loops
                        .get_mut(&thread)?
                        .note_sent(u64::take(&mut payload)?, &mut self.exchanges);
                }
            }
            _ => {}
        }
        Some(())
    }

    /// A recording may stay paused for days.
    fn drop_if_unrecorded(&mut self, id: MessageId, pauses: &Pauses) {
        let ended_paused = |request: &&Request| request.reply.is_some_and(|it| it.is_paused);
        let stretch = self.requests.get(&id).filter(ended_paused).and_then(|it| it.stretch(|_| 0));
        if stretch.is_some_and(|stretch| stretch.is_unrecorded(pauses)) {
            self.requests.remove(&id);
        }
    }

    /// Drops what has been saved. What is still open goes on.
    pub fn forget(&mut self, recording: &Recording) {
        /// How long the first half of a request or an exchange may be read after its second.
        const MOST_DISORDER: u64 = 1_000_000_000;
        self.left_out = LeftOut::default();
        let is_alive =
            |thread: &ThreadKey| recording.threads.get(thread).is_some_and(|it| it.ended.is_none());
        let recent = now().saturating_sub(MOST_DISORDER);
        self.threads.retain(|thread, timeline| is_alive(thread) && timeline.keep_open());
        self.requests.retain(|_, request| match (&request.arrival, request.reply) {
            (Some((arrival, _)), None) => is_alive(&arrival.thread),
            (None, Some(reply)) => reply.time > recent && is_alive(&reply.thread),
            _ => false,
        });
        self.exchanges.forget(is_alive, recent);
        self.loops.retain(|thread, _| is_alive(thread));
        self.loops.values_mut().for_each(EventLoop::forget);
    }
}
