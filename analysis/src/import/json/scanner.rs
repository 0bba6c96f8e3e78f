//! Splits JSON into tokens, and holds only a window of the file while it does.
//!
//! serde_json needs the whole text, or else takes a stream byte by byte at a fraction of the speed.

use std::io::BufRead;

use serde::de::{Deserializer, Error};

use super::values::Raw;
use super::{Fault, cause, cut};
use crate::import::text::{EACH_BYTE, leading_digits};

/// How far the window reaches ahead. An unfinished end of this size can be left out of a cut file.
pub(super) const AHEAD: usize = 256 << 10;

pub(super) struct Scanner<'a> {
    /// `None` once it has ended.
    source: Option<&'a mut dyn BufRead>,
    ahead: usize,
    window: Vec<u8>,
    /// The next unread byte of the window.
    at: usize,
    /// From here on, the window is to be moved. `usize::MAX` once it holds the end of the text.
    move_at: usize,
    /// Where the value starts that [`Self::raw_value`] is reading.
    raw_start: Option<usize>,
    /// The closing bracket of each array and object that is open.
    open: Vec<u8>,
    /// The line ends before the window, and the bytes between the last of them and the window.
    passed: (u64, u64),
    unescaped: Vec<u8>,
    /// The text stopped short, and data may have been lost.
    pub is_cut: bool,
}

/// A value that is no string, array or object.
pub(super) enum Literal {
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Bool(bool),
    Null,
}

impl<'a> Scanner<'a> {
    /// If the text is cut off, it is read as if it had been closed after its last whole value.
    pub fn of_stream(source: &'a mut dyn BufRead, ahead: usize) -> Self {
        Self { source: Some(source), ahead, move_at: 0, ..Self::of_text(Vec::new()) }
    }

    pub fn of_text(window: Vec<u8>) -> Self {
        Self {
            source: None,
            ahead: 0,
            window,
            at: 0,
            move_at: usize::MAX,
            raw_start: None,
            open: Vec::new(),
            passed: (0, 0),
            unescaped: Vec::new(),
            is_cut: false,
        }
    }

    /// The first byte of the next token.
    #[inline(always)]
    pub fn peek(&mut self) -> Result<u8, Fault> {
        match self.window.get(self.at) {
            Some(&byte) if byte > b' ' => Ok(byte),
            _ => self.peek_past_spaces(),
        }
    }

    fn peek_past_spaces(&mut self) -> Result<u8, Fault> {
        loop {
            let rest = &self.window[self.at..];
            let spaces = rest.iter().take_while(|byte| byte.is_ascii_whitespace()).count();
            self.at += spaces;
            if let Some(&byte) = rest.get(spaces) {
                return Ok(byte);
            }
            if !self.read_more()? {
                return Err(Fault::ended());
            }
        }
    }

    pub fn depth(&self) -> usize {
        self.open.len()
    }

    /// Passes the opening bracket that is next.
    #[inline]
    pub fn enter(&mut self, closer: u8) {
        self.open.push(closer);
        self.at += 1;
    }

    /// Whether the open array or object has another member. It passes the comma before that.
    #[inline(always)]
    pub fn has_member(&mut self, closer: u8, is_first: bool) -> Result<bool, Fault> {
        if !is_first {
            self.look_ahead()?;
        }
        match self.peek()? {
            byte if byte == closer => Ok(false),
            _ if is_first => Ok(true),
            b',' => {
                self.at += 1;
                Ok(true)
            }
            _ if closer == b']' => Err(self.unexpected("expected `,` or `]`")),
            _ => Err(self.unexpected("expected `,` or `}`")),
        }
    }

    /// Passes the closing bracket of the open array or object.
    #[inline]
    pub fn leave(&mut self) -> Result<(), Fault> {
        if Some(self.peek()?) != self.open.pop() {
            return Err(self.unexpected("there are more elements than expected"));
        }
        self.at += 1;
        Ok(())
    }

    #[inline(always)]
    pub fn key(&mut self) -> Result<&[u8], Fault> {
        match self.peek()? {
            b'"' => self.string(),
            b'}' => Err(self.unexpected("trailing comma")),
            _ => Err(self.unexpected("key must be a string")),
        }
    }

    #[inline(always)]
    pub fn colon(&mut self) -> Result<(), Fault> {
        if self.peek()? != b':' {
            return Err(self.unexpected("expected `:`"));
        }
        self.at += 1;
        Ok(())
    }

