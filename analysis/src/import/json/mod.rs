//! What the JSON formats share: reading one as a stream, also if it was cut off.

mod cut;
mod deserializer;
pub(super) mod keys;
mod scanner;
#[cfg(test)]
mod tests;
pub(super) mod values;

use std::{fmt, io};

use scanner::{AHEAD, Scanner};
use serde::Deserialize;
use serde::de::{DeserializeOwned, Expected, IgnoredAny, Unexpected};

use super::{Input, OpenError, Position};

/// Reads the rest of the input as one `T`. Of a file that was cut off, `T` gets the values that
/// are whole, so give its fields defaults.
pub(super) fn read<T: DeserializeOwned>(input: &mut Input) -> Result<T, OpenError> {
    let lines_above = input.lines_read();
    let mut scanner = Scanner::of_stream(input, AHEAD);
    let result = (scanner.look_ahead())
        .and_then(|()| Ok((T::deserialize(&mut scanner)?, scanner.is_at_end()?)));
    let (line, column) = scanner.line_and_column();
    let line = lines_above + line;
    if scanner.is_cut {
        input.cut_short();
    }
    let (value, is_all) = result.map_err(|fault| match *fault.0 {
        Kind::Unread(error) => error,
        _ => OpenError::new(fault.to_string()).at(Position::LineAndColumn(line, column)),
    })?;
    if !is_all {
        input.warn(
            format!("The profile ends at line {line}, and what follows was left out."),
            "If that is another profile, save it as a file of its own and give both.",
        );
    }
    Ok(value)
}

/// Reads the value of `key`, whose type was not known until the rest had been read.
pub(super) fn inner<T: DeserializeOwned>(text: &[u8], key: &str) -> Result<T, OpenError> {
    T::deserialize(&mut Scanner::of_text(text.into()))
        .map_err(|fault| OpenError::new(format!("in `{key}`: {fault}")))
}

/// Why a value was not read. It is boxed, so that the result of each token stays small.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Fault(Box<Kind>);

#[derive(Debug, thiserror::Error)]
enum Kind {
    #[error("the text ends in the middle of a value")]
    Ended,
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Unread(OpenError),
}

impl Fault {
    fn ended() -> Self {
        Self(Box::new(Kind::Ended))
    }

    fn unread(error: io::Error) -> Self {
        Self(Box::new(Kind::Unread(error.into())))
    }

    fn is_end(&self) -> bool {
        matches!(*self.0, Kind::Ended)
    }
}

impl serde::de::Error for Fault {
    /// `cause` may quote the file.
    #[cold]
    fn custom<T: fmt::Display>(cause: T) -> Self {
        let cause = cause.to_string();
        let letters = cause.chars().take(200).filter(|letter| !letter.is_control());
        Self(Box::new(Kind::Invalid(letters.collect())))
    }

    /// serde_json has the words for JSON's values, such as "null".
    #[cold]
    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::custom(serde_json::Error::invalid_type(found, expected))
    }
}

/// The message without its position.
fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause).into()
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
