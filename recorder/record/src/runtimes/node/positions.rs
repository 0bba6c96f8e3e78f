//! V8's tables from offsets in code to positions in source text.

/// A `SourcePosition`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position(pub u64);

impl Position {
    /// In UTF-16 units from the start of the script.
    pub fn offset(self) -> Option<u32> {
        let is_in_script = self.0 & 1 == 0;
        ((self.0 >> 1) as u32 & 0x3fff_ffff).checked_sub(1).filter(|_| is_in_script)
    }

    /// The number of the inlined call that it lies in, if any.
    pub fn inlining(self) -> Option<usize> {
        usize::from((self.0 >> 31) as u16).checked_sub(1)
    }
}

/// Takes a number that is stored seven bits to a byte, lowest first.
fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(number);
        }
    }
    None
}

/// Each position with the offset in the code from which it holds. A function's entry is at -1.
#[derive(Default)]
pub struct PositionTable(Vec<(i64, Position)>);

impl PositionTable {
    pub fn parse(mut bytes: &[u8]) -> Self {
        let mut signed = || take_number(&mut bytes).map(|it| (it >> 1) as i64 ^ -((it & 1) as i64));
        let (mut offset, mut position) = (-1i64, 0u64);
        Self(Vec::from_iter(std::iter::from_fn(|| {
            // The sign of the step tells a statement from an expression.
            let step = signed()?;
            offset = offset.saturating_add(if step < 0 { !step } else { step });
            position = position.wrapping_add_signed(signed()?);
            Some((offset, Position(position)))
        })))
    }

    pub fn at(&self, offset: i64) -> Option<Position> {
        self.0[..self.0.partition_point(|entry| entry.0 <= offset)].last().map(|entry| entry.1)
    }
}

/// The offset at which each part of a baseline function's machine code ends, with the offset of the
/// bytecode that it runs. The first part is the function's entry. `table` holds the parts' lengths,
/// and `sizes` those of all bytecodes, for each of three widths of operands.
pub fn baseline_parts(mut table: &[u8], bytecodes: &[u8], sizes: &[u8]) -> Vec<(u64, i64)> {
    let size_at = |offset: usize| {
        // The first four bytecodes are prefixes that widen the next one's operands.
        let (prefix, width) = match bytecodes.get(offset)? {
            0 | 2 => (1, 1),
            1 | 3 => (1, 2),
            _ => (0, 0),
        };
        let size =
            sizes.get(width * (sizes.len() / 3) + usize::from(*bytecodes.get(offset + prefix)?))?;
        Some(prefix + usize::from(*size))
    };
    let offsets = std::iter::successors(Some(0), |&offset| Some(offset + size_at(offset)?));
    let mut end = 0u64;
    let ends = std::iter::from_fn(|| {
        end = end.saturating_add(take_number(&mut table)?);
        Some(end)
    });
    ends.zip([-1].into_iter().chain(offsets.map(|offset| offset as i64))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_holds_until_the_next() {
        // Offset 10 at the entry, 110 from a statement at 0, and 109 from an expression at 4.
        let table = PositionTable::parse(&[0, 44, 2, 0x90, 3, 9, 3]);
        let offsets = [-1, 0, 3, 4, 99].map(|it| table.at(it).and_then(Position::offset));
        assert_eq!(offsets, [10, 110, 110, 109, 109].map(Some));
    }

    #[test]
    fn baseline_code_follows_the_bytecodes() {
        let sizes = [[1, 1, 1, 1, 2], [1, 1, 1, 1, 3], [1, 1, 1, 1, 5]].concat();
        let parts = baseline_parts(&[20, 5, 7, 1], &[4, 9, 0, 4, 9, 9, 4, 9], &sizes);
        assert_eq!(parts, [(20, -1), (25, 0), (32, 2), (33, 6)]);
    }
}
