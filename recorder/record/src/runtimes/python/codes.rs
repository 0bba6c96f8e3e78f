//! The code objects that have been described, and the frames that stacks have held.

use rustc_hash::FxHashMap;
use stackglass_analysis::model::{FunctionKind, LocationId, ProfileBuilder, StackId};
use stackglass_interpreters::python::Walk;
use stackglass_interpreters::python::lines::Format;
use stackglass_interpreters::python::record::{Item, Items, flag};

use super::merge::Stack;
use crate::assemble::FrameNamer;

/// The record that described it was lost.
const UNNAMED: &str = "[unnamed Python frame]";

#[derive(Default)]
pub struct Codes {
    by_fingerprint: FxHashMap<u64, Code>,
    /// Each is a fingerprint and an offset.
    frames: Vec<(u64, u32)>,
    frame_ids: FxHashMap<(u64, u32), u32>,
}

struct Code {
    name: String,
    file: String,
    first_line: u32,
    format: Format,
    line_table: Vec<u8>,
    /// When it was last described.
    time: u64,
}

impl Codes {
    /// Keeps the descriptions in a record, and gives its stack.
    pub fn read(&mut self, payload: &[u8], time: u64) -> Stack {
        let mut stack = Stack { flags: flag::UNREADABLE, ..Stack::default() };
        let mut texts = [(1, &[][..]); 3];
        for item in Items(payload) {
            match item {
                Item::Frame { fingerprint, offset } => stack.frames.push((fingerprint, offset)),
                Item::Entry(address) => stack.entries.push((stack.frames.len(), address)),
                Item::Text { width, bytes } => texts = [texts[1], texts[2], (width, bytes)],
                Item::Code { fingerprint, first_line, format } => {
                    let (name, file, line_table) =
                        (decode(texts[0]), decode(texts[1]), texts[2].1.into());
                    let code = Code { name, file, first_line, format, line_table, time };
                    self.by_fingerprint.insert(fingerprint, code);
                }
                Item::End { flags } => stack.flags = flags,
            }
        }
        stack
    }

    pub fn frame_id(&mut self, frame: (u64, u32)) -> u32 {
        *self.frame_ids.entry(frame).or_insert_with(|| {
            self.frames.push(frame);
            self.frames.len() as u32 - 1
        })
    }

    /// Drops the frames, and the descriptions that no later stack can refer to.
    pub fn forget(&mut self, now: u64) {
        (self.frames, self.frame_ids) = Default::default();
        self.by_fingerprint.retain(|_, code| now.saturating_sub(code.time) < Walk::FORGET_AFTER);
    }

    pub fn namer(&self) -> Namer<'_> {
        Namer { codes: self, locations: vec![None; self.frames.len()] }
    }
}

/// A string has one, two or four bytes for each character. In a path, Python keeps a byte that is no
/// part of a character as a surrogate.
fn decode((width, bytes): (u8, &[u8])) -> String {
    let number =
        |unit: &[u8]| unit.iter().rev().fold(0u32, |sum, &byte| sum << 8 | u32::from(byte));
    let mut text = Vec::new();
    for number in bytes.chunks(usize::from(width.max(1))).map(number) {
        match char::from_u32(number) {
            Some(letter) => text.extend(letter.encode_utf8(&mut [0; 4]).bytes()),
            None => text.push(number as u8),
        }
    }
    String::from_utf8_lossy(&text).into_owned()
}

pub struct Namer<'a> {
    codes: &'a Codes,
    locations: Vec<Option<LocationId>>,
}

impl FrameNamer for Namer<'_> {
    fn extend(
        &mut self,
        caller: Option<StackId>,
        id: u32,
        builder: &mut ProfileBuilder,
    ) -> StackId {
        let location = *self.locations[id as usize].get_or_insert_with(|| {
            let (fingerprint, offset) = self.codes.frames[id as usize];
            let Some(code) = self.codes.by_fingerprint.get(&fingerprint) else {
                return builder.frame(UNNAMED, FunctionKind::Runtime);
            };
            let line = code.format.line(&code.line_table, code.first_line, offset).unwrap_or(0);
            builder.script_frame(&code.name, &code.file, code.first_line, line)
        });
        builder.stack(caller, location)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_of_every_width_are_decoded() {
        assert_eq!(decode((1, b"gr\xf6\xdfe")), "größe");
        assert_eq!(decode((2, &[0x08, 0x54, 0x08, 0x8a])), "合計");
        assert_eq!(decode((4, &[0x0d, 0xf4, 1, 0])), "🐍");
        assert_eq!(decode((2, &[b'/', 0, 0xc3, 0xdc, 0xa9, 0xdc])), "/é");
    }
}
