//! What `--requests` finds beside the requests themselves. Times are nanoseconds from the profile's
//! start.
//!
//! A row names its request by how long before the row that began, on the same thread. So the tie
//! survives when spans are sorted, left out or moved in time.

use serde::{Deserialize, Serialize};

use super::{StackId, StrId, ThreadId};

/// Ends the name of a request that had not ended when its thread or the recording did.
pub const UNFINISHED_MARK: &str = " (unfinished)";

/// Which of its thread's time is a span's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Work {
    /// All of it. A thread's spans of this kind nest or are apart.
    Whole,
    /// The thread also served other requests, and [`Turn`]s say when it worked for this one.
    Turns,
    /// The thread also served other requests, and when it worked for which is not known.
    Unknown,
}

/// A stretch in which a thread worked for one of its requests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Turn {
    pub thread: ThreadId,
    pub start: u64,
    pub duration: u64,
    /// From the start of the request to `start`.
    pub since_request: u64,
    /// What the thread's CPU clock counted in it, if that was read.
    pub cpu: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Peer {
    Postgresql,
    Mysql,
    Sqlite,
    Redis,
    /// A database that is known only by its port.
    OtherDatabase,
    /// Any other service.
    Network,
}

impl Peer {
    /// As reports for programs name it.
    pub fn key(self) -> &'static str {
        ["postgresql", "mysql", "sqlite", "redis", "database", "network"][self as usize]
    }

    pub fn label(self) -> &'static str {
        ["PostgreSQL", "MySQL", "SQLite", "Redis", "a database", "a reply"][self as usize]
    }

    pub fn is_database(self) -> bool {
        self != Self::Network
    }
}

/// The name of the frame above a wait during which `peer` owed the thread a reply.
pub fn awaiting_frame(peer: &str) -> String {
    format!("[awaiting {peer}]")
}

/// The peer in the name of an [`awaiting_frame`].
pub fn awaited_peer(frame: &str) -> Option<&str> {
    frame.strip_prefix("[awaiting ")?.strip_suffix(']')
}

/// Something that the program sent to a peer, up to the end of the reply. One with a text is a
/// query.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exchange {
    pub peer: Peer,
    /// The statement, with `?` for each value.
    pub text: Option<StrId>,
    /// The thread that sent it.
    pub thread: ThreadId,
    pub stack: Option<StackId>,
    pub start: u64,
    pub duration: u64,
    /// From the start of its request to `start`. Without it, the exchange is part of the spans
    /// that its thread was working for at `start`.
    pub since_request: Option<u64>,
}
