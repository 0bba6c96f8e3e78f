//! Gives each code object a fingerprint, and describes it the first time that it is met.
//!
//! A code object may be freed and its address used again, and its process may be gone before anyone
//! asks for its name. So the fingerprint is made from its name, its file and its lines.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::layout::Layout;
use super::lines::Format;
use super::record::{FINGERPRINT, Item};
use crate::{Memory, Output};

const LONGEST_NAME: u64 = 4096;
const LONGEST_LINE_TABLE: u64 = 1 << 18;
/// A fingerprint covers so many bytes of each text, and its length.
const PIECE: usize = 256;
/// In the table, marks code that may be short-lived, whose texts are read whenever it is met.
const IS_DOUBTFUL: u64 = 1;

/// The code objects that have been described, by the pointers in them. Zeros are an empty table.
///
/// An entry is the fingerprint, and the key combined with it, so that a torn one matches no key.
pub struct KnownCodes([[AtomicU64; 2]; 1 << 14]);

impl Default for KnownCodes {
    fn default() -> Self {
        Self([const { [AtomicU64::new(0), AtomicU64::new(0)] }; _])
    }
}

impl KnownCodes {
    /// Code objects that lie together have their entries together, so that a stack touches little
    /// of the table. Forked processes have the same addresses, and the salt keeps them apart.
    fn entry(&self, code: u64, salt: u64) -> Entry<'_> {
        const SMALLEST_CODE: u64 = 128;
        Entry(&self.0[(code / SMALLEST_CODE).wrapping_add(mix(salt, 0)) as usize % self.0.len()])
    }
}

struct Entry<'a>(&'a [AtomicU64; 2]);

impl Entry<'_> {
    fn get(&self, key: u64) -> Option<u64> {
        let [value, check] = self.0.each_ref().map(|word| word.load(Relaxed));
        (value ^ check == key && value != 0).then_some(value)
    }

    fn set(&self, key: u64, value: u64) {
        let [stored, check] = self.0;
        stored.store(value, Relaxed);
        check.store(value ^ key, Relaxed);
    }
}

pub enum Failure {
    Unreadable,
    NoRoom,
}

/// Reads the code objects of one stack.
pub struct Codes<'a> {
    pub layout: &'a Layout,
    pub known: &'a KnownCodes,
    pub salt: u64,
    /// The address of the type of code objects, or 0 until one has been seen.
    pub code_type: u64,
}

#[derive(Clone, Copy)]
struct Text {
    address: u64,
    length: u64,
    width: u8,
}

