//! The numbers on a line. Nearly all of a file's bytes pass through here.

use crate::import::error::quote;

/// A clause that says what is wrong with a line.
pub(super) type Fault = String;

/// The unread part of a line.
pub(super) struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn new(text: &'a [u8]) -> Self {
        let mut fields = Self(text);
        fields.skip_spaces();
        fields
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the next byte if it is `byte`.
    #[inline]
    pub fn take(&mut self, byte: u8) -> bool {
        let found = self.0.first() == Some(&byte);
        if found {
            self.0 = &self.0[1..];
            self.skip_spaces();
        }
        found
    }

    /// A decimal or `0x` number.
    #[inline(always)]
    pub fn number(&mut self) -> Result<u64, Fault> {
        const DIGITS_THAT_FIT: usize = 19;
        let (mut value, mut length) = (0u64, 0);
        while let Some(digit @ 0..=9) = self.0.get(length).map(|byte| byte.wrapping_sub(b'0')) {
            value = value.wrapping_mul(10).wrapping_add(digit.into());
            length += 1;
        }
        match self.0.get(length) {
            None | Some(b' ') if (1..=DIGITS_THAT_FIT).contains(&length) => {
                self.0 = &self.0[length..];
                self.skip_spaces();
                Ok(value)
            }
            _ => self.unusual_number(),
        }
    }

    #[cold]
    fn unusual_number(&mut self) -> Result<u64, Fault> {
        let length = self.0.iter().position(|byte| b" \t/".contains(byte));
        let (word, rest) = self.0.split_at(length.unwrap_or(self.0.len()));
        let value = str::from_utf8(word).ok().and_then(|word| match word.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => word.parse().ok(),
        });
        *self = Self::new(rest);
        value.ok_or_else(|| match word {
            [] => "a number is missing".into(),
            _ => format!("expected a whole number under 2^64, found {}", quote(word)),
        })
    }

    /// A line number or address, which `+n`, `-n` and `*` give relative to `base`.
    #[inline(always)]
    pub fn position(&mut self, base: u64) -> Result<u64, Fault> {
        if self.take(b'+') {
            Ok(base.wrapping_add(self.number()?))
        } else if self.take(b'*') {
            Ok(base)
        } else if self.take(b'-') {
            Ok(base.wrapping_sub(self.number()?))
        } else {
            self.number()
        }
    }

    #[inline]
    pub fn starts_with_digit(&self) -> bool {
        self.0.first().is_some_and(u8::is_ascii_digit)
    }

    #[inline(always)]
    fn skip_spaces(&mut self) {
        while let [b' ' | b'\t', rest @ ..] = self.0 {
            self.0 = rest;
        }
    }
}

/// The costs on the latest cost line, by column.
#[derive(Default)]
pub(super) struct CostColumns {
    /// One for each event. Those past `length` are left from earlier lines.
    pub values: Vec<i64>,
    length: usize,
    /// Some writers compress costs as they do positions. Then `-n` is a step too.
    pub relative: bool,
    pub saw_negative: bool,
}

impl CostColumns {
    pub fn set_width(&mut self, events: usize) {
        self.values = vec![0; events];
    }

    #[inline]
    pub fn read(&mut self, mut fields: Fields) -> Result<&[i64], Fault> {
        self.length = 0;
        while !fields.is_empty() {
            let Some(&before) = self.values.get(self.length) else {
                return Err(self.too_many());
            };
            let cost = match fields.starts_with_digit() {
                true => fields.number()? as i64,
                false => self.unusual_cost(&mut fields, before)?,
            };
            // Old Xdebug writes freed memory as a negative number, signed or wrapped around.
            self.saw_negative |= cost < 0;
            self.values[self.length] = cost.max(0);
            self.length += 1;
        }
        Ok(&self.values[..self.length])
    }

    #[cold]
    fn unusual_cost(&mut self, fields: &mut Fields, before: i64) -> Result<i64, Fault> {
        if fields.take(b'.') {
            return Ok(0);
        }
        self.relative |= matches!(fields.0, [b'+' | b'*', ..]);
        Ok(fields.position(if self.relative { before as u64 } else { 0 })? as i64)
    }

    #[cold]
    fn too_many(&self) -> Fault {
        match self.values.len() {
            0 => "costs come before the `events:` line that names them".into(),
            events => format!("there are more costs than the {events} that `events:` names"),
        }
    }
}