    /// The string that is next, which need not be UTF-8.
    #[inline(always)]
    pub fn string(&mut self) -> Result<&[u8], Fault> {
        let start = self.at + 1;
        let end = start + plain_length(&self.window[start..]);
        if self.window.get(end) != Some(&b'"') {
            return self.long_or_escaped_string();
        }
        self.at = end + 1;
        Ok(&self.window[start..end])
    }

    #[cold]
    fn long_or_escaped_string(&mut self) -> Result<&[u8], Fault> {
        let mut length = 1;
        loop {
            let rest = self.window.get(self.at + length..).unwrap_or_default();
            let plain = plain_length(rest);
            length += plain;
            match rest.get(plain).copied() {
                Some(b'"') => break,
                Some(_) => length += 2,
                None if self.read_more()? => {}
                None if self.move_at == usize::MAX => {
                    self.at = self.window.len();
                    return Err(Fault::ended());
                }
                // The cut was too far ahead to be seen. Half a name would be another name.
                None => {
                    self.window.splice(self.at + 1.., *b"\"");
                    (length, self.is_cut) = (1, true);
                }
            }
        }
        let quoted = &self.window[self.at..=self.at + length];
        self.at += quoted.len();
        // As bytes, because a JavaScript string may hold half a surrogate pair.
        self.unescaped = (serde_json::Deserializer::from_slice(quoted)
            .deserialize_bytes(Raw::default()))
        .map_err(|error| Fault::custom(cause(&error)))?
        .0;
        Ok(&self.unescaped)
    }

    /// The next value, if it is of the commonest kind: a whole number of up to eight digits.
    #[inline(always)]
    pub fn small_number(&mut self) -> Option<u64> {
        let (number, length @ 1.., after) = leading_digits(&self.window[self.at..])? else {
            return None;
        };
        (!is_in_literal(after)).then(|| {
            self.at += length;
            number
        })
    }

    /// The literal that is next.
    pub fn literal(&mut self) -> Result<Literal, Fault> {
        if let Some((number, length)) = exact_number(&self.window[self.at..]) {
            self.at += length;
            return Ok(number);
        }
        let mut length = 0;
        loop {
            let rest = &self.window[self.at + length..];
            length += rest.iter().take_while(|&&byte| is_in_literal(byte)).count();
            if self.at + length < self.window.len() {
                break;
            }
            if !self.read_more()? {
                self.at += length;
                return Err(Fault::ended());
            }
        }
        let literal = match &self.window[self.at..][..length] {
            b"null" => Literal::Null,
            b"true" => Literal::Bool(true),
            b"false" => Literal::Bool(false),
            word @ [b'-' | b'0'..=b'9', ..] => match any_number(word) {
                Some(number) => number,
                None => return Err(self.unexpected("invalid number")),
            },
            [] if self.window[self.at] == b']' && self.open.last() == Some(&b']') => {
                return Err(self.unexpected("trailing comma"));
            }
            _ => return Err(self.unexpected("expected value")),
        };
        self.at += length;
        Ok(literal)
    }

    /// Checks the next value and passes over it, however deep it is.
    pub fn skip_value(&mut self) -> Result<(), Fault> {
        let depth = self.depth();
        loop {
            let first = self.peek()?;
            match first {
                b'[' => self.enter(b']'),
                b'{' => self.enter(b'}'),
                b'"' => _ = self.string()?,
                _ => _ = self.literal()?,
            }
            let mut is_first = matches!(first, b'[' | b'{');
            loop {
                let Some(&closer) = self.open[depth..].last() else { return Ok(()) };
                if self.has_member(closer, std::mem::take(&mut is_first))? {
                    if closer == b'}' {
                        self.key()?;
                        self.colon()?;
                    }
                    break;
                }
                self.leave()?;
            }
        }
    }

    /// The text of the next value.
    pub fn raw_value(&mut self) -> Result<&[u8], Fault> {
        self.peek()?;
        self.raw_start = Some(self.at);
        self.skip_value()?;
        Ok(&self.window[self.raw_start.take().unwrap_or(0)..self.at])
    }

    /// Whether only spaces follow. If not, it passes the first byte of what does.
    pub fn is_at_end(&mut self) -> Result<bool, Fault> {
        match self.peek() {
            Ok(_) => {
                self.at += 1;
                Ok(false)
            }
            Err(fault) if fault.is_end() => Ok(true),
            Err(fault) => Err(fault),
        }
    }

    /// Whether all that is left are the brackets that close a text that was cut off.
    pub fn is_at_cut(&self) -> bool {
        self.is_cut && self.window.len() - self.at == self.depth()
    }

    /// Those of the last byte that was passed, counted from 1.
    pub fn line_and_column(&self) -> (u64, u64) {
        let (lines, column) = self.passed_until(self.at);
        (lines + 1, column.max(1))
    }

