//! HotSpot's compressed numbers (`UNSIGNED5`), in which it keeps scopes and line tables.

pub struct Numbers<'a> {
    pub bytes: &'a [u8],
    /// From Java 20 on, no byte of a number is 0.
    pub avoids_zero: bool,
}

impl Numbers<'_> {
    pub fn byte(&mut self) -> Option<u8> {
        self.bytes.split_off_first().copied()
    }

    pub fn unsigned(&mut self) -> Option<u32> {
        /// A byte from here up has another after it.
        const CONTINUED: u8 = 192;
        let mut sum = 0u32;
        for shift in [0, 6, 12, 18, 24] {
            let byte = self.byte()?;
            sum = sum.wrapping_add(u32::from(byte.checked_sub(self.avoids_zero.into())?) << shift);
            if byte < CONTINUED {
                break;
            }
        }
        Some(sum)
    }

    fn signed(&mut self) -> Option<i32> {
        self.unsigned().map(|it| (it >> 1) as i32 ^ -((it & 1) as i32))
    }

    /// Reads a method's line table: each line with the index of its first bytecode, by index.
    pub fn line_table(mut self) -> Vec<(u32, u32)> {
        let (mut index, mut line) = (0u32, 0u32);
        let mut table = Vec::from_iter(std::iter::from_fn(|| {
            let steps = match self.byte()? {
                0 => return None,
                0xff => (self.signed()?, self.signed()?),
                both => ((both >> 3).into(), (both & 7).into()),
            };
            (index, line) = (index.wrapping_add_signed(steps.0), line.wrapping_add_signed(steps.1));
            Some((index, line))
        }));
        table.sort_by_key(|entry| entry.0);
        table
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_encodings_give_the_same_lines() {
        // Line 100 at 0, two lines on at 3, then one line back at 43.
        let old = [0xff, 0, 200, 0, 3 << 3 | 2, 0xff, 80, 1, 0, 9];
        let new = [0xff, 1, 201, 1, 3 << 3 | 2, 0xff, 81, 2, 0, 9];
        for (bytes, avoids_zero) in [(&old, false), (&new, true)] {
            assert_eq!(
                Numbers { bytes, avoids_zero }.line_table(),
                [(0, 100), (3, 102), (43, 101)]
            );
        }
    }
}
