//! Takes the literals, parameters and comments out of a statement.
//!
//! The lexical rules are those of each database's manual. Where a setting that cannot be seen would
//! decide where a literal ends, or the statement is malformed, only its first word is kept.

mod output;
#[cfg(test)]
mod tests;

use output::Output;
pub use output::{MAX_TEXT, TextBuffer};

/// The longest tag of a dollar-quoted string that is followed.
const MAX_TAG: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    Mysql,
    Sqlite,
}

/// What a backslash means in a string.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backslash {
    Ordinary,
    Escapes,
    Unknown,
}

#[derive(Clone, Copy)]
enum State {
    Between,
    Word,
    /// A number or a parameter, with its latest byte.
    Value(u8),
    /// One of `-`, `/`, `.` and `:`, whose meaning depends on the next byte.
    Pending(u8),
    /// MySQL's `--` begins a comment only before a space.
    TwoDashes,
    LineComment,
    BlockComment(BlockComment),
    String(QuotedString),
    /// After a quote, which either ends the string or is doubled.
    StringQuote(QuotedString),
    /// A quoted name, with the byte that closes it.
    Name(u8),
    NameQuote(u8),
    /// After a `$` in PostgreSQL.
    DollarTag,
    /// With how much of the closing `$tag$` has been seen.
    DollarString(usize),
    Uncertain,
}

#[derive(Clone, Copy)]
struct BlockComment {
    depth: u32,
    previous: u8,
    length: u8,
    /// MySQL reads the inside of `/*!`, `/*M!` and `/*+` as SQL, with strings of its own.
    may_hold_sql: bool,
}

#[derive(Clone, Copy)]
struct QuotedString {
    quote: u8,
    backslash: Backslash,
    /// The string so far ends in an odd number of backslashes.
    is_escaped: bool,
    /// Apart from backslashes it ends in a byte that is not ASCII. In GBK, Big5 and Shift JIS the
    /// first of those backslashes may be the second half of a character.
    ends_in_high_byte: bool,
    ends_in_backslash: bool,
}

/// Reads one statement. Every call for it must be given the same buffer.
pub struct Statement {
    dialect: Dialect,
    backslash: Backslash,
    state: State,
    output: Output,
    tag: [u8; MAX_TAG],
    tag_length: usize,
    /// The last token was an `E'…'` string, which a string on the next line continues.
    follows_escape_string: bool,
}

impl Statement {
    pub fn new(dialect: Dialect, backslash: Backslash) -> Self {
        Self {
            dialect,
            backslash,
            state: State::Between,
            output: Output::default(),
            tag: [0; MAX_TAG],
            tag_length: 0,
            follows_escape_string: false,
        }
    }

    pub fn push(&mut self, mut bytes: &[u8], text: &mut TextBuffer) {
        while let [byte, rest @ ..] = bytes {
            match self.state {
                State::Uncertain => return,
                // Most of a statement is words, so they are taken whole.
                State::Word if is_word_byte(*byte) => {
                    let length = bytes.iter().take_while(|&&byte| is_word_byte(byte)).count();
                    self.output.extend_word(&bytes[..length], text);
                    bytes = &bytes[length..];
                }
                _ => {
                    self.state = self.step(*byte, text);
                    bytes = rest;
                }
            }
        }
    }

