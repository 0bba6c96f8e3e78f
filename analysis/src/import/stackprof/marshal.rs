//! Reads a dump from Ruby's Marshal format.

use marshal_rs::{ReadError, Reader, Token, ValueRef};

use super::{Dump, Frame, recognises};
use crate::import::{Input, OpenError};

pub(super) fn read(input: &mut Input) -> Result<Dump, OpenError> {
    let mut bytes = input.rest()?;
    let mut result = load(&bytes);
    if matches!(result, Err(ReadError::UnexpectedEof { .. } | ReadError::LengthOverflow)) {
        input.cut_short();
        close(&mut bytes);
        result = load(&bytes);
    }
    if let Err(ReadError::TrailingData { offset }) = result {
        if recognises(&bytes[offset..]) {
            return Err(OpenError::at_offset(offset as u64, "a second dump follows the first")
                .remedy("Write each dump to a file of its own, and open them together."));
        }
        result = load(&bytes[..offset]);
    }
    result.map_err(|error| OpenError::new(format!("the Marshal data is damaged: {error}")))?
}

fn load(bytes: &[u8]) -> Result<Result<Dump, OpenError>, ReadError> {
    Ok(dump(ValueRef::root(&marshal_rs::load(bytes)?), bytes.len()))
}

/// Drops the last key with its unfinished value, and fills the open hashes with `nil`.
fn close(bytes: &mut Vec<u8>) {
    const MOST_FILLING: usize = 16 << 20;
    let (mut last_key, mut filling, mut symbols) = (bytes.len(), 0usize, Vec::new());
    let Ok(mut reader) = Reader::new(bytes, &mut symbols) else { return };
    loop {
        let at = reader.position();
        match reader.next() {
            Ok(Token::Symbol(_)) => last_key = at,
            Ok(Token::BeginHash { len, .. }) => filling = filling.saturating_add(len as usize),
            Ok(Token::BeginIvar) if skip_encoded(&mut reader).is_err() => break,
            Ok(_) => {}
            Err(_) => break,
        }
    }
    bytes.truncate(last_key);
    bytes.resize(last_key + filling.saturating_mul(2).min(MOST_FILLING), b'0');
}

/// Passes over a string and the variables that give its encoding.
fn skip_encoded(reader: &mut Reader) -> Result<(), ReadError> {
    reader.next()?;
    for _ in 0..reader.next_ivar_count()? {
        reader.next_symbol()?;
        reader.next()?;
    }
    Ok(())
}

fn dump(root: ValueRef, file_size: usize) -> Result<Dump, OpenError> {
    let mut dump = Dump::default();
    let mut size = 0;
    for (key, value) in root.entries() {
        let numbers = || value.array().map(|item| item.as_i64().unwrap_or(0));
        match text_bytes(&key) {
            b"mode" => dump.mode = text(value).unwrap_or_default(),
            b"interval" => {
                dump.interval = value.as_i64().map(|whole| whole as f64).or(value.as_f64())
            }
            b"samples" => dump.samples = count(value),
            b"missed_samples" => dump.missed_samples = count(value) as f64,
            b"raw" if dump.raw.is_empty() => dump.raw = value.array().map(count).collect(),
            b"raw_lines" if dump.raw_lines.is_empty() => {
                dump.raw_lines = value.array().map(count).collect()
            }
            b"raw_timestamp_deltas" if dump.raw_timestamp_deltas.is_empty() => {
                dump.raw_timestamp_deltas = numbers().collect();
            }
            b"frames" if dump.frames.is_empty() => {
                for (id, fields) in value.entries().filter(|(_, fields)| !fields.is_empty()) {
                    dump.frames.insert(frame_id(id), frame(fields, &mut size));
                    // Links let a small file repeat a large value any number of times.
                    if size / MOST_GROWTH > file_size {
                        return Err(OpenError::new(
                            "the frames are far larger than the file that links to them",
                        ));
                    }
                }
            }
            _ => {}
        }
    }
    Ok(dump)
}

const MOST_GROWTH: usize = 64;

/// Adds to `size` what it copied.
fn frame(fields: ValueRef, size: &mut usize) -> Frame {
    const MOST_FIELDS: usize = 16;
    let mut frame = Frame::default();
    for (key, value) in fields.entries().take(MOST_FIELDS) {
        *size += value.len() + text_bytes(&value).len();
        match text_bytes(&key) {
            b"name" => frame.name = text(value),
            b"file" => frame.file = text(value),
            b"line" => frame.line = value.as_i64(),
            b"samples" => frame.samples = count(value),
            b"total_samples" => frame.total_samples = count(value),
            b"edges" => {
                frame.edges =
                    value.entries().map(|(id, calls)| (frame_id(id), count(calls))).collect()
            }
            b"lines" => {
                // The oldest dumps have one number, the self samples.
                let part = |counts: ValueRef, index| count(counts.at(index).unwrap_or(counts));
                let lines = value
                    .entries()
                    .map(|(line, counts)| (count(line) as u32, (part(counts, 0), part(counts, 1))));
                frame.lines = lines.collect();
            }
            _ => {}
        }
    }
    frame
}

/// An address or, in a dump that Stackprof merged from several, a digest in hexadecimal.
fn frame_id(id: ValueRef) -> u64 {
    id.as_str().and_then(super::digest_id).unwrap_or_else(|| count(id))
}

fn count(value: ValueRef) -> u64 {
    value.as_i64().map_or(0, |number| number.max(0) as u64)
}

fn text_bytes<'a>(value: &ValueRef<'a, '_>) -> &'a [u8] {
    value.as_symbol_bytes().or(value.as_bytes()).unwrap_or_default()
}

fn text(value: ValueRef) -> Option<String> {
    (!value.is_nil()).then(|| String::from_utf8_lossy(text_bytes(&value)).into())
}