    /// Moves the window if its end is near. To be called at the start, or after a whole member.
    #[inline(always)]
    pub fn look_ahead(&mut self) -> Result<(), Fault> {
        if self.at < self.move_at { Ok(()) } else { self.move_window() }
    }

    #[cold]
    fn move_window(&mut self) -> Result<(), Fault> {
        while self.window.len() - self.at < 2 * self.ahead && self.read_more()? {}
        if self.source.is_some() {
            self.move_at = self.window.len() - self.ahead;
        } else {
            let mut rest = self.window.split_off(self.at);
            self.is_cut |= cut::close(&self.open, &mut rest);
            self.window.append(&mut rest);
            self.move_at = usize::MAX;
        }
        Ok(())
    }

    /// Drops what has been passed, and appends to the window. Returns false at the source's end.
    fn read_more(&mut self) -> Result<bool, Fault> {
        let Some(source) = self.source.take() else { return Ok(false) };
        let done = self.raw_start.unwrap_or(self.at);
        self.passed = self.passed_until(done);
        self.window.drain(..done);
        (self.at, self.move_at, self.raw_start) = (self.at - done, 0, self.raw_start.map(|_| 0));
        let full = self.window.len() + self.ahead;
        while self.window.len() < full {
            let more = source.fill_buf().map_err(Fault::unread)?;
            let length = more.len().min(full - self.window.len());
            if length == 0 {
                return Ok(self.window.len() + self.ahead > full);
            }
            self.window.extend_from_slice(&more[..length]);
            source.consume(length);
        }
        self.source = Some(source);
        Ok(true)
    }

    fn passed_until(&self, end: usize) -> (u64, u64) {
        let ((lines, column), text) = (self.passed, &self.window[..end]);
        match memchr::memrchr(b'\n', text) {
            Some(last) => {
                (lines + memchr::memchr_iter(b'\n', text).count() as u64, (end - last - 1) as u64)
            }
            None => (lines, column + end as u64),
        }
    }

    /// A fault at the byte that is next.
    #[cold]
    fn unexpected(&mut self, cause: &str) -> Fault {
        self.at += 1;
        Fault::custom(cause)
    }
}

/// How many bytes stand before the first quote or backslash. Most strings are too short for SIMD.
#[inline(always)]
fn plain_length(text: &[u8]) -> usize {
    let mut length = 0;
    while let Some(&bytes) = text[length..].first_chunk() {
        // The lowest bit that this sets is the top one of the first byte that is `wanted`.
        let find = |wanted: u8| {
            let word = u64::from_le_bytes(bytes) ^ (EACH_BYTE * u64::from(wanted));
            word.wrapping_sub(EACH_BYTE) & !word & (EACH_BYTE * 0x80)
        };
        match find(b'"') | find(b'\\') {
            0 => length += 8,
            found => return length + found.trailing_zeros() as usize / 8,
        }
    }
    length + text[length..].iter().take_while(|byte| !matches!(byte, b'"' | b'\\')).count()
}

#[inline(always)]
fn is_in_literal(byte: u8) -> bool {
    byte != b',' && (byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.'))
}

/// The number that `text` starts with and its length, if it has no sign and so few digits that
/// plain arithmetic gives it exactly.
#[inline]
fn exact_number(text: &[u8]) -> Option<(Literal, usize)> {
    const POWERS_OF_TEN: [u64; 9] =
        [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    let mut value = 0u64;
    let mut digits_from = |mut at: usize| loop {
        let (more, length, after) = leading_digits(&text[at..])?;
        (value, at) = (value.wrapping_mul(POWERS_OF_TEN[length]).wrapping_add(more), at + length);
        if !after.is_ascii_digit() {
            return Some((at, after));
        }
    };
    match digits_from(0)? {
        (whole @ 1..=14, b'.') => {
            let (end, after) = digits_from(whole + 1)?;
            let scale = *POWERS_OF_TEN.get(end - whole - 1)?;
            let number = Literal::Float(value as i64 as f64 / scale as i64 as f64);
            (end <= 16 && !is_in_literal(after)).then_some((number, end))
        }
        (end @ 1..=19, after) if !is_in_literal(after) => Some((Literal::Unsigned(value), end)),
        _ => None,
    }
}

fn any_number(word: &[u8]) -> Option<Literal> {
    let word = str::from_utf8(word).ok()?;
    let float = || word.parse().ok().map(Literal::Float);
    let signed = || word.parse().ok().map(Literal::Signed);
    word.parse().ok().map(Literal::Unsigned).or_else(signed).or_else(float)
}