impl Codes<'_> {
    /// The fingerprint, or `None` for code that the interpreter has put on the stack for itself.
    /// Unless it `is_thorough`, it takes code with the same pointers as before for the same code.
    pub fn fingerprint(
        &mut self,
        code: u64,
        is_thorough: bool,
        memory: &mut impl Memory,
        output: &mut impl Output,
    ) -> Result<Option<u64>, Failure> {
        let fields = self.fields(code, memory).ok_or(Failure::Unreadable)?;
        let [name, file, _, first_line] = fields;
        // From 3.13 on, such a frame stands between a call of a class and its `__init__`.
        if name == file && self.layout.minor >= 13 {
            return Ok(None);
        }
        let key = fields.into_iter().fold(mix(self.salt, code), mix);
        let entry = self.known.entry(code, self.salt);
        let known = entry.get(key);
        if let Some(known) = known.filter(|known| !is_thorough && known & IS_DOUBTFUL == 0) {
            return Ok(Some(known));
        }
        let texts = self.texts(fields, memory).ok_or(Failure::Unreadable)?;
        let format = Format::of(self.layout.minor);
        let (hash, is_made_up) =
            digest(&texts, mix(first_line, format as u64), memory).ok_or(Failure::Unreadable)?;
        let fingerprint = (hash | FINGERPRINT) & !IS_DOUBTFUL;
        if known.is_none_or(|known| known & !IS_DOUBTFUL != fingerprint) {
            for text in texts {
                copy(text, memory, output)?;
            }
            let item = Item::Code { fingerprint, first_line: first_line as u32, format };
            item.write(0, output).ok_or(Failure::NoRoom)?;
            entry.set(key, fingerprint | u64::from(is_made_up || known.is_some()));
        }
        Ok(Some(fingerprint))
    }

    /// The name, the file, the line table and the first line.
    fn fields(&mut self, code: u64, memory: &mut impl Memory) -> Option<[u64; 4]> {
        let layout = self.layout;
        let own_type = memory.word(code, layout.object_head - 8)?;
        if own_type != self.code_type || own_type == 0 {
            let name = memory.word(own_type, layout.object_head + 8)?;
            memory.array(name, 0).filter(|name| name == b"code\0")?;
            self.code_type = own_type;
        }
        // The allocator keeps a pointer where a freed object had its count of references.
        if layout.minor < 12 && memory.word(code, 0)?.wrapping_sub(1) >> 31 != 0 {
            return None;
        }
        Some([
            memory.word(code, layout.name)?,
            memory.word(code, layout.file)?,
            memory.word(code, layout.line_table)?,
            memory.int(code, layout.first_line)?.try_into().ok()?,
        ])
    }

    fn texts(
        &self,
        [name, file, table, _]: [u64; 4],
        memory: &mut impl Memory,
    ) -> Option<[Text; 3]> {
        // A `bytes` has its length and its hash, and then its contents.
        let head = self.layout.object_head;
        let length = memory.word(table, head)?.min(LONGEST_LINE_TABLE);
        let table = Text { address: table.checked_add(head + 16)?, length, width: 1 };
        Some([self.string(name, memory)?, self.string(file, memory)?, table])
    }

    fn string(&self, string: u64, memory: &mut impl Memory) -> Option<Text> {
        let Layout { object_head, string_heads: [ascii_head, head], .. } = *self.layout;
        let count = memory.word(string, object_head).filter(|&count| count <= LONGEST_NAME)?;
        let (width, is_compact, is_ascii) =
            self.layout.string_state(memory.int(string, object_head + 16)? as u32);
        let address = match is_compact {
            true => string.checked_add(if is_ascii { ascii_head } else { head })?,
            false => memory.word(string, head)?,
        };
        matches!(width, 1 | 2 | 4).then(|| Text {
            address,
            length: count * u64::from(width),
            width: width as u8,
        })
    }
}

/// A hash of the texts, and whether the code is a module's body or has no real file.
fn digest(texts: &[Text; 3], mut hash: u64, memory: &mut impl Memory) -> Option<(u64, bool)> {
    let mut is_made_up = false;
    for (index, text) in texts.iter().enumerate() {
        let mut buffer = [0; PIECE];
        let length = (text.length as usize).min(PIECE);
        // Long names and paths differ at their ends.
        let skipped = if index < 2 { text.length - length as u64 } else { 0 };
        memory.read(text.address.checked_add(skipped)?, &mut buffer[..length])?;
        is_made_up |=
            index == 0 && buffer.starts_with(b"<module>") || index == 1 && buffer[0] != b'/';
        let words = buffer.as_chunks().0.iter().take(length.div_ceil(8));
        hash = words.map(|&word| u64::from_ne_bytes(word)).fold(mix(hash, text.length), mix);
    }
    Some((hash, is_made_up))
}

fn copy(text: Text, memory: &mut impl Memory, output: &mut impl Output) -> Result<(), Failure> {
    let head = Item::Text { width: text.width, bytes: &[] };
    head.write(text.length, output).ok_or(Failure::NoRoom)?;
    let mut is_whole = true;
    for start in (0..text.length).step_by(PIECE) {
        let piece = &mut [0; PIECE][..((text.length - start) as usize).min(PIECE)];
        is_whole &= memory.read(text.address.wrapping_add(start), piece).is_some();
        output.push(piece).ok_or(Failure::NoRoom)?;
    }
    is_whole.then_some(()).ok_or(Failure::Unreadable)
}

fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64 ^ hash.rotate_left(23)
}
