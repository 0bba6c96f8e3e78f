//! The numbers and strings of a JFR chunk.

use crate::import::OpenError;

/// A place in a chunk.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    /// The chunk, up to the end of the event that is being read.
    pub bytes: &'a [u8],
    pub at: usize,
    /// Where the chunk is in the file.
    pub chunk_offset: u64,
}

pub enum Text {
    Given(String),
    /// A key in the constant pool of strings.
    Pooled(u64),
}

impl<'a> Cursor<'a> {
    pub fn error(&self, cause: &str) -> OpenError {
        OpenError::at_offset(self.chunk_offset + self.at as u64, cause)
    }

    pub fn take(&mut self, length: usize) -> Result<&'a [u8], OpenError> {
        let taken = self.bytes.get(self.at..).and_then(|rest| rest.get(..length));
        let taken = taken.ok_or_else(|| self.error("an event ends before its last field"))?;
        self.at += length;
        Ok(taken)
    }

    pub fn byte(&mut self) -> Result<u8, OpenError> {
        Ok(self.take(1)?[0])
    }

    /// Seven bits in a byte, the lowest first. A ninth byte has eight.
    pub fn number(&mut self) -> Result<u64, OpenError> {
        let mut number = 0;
        for shift in (0..56).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Ok(number | u64::from(self.byte()?) << 56)
    }

    /// The number of items that follow. Each takes a byte at least.
    pub fn count(&mut self) -> Result<usize, OpenError> {
        let count = usize::try_from(self.number()?).ok();
        let count = count.filter(|&count| count <= self.bytes.len() - self.at);
        count.ok_or_else(|| self.error("a list is longer than its event"))
    }

    pub fn text(&mut self) -> Result<Text, OpenError> {
        Ok(Text::Given(match self.byte()? {
            0 | 1 => String::new(),
            2 => return Ok(Text::Pooled(self.number()?)),
            3 => String::from_utf8_lossy(self.count().and_then(|count| self.take(count))?).into(),
            4 => {
                let units = (0..self.count()?).map(|_| Ok(self.number()? as u16));
                String::from_utf16_lossy(&units.collect::<Result<Vec<_>, OpenError>>()?)
            }
            5 => {
                let latin1 = self.count().and_then(|count| self.take(count))?;
                latin1.iter().copied().map(char::from).collect()
            }
            _ => return Err(self.error("a string has an unknown encoding")),
        }))
    }
}
