//! A file's content, decompressed and decoded, to be read by the line or by the byte.

use std::io::{self, BufRead, ErrorKind, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::OpenError;
use super::compression::Compression;
use crate::model::{Warning, WarningKind};

const CHUNK: usize = 256 << 10;
/// A `.pb.gz` that a server compressed again has two. A file can also be made to hold itself.
const MOST_LAYERS: usize = 4;
/// Room for the deepest stack allowed, with long names, on one line.
const LONGEST_LINE: usize = 128 << 20;

/// Also a `BufRead`, whose errors convert to [`OpenError`] with `?`.
pub(crate) struct Input<'a> {
    source: Box<dyn Read + 'a>,
    /// The unread bytes are `buffer[start..end]`.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// Bytes taken from the source so far.
    taken: u64,
    limit: u64,
    /// See [`OpenOptions::size`](super::OpenOptions::size).
    pub(super) expected: usize,
    exhausted: bool,
    lines: u64,
    cut: bool,
    notes: Vec<Warning>,
}

/// A line without its LF or CRLF.
#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    pub text: &'a [u8],
    pub number: u64,
    /// False for a last line that has no line end, and so may have been cut off.
    pub ended: bool,
}

impl Line<'_> {
    #[cold]
    pub fn error(&self, cause: impl Into<String>) -> OpenError {
        OpenError::at_line(self.number, cause)
    }
}

impl<'a> Input<'a> {
    /// Takes off compression and a byte order mark, and turns UTF-16 into UTF-8.
    pub(super) fn unwrap(bytes: impl Read + 'a, limit: u64) -> Result<Self, OpenError> {
        let mut input = Self::new(bytes, limit);
        for _ in 0..MOST_LAYERS {
            if let Some(compression) = Compression::of(input.peek(Compression::HEAD)?) {
                input = Self::new(compression.decoder(Layer(input)), limit);
            }
        }
        let mut decoder = DecodeReaderBytesBuilder::new();
        Ok(Self::new(decoder.utf8_passthru(true).strip_bom(true).build(Layer(input)), limit))
    }

    /// The bytes that `filter` makes of this input's.
    pub(super) fn through<Filter: Read + 'a>(self, filter: impl FnOnce(Self) -> Filter) -> Self {
        let limit = self.limit;
        Self::new(filter(self), limit)
    }

    fn new(source: impl Read + 'a, limit: u64) -> Self {
        Self {
            source: Box::new(source),
            buffer: Vec::new(),
            start: 0,
            end: 0,
            taken: 0,
            limit,
            expected: 0,
            exhausted: false,
            lines: 0,
            cut: false,
            notes: Vec::new(),
        }
    }

    #[inline]
    pub fn next_line(&mut self) -> Result<Option<Line<'_>>, OpenError> {
        let length = match memchr::memchr(b'\n', &self.buffer[self.start..self.end]) {
            Some(length) => length,
            None => self.finish_line()?,
        };
        let ended = self.start + length < self.end;
        if length == 0 && !ended {
            return Ok(None);
        }
        let mut text = &self.buffer[self.start..self.start + length];
        while let [rest @ .., b'\r'] = text {
            text = rest;
        }
        self.start += length + usize::from(ended);
        self.lines += 1;
        Ok(Some(Line { text, number: self.lines, ended }))
    }

    /// Reads on until the buffer holds a whole line, and returns that line's length.
    #[cold]
    fn finish_line(&mut self) -> Result<usize, OpenError> {
        loop {
            let searched = self.end - self.start;
            if searched > LONGEST_LINE {
                return Err(OpenError::at_line(self.lines + 1, "the line is longer than 128 MiB"));
            }
            if !self.refill()? {
                return Ok(searched);
            }
            if let Some(at) = memchr::memchr(b'\n', &self.buffer[self.start + searched..self.end]) {
                return Ok(searched + at);
            }
        }
    }

    /// The unread bytes: at least `length` of them, unless the file ends sooner.
    pub fn peek(&mut self, length: usize) -> Result<&[u8], OpenError> {
        while self.end - self.start < length && self.refill()? {}
        Ok(&self.buffer[self.start..self.end])
    }

    /// All the unread bytes.
    pub fn rest(&mut self) -> Result<Vec<u8>, OpenError> {
        self.buffer.reserve_exact(self.expected.saturating_sub(self.taken as usize) + CHUNK);
        while self.refill()? {}
        let mut bytes = std::mem::take(&mut self.buffer);
        bytes.truncate(self.end);
        bytes.drain(..self.start);
        (self.start, self.end) = (0, 0);
        Ok(bytes)
    }

    /// How many bytes have been read.
    pub fn offset(&self) -> u64 {
        self.taken - (self.end - self.start) as u64
    }

    /// How many lines have been read.
    pub fn lines_read(&self) -> u64 {
        self.lines
    }

    /// Notes that the file ends in the middle of its data. The profile gets a warning.
    pub fn cut_short(&mut self) {
        self.cut = true;
    }

    pub fn is_cut(&self) -> bool {
        self.cut
    }

    pub(super) fn warn(&mut self, text: String, remedy: &str) {
        self.notes.push(WarningKind::Other.warning(text, remedy));
    }

    pub(super) fn warnings(mut self) -> Vec<Warning> {
        if self.cut {
            self.notes.push(WarningKind::IncompleteFile.warning(
                "The file is cut off, so this is the profile as far as it goes.",
                "Copy the file again, or let the program that writes it finish.",
            ));
        }
        self.notes
    }

    /// Appends to the unread bytes. Returns false at the end of the file.
    fn refill(&mut self) -> Result<bool, OpenError> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.resize(buffer.len().max(self.end + CHUNK), 0);
        let read = self.pull(&mut buffer[self.end..]);
        self.buffer = buffer;
        let read = read?;
        self.end += read;
        Ok(read > 0)
    }

    fn pull(&mut self, into: &mut [u8]) -> Result<usize, OpenError> {
        while !self.exhausted && !into.is_empty() {
            match self.source.read(into) {
                Ok(0) => self.exhausted = true,
                Ok(read) => {
                    self.taken += read as u64;
                    if self.taken > self.limit {
                        return Err(OpenError::too_large(self.limit));
                    }
                    return Ok(read);
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    (self.exhausted, self.cut) = (true, true);
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(0)
    }
}

impl Read for Input<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.start == self.end && into.len() >= CHUNK {
            return self.pull(into).map_err(io::Error::other);
        }
        let read = self.fill_buf()?.read(into)?;
        self.consume(read);
        Ok(read)
    }
}

impl BufRead for Input<'_> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.peek(1).map_err(io::Error::other)
    }

    #[inline]
    fn consume(&mut self, length: usize) {
        self.start = self.end.min(self.start + length);
    }
}

/// An input under another one, to which it passes on that it was cut off.
struct Layer<'a>(Input<'a>);

impl Read for Layer<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        match self.0.read(into)? {
            0 if self.0.cut && !into.is_empty() => Err(ErrorKind::UnexpectedEof.into()),
            read => Ok(read),
        }
    }
}

impl BufRead for Layer<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.0.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.0.consume(length);
    }
}
