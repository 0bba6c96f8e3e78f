//! The Redis serialization protocol, RESP2 and RESP3. Of a command only its name is kept.

use super::{Event, Prefix, Stop, Tell, announce, take, take_until};

/// After these, replies no longer pair with commands.
const STREAMING: [&[u8]; 6] =
    [b"SUBSCRIBE", b"PSUBSCRIBE", b"SSUBSCRIBE", b"MONITOR", b"SYNC", b"PSYNC"];
const MAX_NAME: usize = 32;

/// One direction's present value, which may hold others.
#[derive(Default)]
struct Values {
    line: Prefix<24>,
    /// The bytes of a string that are still to come, with the line end after it.
    string_left: usize,
    /// How many values are still to come before the outermost one ends.
    values_left: u64,
    /// The type byte of the outermost value.
    kind: u8,
}

enum Piece<'a> {
    /// Some of a string, and at last its line end.
    String(&'a [u8]),
    /// The line that begins a string.
    StringLength,
    Other,
}

impl Values {
    /// Returns the next piece, and whether the outermost value ends with it.
    fn advance<'a>(&mut self, bytes: &mut &'a [u8]) -> Result<(Piece<'a>, bool), Stop> {
        let mut piece = Piece::Other;
        if self.string_left > 0 {
            let taken = take(bytes, self.string_left);
            self.string_left -= taken.len();
            piece = Piece::String(taken);
        } else {
            let (part, has_ended) = take_until(bytes, b'\n');
            self.line.extend(part);
            if !has_ended {
                return Ok((piece, false));
            }
            self.take_line().ok_or(Stop::OutOfStep)?;
            if self.string_left > 0 {
                piece = Piece::StringLength;
            }
        }
        Ok((piece, self.string_left == 0 && self.values_left == 0))
    }

    fn take_line(&mut self) -> Option<()> {
        let line = core::mem::take(&mut self.line);
        let (&kind, rest) = line.get().trim_ascii_end().split_first()?;
        let count = || core::str::from_utf8(rest).ok()?.parse::<u32>().ok().map(u64::from);
        if self.values_left == 0 {
            self.kind = kind;
        }
        let inside = match kind {
            b'$' | b'*' if rest == b"-1" => 0,
            b'+' | b'-' | b':' | b'_' | b'#' | b',' | b'(' => 0,
            b'$' | b'!' | b'=' => {
                self.string_left = count()? as usize + 2;
                0
            }
            b'*' | b'~' | b'>' => count()?,
            b'%' => 2 * count()?,
            // Attributes are followed by the value that they describe.
            b'|' => 2 * count()? + 1,
            _ => return None,
        };
        self.values_left = self.values_left.saturating_sub(1).checked_add(inside)?;
        Some(())
    }
}

#[derive(Default)]
pub(super) struct Connection {
    sending: Values,
    /// The command's first two words, and how many of its words have begun.
    words: [Prefix<MAX_NAME>; 2],
    word_count: usize,
    receiving: Values,
    unanswered: u64,
    /// The last unanswered command begins a stream.
    will_stream: bool,
}

impl Connection {
    #[inline(never)]
    pub(super) fn wrote(&mut self, mut bytes: &[u8], tell: Tell) -> Result<(), Stop> {
        while !bytes.is_empty() && !self.will_stream {
            let (piece, has_ended) = self.sending.advance(&mut bytes)?;
            match piece {
                Piece::StringLength => self.word_count = self.word_count.saturating_add(1),
                Piece::String(part) => {
                    if let Some(word) = self.words.get_mut(self.word_count.wrapping_sub(1)) {
                        word.extend(part);
                    }
                }
                Piece::Other => {}
            }
            if has_ended {
                self.sent(tell)?;
            }
        }
        Ok(())
    }

    fn sent(&mut self, tell: Tell) -> Result<(), Stop> {
        if self.sending.kind != b'*' || core::mem::take(&mut self.word_count) == 0 {
            return Err(Stop::OutOfStep);
        }
        let [mut name, second] = core::mem::take(&mut self.words);
        name.bytes.make_ascii_uppercase();
        let is_name = |name: &&[u8]| {
            name.iter().all(|byte| byte.is_ascii_alphabetic() || matches!(byte, b'.' | b'_'))
        };
        let name = name.get().strip_suffix(b"\r\n").filter(is_name).unwrap_or(b"?");
        if name == b"CLIENT" && second.get().eq_ignore_ascii_case(b"REPLY\r\n") {
            return Err(Stop::Streaming);
        }
        self.will_stream = STREAMING.contains(&name);
        self.unanswered += 1;
        let text = announce(name, tell);
        tell(Event::Sent(text));
        Ok(())
    }

    #[inline(never)]
    pub(super) fn read(&mut self, mut bytes: &[u8], tell: Tell) -> Result<(), Stop> {
        while !bytes.is_empty() {
            let (_, has_ended) = self.receiving.advance(&mut bytes)?;
            let begins_stream = self.will_stream && self.unanswered == 1;
            let is_reply = self.receiving.kind != b'>' || begins_stream;
            if has_ended && is_reply && self.unanswered > 0 {
                self.unanswered -= 1;
                tell(Event::Answered);
                if begins_stream {
                    return Err(Stop::Streaming);
                }
            }
        }
        Ok(())
    }
}
