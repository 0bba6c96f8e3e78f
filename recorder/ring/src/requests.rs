//! Records of `--requests`: the requests that a server answers, and what it asks of other services.
//!
//! A request or an exchange may end on another thread than it began on, so both of its records
//! hold its [`MessageId`], and they may be read in either order.

use crate::Plain;

/// A request line was read, whose first byte came at the record's time: the id, then the name.
pub const REQUEST: u32 = 32;
/// This thread ended the reply to the request with this id.
pub const REPLY: u32 = 33;
/// Follows the id of a [`REPLY`] if the connection ended with none of it written.
pub const WITHOUT_BYTES: &[u8] = &[1; 8];
/// The request with this id has ended, and when is not known.
pub const ABANDONED: u32 = 34;
/// A connection is no longer followed, because it carries something other than plain HTTP/1.
pub const NOT_HTTP: u32 = 35;
/// This thread waits with epoll, so it may serve several requests in turn.
pub const EVENT_LOOP: u32 = 36;

/// A statement without its values: a `u64` that stands for it in every process, then the text.
pub const TEXT: u32 = 37;
/// A stack as in [`SAMPLE`](crate::kind::SAMPLE), for the statements with the same time.
pub const CALLER: u32 = 38;
/// A [`Sent`].
pub const SENT: u32 = 39;
/// The reply to the exchange with this id has ended.
pub const ANSWERED: u32 = 40;
/// The exchange with this id had no reply, or its reply cannot be found.
pub const UNANSWERED: u32 = 41;
/// An [`Unreadable`].
pub const UNREADABLE: u32 = 42;
/// A [`SqliteSteps`] that begins an execution.
pub const SQLITE_BEGAN: u32 = 43;
/// A [`SqliteSteps`] that adds to this thread's latest execution of the statement.
pub const SQLITE_CONTINUED: u32 = 44;

/// The runtime will say when this thread works for the request with this id.
pub const CLAIMED: u32 = 45;
/// A [`Switch`].
pub const SWITCH: u32 = 46;

/// The number of a connection in the recording, and that of a request or an exchange on it. It is
/// never 0, and a double holds it exactly.
pub type MessageId = u64;

const ORDINAL_BITS: u32 = 26;
const CONNECTIONS: u32 = (1 << (f64::MANTISSA_DIGITS - ORDINAL_BITS)) - 1;

pub const fn message_id(connection: u32, ordinal: u32) -> MessageId {
    let connection = (connection % CONNECTIONS + 1) as u64;
    (connection << ORDINAL_BITS) + ordinal as u64 % (1 << ORDINAL_BITS)
}

pub const fn share_a_connection(one: MessageId, other: MessageId) -> bool {
    one >> ORDINAL_BITS == other >> ORDINAL_BITS
}

pub mod protocol {
    pub const OTHER: u32 = 0;
    pub const POSTGRES: u32 = 1;
    pub const MYSQL: u32 = 2;
    pub const REDIS: u32 = 3;
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Service {
    /// One of [`protocol`].
    pub protocol: u32,
    /// 0 for a Unix socket.
    pub port: u32,
}

/// The program began to send something that has a reply, at the record's time.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Sent {
    pub id: MessageId,
    /// That of a [`TEXT`], or 0 if it is no statement or cannot be read.
    pub text: u64,
    pub service: Service,
}

/// No more statements can be read on a connection.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Unreadable {
    pub service: Service,
    /// One of [`cause`].
    pub cause: u64,
}

pub mod cause {
    pub const OTHER_PROTOCOL: u64 = 0;
    pub const ENCRYPTED: u64 = 1;
    pub const COMPRESSED: u64 = 2;
    pub const OUT_OF_STEP: u64 = 3;
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct SqliteSteps {
    /// The address of the prepared statement.
    pub statement: u64,
    /// That of a [`TEXT`].
    pub text: u64,
    /// Nanoseconds inside SQLite.
    pub duration: u64,
}

/// From the record's time on, this thread works for something else.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Switch {
    /// A request, the exchange whose reply it handles, or 0 for neither.
    pub owner: MessageId,
    /// The thread's CPU clock.
    pub cpu: u64,
    /// 1 if the work follows from the loop's present callback, as a promise's continuation does.
    pub continues: u64,
}

// SAFETY: `repr(C)`, and made of integers that leave no gaps.
unsafe impl Plain for Sent {}
// SAFETY: as above.
unsafe impl Plain for Unreadable {}
// SAFETY: as above.
unsafe impl Plain for SqliteSteps {}
// SAFETY: as above.
unsafe impl Plain for Switch {}
