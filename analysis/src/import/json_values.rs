//! JSON values that writers spell in more than one way, and long lists read without being kept.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::{DeserializeSeed, Error, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

/// A string, borrowed where it has no escapes. `null` is empty.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Text<'a>(pub Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_option(TextVisitor)
    }
}

struct TextVisitor;

impl<'de> Visitor<'de> for TextVisitor {
    type Value = Text<'de>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a string")
    }

    fn visit_none<E>(self) -> Result<Text<'de>, E> {
        Ok(Text::default())
    }

    /// As bytes, because a JavaScript string may hold half a surrogate pair.
    fn visit_some<D: Deserializer<'de>>(self, parser: D) -> Result<Text<'de>, D::Error> {
        parser.deserialize_bytes(self)
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Text<'de>, E> {
        Ok(Text(super::text::lossy(bytes)))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Text<'de>, E> {
        Ok(Text(String::from_utf8_lossy(bytes).into_owned().into()))
    }
}

/// An id or a time, which some writers put in quotes.
#[derive(Clone, Default)]
pub(super) enum Scalar<'a> {
    #[default]
    Null,
    Number(f64),
    Text(Cow<'a, str>),
}

impl Scalar<'_> {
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

impl<'de: 'a, 'a> Deserialize<'de> for Scalar<'a> {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_any(ScalarVisitor)
    }
}

struct ScalarVisitor;

impl<'de> Visitor<'de> for ScalarVisitor {
    type Value = Scalar<'de>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a number or a string")
    }

    fn visit_unit<E>(self) -> Result<Scalar<'de>, E> {
        Ok(Scalar::Null)
    }

    fn visit_u64<E>(self, number: u64) -> Result<Scalar<'de>, E> {
        // A float would round a long id into its neighbour.
        Ok(if number > 1 << 53 {
            Scalar::Text(number.to_string().into())
        } else {
            Scalar::Number(number as f64)
        })
    }

    fn visit_i64<E>(self, number: i64) -> Result<Scalar<'de>, E> {
        Ok(Scalar::Number(number as f64))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Scalar<'de>, E> {
        Ok(Scalar::Number(number))
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Scalar<'de>, E> {
        Ok(Scalar::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Scalar<'de>, E> {
        Ok(Scalar::Text(text.to_owned().into()))
    }
}

/// A row or line number in four bytes. `null` and negative numbers are none.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Index(u32);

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
pub(super) struct Each<T, Take>(Take, PhantomData<T>);

pub(super) fn each<T, Take: FnMut(T) -> Result<(), String>>(take: Take) -> Each<T, Take> {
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
            (self.0)(element).map_err(Seq::Error::custom)?;
        }
        Ok(())
    }
}
