//! Follows a connection that the program has opened, to tell when a statement is sent and when its
//! reply ends. The protocol is known by its first bytes, so a database may be on any port.

mod mysql;
mod postgres;
mod redis;
mod storage;
#[cfg(test)]
mod tests;

pub use storage::Storage;

/// Stands for a statement's text, and is the same in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TextId(pub u64);

impl TextId {
    pub fn of(text: &[u8]) -> Self {
        Self(storage::hash(0, text))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    Postgres,
    Mysql,
    Redis,
}

/// What a piece of the conversation brought about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// The first bytes have told the protocol.
    Identified(System),
    /// A text without its values, to which later events may refer.
    Text(TextId, &'a [u8]),
    /// A statement is to be executed.
    Sent(TextId),
    /// The reply to the oldest unanswered statement has ended.
    Answered,
    /// The server passed over the oldest unanswered statement, because an earlier one had failed.
    Skipped,
    /// No further event will come.
    Stopped(Stop),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The connection speaks none of the protocols.
    OtherProtocol,
    Encrypted,
    Compressed,
    /// It now carries a subscription or replication, in which the server speaks unasked.
    Streaming,
    /// Its bytes do not follow the protocol, so some must have passed unseen.
    OutOfStep,
}

type Tell<'a> = &'a mut dyn FnMut(Event);

/// Enough of a connection's first bytes to know its protocol.
const OPENING: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Wrote,
    Read,
}

enum State {
    Opening { direction: Direction, bytes: Prefix<OPENING> },
    Postgres(postgres::Connection),
    Mysql(mysql::Connection),
    Redis(redis::Connection),
    Stopped,
}

/// The client's side of a connection. Every call for it must be given the same [`Storage`].
pub struct Connection {
    /// Keeps its prepared statements apart from those of earlier users of the storage.
    id: u64,
    state: State,
}

impl Connection {
    /// No two connections that use one [`Storage`] may have the same `id`.
    pub fn new(id: u64) -> Self {
        Self { id, state: State::Opening { direction: Direction::Wrote, bytes: Prefix::default() } }
    }

    pub fn wrote(&mut self, bytes: &[u8], storage: &mut Storage, tell: Tell) {
        self.take(Direction::Wrote, bytes, storage, tell);
    }

    pub fn read(&mut self, bytes: &[u8], storage: &mut Storage, tell: Tell) {
        self.take(Direction::Read, bytes, storage, tell);
    }

    /// Bytes have passed unseen. What follows them might be taken for a statement.
    pub fn missed_bytes(&mut self, tell: Tell) {
        self.stop(Stop::OutOfStep, tell);
    }

    fn stop(&mut self, why: Stop, tell: Tell) {
        if !matches!(self.state, State::Stopped) {
            self.state = State::Stopped;
            tell(Event::Stopped(why));
        }
    }

    fn take(&mut self, direction: Direction, bytes: &[u8], storage: &mut Storage, tell: Tell) {
        let outcome = match (&mut self.state, direction) {
            _ if bytes.is_empty() => Ok(()),
            (State::Stopped, _) => Ok(()),
            (State::Opening { .. }, _) => self.open(direction, bytes, storage, tell),
            (State::Postgres(it), Direction::Wrote) => it.wrote(bytes, storage, tell),
            (State::Postgres(it), Direction::Read) => it.read(bytes, storage, tell),
            (State::Mysql(it), Direction::Wrote) => it.wrote(bytes, storage, tell),
            (State::Mysql(it), Direction::Read) => it.read(bytes, storage, tell),
            (State::Redis(it), Direction::Wrote) => it.wrote(bytes, tell),
            (State::Redis(it), Direction::Read) => it.read(bytes, tell),
        };
        if let Err(why) = outcome {
            self.stop(why, tell);
        }
    }

    #[cold]
    fn open(
        &mut self,
        direction: Direction,
        mut rest: &[u8],
        storage: &mut Storage,
        tell: Tell,
    ) -> Result<(), Stop> {
        let State::Opening { direction: first, bytes } = &mut self.state else { return Ok(()) };
        if core::mem::replace(first, direction) != direction && !bytes.get().is_empty() {
            return Err(Stop::OtherProtocol);
        }
        if !bytes.fill_to(OPENING, &mut rest) {
            return Ok(());
        }
        let opening = *bytes;
        let system;
        (system, self.state) = match (direction, opening.get()) {
            (Direction::Wrote, [0, 0, _, _, 0, 3, 0, _] | [0, 0, 0, 8, 0x04, 0xd2, 0x16, _]) => {
                (System::Postgres, State::Postgres(postgres::Connection::new(self.id)))
            }
            (Direction::Read, [_, 0, 0, 0, 10, b'0'..=b'9', ..]) => {
                (System::Mysql, State::Mysql(mysql::Connection::new(self.id)))
            }
            (Direction::Wrote, [b'*', b'1'..=b'9', b'0'..=b'9' | b'\r', ..]) => {
                (System::Redis, State::Redis(redis::Connection::default()))
            }
            // The first record of a TLS handshake.
            (Direction::Wrote, [0x16, 3, ..]) => return Err(Stop::Encrypted),
            _ => return Err(Stop::OtherProtocol),
        };
        tell(Event::Identified(system));
        self.take(direction, opening.get(), storage, tell);
        self.take(direction, rest, storage, tell);
        Ok(())
    }
}

/// Makes a text known, and gives its id.
fn announce(text: &[u8], tell: Tell) -> TextId {
    let id = TextId::of(text);
    tell(Event::Text(id, text));
    id
}

/// For a prepared statement whose text was not seen, or has been forgotten.
fn unknown_prepared(tell: Tell) -> TextId {
    announce(b"EXECUTE", tell)
}

/// The first bytes of something that comes in pieces.
#[derive(Clone, Copy)]
struct Prefix<const N: usize> {
    bytes: [u8; N],
    length: usize,
}

impl<const N: usize> Default for Prefix<N> {
    fn default() -> Self {
        Self { bytes: [0; N], length: 0 }
    }
}

impl<const N: usize> Prefix<N> {
    fn get(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    fn clear(&mut self) {
        self.length = 0;
    }

    /// Keeps as much of `bytes` as fits.
    fn extend(&mut self, mut bytes: &[u8]) {
        self.fill_to(N, &mut bytes);
    }

    /// Moves bytes here from the front of `bytes`, and says whether there are now `length`.
    fn fill_to(&mut self, length: usize, bytes: &mut &[u8]) -> bool {
        let taken = take(bytes, length.min(N).saturating_sub(self.length));
        for (kept, byte) in self.bytes[self.length..].iter_mut().zip(taken) {
            *kept = *byte;
        }
        self.length += taken.len();
        self.length >= length
    }
}

/// Takes at most `count` bytes off the front.
fn take<'a>(bytes: &mut &'a [u8], count: usize) -> &'a [u8] {
    let (taken, rest) = bytes.split_at(count.min(bytes.len()));
    *bytes = rest;
    taken
}

/// Takes bytes off the front up to and with `end`. Gives those before it, and whether it was there.
fn take_until<'a>(bytes: &mut &'a [u8], end: u8) -> (&'a [u8], bool) {
    let length = bytes.iter().position(|&byte| byte == end);
    let taken = take(bytes, length.unwrap_or(usize::MAX));
    take(bytes, 1);
    (taken, length.is_some())
}
