//! Which request an event loop worked for when, by what its runtime reports.
//!
//! A pool sends a statement that has waited for a connection while it handles another request's
//! reply. So an exchange is its sender's only until its own reply shows which request it resumes.

use std::ops::Range;

use stackglass_ring::requests::{MessageId, Switch, share_a_connection};

use super::exchanges::Exchanges;

pub struct OwnedTime {
    /// A request, an exchange, or 0.
    pub owner: MessageId,
    pub time: Range<u64>,
    /// What the thread's CPU clock counted, if the stretch has ended.
    pub cpu: Option<u64>,
}

#[derive(Default)]
pub struct EventLoop {
    past: Vec<OwnedTime>,
    /// The latest change of owner, and its time.
    present: Option<(Switch, u64)>,
    reply: Option<Reply>,
}

/// The exchange whose reply began the loop's present callback.
struct Reply {
    exchange: MessageId,
    sender: Option<MessageId>,
    /// It was sent by that request's own code, and not while another reply was handled.
    is_sender_likely: bool,
    /// The requests that have gone on since, each with whether it then used the same connection.
    resumed: Vec<(MessageId, bool)>,
}

impl Reply {
    /// A reply may resume several requests, as when it frees its connection for the next in line.
    fn owner(&self) -> Option<MessageId> {
        let doubt = |&&(request, took_connection): &&(MessageId, bool)| {
            let is_sender = Some(request) == self.sender;
            (!(is_sender && self.is_sender_likely), took_connection, !is_sender)
        };
        self.resumed.iter().min_by_key(doubt).map(|it| it.0).or(self.sender)
    }
}

impl EventLoop {
    pub fn owner(&self) -> MessageId {
        self.present.map_or(0, |(switch, _)| switch.owner)
    }

    pub fn switch(&mut self, next: Switch, time: u64, exchanges: &mut Exchanges) {
        if next.continues == 0 {
            self.reply = exchanges.sending(next.owner).map(|sending| Reply {
                exchange: next.owner,
                sender: sending.sender,
                is_sender_likely: sending.is_from_request,
                resumed: Vec::new(),
            });
        } else {
            self.resume(next.owner, false, exchanges);
        }
        if next.owner != self.owner()
            && let Some((last, since)) = self.present.replace((next, time))
        {
            let cpu = Some(next.cpu.saturating_sub(last.cpu));
            self.past.push(OwnedTime { owner: last.owner, time: since..time, cpu });
        }
    }

    /// The thread has begun this exchange.
    pub fn note_sent(&mut self, id: MessageId, exchanges: &mut Exchanges) {
        let is_from_request = !exchanges.all.contains_key(&self.owner());
        let request = exchanges.request_of(self.owner());
        if let Some(sending) = exchanges.sending(id) {
            (sending.request, sending.sender) = (request, request);
            sending.is_from_request = is_from_request;
        }
        if self.reply.as_ref().is_some_and(|reply| share_a_connection(reply.exchange, id)) {
            self.resume(self.owner(), true, exchanges);
        }
    }

    /// The present callback goes on with the work of `owner`.
    pub fn resume(
        &mut self,
        owner: MessageId,
        takes_connection: bool,
        exchanges: &mut Exchanges,
    ) -> Option<()> {
        /// One read may hold the replies to thousands of requests.
        const MOST_RESUMED: usize = 32;
        let reply = self.reply.as_mut().filter(|reply| reply.exchange != owner)?;
        let request = exchanges.request_of(owner)?;
        let has_room = reply.resumed.len() < MOST_RESUMED || Some(request) == reply.sender;
        match reply.resumed.iter_mut().find(|it| it.0 == request) {
            Some(known) => known.1 |= takes_connection,
            None => reply.resumed.extend(has_room.then_some((request, takes_connection))),
        }
        exchanges.sending(reply.exchange)?.request = reply.owner();
        Some(())
    }

    /// In order. The last goes on until `end`.
    pub fn times(&self, end: u64) -> impl Iterator<Item = OwnedTime> {
        let past = self.past.iter().map(|it| OwnedTime { time: it.time.clone(), ..*it });
        let present = self.present.map(|(switch, since)| OwnedTime {
            owner: switch.owner,
            time: since..end,
            cpu: None,
        });
        past.chain(present)
    }

    pub fn forget(&mut self) {
        self.past = Vec::new();
    }
}

#[cfg(test)]
mod tests {
    use stackglass_ring::requests::{SENT, Sent, Service};
    use stackglass_ring::{Plain, Record};

    use super::*;
    use crate::event::ThreadKey;

    const QUERY: MessageId = 100;
    /// An exchange of the request 1, whose reply is being handled.
    const EARLIER: MessageId = 99;

    /// Whose a query is that `sender` sent, once its reply has resumed these owners and a timer has
    /// run. One that is negative then sends on the same connection.
    fn owner_after(sender: MessageId, resumed: &[i64]) -> Option<MessageId> {
        let (mut exchanges, mut event_loop) = (Exchanges::default(), EventLoop::default());
        let mut work = |owner, continues, sent: Option<MessageId>| {
            event_loop.switch(Switch { owner, cpu: 0, continues }, 0, &mut exchanges);
            if let Some(id) = sent {
                let sent = Sent { id, text: 0, service: Service { protocol: 1, port: 0 } };
                exchanges
                    .note(ThreadKey(0), &Record { kind: SENT, time: 0, payload: sent.bytes() });
                event_loop.note_sent(id, &mut exchanges);
            }
        };
        work(1, 0, Some(EARLIER));
        work(sender, 0, Some(QUERY));
        work(QUERY, 0, None);
        resumed.iter().for_each(|&it| work(it.unsigned_abs(), 1, (it < 0).then_some(QUERY + 1)));
        work(8, 0, None);
        work(9, 1, None);
        exchanges.request_of(QUERY)
    }

    #[test]
    fn a_query_is_of_the_request_that_its_reply_resumes() {
        assert_eq!(owner_after(EARLIER, &[]), Some(1));
        assert_eq!(owner_after(EARLIER, &[QUERY as i64, 2, 3]), Some(2));
        assert_eq!(owner_after(EARLIER, &[2, 1, 3]), Some(1));
        assert_eq!(owner_after(EARLIER, &[-2]), Some(2));
    }

    #[test]
    fn the_next_user_of_a_pooled_connection_does_not_get_its_last_query() {
        assert_eq!(owner_after(EARLIER, &[-1, 2]), Some(2));
        assert_eq!(owner_after(1, &[-1, 2]), Some(1));
    }
}
