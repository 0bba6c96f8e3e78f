//! Follows the server's side of an HTTP/1 connection (RFC 9112), to tell when a request arrives
//! and when its reply ends. Replies come in the order of their requests.

mod framing;
mod request_line;
#[cfg(test)]
mod tests;

use framing::{Framing, Progress};
use request_line::{RequestLine, Verdict};

/// What a piece of the conversation brought about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// The first byte of what may be a request was read.
    FirstByte,
    /// A whole request line was read, with this method and path.
    Request(&'a [u8]),
    /// The last byte of the reply to the oldest unanswered request was written.
    Reply,
    /// The connection ended before any reply to the oldest unanswered request had begun.
    NoReply,
    /// The connection is no longer followed.
    NotHttp,
}

#[derive(Default)]
pub struct Connection {
    line: RequestLine,
    /// What follows the request line, while that is being read.
    request: Option<Framing>,
    /// How many requests await the end of their reply.
    unanswered: u32,
    /// Which of those are `HEAD` and which `CONNECT`, with the oldest in the lowest bit.
    heads: u128,
    connects: u128,
    reply: Reply,
    abandoned: bool,
}

#[derive(Default)]
struct Reply {
    framing: Framing,
    status: Option<u16>,
    has_begun: bool,
}

impl Connection {
    /// The server read `bytes`.
    pub fn read(&mut self, mut bytes: &[u8], mut tell: impl FnMut(Event)) {
        while !self.abandoned
            && let [byte, rest @ ..] = bytes
        {
            if let Some(request) = &mut self.request {
                match request.advance(&mut bytes) {
                    Progress::Head if !request.start_body() => self.request = None,
                    Progress::End => self.request = None,
                    Progress::Broken => self.abandon(&mut tell),
                    _ => {}
                }
                continue;
            }
            bytes = rest;
            if !self.line.has_begun() {
                if matches!(byte, b'\r' | b'\n') {
                    continue;
                }
                tell(Event::FirstByte);
            }
            match self.line.push(*byte) {
                Verdict::Incomplete => {}
                Verdict::NotHttp => self.abandon(&mut tell),
                Verdict::Complete => self.begin_request(&mut tell),
            }
        }
    }

    fn begin_request(&mut self, tell: &mut impl FnMut(Event)) {
        let (is_head, is_connect) = (self.line.is(b"HEAD"), self.line.is(b"CONNECT"));
        match 1u128.checked_shl(self.unanswered) {
            Some(bit) if is_head => self.heads |= bit,
            Some(bit) if is_connect => self.connects |= bit,
            None if is_head || is_connect => return self.abandon(tell),
            _ => {}
        }
        self.request = Some(Framing::default());
        self.unanswered = self.unanswered.saturating_add(1);
        tell(Event::Request(self.line.name()));
    }

    /// The server wrote `bytes`.
    pub fn wrote(&mut self, mut bytes: &[u8], mut tell: impl FnMut(Event)) {
        while !bytes.is_empty() && self.unanswered > 0 {
            let reply = &mut self.reply;
            reply.has_begun = true;
            let ended = match (reply.framing.advance(&mut bytes), reply.status) {
                (Progress::Line, None) => {
                    reply.status = reply.framing.status();
                    if reply.status.is_none() {
                        self.abandon(&mut tell);
                        return self.closed(tell);
                    }
                    false
                }
                // The connection now speaks another protocol.
                (Progress::Head, Some(status))
                    if status == 101 || status / 100 == 2 && self.connects & 1 == 1 =>
                {
                    return self.closed(tell);
                }
                (Progress::Head, Some(100..200)) => {
                    *reply = Reply::default();
                    false
                }
                (Progress::Head, Some(204 | 304)) | (Progress::End, _) => true,
                (Progress::Head, _) => self.heads & 1 == 1 || !reply.framing.start_reply_body(),
                (Progress::Broken, _) => {
                    self.abandon(&mut tell);
                    return self.closed(tell);
                }
                _ => false,
            };
            if ended {
                self.end_reply(&mut tell);
            }
        }
    }

    /// The server sent `count` bytes of a body straight from a file.
    pub fn sent(&mut self, count: u64, mut tell: impl FnMut(Event)) {
        if self.unanswered > 0 && self.reply.framing.skip(count) == Progress::End {
            self.end_reply(&mut tell);
        }
    }

    /// The server will write no more. That ends a reply of no stated length, and every request
    /// that has had none.
    pub fn closed(&mut self, mut tell: impl FnMut(Event)) {
        while self.unanswered > 0 {
            self.end_reply(&mut tell);
        }
        self.abandoned = true;
    }

    /// Whether the next byte that is read would begin a request.
    pub fn is_between_requests(&self) -> bool {
        self.request.is_none() && !self.line.has_begun()
    }

    /// Whether no event can come any more.
    pub fn is_over(&self) -> bool {
        self.abandoned && self.unanswered == 0
    }

    fn end_reply(&mut self, tell: &mut impl FnMut(Event)) {
        self.unanswered -= 1;
        self.heads >>= 1;
        self.connects >>= 1;
        let has_begun = core::mem::take(&mut self.reply).has_begun;
        tell(if has_begun { Event::Reply } else { Event::NoReply });
    }

    /// Reads no further request. Those that have been read still get their replies.
    fn abandon(&mut self, tell: &mut impl FnMut(Event)) {
        if !core::mem::replace(&mut self.abandoned, true) {
            tell(Event::NotHttp);
        }
    }
}
