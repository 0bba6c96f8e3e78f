//! Reports the exchanges on a connection that the program has opened.
//!
//! A statement is an exchange, up to the end of its reply. So is any other write, up to the next
//! read. That is all that can be told of a handshake, or of a protocol that cannot be read.

use stackglass_protocols::database::{Connection, Event, Stop, Storage, System};
use stackglass_ring::Plain;
use stackglass_ring::requests::{
    ANSWERED, MessageId, SENT, Sent, Service, UNANSWERED, UNREADABLE, Unreadable, cause,
    message_id, protocol,
};

use super::connections::Transfer;
use super::{report, report_value, statements};
use crate::{session, sys};

pub(super) struct Opened {
    database: Connection,
    exchanges: Exchanges,
}

struct Exchanges {
    number: u32,
    service: Service,
    /// How many have begun and ended, and how many had begun when the recorder was last told of one.
    begun: u32,
    ended: u32,
    reported: u32,
    /// The only open exchange is no statement.
    awaits_any_read: bool,
    /// The oldest that was open at the latest read.
    being_read: Option<MessageId>,
}

impl Opened {
    pub(super) fn new(number: u32, port: u16) -> Self {
        let exchanges = Exchanges {
            number,
            service: Service { protocol: protocol::OTHER, port: port.into() },
            begun: 0,
            ended: 0,
            reported: 0,
            awaits_any_read: false,
            being_read: None,
        };
        Self { database: Connection::new(number.into()), exchanges }
    }

    pub(super) fn being_read(&self) -> Option<MessageId> {
        self.exchanges.being_read
    }

    pub(super) fn abandon(&mut self) {
        self.exchanges.end_all(UNANSWERED);
    }

    /// Returns whether to go on following the connection. Asking whether its descriptor `is_reused`
    /// takes a system call, so that is done only after a write that held no statement.
    pub(super) fn note(
        &mut self,
        transfer: Transfer,
        storage: &mut Storage,
        is_reused: impl FnOnce() -> bool,
    ) -> bool {
        let Self { database, exchanges } = self;
        let may_be_file = matches!(&transfer, Transfer::Wrote(_, write) if !write.needs_socket);
        let (was_idle, mut has_lost_text) = (exchanges.oldest_open().is_none(), false);
        let (began, mut has_caller, mut stop) = match &transfer {
            Transfer::Wrote(_, write) => (Some(write.began), false, None),
            _ => (None, false, None),
        };
        if matches!(transfer, Transfer::Read(_)) {
            exchanges.being_read = exchanges.oldest_open().or(exchanges.being_read);
            if exchanges.awaits_any_read {
                exchanges.end_all(ANSWERED);
            }
        }
        let tell = &mut |event: Event| match event {
            Event::Identified(system) => {
                exchanges.service.protocol = match system {
                    System::Postgres => protocol::POSTGRES,
                    System::Mysql => protocol::MYSQL,
                    System::Redis => protocol::REDIS,
                };
            }
            Event::Text(id, text) => has_lost_text |= !statements::announce(id, text),
            Event::Sent(text) => {
                let time = began.unwrap_or_else(sys::now);
                if exchanges.awaits_any_read {
                    exchanges.end_all(UNANSWERED);
                }
                has_caller = has_caller || statements::report_caller(text, time);
                exchanges.begin(text.0, time);
            }
            Event::Answered => exchanges.end(ANSWERED),
            Event::Skipped => exchanges.end(UNANSWERED),
            Event::Stopped(why) => stop = Some(why),
        };
        match transfer {
            Transfer::Read(bytes) => bytes.for_each(|piece| database.read(piece, storage, tell)),
            Transfer::Wrote(bytes, _) => {
                bytes.for_each(|piece| database.wrote(piece, storage, tell))
            }
            Transfer::Sent(_) => database.missed_bytes(tell),
            Transfer::ShutDown => {}
            Transfer::Closed => {
                // A client that gives up on a statement has waited for it until now.
                exchanges.end_all(if exchanges.awaits_any_read { UNANSWERED } else { ANSWERED });
                return false;
            }
        }
        if has_lost_text {
            storage.forget_texts();
        }
        if may_be_file && was_idle && exchanges.oldest_open().is_none() && is_reused() {
            return false;
        }
        if let Some(why) = stop {
            exchanges.end_all(UNANSWERED);
            let cause = match why {
                Stop::OtherProtocol => cause::OTHER_PROTOCOL,
                Stop::Encrypted => cause::ENCRYPTED,
                Stop::Compressed => cause::COMPRESSED,
                Stop::OutOfStep => cause::OUT_OF_STEP,
                Stop::Streaming => return false,
            };
            report(
                UNREADABLE,
                sys::now(),
                &[Unreadable { service: exchanges.service, cause }.bytes()],
            );
        }
        if let Some(time) = began.filter(|_| exchanges.oldest_open().is_none()) {
            exchanges.begin(0, time);
            exchanges.awaits_any_read = true;
        }
        true
    }
}

impl Exchanges {
    fn oldest_open(&self) -> Option<MessageId> {
        (self.ended != self.begun).then(|| message_id(self.number, self.ended))
    }

    fn begin(&mut self, text: u64, time: u64) {
        let sent = Sent { id: message_id(self.number, self.begun), text, service: self.service };
        self.begun = self.begun.wrapping_add(1);
        if session::is_recording() && report_value(SENT, time, sent) {
            self.reported = self.begun;
        }
    }

    fn end(&mut self, kind: u32) {
        let Some(id) = self.oldest_open() else { return };
        if self.reported.wrapping_sub(self.ended) as i32 > 0 {
            report_value(kind, sys::now(), id);
        }
        self.ended = self.ended.wrapping_add(1);
    }

    fn end_all(&mut self, kind: u32) {
        while self.oldest_open().is_some() {
            self.end(kind);
        }
        self.awaits_any_read = false;
    }
}
