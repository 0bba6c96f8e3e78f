//! One chunk of a JFR file. It describes itself: it holds its own types and constants.

use std::cell::Cell;

use rustc_hash::FxHashMap;

use super::cursor::{Cursor, Text};
use super::types::{self, DEEPEST, Type};
use crate::import::OpenError;

pub const HEADER_BYTES: usize = 68;
const METADATA: u64 = 0;
const CHECKPOINT: u64 = 1;
/// Constants are decoded each time that they are used. Real files need less than 10 times their size.
const MOST_REPETITION: usize = 128;

pub struct Header {
    pub major_version: u16,
    /// Of the chunk, with this header.
    pub size: u64,
    /// In nanoseconds since 1970.
    pub start: u64,
    pub duration: u64,
    start_ticks: u64,
    ticks_a_second: u64,
    /// Its writer had not closed the chunk, so more may follow its stated size.
    pub is_unfinished: bool,
}

impl Header {
    pub fn parse(bytes: &[u8; HEADER_BYTES]) -> Self {
        let word = |index: usize| u64::from_be_bytes(bytes.as_chunks().0[index]);
        Self {
            major_version: u16::from_be_bytes([bytes[4], bytes[5]]),
            size: word(1),
            start: word(4),
            duration: word(5),
            start_ticks: word(6),
            ticks_a_second: word(7),
            is_unfinished: bytes[64] != 0,
        }
    }

    pub fn nanoseconds(&self, ticks: u64) -> f64 {
        ticks as i64 as f64 * 1e9 / self.ticks_a_second.max(1) as f64
    }

    /// In nanoseconds since 1970.
    pub fn time(&self, ticks: u64) -> u64 {
        let since_start = self.nanoseconds(ticks.wrapping_sub(self.start_ticks));
        self.start.saturating_add_signed(since_start as i64)
    }
}

pub enum Value<'a> {
    /// A field that the type lacks, a constant that the chunk lacks, or a fraction.
    Missing,
    Number(u64),
    Text(String),
    Constant(ConstantKey),
    Record(&'a Type, Vec<Value<'a>>),
    List(Vec<Value<'a>>),
}

/// A type's id, and a key in its pool.
pub type ConstantKey = (u64, u64);

impl Value<'_> {
    pub fn field(&self, name: &str) -> &Self {
        let Self::Record(of, values) = self else { return &Self::Missing };
        let index = of.fields.iter().position(|field| &*field.name == name);
        index.map_or(&Self::Missing, |index| &values[index])
    }

    /// 0 if it is none.
    pub fn number(&self) -> u64 {
        if let Self::Number(number) = self { *number } else { 0 }
    }

    pub fn key(&self) -> Option<ConstantKey> {
        if let Self::Constant(key) = self { Some(*key) } else { None }
    }
}

pub struct Chunk<'a> {
    start: Cursor<'a>,
    pub types: FxHashMap<u64, Type>,
    string_type: u64,
    /// Where each constant is.
    constants: FxHashMap<ConstantKey, usize>,
    /// How many more bytes may be decoded.
    allowance: Cell<usize>,
}

impl<'a> Chunk<'a> {
    /// `bytes` are the chunk with its header, and may end early. The header's own offsets are not
    /// used, since they are written last.
    pub fn read(bytes: &'a [u8], chunk_offset: u64) -> Result<Self, OpenError> {
        let start = Cursor { bytes, at: HEADER_BYTES, chunk_offset };
        // Types are only ever added, so the last description is the whole one.
        let metadata = events(start).filter(|(kind, _)| *kind == METADATA).last();
        let types = types::read(metadata.ok_or_else(|| start.error("a chunk has no metadata"))?.1)?;
        let string_type = types.iter().find(|(_, it)| &*it.name == "java.lang.String");
        let mut chunk = Self {
            start,
            string_type: string_type.map_or(u64::MAX, |(&id, _)| id),
            types,
            constants: FxHashMap::default(),
            allowance: Cell::new(bytes.len().saturating_mul(MOST_REPETITION)),
        };
        for (_, checkpoint) in events(start).filter(|(kind, _)| *kind == CHECKPOINT) {
            chunk.index_constants(checkpoint)?;
        }
        Ok(chunk)
    }

