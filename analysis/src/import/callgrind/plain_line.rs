//! A quick reader for the commonest line: short decimal numbers, one space apart.
//!
//! Signs and lengths vary at random, so a byte-by-byte reader spends its time on mispredicted
//! branches. This one takes eight bytes at a time. It declines any other line, and
//! [`Fields`](super::fields::Fields) reads that.

use super::header::Column;

const EACH_BYTE: u64 = u64::MAX / 0xff;

/// Reads the line that `text` starts with into `position` and `costs`. Returns its length with its
/// line end, and the number of costs.
#[inline(always)]
pub(super) fn read(
    text: &[u8],
    columns: &[Column],
    position: &mut [u64; 3],
    costs: &mut [i64],
) -> Option<(usize, usize)> {
    let mut at = 0;
    for &column in columns {
        let sign = *text.get(at)?;
        let is_relative = matches!(sign, b'*' | b'+' | b'-');
        at += usize::from(is_relative);
        let (value, length, after) = digits(text.get(at..)?)?;
        if (after != b' ') | ((length == 0) != (sign == b'*')) {
            return None;
        }
        let step = std::hint::select_unpredictable(sign == b'-', value.wrapping_neg(), value);
        let base = std::hint::select_unpredictable(is_relative, position[column as usize], 0);
        position[column as usize] = base.wrapping_add(step);
        at += length + 1;
    }
    for (index, cost) in costs.iter_mut().enumerate() {
        let (value, length @ 1.., after) = digits(text.get(at..)?)? else { return None };
        (*cost, at) = (value as i64, at + length + 1);
        match after {
            b'\n' => return Some((at, index + 1)),
            b' ' => {}
            _ => return None,
        }
    }
    None
}

/// The value of up to eight leading digits, how many there are, and the byte after them.
#[inline(always)]
fn digits(text: &[u8]) -> Option<(u64, usize, u8)> {
    let bytes: &[u8; 9] = text.first_chunk()?;
    let word = u64::from_le_bytes(*bytes.first_chunk()?) ^ (EACH_BYTE * u64::from(b'0'));
    // A byte over 9 gets its top bit set. A carry can only spoil the bytes after such a one.
    let others = (word.wrapping_add(EACH_BYTE * (0x80 - 10)) | word) & (EACH_BYTE * 0x80);
    let length = others.trailing_zeros() / 8;
    // The first digit is the lowest byte. Join them into pairs, then fours, then all eight.
    let word = word.unbounded_shl(64 - 8 * length);
    let word = (word * 10 + (word >> 8)) & 0x00ff_00ff_00ff_00ff;
    let word = (word * 100 + (word >> 16)) & 0x0000_ffff_0000_ffff;
    let value = (word & 0xffff_ffff) * 10_000 + (word >> 32);
    Some((value, length as usize, bytes[length as usize]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_length_are_read() {
        for length in 0..=8 {
            for number in [&"99999999"[..length], &"10203047"[..length]] {
                let expected = (number.parse().unwrap_or(0), length, b'\n');
                assert_eq!(digits(format!("{number}\né9:/ 1234").as_bytes()), Some(expected));
            }
        }
    }

    #[test]
    fn other_lines_are_declined() {
        for line in
            ["0x10 1", "1 123456789", "1  2", "+ 2", "*1 2", "1 2\r", "1 2 3 4", "1 -2", "fn=f", ""]
        {
            let text = format!("{line}\n# more of the file");
            assert_eq!(
                read(text.as_bytes(), &[Column::Line], &mut [0; 3], &mut [0; 2]),
                None,
                "{line}"
            );
        }
    }
}
