//! The client/server protocol of MySQL 4.1 and later, and of MariaDB.

use super::storage::{Queue, Storage, hash, namespace};
use super::{Event, Prefix, Stop, Tell, TextId, announce, take, take_until, unknown_prepared};
use crate::sql::{Backslash, Dialect, Statement};

mod command {
    pub const QUIT: u8 = 0x01;
    pub const QUERY: u8 = 0x03;
    pub const FIELD_LIST: u8 = 0x04;
    pub const PROCESS_INFO: u8 = 0x0a;
    pub const CHANGE_USER: u8 = 0x11;
    pub const BINLOG_DUMP: u8 = 0x12;
    pub const PREPARE: u8 = 0x16;
    pub const EXECUTE: u8 = 0x17;
    pub const SEND_LONG_DATA: u8 = 0x18;
    pub const CLOSE: u8 = 0x19;
    pub const FETCH: u8 = 0x1c;
    pub const BINLOG_DUMP_GTID: u8 = 0x1e;
    pub const BULK_EXECUTE: u8 = 0xfa;
}

mod capability {
    pub const COMPRESS: u32 = 1 << 5;
    pub const PROTOCOL_41: u32 = 1 << 9;
    pub const SSL: u32 = 1 << 11;
    pub const DEPRECATE_EOF: u32 = 1 << 24;
    pub const ZSTD: u32 = 1 << 26;
    pub const QUERY_ATTRIBUTES: u32 = 1 << 27;
}

mod status {
    pub const MORE_RESULTS: u16 = 0x08;
    pub const CURSOR_EXISTS: u16 = 0x40;
    pub const NO_BACKSLASH_ESCAPES: u16 = 0x200;
}

const OK: u8 = 0x00;
const LOCAL_FILE: u8 = 0xfb;
const EOF: u8 = 0xfe;
const ERROR: u8 = 0xff;
/// A packet of this length is continued by the next.
const LONGEST_PACKET: usize = 0xff_ffff;

/// One direction's present payload, which may take several packets.
#[derive(Default)]
struct Payload<const N: usize> {
    header: Prefix<4>,
    /// The bytes of the present packet that are still to come, once its header is whole.
    left: Option<usize>,
    is_continued: bool,
    has_ended: bool,
    /// The sequence number of its first packet.
    sequence: u8,
    length: usize,
    start: Prefix<N>,
}

impl<const N: usize> Payload<N> {
    /// Returns the next piece, with its offset in the payload.
    fn advance<'a>(&mut self, bytes: &mut &'a [u8]) -> Option<(usize, &'a [u8])> {
        if core::mem::take(&mut self.has_ended) {
            self.length = 0;
            self.start.clear();
        }
        if self.left.is_none() {
            self.header.fill_to(4, bytes);
            let &[a, b, c, sequence] = self.header.get() else { return None };
            let length = u32::from_le_bytes([a, b, c, 0]) as usize;
            if !self.is_continued {
                self.sequence = sequence;
            }
            self.is_continued = length == LONGEST_PACKET;
            self.left = Some(length);
            self.header.clear();
        }
        let (offset, piece) = (self.length, take(bytes, self.left?));
        self.left = Some(self.left? - piece.len()).filter(|&left| left > 0);
        self.has_ended = self.left.is_none() && !self.is_continued;
        self.length = self.length.saturating_add(piece.len());
        self.start.extend(piece);
        Some((offset, piece))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Greeting,
    Handshake,
    Authentication,
    Commands,
    /// The client sends a file, up to an empty packet.
    Upload,
}

/// What the server's next packet is part of.
#[derive(Clone, Copy)]
enum Reply {
    Start,
    Columns,
    Rows,
    /// So many more packets describe a statement that has been prepared.
    Definitions(usize),
}

pub(super) struct Connection {
    statements: u64,
    phase: Phase,
    capabilities: u32,
    backslash: Backslash,
    sending: Payload<8>,
    statement: Statement,
    receiving: Payload<128>,
    reply: Reply,
    awaited: Queue,
    /// How many statements have been sent to be prepared, and how many of those have had a reply.
    /// Until its reply gives it an id, a statement's text is kept under its number.
    unanswered_prepares: core::ops::Range<u64>,
}

impl Connection {
    pub(super) fn new(id: u64) -> Self {
        Self {
            statements: namespace(id, command::PREPARE),
            phase: Phase::Greeting,
            capabilities: 0,
            backslash: Backslash::Unknown,
            sending: Payload::default(),
            statement: Statement::new(Dialect::Mysql, Backslash::Unknown),
            receiving: Payload::default(),
            reply: Reply::Start,
            awaited: Queue::default(),
            unanswered_prepares: 0..0,
        }
    }

