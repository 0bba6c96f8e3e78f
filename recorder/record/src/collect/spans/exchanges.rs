//! What the program sent to databases and other services, and when each reply ended.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use stackglass_analysis::model::Peer;
use stackglass_analysis::view::resource::Database;
use stackglass_ring::requests::{
    self as kind, MessageId, Sent, Service, SqliteSteps, Unreadable, cause, protocol,
};
use stackglass_ring::{Plain, Record};

use crate::collect::stacks::Node;
use crate::event::ThreadKey;

/// An agent sends each text once, so they are kept for the whole recording, up to so many bytes.
const MOST_TEXT: usize = 64 << 20;

#[derive(Clone, Copy, PartialEq)]
pub struct NamedPeer {
    pub peer: Peer,
    pub name: &'static str,
}

impl From<Peer> for NamedPeer {
    fn from(peer: Peer) -> Self {
        Self { peer, name: peer.label() }
    }
}

impl From<Service> for NamedPeer {
    fn from(service: Service) -> Self {
        match (service.protocol, Database::on_port(service.port as u16)) {
            (protocol::POSTGRES, _) => Peer::Postgresql.into(),
            (protocol::MYSQL, _) => Peer::Mysql.into(),
            (protocol::REDIS, _) => Peer::Redis.into(),
            (_, Some(name)) => Self { peer: Peer::OtherDatabase, name },
            (_, None) => Peer::Network.into(),
        }
    }
}

pub struct Sending {
    pub thread: ThreadKey,
    pub time: u64,
    pub peer: NamedPeer,
    /// A key of [`Exchanges::texts`], or 0.
    pub text: u64,
    pub stack: Option<Node>,
    /// The request that it is for, where a runtime tells.
    pub request: Option<MessageId>,
    /// The request that the thread was working for, and whether it was running that one's own code.
    pub sender: Option<MessageId>,
    pub is_from_request: bool,
}

/// Either half may be read first, since each thread has a ring of its own.
#[derive(Default)]
pub struct Exchange {
    pub sending: Option<Sending>,
    pub end: Option<u64>,
    is_void: bool,
}

#[derive(Default)]
pub struct Exchanges {
    /// A busy server has millions, so they lie in order of arrival, where recent ones are close.
    pub all: IndexMap<MessageId, Exchange, FxBuildHasher>,
    pub texts: FxHashMap<u64, Box<str>>,
    text_bytes: usize,
    /// The ports at which a database was found.
    pub ports: FxHashMap<u16, NamedPeer>,
    /// How many connections could not be read, by database and cause.
    pub unreadable: BTreeMap<(&'static str, u64), u64>,
    /// Each thread's latest stack, with its time.
    callers: FxHashMap<ThreadKey, (u64, Node)>,
    /// The latest execution of each of SQLite's statements, and how many there have been.
    sqlite: FxHashMap<(ThreadKey, u64), MessageId>,
    sqlite_count: u64,
}

impl Exchanges {
    pub fn note_caller(&mut self, thread: ThreadKey, time: u64, stack: Node) {
        self.callers.insert(thread, (time, stack));
    }

    /// A malformed record is ignored.
    pub fn note(&mut self, thread: ThreadKey, record: &Record) -> Option<()> {
        let (mut payload, time) = (record.payload, record.time);
        let sending = |peer, text| {
            let stack = self.callers.get(&thread).filter(|it| it.0 == time).map(|it| it.1);
            Some(Sending {
                thread,
                time,
                peer,
                text,
                stack,
                request: None,
                sender: None,
                is_from_request: false,
            })
        };
        match record.kind {
            kind::TEXT => {
                let id = u64::take(&mut payload)?;
                if self.text_bytes < MOST_TEXT && !self.texts.contains_key(&id) {
                    self.text_bytes += payload.len();
                    self.texts.insert(id, String::from_utf8_lossy(payload).into());
                }
            }
            kind::SENT => {
                let Sent { id, text, service } = Sent::take(&mut payload)?;
                let peer = NamedPeer::from(service);
                if service.protocol != protocol::OTHER {
                    self.ports.insert(service.port as u16, peer);
                }
                let exchange = self.all.entry(id).or_default();
                exchange.sending = sending(peer, text);
                if exchange.is_void {
                    self.all.swap_remove(&id);
                }
            }
            kind::ANSWERED => {
                self.all.entry(u64::take(&mut payload)?).or_default().end = Some(time)
            }
            kind::UNANSWERED => {
                let id = u64::take(&mut payload)?;
                if self.all.swap_remove(&id).is_none() {
                    self.all.insert(id, Exchange { sending: None, end: Some(time), is_void: true });
                }
            }
            kind::UNREADABLE => {
                let Unreadable { service, cause } = Unreadable::take(&mut payload)?;
                let NamedPeer { peer, name } = service.into();
                // The agent reads nothing but its three protocols, so any other is no news.
                if peer.is_database() {
                    *self.unreadable.entry((name, cause.min(cause::OUT_OF_STEP))).or_default() += 1;
                }
            }
            kind::SQLITE_BEGAN => {
                let SqliteSteps { statement, text, duration } = SqliteSteps::take(&mut payload)?;
                // No agent gives ids as high as these.
                let id = MessageId::MAX - self.sqlite_count;
                let (sending, end) =
                    (sending(Peer::Sqlite.into(), text), time.checked_add(duration));
                self.sqlite_count += 1;
                self.sqlite.insert((thread, statement), id);
                self.all.insert(id, Exchange { sending, end, is_void: false });
            }
            kind::SQLITE_CONTINUED => {
                let SqliteSteps { statement, duration, .. } = SqliteSteps::take(&mut payload)?;
                let end = self.all.get_mut(self.sqlite.get(&(thread, statement))?)?.end.as_mut()?;
                *end = end.saturating_add(duration);
            }
            _ => {}
        }
        Some(())
    }

    pub fn sending(&mut self, id: MessageId) -> Option<&mut Sending> {
        self.all.get_mut(&id)?.sending.as_mut()
    }

    /// The request that `owner` is, or that it is an exchange of.
    pub fn request_of(&self, owner: MessageId) -> Option<MessageId> {
        match self.all.get(&owner) {
            Some(exchange) => exchange.sending.as_ref()?.request,
            None => Some(owner).filter(|&owner| owner != 0),
        }
    }

    /// Keeps what awaits its reply on a living thread, and replies since `recent` that were read early.
    pub fn forget(&mut self, is_alive: impl Fn(&ThreadKey) -> bool, recent: u64) {
        self.all.retain(|_, exchange| match &mut exchange.sending {
            Some(sending) => {
                sending.stack = None;
                exchange.end.is_none() && is_alive(&sending.thread)
            }
            None => exchange.end > Some(recent),
        });
        self.callers.clear();
        self.sqlite.clear();
        self.unreadable.clear();
    }
}