    /// The statement without its values.
    pub fn finish<'t>(&mut self, text: &'t mut TextBuffer) -> &'t [u8] {
        self.push(b"\n", text);
        self.output.finish(matches!(self.state, State::Between), text)
    }

    fn step(&mut self, byte: u8, text: &mut TextBuffer) -> State {
        match self.state {
            State::Between => self.begin_token(byte, text),
            State::Word => self.end_word(byte, text),
            State::Value(previous) => match (previous, byte) {
                (b'e' | b'E', b'+' | b'-') | (_, b'.') => State::Value(byte),
                _ if is_word_byte(byte) && byte != b'$' => State::Value(byte),
                _ => self.begin_token(byte, text),
            },
            State::Pending(first) => self.after_pending(first, byte, text),
            State::TwoDashes if byte == b'\n' => self.begin_token(byte, text),
            State::TwoDashes if byte <= b' ' => State::LineComment,
            State::TwoDashes => {
                self.output.symbol(b'-', text);
                self.after_pending(b'-', byte, text)
            }
            State::LineComment => match (byte, self.dialect) {
                (b'\n', _) | (b'\r', Dialect::Postgres) => self.begin_token(byte, text),
                _ => State::LineComment,
            },
            State::BlockComment(comment) => self.in_block_comment(comment, byte),
            State::String(string) => string.step(byte),
            State::StringQuote(string) if byte == string.quote => State::String(string),
            // As in 'O'Brien': a quote that the program failed to escape has ended the string.
            State::StringQuote(_) if is_word_byte(byte) => State::Uncertain,
            State::StringQuote(_) => self.begin_token(byte, text),
            State::Name(_) if byte == b'\'' || byte < b' ' => State::Uncertain,
            State::Name(quote) => {
                self.output.append(&[byte], text);
                if byte == quote { State::NameQuote(quote) } else { State::Name(quote) }
            }
            State::NameQuote(quote) if byte == quote && quote != b']' => {
                self.output.append(&[byte], text);
                State::Name(quote)
            }
            State::NameQuote(_) if is_word_byte(byte) => State::Uncertain,
            State::NameQuote(quote) => {
                // SQLite takes a name in double quotes for a string if there is no such column.
                let may_be_string = quote == b'"' && self.dialect == Dialect::Sqlite;
                self.output.end_name(may_be_string && byte != b'.', text);
                self.begin_token(byte, text)
            }
            State::DollarTag => self.in_dollar_tag(byte),
            State::DollarString(matched) => match (matched, byte) {
                (_, b'$') if matched == self.tag_length + 1 => State::Between,
                (_, b'$') => State::DollarString(1),
                (1.., _) if self.tag[..self.tag_length].get(matched - 1) == Some(&byte) => {
                    State::DollarString(matched + 1)
                }
                _ => State::DollarString(0),
            },
            State::Uncertain => State::Uncertain,
        }
    }

    fn begin_token(&mut self, byte: u8, text: &mut TextBuffer) -> State {
        use Dialect::{Mysql, Postgres, Sqlite};
        match byte {
            b' ' | b'\t'..=b'\r' => {
                self.output.space();
                return State::Between;
            }
            b'-' | b'/' | b'.' | b':' => return State::Pending(byte),
            _ => {}
        }
        let may_continue_string = core::mem::take(&mut self.follows_escape_string);
        match (byte, self.dialect) {
            (..b' ' | 0x7f | b'\\', _) | (b'$', Mysql) => State::Uncertain,
            (b'#', Mysql) => State::LineComment,
            (b'\'', _) if may_continue_string => {
                self.follows_escape_string = true;
                self.begin_string(byte, Backslash::Unknown, text)
            }
            (b'\'', _) => self.begin_string(byte, self.backslash, text),
            // Under ANSI_QUOTES this is a name, in which a backslash is ordinary.
            (b'"', Mysql) => self.begin_string(byte, Backslash::Unknown, text),
            (b'"', _) | (b'`', Mysql | Sqlite) | (b'[', Sqlite) => {
                self.output.begin_word(byte, text);
                State::Name(if byte == b'[' { b']' } else { byte })
            }
            (b'$', Postgres) => {
                self.output.value(text);
                self.tag_length = 0;
                State::DollarTag
            }
            (b'0'..=b'9', _) | (b'?', Mysql | Sqlite) | (b'$' | b'@', Sqlite) => {
                self.output.value(text);
                State::Value(byte)
            }
            _ if is_word_byte(byte) => {
                self.output.begin_word(byte, text);
                State::Word
            }
            _ => {
                self.output.symbol(byte, text);
                State::Between
            }
        }
    }

    fn begin_string(&mut self, quote: u8, backslash: Backslash, text: &mut TextBuffer) -> State {
        self.output.value(text);
        State::String(QuotedString::new(quote, backslash))
    }

    fn end_word(&mut self, next: u8, text: &mut TextBuffer) -> State {
        let prefix = self.output.short_word();
        let is_escape_prefix = prefix == b"E" && self.dialect == Dialect::Postgres;
        if next != b'\'' || !matches!(prefix, b"E" | b"B" | b"X" | b"N" | [b'_', ..]) {
            self.output.end_word(text);
            return self.begin_token(next, text);
        }
        self.output.drop_word();
        self.follows_escape_string = is_escape_prefix;
        let backslash = if is_escape_prefix { Backslash::Escapes } else { self.backslash };
        self.begin_string(next, backslash, text)
    }

    fn after_pending(&mut self, first: u8, byte: u8, text: &mut TextBuffer) -> State {
        match (first, byte, self.dialect) {
            (b'-', b'-', Dialect::Mysql) => State::TwoDashes,
            (b'-', b'-', _) => State::LineComment,
            (b'/', b'*', _) => {
                self.output.space();
                let comment =
                    BlockComment { depth: 1, previous: 0, length: 0, may_hold_sql: false };
                State::BlockComment(comment)
            }
            (b'-', b'0'..=b'9' | b'.', _) if self.output.expects_operand() => {
                self.begin_token(b'0', text)
            }
            (b'.', b'0'..=b'9', _) => self.begin_token(byte, text),
            (b':', _, Dialect::Sqlite) if is_word_byte(byte) => self.begin_token(b'?', text),
            _ => {
                self.output.symbol(first, text);
                self.begin_token(byte, text)
            }
        }
    }

    fn in_block_comment(&self, mut comment: BlockComment, byte: u8) -> State {
        comment.may_hold_sql |=
            self.dialect == Dialect::Mysql && comment.length < 2 && matches!(byte, b'!' | b'+');
        comment.length = comment.length.saturating_add(1);
        match (core::mem::replace(&mut comment.previous, byte), byte) {
            (_, b'\'' | b'"' | b'`') | (b'/', b'*') if comment.may_hold_sql => {
                return State::Uncertain;
            }
            (b'*', b'/') if comment.depth == 1 => return State::Between,
            (b'*', b'/') => comment.depth -= 1,
            (b'/', b'*') if self.dialect == Dialect::Postgres => {
                comment.depth = comment.depth.saturating_add(1);
            }
            _ => return State::BlockComment(comment),
        }
        // The second byte of one mark cannot be the first of another.
        State::BlockComment(BlockComment { previous: 0, ..comment })
    }

    fn in_dollar_tag(&mut self, byte: u8) -> State {
        match byte {
            b'$' => State::DollarString(0),
            b'0'..=b'9' if self.tag_length == 0 => State::Value(byte),
            _ if is_word_byte(byte) && self.tag_length < MAX_TAG => {
                self.tag[self.tag_length] = byte;
                self.tag_length += 1;
                State::DollarTag
            }
            _ => State::Uncertain,
        }
    }
}

impl QuotedString {
    fn new(quote: u8, backslash: Backslash) -> Self {
        Self {
            quote,
            backslash,
            is_escaped: false,
            ends_in_high_byte: false,
            ends_in_backslash: false,
        }
    }

    fn step(self, byte: u8) -> State {
        let plain = Self::new(self.quote, self.backslash);
        if byte == b'\\' && self.backslash != Backslash::Ordinary {
            State::String(Self { is_escaped: !self.is_escaped, ends_in_backslash: true, ..self })
        } else if byte != self.quote {
            State::String(Self { ends_in_high_byte: !byte.is_ascii(), ..plain })
        } else if self.ends_in_backslash && self.ends_in_high_byte {
            State::Uncertain
        } else if !self.is_escaped {
            State::StringQuote(plain)
        } else if self.backslash == Backslash::Escapes {
            State::String(plain)
        } else {
            State::Uncertain
        }
    }
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}