    fn has(&self, capability: u32) -> bool {
        self.capabilities & capability != 0
    }

    #[inline(never)]
    pub(super) fn wrote(
        &mut self,
        mut bytes: &[u8],
        storage: &mut Storage,
        tell: Tell,
    ) -> Result<(), Stop> {
        while let Some((offset, mut piece)) = self.sending.advance(&mut bytes) {
            if self.phase == Phase::Commands {
                if offset == 0 {
                    self.statement = Statement::new(Dialect::Mysql, self.backslash);
                }
                if let Some(text_start) = self.text_start() {
                    take(&mut piece, text_start.saturating_sub(offset));
                    self.statement.push(piece, &mut storage.text);
                }
            }
            if self.sending.has_ended {
                self.sent(storage, tell)?;
            }
            if bytes.is_empty() {
                break;
            }
        }
        Ok(())
    }

    /// Where the statement begins in the present command, if it has one that can be found. Query
    /// attributes are values that come before it.
    fn text_start(&self) -> Option<usize> {
        match (self.sending.start.get(), self.has(capability::QUERY_ATTRIBUTES)) {
            ([command::PREPARE, ..], _) | ([command::QUERY, ..], false) => Some(1),
            ([command::QUERY, 0, 1, ..], true) => Some(3),
            _ => None,
        }
    }

    fn sent(&mut self, storage: &mut Storage, tell: Tell) -> Result<(), Stop> {
        match (self.phase, self.sending.start.get()) {
            (Phase::Handshake, &[a, b, c, d, ..]) => {
                self.capabilities &= u32::from_le_bytes([a, b, c, d]);
                self.phase = Phase::Authentication;
                if self.has(capability::SSL) {
                    return Err(Stop::Encrypted);
                } else if self.has(capability::COMPRESS | capability::ZSTD) {
                    return Err(Stop::Compressed);
                } else if !self.has(capability::PROTOCOL_41) {
                    return Err(Stop::OutOfStep);
                }
            }
            (Phase::Upload, []) => self.phase = Phase::Commands,
            (Phase::Authentication | Phase::Upload, _) => {}
            (Phase::Commands, &[command, ..]) if self.sending.sequence == 0 => {
                self.sent_command(command, storage, tell)?;
            }
            _ => return Err(Stop::OutOfStep),
        }
        Ok(())
    }

    fn sent_command(&mut self, command: u8, storage: &mut Storage, tell: Tell) -> Result<(), Stop> {
        /// In MariaDB this id means the statement that was prepared last.
        const LATEST: [u8; 4] = [0xff; 4];
        let text = match command {
            command::QUIT | command::CLOSE | command::SEND_LONG_DATA => return Ok(()),
            command::BINLOG_DUMP | command::BINLOG_DUMP_GTID => return Err(Stop::Streaming),
            command::CHANGE_USER => {
                self.phase = Phase::Authentication;
                return Ok(());
            }
            command::QUERY => Some(self.text(storage, tell)),
            command::PREPARE => {
                let text = self.text(storage, tell);
                for name in [&self.unanswered_prepares.end.to_le_bytes()[..], &LATEST] {
                    storage.prepared.insert(hash(self.statements, name), text);
                }
                self.unanswered_prepares.end += 1;
                None
            }
            command::EXECUTE | command::BULK_EXECUTE => {
                let id = self.sending.start.get().get(1..5).ok_or(Stop::OutOfStep)?;
                let text = storage.prepared.get(hash(self.statements, id));
                Some(text.unwrap_or_else(|| unknown_prepared(tell)))
            }
            _ => None,
        };
        self.awaited.push(command, storage)?;
        if let Some(text) = text {
            tell(Event::Sent(text));
        }
        Ok(())
    }

    fn text(&mut self, storage: &mut Storage, tell: Tell) -> TextId {
        match self.text_start() {
            Some(_) => announce(self.statement.finish(&mut storage.text), tell),
            None => announce(b"?", tell),
        }
    }

    #[inline(never)]
    pub(super) fn read(
        &mut self,
        mut bytes: &[u8],
        storage: &mut Storage,
        tell: Tell,
    ) -> Result<(), Stop> {
        while !bytes.is_empty() {
            if self.receiving.advance(&mut bytes).is_none() || !self.receiving.has_ended {
                continue;
            }
            match (self.phase, self.receiving.start.get()) {
                (Phase::Greeting, greeting) => {
                    self.capabilities = offered_capabilities(greeting).ok_or(Stop::OutOfStep)?;
                    self.phase = Phase::Handshake;
                }
                (Phase::Authentication, [OK | ERROR, ..]) => {
                    self.read_status();
                    self.phase = Phase::Commands;
                }
                (Phase::Handshake | Phase::Authentication, _) => {}
                (Phase::Commands | Phase::Upload, _) => self.received(storage, tell),
            }
        }
        Ok(())
    }

