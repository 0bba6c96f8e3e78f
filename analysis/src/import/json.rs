//! What the JSON formats share: reading one, also if it was cut off.

use bstr::ByteVec;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

use super::{Input, OpenError, Position};

/// Reads the rest of the input as one `T`. Of a file that was cut off, `T` gets the values that
/// are whole, so give its fields defaults.
pub(crate) fn read<T: DeserializeOwned>(input: &mut Input) -> Result<T, OpenError> {
    read_with(input, |parser, _| T::deserialize(parser))
}

pub(super) type Parser<'a> = serde_json::Deserializer<serde_json::de::StrRead<'a>>;

/// Like [`read`], for a reader that borrows from the text. It is told whether the file was cut
/// off, and may be called twice.
pub(super) fn read_with<T>(
    input: &mut Input,
    mut read: impl FnMut(&mut Parser, bool) -> serde_json::Result<T>,
) -> Result<T, OpenError> {
    let lines_above = input.lines_read();
    let mut text = input.rest()?.into_string_lossy();
    let mut parser = Parser::from_str(&text);
    let mut result = read(&mut parser, input.is_cut());
    if let (Ok(_), Err(more)) = (&result, parser.end()) {
        input.warn(
            format!(
                "The profile ends at line {}, and what follows was left out.",
                lines_above + more.line() as u64
            ),
            "If that is another profile, save it as a file of its own and give both.",
        );
    }
    if result.as_ref().is_err_and(|error| error.is_eof()) {
        if close(&mut text) {
            input.cut_short();
        }
        result = read(&mut Parser::from_str(&text), input.is_cut());
    }
    result.map_err(|error| {
        let line = lines_above + error.line().max(1) as u64;
        OpenError::new(cause(&error))
            .at(Position::LineAndColumn(line, error.column().max(1) as u64))
    })
}

/// Reads the value of `key`, whose type was not known until the rest had been read.
pub(super) fn inner<'a, T: Default + Deserialize<'a>>(
    value: Option<&'a RawValue>,
    key: &str,
) -> Result<T, OpenError> {
    let parse = |value: &'a RawValue| {
        serde_json::from_str(value.get()).map_err(|error| fault_in(key, &error))
    };
    value.map_or_else(|| Ok(T::default()), parse)
}

pub(super) fn fault_in(key: &str, error: &serde_json::Error) -> OpenError {
    OpenError::new(format!("in `{key}`: {}", cause(error)))
}

/// The message without its position. It may quote the file.
fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    cause.chars().take(200).filter(|letter| !letter.is_control()).collect()
}

/// Follows JSON text byte by byte, to tell strings from structure.
#[derive(Default)]
pub(super) struct Strings {
    inside: bool,
    escaped: bool,
}

impl Strings {
    /// Whether this, the next byte, is part of a string.
    #[inline]
    pub fn hold(&mut self, byte: u8) -> bool {
        let is_quote = byte == b'"' && !self.escaped;
        self.escaped = self.inside && byte == b'\\' && !self.escaped;
        self.inside ^= is_quote;
        self.inside || is_quote
    }
}

/// Drops the unfinished end of `text` and closes what is open. An element of an array is kept
/// only if it is whole, or itself holds a list. Returns whether data may have been lost: a trace
/// is allowed to lack its last bracket.
fn close(text: &mut String) -> bool {
    struct Open {
        closer: char,
        /// Where its last whole member ends.
        kept: usize,
        holds_list: bool,
    }
    let mut open: Vec<Open> = Vec::new();
    let mut strings = Strings::default();
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if strings.hold(byte) => {}
            b'{' => open.push(Open { closer: '}', kept: at + 1, holds_list: false }),
            b'[' => open.push(Open { closer: ']', kept: at + 1, holds_list: true }),
            b',' | b'}' | b']' => {
                let closed = if byte == b',' { None } else { open.pop() };
                if let Some(outer) = open.last_mut() {
                    outer.kept = at + usize::from(closed.is_some());
                    outer.holds_list |= closed.is_some_and(|closed| closed.holds_list);
                }
            }
            _ => {}
        }
    }
    let lost = !matches!(&open[..], [Open { closer: ']', kept, .. }]
        if text[*kept..].trim_matches([',', ' ', '\t', '\r', '\n']).is_empty());
    while open.len() > 1 && open.pop_if(|inner| !inner.holds_list).is_some() {}
    // Half a stack would be another stack.
    if matches!(&open[..], [.., Open { closer: ']', .. }, Open { closer: ']', .. }]) {
        open.pop();
    }
    text.truncate(open.last().map_or(text.len(), |inner| inner.kept));
    text.extend(open.iter().rev().map(|open| open.closer));
    lost
}

/// The fault in text that starts as an object, which hid the keys that would tell its format.
pub(super) fn syntax_error(text: &[u8]) -> Option<OpenError> {
    let starts_as_object =
        text.trim_ascii_start().strip_prefix(b"{")?.trim_ascii_start().starts_with(b"\"");
    let error = serde_json::from_slice::<IgnoredAny>(text)
        .err()
        .filter(|error| starts_as_object && error.is_syntax())?;
    let position = Position::LineAndColumn(error.line() as u64, error.column() as u64);
    Some(OpenError::new(format!("the JSON is malformed: {}", cause(&error))).at(position))
}

/// How many bytes it takes to read the object or array that `text` starts with, or to fail to.
pub(super) fn value_length(text: &[u8]) -> usize {
    let mut rest = text;
    if matches!(text.trim_ascii_start(), [b'{' | b'[', ..]) {
        let _ = IgnoredAny::deserialize(&mut serde_json::Deserializer::from_reader(&mut rest));
    }
    text.len() - rest.len()
}
