//! Hands a scanner's tokens to serde.

use std::convert::Infallible;
use std::fmt;

use serde::de::{DeserializeSeed, Error, Expected, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use super::Fault;
use super::scanner::{Literal, Scanner};
use crate::import::text;

/// Visitors recurse on the depth of what they read.
const DEEPEST: usize = 128;

/// Implements each method on the left by the one on its right.
macro_rules! forward {
    ($($from:ident($($unused:ty),*) => $to:ident,)*) => {$(
        #[inline]
        fn $from<V: Visitor<'de>>(self, $(_: $unused,)* visitor: V) -> Result<V::Value, Fault> {
            self.$to(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Scanner<'_> {
    type Error = Fault;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.peek()? {
            b'"' => self.deserialize_str(visitor),
            b'[' => self.deserialize_seq(visitor),
            b'{' => self.deserialize_map(visitor),
            _ => self.deserialize_f64(visitor),
        }
    }

    /// Gives any literal as what it is. The visitor converts it or refuses it.
    #[inline]
    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if let Some(number) = self.small_number() {
            return visitor.visit_u64(number);
        }
        if matches!(self.peek()?, b'"' | b'[' | b'{') {
            return Err(mismatch(self, &visitor));
        }
        match self.literal()? {
            Literal::Unsigned(number) => visitor.visit_u64(number),
            Literal::Signed(number) => visitor.visit_i64(number),
            Literal::Float(number) if number.is_finite() => visitor.visit_f64(number),
            Literal::Float(_) => Err(Fault::custom("a number is too large")),
            Literal::Bool(value) => visitor.visit_bool(value),
            Literal::Null => visitor.visit_unit(),
        }
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.peek()? {
            b'"' => visit_text(self.string()?, visitor),
            _ => Err(mismatch(self, &visitor)),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.peek()? != b'[' {
            return Err(mismatch(self, &visitor));
        }
        let value = visitor.visit_seq(Members::enter(self, b']')?)?;
        self.leave().map(|()| value)
    }

    /// Some languages cannot tell an empty object from an empty array, so either will do.
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let closer = match self.peek()? {
            b'{' => b'}',
            b'[' => b']',
            _ => return Err(mismatch(self, &visitor)),
        };
        let mut members = Members::enter(self, closer)?;
        if closer == b']' && members.has_next()? {
            return Err(Fault::invalid_type(Unexpected::Seq, &visitor));
        }
        let value = visitor.visit_map(Members { is_first: true, ..members })?;
        self.leave().map(|()| value)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.peek()? {
            b'n' => self.deserialize_any(visitor),
            _ => visitor.visit_some(self),
        }
    }

    /// JSON has no bytes, so this gives the text of any value.
    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_bytes(self.raw_value()?)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.skip_value()?;
        visitor.visit_unit()
    }

    forward! {
        deserialize_i32() => deserialize_f64,
        deserialize_i64() => deserialize_f64,
        deserialize_u32() => deserialize_f64,
        deserialize_u64() => deserialize_f64,
        deserialize_string() => deserialize_str,
        deserialize_identifier() => deserialize_str,
        deserialize_tuple(usize) => deserialize_seq,
        deserialize_struct(&'static str, &'static [&'static str]) => deserialize_map,
    }

    forward_to_deserialize_any! {
        bool i8 i16 u8 u16 f32 char byte_buf unit unit_struct newtype_struct tuple_struct enum
    }
}

/// The fault of a value that is not what was `expected`.
#[cold]
fn mismatch(scanner: &mut Scanner, expected: &dyn Expected) -> Fault {
    struct Refusal<'a>(&'a dyn Expected);

    impl Visitor<'_> for Refusal<'_> {
        type Value = Infallible;

        fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
            self.0.fmt(out)
        }
    }
    let Err(fault) = scanner.deserialize_any(Refusal(expected));
    fault
}

/// Bytes that are not UTF-8 become U+FFFD.
#[inline]
fn visit_text<'de, V: Visitor<'de>>(bytes: &[u8], visitor: V) -> Result<V::Value, Fault> {
    visitor.visit_str(&text::lossy(bytes))
}

struct Members<'s, 'a> {
    scanner: &'s mut Scanner<'a>,
    closer: u8,
    is_first: bool,
}

impl<'s, 'a> Members<'s, 'a> {
    #[inline]
    fn enter(scanner: &'s mut Scanner<'a>, closer: u8) -> Result<Self, Fault> {
        scanner.enter(closer);
        if scanner.depth() > DEEPEST {
            return Err(Fault::custom(format_args!("values are nested more than {DEEPEST} deep")));
        }
        Ok(Self { scanner, closer, is_first: true })
    }

    #[inline(always)]
    fn has_next(&mut self) -> Result<bool, Fault> {
        self.scanner.has_member(self.closer, std::mem::take(&mut self.is_first))
    }
}

impl<'de> SeqAccess<'de> for Members<'_, '_> {
    type Error = Fault;

    #[inline(always)]
    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Fault> {
        match self.has_next()? {
            true => seed.deserialize(&mut *self.scanner).map(Some),
            false => Ok(None),
        }
    }

    /// The number of further elements is known only where the text was cut off.
    fn size_hint(&self) -> Option<usize> {
        self.scanner.is_at_cut().then_some(0)
    }
}

impl<'de> MapAccess<'de> for Members<'_, '_> {
    type Error = Fault;

    #[inline(always)]
    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Fault> {
        match self.has_next()? {
            true => seed.deserialize(Key(self.scanner.key()?)).map(Some),
            false => Ok(None),
        }
    }

    #[inline]
    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Fault> {
        self.scanner.colon()?;
        seed.deserialize(&mut *self.scanner)
    }
}

struct Key<'s>(&'s [u8]);

impl<'de> Deserializer<'de> for Key<'_> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visit_text(self.0, visitor)
    }

    /// A field's name is only compared, so it need not be checked.
    #[inline(always)]
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_bytes(self.0)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match text::decimal(self.0) {
            Some(number) => visitor.visit_u64(number),
            None => self.deserialize_any(visitor),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum ignored_any
    }
}
