//! Finds where a message's head and body end (RFC 9112, sections 6 and 7.1).

/// Enough of a line to hold a status, a chunk size, or either header that frames a body.
const LINE_START: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    More,
    /// A line of the head ended.
    Line,
    /// The head ended. The caller knows whether a body may follow.
    Head,
    End,
    Broken,
}

#[derive(Clone, Copy)]
enum Part {
    Head,
    Body { left: u64 },
    ChunkSize,
    Chunk { left: u64 },
    AfterChunk,
    Trailers,
    UntilClosed,
}

pub(super) struct Framing {
    part: Part,
    /// The start of the current line, in lower case.
    line: [u8; LINE_START],
    filled: usize,
    line_ended: bool,
    length: Option<u64>,
    chunked: bool,
}

impl Default for Framing {
    fn default() -> Self {
        let line = [0; LINE_START];
        Self { part: Part::Head, line, filled: 0, line_ended: false, length: None, chunked: false }
    }
}

impl Framing {
    /// Takes bytes from the front of `bytes`, at most to the end of a line or a body.
    pub(super) fn advance(&mut self, bytes: &mut &[u8]) -> Progress {
        let opaque = match self.part {
            Part::Body { left } | Part::Chunk { left } => left.min(bytes.len() as u64),
            Part::UntilClosed => bytes.len() as u64,
            _ => return if self.take_line(bytes) { self.use_line() } else { Progress::More },
        };
        *bytes = &bytes[opaque as usize..];
        self.skip(opaque)
    }

    /// Passes over `count` bytes of a body.
    pub(super) fn skip(&mut self, count: u64) -> Progress {
        match &mut self.part {
            Part::Body { left } | Part::Chunk { left } if *left > count => *left -= count,
            Part::Body { .. } => return Progress::End,
            Part::Chunk { .. } => self.part = Part::AfterChunk,
            _ => {}
        }
        Progress::More
    }

    /// After the head of a request: whether it has a body.
    pub(super) fn start_body(&mut self) -> bool {
        self.part = match (self.chunked, self.length) {
            (true, _) => Part::ChunkSize,
            (_, Some(left @ 1..)) => Part::Body { left },
            _ => return false,
        };
        true
    }

    /// After the head of a reply that may have a body: whether it has one.
    pub(super) fn start_reply_body(&mut self) -> bool {
        self.part = Part::UntilClosed;
        self.start_body() || self.length.is_none()
    }

    /// The code, if the line that just ended is a status line.
    pub(super) fn status(&self) -> Option<u16> {
        let code = self.line().strip_prefix(b"http/1.")?.get(2..5)?;
        number(code, 10).map(|code| code as u16)
    }

    fn line(&self) -> &[u8] {
        self.line[..self.filled].trim_ascii_end()
    }

    fn take_line(&mut self, bytes: &mut &[u8]) -> bool {
        if self.line_ended {
            self.filled = 0;
        }
        let end = bytes.iter().position(|&byte| byte == b'\n');
        let (taken, rest) = bytes.split_at(end.map_or(bytes.len(), |end| end + 1));
        for (kept, byte) in self.line[self.filled..].iter_mut().zip(taken) {
            *kept = byte.to_ascii_lowercase();
        }
        self.filled = LINE_START.min(self.filled + taken.len());
        *bytes = rest;
        self.line_ended = end.is_some();
        self.line_ended
    }

    fn use_line(&mut self) -> Progress {
        let line = self.line();
        match self.part {
            Part::Head if line.is_empty() => return Progress::Head,
            Part::Head => {
                if let Some(value) = line.strip_prefix(b"content-length:") {
                    let Some(length) = number(value, 10) else { return Progress::Broken };
                    self.length = Some(length);
                } else if let Some(codings) = line.strip_prefix(b"transfer-encoding:") {
                    self.chunked = codings.ends_with(b"chunked");
                }
                return Progress::Line;
            }
            Part::ChunkSize => {
                let size = line.split(|&byte| byte == b';').next();
                self.part = match size.and_then(|size| number(size, 16)) {
                    Some(0) => Part::Trailers,
                    Some(left) => Part::Chunk { left },
                    None => return Progress::Broken,
                }
            }
            Part::AfterChunk => self.part = Part::ChunkSize,
            _ if line.is_empty() => return Progress::End,
            _ => {}
        }
        Progress::More
    }
}

fn number(digits: &[u8], radix: u32) -> Option<u64> {
    u64::from_str_radix(core::str::from_utf8(digits.trim_ascii()).ok()?, radix).ok()
}