    fn received(&mut self, storage: &mut Storage, tell: Tell) {
        use command::{BULK_EXECUTE, EXECUTE, FETCH, FIELD_LIST, PREPARE, PROCESS_INFO, QUERY};
        let Some(command) = self.awaited.front(storage) else { return };
        let is_statement = matches!(command, QUERY | EXECUTE | BULK_EXECUTE);
        // A row can begin with the same byte, but only if it is longer than a packet.
        let is_short = self.receiving.length < LONGEST_PACKET;
        let next = match (self.reply, self.receiving.start.get()) {
            // MariaDB's report of progress.
            (_, [ERROR, 0xff, 0xff, ..]) => Some(self.reply),
            (Reply::Start, _) if command == PREPARE => self.prepared(storage),
            (_, [ERROR, ..]) => None,
            (Reply::Definitions(left), _) => (left > 1).then(|| Reply::Definitions(left - 1)),
            (Reply::Columns, [EOF, ..]) if is_short => {
                (self.read_status() & status::CURSOR_EXISTS == 0).then_some(Reply::Rows)
            }
            (_, [EOF, ..]) if is_short => self.end_result(),
            (Reply::Columns | Reply::Rows, _) => Some(self.reply),
            _ if matches!(command, FETCH | FIELD_LIST) => Some(Reply::Rows),
            (_, [OK, ..]) => self.end_result(),
            _ if !is_statement && command != PROCESS_INFO => None,
            (_, [LOCAL_FILE, ..]) => {
                self.phase = Phase::Upload;
                Some(Reply::Start)
            }
            // Without a mark between them, the columns are passed over as the rows are.
            _ if self.has(capability::DEPRECATE_EOF) => Some(Reply::Rows),
            _ => Some(Reply::Columns),
        };
        self.reply = next.unwrap_or(Reply::Start);
        if next.is_none() {
            self.awaited.pop(storage);
            if is_statement {
                tell(Event::Answered);
            }
        }
    }

    fn end_result(&mut self) -> Option<Reply> {
        (self.read_status() & status::MORE_RESULTS != 0).then_some(Reply::Start)
    }

    /// Takes the first packet of the reply to `PREPARE`, and says what follows it.
    fn prepared(&mut self, storage: &mut Storage) -> Option<Reply> {
        let number = self.unanswered_prepares.next()?;
        let &[OK, a, b, c, d, e, f, g, h, ..] = self.receiving.start.get() else { return None };
        if let Some(text) = storage.prepared.get(hash(self.statements, &number.to_le_bytes())) {
            storage.prepared.insert(hash(self.statements, &[a, b, c, d]), text);
        }
        let mark = usize::from(!self.has(capability::DEPRECATE_EOF));
        let columns_and_parameters = [[e, f], [g, h]].map(u16::from_le_bytes);
        let lists = columns_and_parameters.into_iter().filter(|&count| count > 0);
        let packets: usize = lists.map(|count| usize::from(count) + mark).sum();
        (packets > 0).then_some(Reply::Definitions(packets))
    }

    /// The flags of the OK or EOF packet that has just ended. They say what a backslash means.
    fn read_status(&mut self) -> u16 {
        let from_flags = match self.receiving.start.get() {
            [EOF, _, _, rest @ ..] if self.receiving.length == 5 => Some(rest),
            [OK | EOF, rest @ ..] => after_integer(rest).and_then(after_integer),
            _ => None,
        };
        let Some(&[low, high, ..]) = from_flags else { return 0 };
        let flags = u16::from_le_bytes([low, high]);
        self.backslash = match flags & status::NO_BACKSLASH_ESCAPES {
            0 => Backslash::Escapes,
            _ => Backslash::Ordinary,
        };
        flags
    }
}

/// What follows a length-encoded integer.
fn after_integer(bytes: &[u8]) -> Option<&[u8]> {
    let length = match bytes.first()? {
        0xfc => 3,
        0xfd => 4,
        0xfe => 9,
        _ => 1,
    };
    bytes.get(length..)
}

/// The two halves of the flags lie 13 and 18 bytes after the server's version.
fn offered_capabilities(mut greeting: &[u8]) -> Option<u32> {
    take_until(&mut greeting, 0);
    let &[a, b, _, _, _, c, d, ..] = greeting.get(13..)? else { return None };
    Some(u32::from_le_bytes([a, b, c, d]))
}
