//! Why a file did not open.

use std::{fmt, io};

use super::OpenOptions;

/// Shown as `FORMAT, line N: CAUSE. REMEDY`. The caller adds the file's name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenError {
    /// `None` if the format was not found.
    pub format: Option<&'static str>,
    pub position: Option<Position>,
    /// A clause, with no capital and no full stop.
    pub cause: String,
    /// A sentence that says what to do.
    pub remedy: String,
    /// The file holds no measurements, so a set of files loses nothing without it.
    pub(super) is_empty: bool,
    /// What was read is at fault, so the rest of a file that is cut off would not mend it.
    pub(super) is_final: bool,
}

/// A place in the file, after decompression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Position {
    /// Counted from 1.
    Line(u64),
    /// Both counted from 1.
    LineAndColumn(u64, u64),
    /// Counted from 0.
    Offset(u64),
}

impl OpenError {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        let remedy = "Check that the file is as its tool wrote it, or record it again.".into();
        Self {
            format: None,
            position: None,
            cause: cause.into(),
            remedy,
            is_empty: false,
            is_final: false,
        }
    }

    pub(super) fn empty(cause: impl Into<String>) -> Self {
        Self { is_empty: true, ..Self::new(cause) }
    }

    pub(crate) fn at_line(line: u64, cause: impl Into<String>) -> Self {
        Self::new(cause).at(Position::Line(line))
    }

    pub(crate) fn at_offset(offset: u64, cause: impl Into<String>) -> Self {
        Self::new(cause).at(Position::Offset(offset))
    }

    pub(crate) fn at(self, position: Position) -> Self {
        Self { position: Some(position), ..self }
    }

    pub(crate) fn on_line(self, line: u64) -> Self {
        self.at(Position::Line(line))
    }

    /// For a fault that is no effect of where the file ends.
    pub(super) fn whatever_follows(self) -> Self {
        Self { is_final: true, ..self }
    }

    pub(super) fn after_a_cut(self) -> Self {
        if self.is_final {
            return self;
        }
        let detail = if self.is_empty { "nothing is left" } else { &self.cause };
        let cause = format!("the file is cut off too early to open: {detail}");
        Self { cause, is_empty: false, ..self }
            .remedy("Copy it again, or let the program that writes it finish.")
    }

    /// Replaces the general advice.
    pub(crate) fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: remedy.into(), ..self }
    }

    pub(crate) fn too_deep() -> Self {
        Self::new("a stack has more than 100,000 frames, which is the limit")
            .remedy("Record again with a limit on the depth of stacks.")
            .whatever_follows()
    }

    pub(super) fn too_large(limit: u64) -> Self {
        let size = match limit.trailing_zeros() {
            30.. => format!("{} GiB", limit >> 30),
            20.. => format!("{} MiB", limit >> 20),
            _ => format!("{limit} bytes"),
        };
        let remedy = if limit < OpenOptions::default().limit {
            "Convert it with `stackglass export FILE --format glass -o small.glass`, and open that."
        } else {
            "Record for a shorter time or at a lower rate."
        };
        Self::new(format!("the profile is larger than the limit of {size}"))
            .remedy(remedy)
            .whatever_follows()
    }

    pub(super) fn in_format(self, format: &'static str) -> Self {
        Self { format: Some(format), ..self }
    }
}

/// The start of some text from a file, quoted and safe to print.
pub(crate) fn quote(text: impl AsRef<[u8]>) -> String {
    const SHOWN: usize = 60;
    let text = text.as_ref();
    let more = if text.len() > SHOWN { "…" } else { "" };
    format!("{:?}{more}", String::from_utf8_lossy(&text[..text.len().min(SHOWN)]))
}

impl From<io::Error> for OpenError {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::new(format!("cannot read it: {error}")))
    }
}

impl fmt::Display for OpenError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (self.format, self.position) {
            (Some(format), Some(position)) => write!(out, "{format}, {position}: ")?,
            (Some(format), None) => write!(out, "{format}: ")?,
            (None, Some(position)) => write!(out, "{position}: ")?,
            (None, None) => {}
        }
        write!(out, "{}. {}", self.cause, self.remedy)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Line(line) => write!(out, "line {line}"),
            Self::LineAndColumn(line, column) => write!(out, "line {line}, column {column}"),
            Self::Offset(offset) => write!(out, "byte {offset}"),
        }
    }
}

impl std::error::Error for OpenError {}
