//! PostgreSQL's protocol, version 3: "Frontend/Backend Protocol" in its manual.

use super::storage::{Queue, Storage, fingerprint, hash, namespace};
use super::{Event, Prefix, Stop, Tell, TextId, announce, take, take_until, unknown_prepared};
use crate::sql::{Backslash, Dialect, Statement};

// The client's messages that have a reply, as they are kept in the queue.
const QUERY: u8 = b'Q';
const EXECUTE: u8 = b'E';
/// An `Execute` that asks for more rows of a statement that has been counted.
const MORE_ROWS: u8 = b'e';
const SYNC: u8 = b'S';
const FUNCTION_CALL: u8 = b'F';

const PARSE: u8 = b'P';
const BIND: u8 = b'B';
const DESCRIBE: u8 = b'D';
const CLIENT_MESSAGES: Kinds = Kinds::of(b"QESFPBCDHXdcfp");
const SERVER_MESSAGES: Kinds = Kinds::of(b"DCZT123EINSstnAKRVvGHWdc");
/// Those of the server's that [`Connection::received`] acts on.
const NOTABLE_REPLIES: Kinds = Kinds::of(b"SCIsZEGW");

/// What a portal holds in place of its text once it has been executed.
const RUNNING: TextId = TextId(0);

/// A set of message types.
#[derive(Clone, Copy)]
struct Kinds(u128);

impl Kinds {
    const fn of(kinds: &[u8]) -> Self {
        match kinds {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first | Self::of(rest).0),
        }
    }

    fn has(self, kind: u8) -> bool {
        kind.is_ascii() && self.0 >> kind & 1 == 1
    }
}

#[derive(PartialEq)]
enum Phase {
    /// The client's next message has no type byte.
    Startup,
    /// The server's next byte says whether it agrees to encryption.
    AskedToEncrypt,
    Messages,
}

/// One direction's present message.
#[derive(Default)]
struct Message {
    header: Prefix<8>,
    /// Its type, once the header is whole, and the bytes of its body that are still to come.
    kind: Option<u8>,
    left: usize,
}

impl Message {
    /// Takes the type and the body of a message that came in one piece, as nearly all do.
    #[inline(always)]
    fn take_whole<'a>(&self, bytes: &mut &'a [u8], kinds: Kinds) -> Option<(u8, &'a [u8])> {
        let (&[kind, a, b, c, d], rest) = bytes.split_first_chunk()?;
        let length = u32::from_be_bytes([a, b, c, d]).checked_sub(4)?;
        let (body, rest) = rest.split_at_checked(length as usize)?;
        let is_next = self.has_ended() && self.header.get().is_empty();
        (is_next && kinds.has(kind)).then(|| {
            *bytes = rest;
            (kind, body)
        })
    }

    /// Returns the type and the next piece of the body, or `None` if the header is not yet whole.
    #[cold]
    fn advance<'a>(
        &mut self,
        bytes: &mut &'a [u8],
        kinds: Kinds,
    ) -> Result<Option<(u8, &'a [u8])>, Stop> {
        if self.kind.is_none() {
            self.header.fill_to(5, bytes);
            let &[kind, a, b, c, d] = self.header.get() else { return Ok(None) };
            let length = u32::from_be_bytes([a, b, c, d]).checked_sub(4);
            self.left = length.filter(|_| kinds.has(kind)).ok_or(Stop::OutOfStep)? as usize;
            self.kind = Some(kind);
        }
        let piece = take(bytes, self.left);
        self.left -= piece.len();
        let kind = self.kind;
        if self.left == 0 {
            *self = Self::default();
        }
        Ok(kind.map(|kind| (kind, piece)))
    }

    fn has_ended(&self) -> bool {
        self.kind.is_none()
    }
}

pub(super) struct Connection {
    /// The namespaces of prepared statements and of portals.
    statements: u64,
    portals: u64,
    /// The texts of the statement and of the portal that have no name.
    unnamed: [Option<TextId>; 2],
    phase: Phase,
    sending: Message,
    /// How many of the strings at the start of that message have ended, and the hashes of the first two.
    strings: usize,
    names: [u64; 2],
    is_new_message: bool,
    statement: Statement,
    receiving: Message,
    /// The start of a `ParameterStatus`.
    status: Prefix<32>,
    backslash: Backslash,
    awaited: Queue,
    /// After an error in the extended protocol the server discards messages up to a `Sync`.
    is_discarding: bool,
}