    fn index_constants(&mut self, mut event: Cursor) -> Result<(), OpenError> {
        let (_start, _duration, _previous) = (event.number()?, event.number()?, event.number()?);
        let _purpose = event.byte()?;
        for _ in 0..event.count()? {
            let type_id = event.number()?;
            for _ in 0..event.count()? {
                let key = event.number()?;
                self.constants.entry((type_id, key)).or_insert(event.at);
                self.decode(type_id, &mut event)?;
            }
        }
        Ok(())
    }

    /// Each event's type id and its fields.
    pub fn events(&self) -> impl Iterator<Item = (u64, Cursor<'a>)> + use<'a> {
        events(self.start)
    }

    /// Where the last event that can be read ends.
    pub fn end_of_events(&self) -> usize {
        self.events().last().map_or(HEADER_BYTES, |(_, event)| event.bytes.len())
    }

    pub fn decode(&self, type_id: u64, cursor: &mut Cursor) -> Result<Value<'_>, OpenError> {
        let (from, value) = (cursor.at, self.value(type_id, cursor, 0)?);
        let left = self.allowance.get().checked_sub(cursor.at - from);
        let cause = "the constants are far larger than the file that refers to them";
        self.allowance.set(left.ok_or_else(|| cursor.error(cause))?);
        Ok(value)
    }

    fn value(
        &self,
        type_id: u64,
        cursor: &mut Cursor,
        depth: usize,
    ) -> Result<Value<'_>, OpenError> {
        let of = self.types.get(&type_id).filter(|_| depth <= DEEPEST);
        let of = of.ok_or_else(|| cursor.error("a type is undefined, or contains itself"))?;
        if of.fields.is_empty() {
            return self.primitive(&of.name, cursor);
        }
        let mut values = Vec::with_capacity(of.fields.len());
        for field in &of.fields {
            let one = |cursor: &mut Cursor| match field.is_pooled {
                true => Ok(Value::Constant((field.type_id, cursor.number()?))),
                false => self.value(field.type_id, cursor, depth + 1),
            };
            values.push(match field.is_array {
                true => {
                    let items = (0..cursor.count()?).map(|_| one(cursor));
                    Value::List(items.collect::<Result<_, _>>()?)
                }
                false => one(cursor)?,
            });
        }
        Ok(Value::Record(of, values))
    }

    fn primitive(&self, name: &str, cursor: &mut Cursor) -> Result<Value<'_>, OpenError> {
        Ok(match name {
            "long" | "int" | "short" | "char" => Value::Number(cursor.number()?),
            "boolean" | "byte" => Value::Number(cursor.byte()?.into()),
            "float" => cursor.take(4).map(|_| Value::Missing)?,
            "double" => cursor.take(8).map(|_| Value::Missing)?,
            "java.lang.String" => match cursor.text()? {
                Text::Given(text) => Value::Text(text),
                Text::Pooled(key) => Value::Constant((self.string_type, key)),
            },
            _ => return Err(cursor.error("a type has no fields")),
        })
    }

    /// The constant that `reference` stands for.
    pub fn look_up(&self, reference: &Value) -> Result<Value<'_>, OpenError> {
        match reference.key().and_then(|key| Some((key.0, *self.constants.get(&key)?))) {
            Some((type_id, at)) => self.decode(type_id, &mut Cursor { at, ..self.start }),
            None => Ok(Value::Missing),
        }
    }

    /// The text of a string, or of a constant that only holds one, as a symbol does.
    pub fn text(&self, value: &Value) -> Result<String, OpenError> {
        self.text_within(value, DEEPEST)
    }

    fn text_within(&self, value: &Value, steps: usize) -> Result<String, OpenError> {
        match value {
            _ if steps == 0 => Ok(String::new()),
            Value::Text(text) => Ok(text.clone()),
            Value::Record(_, values) => self.text_within(&values[0], steps - 1),
            Value::Constant(_) => self.text_within(&self.look_up(value)?, steps - 1),
            Value::Missing | Value::Number(_) | Value::List(_) => Ok(String::new()),
        }
    }
}

/// An event starts with its size and its type id. The events end where one does not fit.
fn events(mut next: Cursor<'_>) -> impl Iterator<Item = (u64, Cursor<'_>)> {
    std::iter::from_fn(move || {
        let mut event = next;
        next.at = event.at.checked_add(usize::try_from(event.number().ok()?).ok()?)?;
        event.bytes = event.bytes.get(..next.at)?;
        Some((event.number().ok()?, event))
    })
}
