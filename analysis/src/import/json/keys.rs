//! Tells JSON formats apart by the keys that only one of them has.
//!
//! A key is named by its path: `meta.stackwalk` is a key of the object under `meta`, `nodes[].id`
//! one of the first element of `nodes`, and `*` stands for a key that is a number.

use std::fmt;

use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

pub(in crate::import) enum Search<T> {
    Found(T),
    Absent,
    /// The text ends before the object does.
    RanOut,
}

/// Goes through the object that `text` starts with, or the first object of its array, until it
/// meets one of the `wanted` paths.
pub(in crate::import) fn first<T: Copy>(text: &[u8], wanted: &[(&str, T)]) -> Search<T> {
    let (path, text) = match text.trim_ascii_start() {
        [b'[', rest @ ..] => ("[]", rest.trim_ascii_start()),
        text => ("", text),
    };
    if !text.starts_with(b"{") {
        return Search::Absent;
    }
    let mut found = None;
    let walk = Walk { path, wanted, found: &mut found };
    let result = walk.deserialize(&mut serde_json::Deserializer::from_slice(text));
    match (found, result) {
        (Some(found), _) => Search::Found(found),
        (None, Err(error)) if error.is_eof() => Search::RanOut,
        (None, _) => Search::Absent,
    }
}

/// Enters only the values on the way to a wanted path, so it recurses no deeper than those go.
struct Walk<'a, T> {
    path: &'a str,
    wanted: &'a [(&'a str, T)],
    found: &'a mut Option<T>,
}

impl<T> Walk<'_, T> {
    fn at<'a>(&'a mut self, path: &'a str) -> Walk<'a, T> {
        Walk { path, wanted: self.wanted, found: self.found }
    }
}

impl<'de, T: Copy> DeserializeSeed<'de> for Walk<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        if let Some(&(_, found)) = self.wanted.iter().find(|(path, _)| *path == self.path) {
            *self.found = Some(found);
            return Err(D::Error::custom("the search is over"));
        }
        match self.wanted.iter().any(|(path, _)| path.starts_with(self.path)) {
            true => parser.deserialize_any(self),
            false => parser.deserialize_ignored_any(IgnoredAny).map(drop),
        }
    }
}

impl<'de, T: Copy> Visitor<'de> for Walk<'_, T> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("any value")
    }

    fn visit_map<Map: MapAccess<'de>>(mut self, mut map: Map) -> Result<(), Map::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let key = match key.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                true => "*",
                false => &key,
            };
            let path = if self.path.is_empty() { key.into() } else { [self.path, key].join(".") };
            map.next_value_seed(self.at(&path))?;
        }
        Ok(())
    }

    fn visit_seq<Seq: SeqAccess<'de>>(mut self, mut elements: Seq) -> Result<(), Seq::Error> {
        let path = [self.path, "[]"].concat();
        if elements.next_element_seed(self.at(&path))?.is_some() {
            IgnoredAny.visit_seq(elements)?;
        }
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        Ok(())
    }
}