impl Connection {
    pub(super) fn new(id: u64) -> Self {
        Self {
            statements: namespace(id, PARSE),
            portals: namespace(id, BIND),
            unnamed: [None; 2],
            phase: Phase::Startup,
            sending: Message::default(),
            strings: 0,
            names: [0; 2],
            is_new_message: true,
            statement: Statement::new(Dialect::Postgres, Backslash::Unknown),
            receiving: Message::default(),
            status: Prefix::default(),
            backslash: Backslash::Unknown,
            awaited: Queue::default(),
            is_discarding: false,
        }
    }

    pub(super) fn wrote(
        &mut self,
        mut bytes: &[u8],
        storage: &mut Storage,
        tell: Tell,
    ) -> Result<(), Stop> {
        while !bytes.is_empty() {
            if self.phase != Phase::Messages {
                self.start(&mut bytes)?;
            } else if let Some((kind, body)) = self.sending.take_whole(&mut bytes, CLIENT_MESSAGES)
            {
                self.wrote_whole(kind, body, storage, tell)?;
            } else {
                self.wrote_piece(&mut bytes, storage, tell)?;
            }
        }
        Ok(())
    }

    /// This code runs between two waits of the server, when none of it is in the processor's
    /// caches. So the usual messages take a short way.
    fn wrote_whole(
        &mut self,
        kind: u8,
        body: &[u8],
        storage: &mut Storage,
        tell: Tell,
    ) -> Result<(), Stop> {
        let seed = u32::from(kind) << 8 | self.backslash as u32;
        let key = matches!(kind, QUERY | PARSE).then(|| fingerprint(seed, body));
        match (kind, key.and_then(|key| storage.recent.get(key)), body) {
            _ if self.is_discarding => self.read_whole(kind, body, None, storage, tell)?,
            (QUERY, Some(text), _) => self.send(QUERY, text, storage, tell)?,
            (PARSE, Some(text), [0, ..]) => self.set_text(self.statements, text, storage),
            (BIND, _, [0, 0, ..]) => self.bind([self.portals, self.statements], storage, tell),
            (EXECUTE, _, [0, ..]) => self.execute(self.portals, storage, tell)?,
            (SYNC, ..) => self.awaited.push(SYNC, storage)?,
            (DESCRIBE, ..) => {}
            _ => self.read_whole(kind, body, key, storage, tell)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn read_whole(
        &mut self,
        kind: u8,
        body: &[u8],
        key: Option<u64>,
        storage: &mut Storage,
        tell: Tell,
    ) -> Result<(), Stop> {
        self.begin_message(kind);
        self.read_strings(kind, body, storage)?;
        if let Some((key, text)) = key.zip(self.sent(kind, storage, tell)?) {
            storage.recent.insert(key, text);
        }
        Ok(())
    }

    #[cold]
    fn wrote_piece(
        &mut self,
        bytes: &mut &[u8],
        storage: &mut Storage,
        tell: Tell,
    ) -> Result<(), Stop> {
        if let Some((kind, piece)) = self.sending.advance(bytes, CLIENT_MESSAGES)? {
            if core::mem::replace(&mut self.is_new_message, self.sending.has_ended()) {
                self.begin_message(kind);
            }
            self.read_strings(kind, piece, storage)?;
            if self.sending.has_ended() {
                self.sent(kind, storage, tell)?;
            }
        }
        Ok(())
    }

    #[cold]
    fn start(&mut self, bytes: &mut &[u8]) -> Result<(), Stop> {
        self.sending.header.fill_to(8, bytes);
        match *self.sending.header.get() {
            [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f | 0x30] if self.phase == Phase::Startup => {
                self.phase = Phase::AskedToEncrypt;
                self.sending = Message::default();
            }
            [0, 0, high, low, 0, 3, _, _] if self.phase == Phase::Startup => {
                let left = u16::from_be_bytes([high, low]).checked_sub(8).ok_or(Stop::OutOfStep)?;
                self.phase = Phase::Messages;
                // The rest is passed over, as a password is.
                self.sending =
                    Message { kind: Some(b'p'), left: left.into(), ..Message::default() };
            }
            [_, _, _, _, _, _, _, _] => return Err(Stop::OutOfStep),
            _ => {}
        }
        Ok(())
    }

    fn begin_message(&mut self, kind: u8) {
        self.strings = 0;
        self.names = [if kind == PARSE { self.statements } else { self.portals }, self.statements];
        if matches!(kind, QUERY | PARSE) {
            self.statement = Statement::new(Dialect::Postgres, self.backslash);
        }
    }

    /// Reads the names and the statement with which a message begins. Parameters come after them.
    fn read_strings(
        &mut self,
        kind: u8,
        mut piece: &[u8],
        storage: &mut Storage,
    ) -> Result<(), Stop> {
        while !piece.is_empty() && self.strings < string_count(kind) {
            let (part, has_ended) = take_until(&mut piece, 0);
            match (kind, self.strings) {
                (QUERY, _) | (PARSE, 1) => self.statement.push(part, &mut storage.text),
                (_, index) => self.names[index] = hash(self.names[index], part),
            }
            self.strings += usize::from(has_ended);
        }
        if kind == QUERY && !piece.is_empty() { Err(Stop::OutOfStep) } else { Ok(()) }
    }

    /// Returns the message's text, if the same bytes would always have that one.
    fn sent(
        &mut self,
        kind: u8,
        storage: &mut Storage,
        tell: Tell,
    ) -> Result<Option<TextId>, Stop> {
        if self.strings < string_count(kind) {
            return Err(Stop::OutOfStep);
        }
        self.is_discarding &= kind != SYNC;
        match kind {
            _ if self.is_discarding => {}
            PARSE => {
                let text = announce(self.statement.finish(&mut storage.text), tell);
                self.set_text(self.names[0], text, storage);
                return Ok(Some(text));
            }
            BIND => self.bind(self.names, storage, tell),
            EXECUTE => self.execute(self.names[0], storage, tell)?,
            QUERY => {
                let (text, is_plain) = self.simple_query(storage, tell);
                self.send(QUERY, text, storage, tell)?;
                return Ok(is_plain.then_some(text));
            }
            SYNC | FUNCTION_CALL => self.awaited.push(kind, storage)?,
            _ => {}
        }
        Ok(None)
    }

    fn bind(&mut self, [portal, statement]: [u64; 2], storage: &mut Storage, tell: Tell) {
        let text = self.text(statement, storage).unwrap_or_else(|| unknown_prepared(tell));
        self.set_text(portal, text, storage);
    }

    fn execute(&mut self, portal: u64, storage: &mut Storage, tell: Tell) -> Result<(), Stop> {
        match self.text(portal, storage) {
            None | Some(RUNNING) => self.awaited.push(MORE_ROWS, storage),
            Some(text) => {
                self.set_text(portal, RUNNING, storage);
                self.send(EXECUTE, text, storage, tell)
            }
        }
    }

    fn send(
        &mut self,
        kind: u8,
        text: TextId,
        storage: &mut Storage,
        tell: Tell,
    ) -> Result<(), Stop> {
        self.awaited.push(kind, storage)?;
        tell(Event::Sent(text));
        Ok(())
    }

    /// The hash of an empty name is its namespace.
    fn unnamed(&mut self, name: u64) -> Option<&mut Option<TextId>> {
        let index = [self.statements, self.portals].iter().position(|&it| it == name)?;
        Some(&mut self.unnamed[index])
    }

    fn text(&mut self, name: u64, storage: &mut Storage) -> Option<TextId> {
        self.unnamed(name).map_or_else(|| storage.prepared.get(name), |text| *text)
    }

    fn set_text(&mut self, name: u64, text: TextId, storage: &mut Storage) {
        match self.unnamed(name) {
            Some(unnamed) => *unnamed = Some(text),
            None => storage.prepared.insert(name, text),
        }
    }

    /// SQL's `EXECUTE name` counts under the text of its `PREPARE name AS`. Also says whether the
    /// query is neither of these.
    fn simple_query(&mut self, storage: &mut Storage, tell: Tell) -> (TextId, bool) {
        let text = self.statement.finish(&mut storage.text);
        let mut words = text.split(|byte| matches!(byte, b' ' | b'('));
        let verb = words.next().unwrap_or_default();
        let [executes, prepares] = [b"EXECUTE", b"PREPARE"].map(|it| verb.eq_ignore_ascii_case(it));
        if (executes || prepares)
            && !text.contains(&b';')
            && let Some(name) = words.next().map(|name| hash(self.statements, name))
        {
            if executes && let Some(prepared) = storage.prepared.get(name) {
                return (prepared, false);
            }
            if prepares
                && let Some(at) = text.windows(4).position(|it| it.eq_ignore_ascii_case(b" AS "))
            {
                storage.prepared.insert(name, announce(&text[at + 4..], tell));
            }
        }
        (announce(text, tell), !executes && !prepares)
    }

    pub(super) fn read(
        &mut self,
        mut bytes: &[u8],
        storage: &mut Storage,
        tell: Tell,
    ) -> Result<(), Stop> {
        while !bytes.is_empty() {
            if self.phase == Phase::AskedToEncrypt {
                match take(&mut bytes, 1) {
                    b"N" => self.phase = Phase::Startup,
                    b"S" | b"G" => return Err(Stop::Encrypted),
                    _ => return Err(Stop::OutOfStep),
                }
                continue;
            }
            let message = match self.receiving.take_whole(&mut bytes, SERVER_MESSAGES) {
                None => self.receiving.advance(&mut bytes, SERVER_MESSAGES)?,
                whole => whole,
            };
            if let Some((kind, piece)) = message.filter(|it| NOTABLE_REPLIES.has(it.0)) {
                if kind == b'S' {
                    self.status.extend(piece);
                }
                if self.receiving.has_ended() {
                    self.received(kind, storage, tell)?;
                }
            }
        }
        Ok(())
    }

    fn received(&mut self, kind: u8, storage: &mut Storage, tell: Tell) -> Result<(), Stop> {
        match (kind, self.awaited.front(storage)) {
            // ParameterStatus.
            (b'S', _) => {
                match self.status.get() {
                    b"standard_conforming_strings\0on\0" => self.backslash = Backslash::Ordinary,
                    b"standard_conforming_strings\0off\0" => self.backslash = Backslash::Escapes,
                    _ => {}
                }
                self.status.clear();
            }
            // CommandComplete, EmptyQueryResponse and PortalSuspended; then ReadyForQuery.
            (b'C' | b'I' | b's', Some(EXECUTE | MORE_ROWS))
            | (b'Z', Some(QUERY | SYNC | FUNCTION_CALL)) => {
                self.pop(Event::Answered, storage, tell)
            }
            (b'Z', Some(_)) => return Err(Stop::OutOfStep),
            // ErrorResponse.
            (b'E', None | Some(EXECUTE | MORE_ROWS)) => {
                self.pop(Event::Answered, storage, tell);
                while self.awaited.front(storage).is_some_and(|awaited| awaited != SYNC) {
                    self.pop(Event::Skipped, storage, tell);
                }
                self.is_discarding = self.awaited.front(storage).is_none();
            }
            // CopyInResponse: the server ignores the `Sync` that came after the `Execute`.
            (b'G', Some(EXECUTE)) => self.awaited.keep_only_front(storage),
            (b'W', _) => {
                self.pop(Event::Answered, storage, tell);
                return Err(Stop::Streaming);
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes the oldest message off the queue, with `event` if it was a statement.
    fn pop(&mut self, event: Event, storage: &mut Storage, tell: Tell) {
        if matches!(self.awaited.front(storage), Some(QUERY | EXECUTE)) {
            tell(event);
        }
        self.awaited.pop(storage);
    }
}

/// How many strings a message of the client's begins with.
fn string_count(kind: u8) -> usize {
    match kind {
        QUERY | EXECUTE => 1,
        PARSE | BIND => 2,
        _ => 0,
    }
}
