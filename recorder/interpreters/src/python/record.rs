//! The record of one stack: items of two words each, from the innermost frame outwards.

use super::lines::Format;
use crate::Output;

/// The kind of a record with the stack of the sample that follows with the same time.
pub const SAMPLE: u32 = 64;
/// The same for a system call that begins at the record's time.
pub const CALL: u32 = 65;

/// A fingerprint has this bit, and no other item's first word has.
pub(super) const FINGERPRINT: u64 = 1 << 63;
const ENTRY: u64 = 1;
const TEXT: u64 = 2;
const CODE: u64 = 3;
const END: u64 = 4;

/// Flags of [`Item::End`].
pub mod flag {
    /// The interpreter was halfway through changing its frames, so those listed mean nothing.
    pub const UNREADABLE: u64 = 1;
    /// The outermost frames are left out.
    pub const CUT: u64 = 2;
    pub const COLLECTING: u64 = 4;
    /// Every frame has a call of the evaluation loop to itself. Any entries follow all the frames.
    pub const ENTRY_FOR_EACH_FRAME: u64 = 8;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Item<'a> {
    /// The offset is in bytes of bytecode.
    Frame {
        fingerprint: u64,
        offset: u32,
    },
    /// An address on the native stack, in the call of the evaluation loop that runs the frames since
    /// the last entry.
    Entry(u64),
    /// Characters of so many bytes each.
    Text {
        width: u8,
        bytes: &'a [u8],
    },
    /// What a fingerprint stands for. The three texts before it are the name, the file and the line table.
    Code {
        fingerprint: u64,
        first_line: u32,
        format: Format,
    },
    End {
        flags: u64,
    },
}

impl Item<'_> {
    /// Of a text, this writes only the head, for which `length` is its size.
    pub(super) fn write(self, length: u64, output: &mut impl Output) -> Option<()> {
        let words = match self {
            Self::Frame { fingerprint, offset } => [fingerprint, offset.into()],
            Self::Entry(address) => [ENTRY, address],
            Self::Text { width, .. } => [TEXT | u64::from(width) << 8, length],
            Self::Code { fingerprint, first_line, format } => {
                [CODE | (format as u64) << 8 | u64::from(first_line) << 16, fingerprint]
            }
            Self::End { flags } => [END, flags],
        };
        output.push(words.map(u64::to_ne_bytes).as_flattened())
    }
}

/// The items of a record. It ends at the first that is malformed.
pub struct Items<'a>(pub &'a [u8]);

impl<'a> Iterator for Items<'a> {
    type Item = Item<'a>;

    fn next(&mut self) -> Option<Item<'a>> {
        let words = self.0.split_off(..16)?.as_chunks().0;
        let (head, value) = (u64::from_ne_bytes(words[0]), u64::from_ne_bytes(words[1]));
        Some(match head & 0xff {
            _ if head & FINGERPRINT != 0 => Item::Frame { fingerprint: head, offset: value as u32 },
            ENTRY => Item::Entry(value),
            TEXT => {
                Item::Text { width: (head >> 8) as u8, bytes: self.0.split_off(..value as usize)? }
            }
            CODE => Item::Code {
                fingerprint: value,
                first_line: (head >> 16) as u32,
                format: *Format::ALL.get(usize::from((head >> 8) as u8))?,
            },
            END => Item::End { flags: value },
            _ => return None,
        })
    }
}
