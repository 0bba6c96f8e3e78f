//! JSON values that writers spell in more than one way, and long lists read without being kept.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::{DeserializeSeed, Error, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

/// A string. `null` is empty.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(in crate::import) struct Text(Box<str>);

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Text {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        Ok(Self(Option::deserialize(parser)?.unwrap_or_default()))
    }
}

/// The text of any value, for one whose type is not known yet. See [`inner`](super::inner).
#[derive(Default)]
pub(in crate::import) struct Raw(pub Vec<u8>);

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_bytes(Self::default())
    }
}

impl Visitor<'_> for Raw {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("any value")
    }

    fn visit_bytes<E>(self, text: &[u8]) -> Result<Self, E> {
        Ok(Self(text.into()))
    }
}

/// An id or a time, which some writers put in quotes.
#[derive(Clone, Default)]
pub(in crate::import) enum Scalar {
    #[default]
    Null,
    Number(f64),
    Text(Box<str>),
}

impl Scalar {
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Null => None,
            Self::Number(number) => Some(*number),
            Self::Text(text) => text.parse().ok().filter(|number: &f64| number.is_finite()),
        }
    }

    /// As the id of a process or a thread: 0 unless it is a number.
    pub fn id(&self) -> u32 {
        self.number().map_or(0, |number| u32::try_from(number as i64).unwrap_or(0))
    }

    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Null => "".into(),
            Self::Number(number) => number.to_string().into(),
            Self::Text(text) => (**text).into(),
        }
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_any(ScalarVisitor)
    }
}

struct ScalarVisitor;

impl Visitor<'_> for ScalarVisitor {
    type Value = Scalar;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a number or a string")
    }

    fn visit_unit<E>(self) -> Result<Scalar, E> {
        Ok(Scalar::Null)
    }

    fn visit_u64<E>(self, number: u64) -> Result<Scalar, E> {
        // A float would round a long id into its neighbour.
        Ok(if number > 1 << 53 {
            Scalar::Text(number.to_string().into())
        } else {
            Scalar::Number(number as f64)
        })
    }

    fn visit_i64<E>(self, number: i64) -> Result<Scalar, E> {
        Ok(Scalar::Number(number as f64))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Scalar, E> {
        Ok(Scalar::Number(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Scalar, E> {
        Ok(Scalar::Text(text.into()))
    }
}

/// A row or line number in four bytes. `null` and negative numbers are none.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::import) struct Index(u32);

impl Index {
    pub fn get(self) -> Option<usize> {
        (self != Self::default()).then_some(self.0 as usize)
    }

    /// As a line number counted from 1: 0 if there is none.
    pub fn line(self) -> u32 {
        self.get().map_or(0, |line| line as u32)
    }
}

impl Default for Index {
    fn default() -> Self {
        Self(u32::MAX)
    }
}

impl From<f64> for Index {
    fn from(number: f64) -> Self {
        if number >= 0.0 { Self(number as u32) } else { Self::default() }
    }
}

impl<'de> Deserialize<'de> for Index {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        match Scalar::deserialize(parser)? {
            Scalar::Null => Ok(Self::default()),
            scalar => scalar.number().map(Self::from).ok_or_else(|| {
                D::Error::invalid_type(Unexpected::Str(&scalar.text()), &"a number")
            }),
        }
    }
}

/// Reads an array, and hands each element to a function that may refuse it with a cause.
pub(in crate::import) struct Each<T, Take>(Take, PhantomData<T>);

pub(in crate::import) fn each<T, Take: FnMut(T) -> Result<(), String>>(
    take: Take,
) -> Each<T, Take> {
    Each(take, PhantomData)
}

impl<'de, T: Deserialize<'de>, Take: FnMut(T) -> Result<(), String>> DeserializeSeed<'de>
    for Each<T, Take>
{
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_seq(self)
    }
}

impl<'de, T: Deserialize<'de>, Take: FnMut(T) -> Result<(), String>> Visitor<'de>
    for Each<T, Take>
{
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an array")
    }

    fn visit_seq<Seq: SeqAccess<'de>>(mut self, mut elements: Seq) -> Result<(), Seq::Error> {
        while let Some(element) = elements.next_element()? {
            match (self.0)(element) {
                // The element at which a file was cut off may lack some of its fields.
                Err(cause) if elements.size_hint() != Some(0) => {
                    return Err(Seq::Error::custom(cause));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
