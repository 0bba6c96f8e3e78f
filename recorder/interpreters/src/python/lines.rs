//! Decodes a code object's line table.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// `co_lnotab` of 3.9: how far each line begins after the one before.
    Starts,
    /// `co_linetable` of 3.10: how long each stretch of one line is.
    Lengths,
    /// `co_linetable` from 3.11 on, which has columns too.
    Locations,
}

impl Format {
    pub(super) const ALL: [Self; 3] = [Self::Starts, Self::Lengths, Self::Locations];

    pub(super) fn of(minor: u8) -> Self {
        match minor {
            ..=9 => Self::Starts,
            10 => Self::Lengths,
            _ => Self::Locations,
        }
    }

    /// The line of the instruction `offset` bytes into the code. Some instructions have none.
    pub fn line(self, table: &[u8], first_line: u32, offset: u32) -> Option<u32> {
        let (mut line, mut end) = (i64::from(first_line), 0u64);
        let pairs =
            table.as_chunks::<2>().0.iter().map(|&[size, step]| (u64::from(size), step as i8));
        match self {
            Self::Starts => {
                for (size, step) in pairs {
                    end += size;
                    if end > offset.into() {
                        break;
                    }
                    line += i64::from(step);
                }
                line.try_into().ok()
            }
            Self::Lengths => {
                for (size, step) in pairs {
                    let has_line = step != i8::MIN;
                    (line, end) = (line + if has_line { step.into() } else { 0 }, end + size);
                    if end > offset.into() {
                        return line.try_into().ok().filter(|_| has_line);
                    }
                }
                None
            }
            Self::Locations => {
                // Only the first byte of an entry has its highest bit set.
                for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
                    let kind = entry[0] >> 3 & 15;
                    line += match kind {
                        10..=12 => i64::from(kind) - 10,
                        13 | 14 => signed_number(&entry[1..]),
                        _ => 0,
                    };
                    end += 2 * (u64::from(entry[0] & 7) + 1);
                    if end > offset.into() {
                        return line.try_into().ok().filter(|_| kind != 15);
                    }
                }
                None
            }
        }
    }
}

/// Six bits a byte, the lowest first. The lowest bit of the result is its sign.
fn signed_number(bytes: &[u8]) -> i64 {
    let mut number = 0;
    for (byte, shift) in bytes.iter().zip((0..36).step_by(6)) {
        number |= i64::from(byte & 63) << shift;
        if byte & 64 == 0 {
            break;
        }
    }
    if number & 1 == 0 { number >> 1 } else { -(number >> 1) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(format: Format, table: &[u8], offsets: &[u32]) -> Vec<Option<u32>> {
        offsets.iter().map(|&offset| format.line(table, 10, offset)).collect()
    }

    #[test]
    fn each_format_steps_forwards_and_back_and_knows_code_without_a_line() {
        let starts = lines(Format::Starts, &[0, 1, 6, 127, 0, 3, 4, 0xfe], &[0, 4, 6, 10, 99]);
        assert_eq!(starts, [11, 11, 141, 139, 139].map(Some));
        let lengths = lines(Format::Lengths, &[4, 1, 2, 0x80, 0, 127, 2, 0xff], &[2, 4, 6, 8]);
        assert_eq!(lengths, [Some(11), None, Some(137), None]);
        // One line on for two instructions, 100 lines on, no line, and three lines back.
        let table = [0xd9, 4, 9, 0xe8, 0x48, 3, 0xf8, 0xf0, 7, 0, 1, 1];
        let locations = lines(Format::Locations, &table, &[0, 2, 4, 6, 8, 10]);
        assert_eq!(locations, [Some(11), Some(11), Some(111), None, Some(108), None]);
    }
}
