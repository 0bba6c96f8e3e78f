//! Numbers and words in a line of bytes.

use std::borrow::Cow;

use bstr::ByteSlice;

use super::OpenError;
use crate::model::{ProfileBuilder, WarningKind};

/// Times a byte, it gives a word that has the byte eight times.
pub(super) const EACH_BYTE: u64 = u64::MAX / 0xff;

/// Splits off the first word. The rest keeps the space in front of it.
#[inline]
pub(super) fn word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_start();
    text.split_at(word_length(text))
}

/// How many bytes stand before the first space.
#[inline]
pub(super) fn word_length(text: &[u8]) -> usize {
    text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len())
}

/// Bytes that are not UTF-8 become U+FFFD.
#[inline]
pub(super) fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    bytes.to_str_lossy()
}

/// Splits off the last word. The rest keeps the space behind it.
#[inline]
pub(super) fn last_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_end();
    text.split_at(text.iter().rposition(u8::is_ascii_whitespace).map_or(0, |space| space + 1))
}

/// What stands before and after the first `separator`.
#[inline]
pub(super) fn split_once(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = text.iter().position(|&byte| byte == separator)?;
    Some((&text[..at], &text[at + 1..]))
}

/// Digits and nothing else.
#[inline]
pub(super) fn decimal(digits: &[u8]) -> Option<u64> {
    // So few digits cannot overflow, and checking that at each is most of the work.
    if !(1..20).contains(&digits.len()) {
        return in_radix(digits, 10);
    }
    digits.iter().try_fold(0, |number, digit| {
        let value = digit.wrapping_sub(b'0');
        (value < 10).then(|| number * 10 + u64::from(value))
    })
}

/// The value of up to eight leading digits, how many there are, and the byte after them.
#[inline(always)]
pub(super) fn leading_digits(text: &[u8]) -> Option<(u64, usize, u8)> {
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

/// Hexadecimal digits and nothing else.
#[inline]
pub(super) fn hex(digits: &[u8]) -> Option<u64> {
    in_radix(digits, 16)
}

#[inline]
fn in_radix(digits: &[u8], radix: u32) -> Option<u64> {
    digits.first()?;
    digits.iter().try_fold(0u64, |number, &digit| {
        number.checked_mul(radix.into())?.checked_add(char::from(digit).to_digit(radix)?.into())
    })
}

/// Seconds with up to nine decimals, as nanoseconds. A float would round a time since 1970.
#[inline]
pub(super) fn seconds(text: &[u8]) -> Option<u64> {
    let (whole, fraction) = split_once(text, b'.').unwrap_or((text, b"0"));
    const SCALES: [u64; 10] =
        [1_000_000_000, 100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1];
    let scale = SCALES.get(fraction.len())?;
    let nanoseconds = decimal(whole)?.checked_mul(1_000_000_000)?;
    nanoseconds.checked_add(decimal(fraction)? * scale).filter(|&sum| sum < 1 << 62)
}

/// The lines of `text`, without their ends.
pub(super) fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let length = memchr::memchr(b'\n', rest).map_or(rest.len(), |length| length + 1);
        rest.split_off(..length).filter(|line| !line.is_empty()).map(<[u8]>::trim_ascii_end)
    })
}

/// Counts the lines that an importer passed over, for one warning.
#[derive(Default)]
pub(super) struct Skipped {
    count: u64,
    first: u64,
}

impl Skipped {
    pub fn add(&mut self, line: u64) {
        if self.count == 0 {
            self.first = line;
        }
        self.count += 1;
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn first(&self) -> Option<u64> {
        (self.count > 0).then_some(self.first)
    }

    /// Refuses a file in which the `read` measurements are a few among many other lines, as they
    /// are in a manual that shows an example.
    pub fn refuse_an_excerpt(&self, read: usize) -> Result<(), OpenError> {
        self.refuse_more_than(20 + 2 * read, read)
    }

    /// Like [`Self::refuse_an_excerpt`], for a format that is seldom followed by other text.
    pub fn refuse_more_than(&self, allowed: usize, read: usize) -> Result<(), OpenError> {
        const ENOUGH: usize = 1000;
        if read >= ENOUGH || self.count <= allowed as u64 {
            return Ok(());
        }
        let cause = format!(
            "{} of the lines from here on are other text, so this is no profile",
            self.count
        );
        Err(OpenError::at_line(self.first, cause)
            .remedy("If the text quotes a profile, save those lines as a file of their own.")
            .whatever_follows())
    }

    /// `expected` is what a line should be, such as "a system call".
    pub fn report(&self, builder: &mut ProfileBuilder, expected: &str) {
        let text = match (self.count, self.first) {
            (0, _) => return,
            (1, line) => format!("Line {line} is not {expected}, and was left out."),
            (count, line) => format!(
                "{count} lines were left out, since each is not {expected}. The first is line {line}."
            ),
        };
        builder.warn_of(
            WarningKind::IncompleteFile,
            text,
            "If that is not other output, the file is damaged: write it again.",
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_length_are_read() {
        for length in 0..=8 {
            for number in [&"99999999"[..length], &"10203047"[..length]] {
                let expected = (number.parse().unwrap_or(0), length, b'\n');
                assert_eq!(
                    leading_digits(format!("{number}\né9:/ 1234").as_bytes()),
                    Some(expected)
                );
            }
        }
    }
}
