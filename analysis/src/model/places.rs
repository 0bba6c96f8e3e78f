//! Self costs by line and instruction, packed: a large Callgrind file has ten million of them.

use std::ops::Range;

use super::{FileId, Id, Place};

/// Blocks of rows. A row is a list of LEB128 numbers: twice the number of costs, plus one if a
/// file id follows; that id; the zigzag steps of the line and the address; the zigzag costs.
///
/// `.glass` files hold these bytes as they are, so the encoding is frozen.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PlaceCosts {
    pub(crate) bytes: Vec<u8>,
    block_start: usize,
    last: Place,
}

impl PlaceCosts {
    pub(crate) fn from_bytes(bytes: Vec<u8>) -> Self {
        Self { block_start: bytes.len(), bytes, last: Place::default() }
    }

    /// Appends a row to the open block. Missing trailing costs are 0.
    #[inline(always)]
    pub fn push(&mut self, place: Place, costs: &[i64]) {
        let new_file = place.file != self.last.file;
        self.write((costs.len() as u64) << 1 | u64::from(new_file));
        if new_file {
            self.write(place.file.map_or(0, |file| file.index() as u64 + 1));
        }
        self.write(zigzag(i64::from(place.line) - i64::from(self.last.line)));
        self.write(zigzag(place.address.wrapping_sub(self.last.address) as i64));
        for &cost in costs {
            self.write(zigzag(cost));
        }
        self.last = place;
    }

    /// Closes the block of the rows pushed since the last call.
    pub fn end_block(&mut self) -> Range<usize> {
        self.last = Place::default();
        std::mem::replace(&mut self.block_start, self.bytes.len())..self.bytes.len()
    }

    /// Visits the rows of a block, each with its costs less any trailing zeros.
    /// Returns `None` if the bytes are not a block, which validation rules out.
    pub fn read(&self, block: &Range<usize>, mut visit: impl FnMut(Place, &[i64])) -> Option<()> {
        let mut bytes = self.bytes.get(block.clone())?;
        let (mut place, mut costs) = (Place::default(), Vec::new());
        while !bytes.is_empty() {
            let head = take(&mut bytes)?;
            if head & 1 == 1 {
                let file = u32::try_from(take(&mut bytes)?).ok()?;
                place.file = file.checked_sub(1).map(|index| FileId::at(index as usize));
            }
            place.line = place.line.wrapping_add(unzigzag(take(&mut bytes)?) as u32);
            place.address = place.address.wrapping_add_signed(unzigzag(take(&mut bytes)?));
            costs.clear();
            for _ in 0..head >> 1 {
                costs.push(unzigzag(take(&mut bytes)?));
            }
            visit(place, &costs);
        }
        Some(())
    }

    #[inline]
    fn write(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }
}

#[inline]
fn take(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[inline]
fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63) as u64
}

#[inline]
fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}
