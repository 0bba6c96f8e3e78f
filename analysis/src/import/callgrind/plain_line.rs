//! A quick reader for the commonest line: short decimal numbers, one space apart.
//!
//! Signs and lengths vary at random, so a byte-by-byte reader spends its time on mispredicted
//! branches. This one takes eight bytes at a time. It declines any other line, and
//! [`Fields`](super::fields::Fields) reads that.

use std::hint::select_unpredictable;

use super::header::Column;
use crate::import::text::leading_digits;

/// Reads the line that `text` starts with into `position` and `costs`. Returns its length with its
/// line end, and the number of costs.
#[inline(always)]
pub(super) fn read(
    text: &[u8],
    columns: &[Column],
    position: &mut [u64; 3],
    costs: &mut [i64],
) -> Option<(usize, usize)> {
    let mut rest = text;
    for &column in columns {
        rest = read_position(rest, &mut position[column as usize])?;
    }
    for (index, cost) in costs.iter_mut().enumerate() {
        let (value, length @ 1.., after) = leading_digits(rest)? else { return None };
        (*cost, rest) = (value as i64, &rest[length + 1..]);
        match after {
            b'\n' => return Some((text.len() - rest.len(), index + 1)),
            b' ' => {}
            _ => return None,
        }
    }
    None
}

/// Returns what follows the position and its space.
#[inline(always)]
fn read_position<'a>(text: &'a [u8], position: &mut u64) -> Option<&'a [u8]> {
    let &[sign, second, third] = text.first_chunk()?;
    let (is_same, is_step) = (sign == b'*', matches!(sign, b'+' | b'-'));
    // Most are `*` or a step of one digit, and their length is known without counting.
    let is_short = is_same & (second == b' ') | is_step & second.is_ascii_digit() & (third == b' ');
    let (value, length) = if is_short {
        (u64::from(second & 0xf), 3 - usize::from(is_same))
    } else {
        let (value, length @ 1.., b' ') = leading_digits(&text[usize::from(is_step)..])? else {
            return None;
        };
        (value, usize::from(is_step) + length + 1)
    };
    let step = select_unpredictable(sign == b'-', value.wrapping_neg(), value);
    *position = select_unpredictable(is_same | is_step, *position, 0).wrapping_add(step);
    Some(&text[length..])
}

#[cfg(test)]
mod tests {
    use super::*;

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
