//! The sections of shared requests, turns, exchanges and processes. Their types are frozen too.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use super::columns::{id, number, optional_id, optional_number, rows};
use super::wire::Numbers;
use crate::glass::container::{SectionWriter, Tag};
use crate::model::*;

pub const SHARED_REQUESTS: Tag = *b"rqst";
pub const TURNS: Tag = *b"turn";
pub const EXCHANGES: Tag = *b"xchg";
pub const PROCESSES: Tag = *b"proc";

const PEERS: [Peer; 6] = {
    use Peer::*;
    [Postgresql, Mysql, Sqlite, Redis, OtherDatabase, Network]
};

/// The spans that are not [`Work::Whole`]. They are kept out of `span`, since a reader that knows
/// only that section would give them all of their thread's time.
#[derive(Serialize, Deserialize)]
pub struct SharedRequests {
    name: Vec<u32>,
    thread: Vec<u32>,
    start: Numbers,
    duration: Vec<u64>,
    has_turns: Vec<bool>,
}

#[derive(Serialize, Deserialize)]
pub struct Turns {
    thread: Vec<u32>,
    start: Numbers,
    duration: Vec<u64>,
    since_request: Vec<u64>,
    cpu: Vec<Option<u64>>,
}

#[derive(Serialize, Deserialize)]
pub struct Exchanges {
    peer: Vec<u8>,
    text: Vec<u32>,
    thread: Vec<u32>,
    stack: Vec<u32>,
    start: Numbers,
    duration: Vec<u64>,
    since_request: Vec<Option<u64>>,
}

#[derive(Serialize, Deserialize)]
pub struct WireProcess {
    pid: u32,
    parent: u32,
    name: u32,
    command: Vec<String>,
    threads: Vec<u32>,
}

fn column<Row, T>(rows: &[Row], field: impl FnMut(&Row) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

/// Writes those of the sections that have any row. Call it after `span` has been written.
pub fn write(profile: &Profile, out: &mut SectionWriter<impl Write>) -> io::Result<()> {
    let Profile { turns, exchanges, processes, .. } = profile;
    let spans: Vec<_> = profile.spans.iter().filter(|span| span.work != Work::Whole).collect();
    if !spans.is_empty() {
        let section = SharedRequests {
            name: column(&spans, |span| number(span.name)),
            thread: column(&spans, |span| number(span.thread)),
            start: Numbers::steps_of(spans.iter().map(|span| span.start)),
            duration: column(&spans, |span| span.duration),
            has_turns: column(&spans, |span| span.work == Work::Turns),
        };
        out.section(SHARED_REQUESTS, &section)?;
    }
    if !turns.is_empty() {
        let section = Turns {
            thread: column(turns, |turn| number(turn.thread)),
            start: Numbers::steps_of(turns.iter().map(|turn| turn.start)),
            duration: column(turns, |turn| turn.duration),
            since_request: column(turns, |turn| turn.since_request),
            cpu: column(turns, |turn| turn.cpu),
        };
        out.section(TURNS, &section)?;
    }
    if !exchanges.is_empty() {
        let position = |peer| PEERS.iter().take_while(|&&listed| listed != peer).count() as u8;
        let section = Exchanges {
            peer: column(exchanges, |it| position(it.peer)),
            text: column(exchanges, |it| optional_number(it.text)),
            thread: column(exchanges, |it| number(it.thread)),
            stack: column(exchanges, |it| optional_number(it.stack)),
            start: Numbers::steps_of(exchanges.iter().map(|it| it.start)),
            duration: column(exchanges, |it| it.duration),
            since_request: column(exchanges, |it| it.since_request),
        };
        out.section(EXCHANGES, &section)?;
    }
    if !processes.is_empty() {
        let section = column(processes, |process| WireProcess {
            pid: process.pid,
            parent: process.parent,
            name: number(process.name),
            command: process.command.clone(),
            threads: column(&process.threads, |&thread| number(thread)),
        });
        out.section(PROCESSES, &section)?;
    }
    Ok(())
}

impl SharedRequests {
    pub fn add_to(self, spans: &mut Vec<Span>) -> Option<()> {
        let Self { name, thread, start, duration, has_turns } = self;
        let start = start.running_sums();
        let lengths = [name.len(), thread.len(), start.len(), duration.len(), has_turns.len()];
        spans.append(&mut rows(&lengths, |row| Span {
            name: id(name[row]),
            thread: id(thread[row]),
            start: start[row],
            duration: duration[row],
            work: if has_turns[row] { Work::Turns } else { Work::Unknown },
        })?);
        spans.sort_by_key(|span| (span.start, Reverse(span.duration)));
        Some(())
    }
}

impl Turns {
    pub fn rows(self) -> Option<Vec<Turn>> {
        let Self { thread, start, duration, since_request, cpu } = self;
        let start = start.running_sums();
        rows(&[thread.len(), start.len(), duration.len(), since_request.len(), cpu.len()], |row| {
            Turn {
                thread: id(thread[row]),
                start: start[row],
                duration: duration[row],
                since_request: since_request[row],
                cpu: cpu[row],
            }
        })
    }
}

impl Exchanges {
    pub fn rows(self) -> Option<Vec<Exchange>> {
        let Self { peer, text, thread, stack, start, duration, since_request } = self;
        let start = start.running_sums();
        let ids = [peer.len(), text.len(), thread.len(), stack.len()];
        let times = [start.len(), duration.len(), since_request.len()];
        rows(&[&ids[..], &times].concat(), |row| Exchange {
            // A later version may read more databases.
            peer: PEERS.get(usize::from(peer[row])).copied().unwrap_or(Peer::OtherDatabase),
            text: optional_id(text[row]),
            thread: id(thread[row]),
            stack: optional_id(stack[row]),
            start: start[row],
            duration: duration[row],
            since_request: since_request[row],
        })
    }
}

impl WireProcess {
    pub fn row(self) -> Option<Process> {
        let Self { pid, parent, name, command, threads } = self;
        let threads = threads.into_iter().map(id).collect();
        Some(Process { pid, parent, name: id(name), command, threads })
    }
}
