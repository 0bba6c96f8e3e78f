//! What the `key: value` lines say about the run and about who wrote the file.

use super::fields::Fault;
use crate::import::error::quote;

/// A `desc:` line in files made from samples, whose `calls=` must still give some number.
pub(crate) const UNCOUNTED_CALLS: &str = "Calls: not counted";

const KEYS: [&str; 12] = [
    "version",
    "creator",
    "pid",
    "cmd",
    "part",
    "thread",
    "desc",
    "positions",
    "event",
    "events",
    "summary",
    "totals",
];

pub(super) fn is_header_line(line: &[u8]) -> bool {
    KEYS.iter()
        .any(|key| line.strip_prefix(key.as_bytes()).is_some_and(|rest| rest.starts_with(b":")))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Writer {
    Callgrind,
    Cachegrind,
    Xdebug,
    Stackprof,
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Column {
    Instruction,
    BasicBlock,
    Line,
}

pub(super) struct Header {
    pub writer: Writer,
    pub command: String,
    pub pid: u32,
    pub thread: u32,
    /// The first `part:`.
    pub first_dump: Option<u32>,
    pub columns: Vec<Column>,
    pub has_addresses: bool,
    pub uncounted_calls: bool,
    /// Some line was seen that Cachegrind never writes.
    beyond_cachegrind: bool,
}

impl Header {
    pub fn new() -> Self {
        Self {
            writer: Writer::Other,
            command: String::new(),
            pid: 0,
            thread: 0,
            first_dump: None,
            columns: vec![Column::Line],
            has_addresses: false,
            uncounted_calls: false,
            beyond_cachegrind: false,
        }
    }

    pub fn read(&mut self, key: &str, value: &str) -> Result<(), Fault> {
        match key {
            "creator" => {
                self.writer = match value.split(['-', ' ']).next() {
                    Some("callgrind") => Writer::Callgrind,
                    Some("xdebug") => Writer::Xdebug,
                    Some("stackprof") => Writer::Stackprof,
                    _ => Writer::Other,
                }
            }
            "cmd" => {
                self.command = value.into();
                if !self.beyond_cachegrind {
                    self.writer = Writer::Cachegrind;
                }
            }
            "desc" => self.uncounted_calls |= value == UNCOUNTED_CALLS,
            "pid" => self.pid = value.parse().unwrap_or(0),
            "thread" => self.thread = value.parse().unwrap_or(0),
            "part" => self.first_dump = self.first_dump.or(value.parse().ok()),
            "positions" => {
                let columns = value.split_whitespace().take(3).map(|word| match word {
                    "instr" => Ok(Column::Instruction),
                    "bb" => Ok(Column::BasicBlock),
                    "line" => Ok(Column::Line),
                    _ => Err(format!("{} is no position: expected instr, bb or line", quote(word))),
                });
                self.columns = columns.collect::<Result<_, _>>()?;
                self.has_addresses |= self.columns.contains(&Column::Instruction);
            }
            _ => {}
        }
        if !matches!(key, "desc" | "cmd") && KEYS.contains(&key) {
            self.rule_out_cachegrind();
        }
        Ok(())
    }

    pub fn rule_out_cachegrind(&mut self) {
        self.beyond_cachegrind = true;
        if self.writer == Writer::Cachegrind {
            self.writer = Writer::Other;
        }
    }

    /// The key of the line that this writer puts last, by which a whole file is known.
    pub fn last_key(&self) -> Option<&'static str> {
        match self.writer {
            Writer::Callgrind | Writer::Stackprof => Some("totals"),
            Writer::Cachegrind | Writer::Xdebug => Some("summary"),
            Writer::Other => None,
        }
    }

    pub fn format(&self) -> &'static str {
        match self.writer {
            Writer::Cachegrind => "Cachegrind",
            Writer::Xdebug => "Xdebug",
            _ => "Callgrind",
        }
    }
}
