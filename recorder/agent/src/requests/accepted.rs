//! Reports the requests on a connection that the program has accepted.

use stackglass_protocols::http::{Connection, Event};
use stackglass_ring::Plain;
use stackglass_ring::requests::{
    ABANDONED, CLAIMED, MessageId, NOT_HTTP, REPLY, REQUEST, WITHOUT_BYTES, message_id,
};

use super::connections::Transfer;
use super::report;
use crate::spans::as_of_now;
use crate::sys;

#[derive(Default)]
pub(super) struct Accepted {
    http: Connection,
    number: u32,
    is_surely_client: bool,
    first_byte: u64,
    /// How many requests have been read, answered, and taken up by the runtime.
    read: u32,
    answered: u32,
    claimed: u32,
}

impl Accepted {
    pub(super) fn new(number: u32, is_surely_client: bool) -> Self {
        Self { number, is_surely_client, ..Self::default() }
    }

    pub(super) fn is_between_requests(&self) -> bool {
        self.http.is_between_requests()
    }

    /// Returns whether to go on following the connection.
    pub(super) fn note(&mut self, transfer: Transfer) -> bool {
        let Self { http, number, is_surely_client, first_byte, read, answered, .. } = self;
        let next =
            |count: &mut u32| message_id(*number, core::mem::replace(count, count.wrapping_add(1)));
        let mut tell = |event: Event| match event {
            Event::FirstByte => *first_byte = sys::now(),
            Event::Request(name) => {
                report(as_of_now(REQUEST), *first_byte, &[next(read).bytes(), name]);
            }
            Event::Reply => _ = report(as_of_now(REPLY), sys::now(), &[next(answered).bytes()]),
            Event::NoReply => {
                report(as_of_now(REPLY), sys::now(), &[next(answered).bytes(), WITHOUT_BYTES]);
            }
            Event::NotHttp => _ = *is_surely_client && report(NOT_HTTP, sys::now(), &[]),
        };
        match transfer {
            Transfer::Read(bytes) => bytes.for_each(|piece| http.read(piece, &mut tell)),
            Transfer::Wrote(bytes, _) => bytes.for_each(|piece| http.wrote(piece, &mut tell)),
            Transfer::Sent(count) => http.sent(count, tell),
            Transfer::ShutDown | Transfer::Closed => http.closed(tell),
        }
        !http.is_over()
    }

    pub(super) fn abandon(&self) {
        for ordinal in self.answered..self.read {
            report(ABANDONED, sys::now(), &[message_id(self.number, ordinal).bytes()]);
        }
    }

    /// The runtime begins to handle the next request.
    pub(super) fn claim(&mut self) -> Option<MessageId> {
        // It answers some requests by itself, such as one with an expectation that it cannot meet.
        let ordinal = Some(self.claimed.max(self.answered)).filter(|&it| it < self.read)?;
        self.claimed = ordinal + 1;
        let id = message_id(self.number, ordinal);
        report(CLAIMED, sys::now(), &[id.bytes()]).then_some(id)
    }

    pub(super) fn latest_claimed(&self) -> Option<MessageId> {
        Some(message_id(self.number, self.claimed.checked_sub(1)?))
    }
}
