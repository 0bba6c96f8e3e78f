//! Follows the server's side of an HTTP/1 connection (RFC 9112), in pieces of any size, to tell
//! when a request arrives and when its reply ends.
//!
//! It is here rather than in the agent because the agent cannot hold tests.

mod framing;
mod request_line;
#[cfg(test)]
mod tests;

use framing::{Framing, Progress};
use request_line::{RequestLine, Verdict};

/// What a piece of the conversation brought about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The first byte of what may be a request was read.
    FirstByte,
    /// A whole request line was read: [`Connection::name`] is the request's.
    Request,
    /// The last byte of its reply was written.
    Reply,
    /// The connection is no longer followed.
    NotHttp,
    /// The connection is no longer followed: its requests overlap.
    Pipelined,
}

#[derive(Default)]
pub struct Connection {
    line: RequestLine,
    /// What follows the request line, while that is being read.
    request: Option<Framing>,
    /// Present from a request's line to the end of its reply.
    reply: Option<Reply>,
    abandoned: bool,
}

#[derive(Default)]
struct Reply {
    framing: Framing,
    status: Option<u16>,
}

impl Connection {
    /// The last request's method and path.
    pub fn name(&self) -> &[u8] {
        self.line.name()
    }

    /// The server read `bytes`.
    pub fn read(&mut self, mut bytes: &[u8], mut tell: impl FnMut(Event)) {
        while !self.abandoned
            && let [byte, rest @ ..] = bytes
        {
            if let Some(request) = &mut self.request {
                match request.advance(&mut bytes) {
                    Progress::Head if !request.start_body() => self.request = None,
                    Progress::End => self.request = None,
                    Progress::Broken => self.abandon(Event::NotHttp, &mut tell),
                    _ => {}
                }
                continue;
            }
            bytes = rest;
            if !self.line.has_begun() {
                if matches!(byte, b'\r' | b'\n') {
                    continue;
                }
                if self.reply.is_some() {
                    return self.abandon(Event::Pipelined, &mut tell);
                }
                tell(Event::FirstByte);
            }
            match self.line.push(*byte) {
                Verdict::Incomplete => {}
                Verdict::NotHttp => self.abandon(Event::NotHttp, &mut tell),
                Verdict::Complete => {
                    self.request = Some(Framing::default());
                    self.reply = Some(Reply::default());
                    tell(Event::Request);
                }
            }
        }
    }

    /// The server wrote `bytes`.
    pub fn wrote(&mut self, mut bytes: &[u8], mut tell: impl FnMut(Event)) {
        while !bytes.is_empty()
            && let Some(reply) = &mut self.reply
        {
            let ended = match (reply.framing.advance(&mut bytes), reply.status) {
                (Progress::Line, None) => {
                    reply.status = reply.framing.status();
                    if reply.status.is_none() {
                        return self.abandon(Event::NotHttp, &mut tell);
                    }
                    false
                }
                // The connection now speaks another protocol.
                (Progress::Head, Some(status))
                    if status == 101 || status / 100 == 2 && self.line.is(b"CONNECT") =>
                {
                    self.abandoned = true;
                    true
                }
                (Progress::Head, Some(100..200)) => {
                    *reply = Reply::default();
                    false
                }
                (Progress::Head, Some(204 | 304)) | (Progress::End, _) => true,
                (Progress::Head, _) => self.line.is(b"HEAD") || !reply.framing.start_reply_body(),
                (Progress::Broken, _) => return self.abandon(Event::NotHttp, &mut tell),
                _ => false,
            };
            if ended {
                self.end_reply(&mut tell);
            }
        }
    }

    /// The server sent `count` bytes of a body straight from a file.
    pub fn sent(&mut self, count: u64, mut tell: impl FnMut(Event)) {
        if self.reply.as_mut().is_some_and(|reply| reply.framing.skip(count) == Progress::End) {
            self.end_reply(&mut tell);
        }
    }

    /// The server will write no more, which ends a reply of no stated length.
    pub fn closed(&mut self, mut tell: impl FnMut(Event)) {
        self.end_reply(&mut tell);
        self.abandoned = true;
    }

    fn end_reply(&mut self, tell: &mut impl FnMut(Event)) {
        if self.reply.take().is_some() {
            tell(Event::Reply);
        }
    }

    fn abandon(&mut self, why: Event, tell: &mut impl FnMut(Event)) {
        self.abandoned = true;
        self.reply = None;
        tell(why);
    }
}
