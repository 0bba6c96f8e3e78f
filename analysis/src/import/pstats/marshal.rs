//! The part of Python's marshal format that a profile's statistics use, after CPython's marshal.c.

use std::rc::Rc;

use crate::import::OpenError;
use crate::model::{ProfileBuilder, StrId};

/// A later `r` may refer to an object whose type has this bit.
const IS_REFERRED_TO: u8 = 0x80;
/// The figures of a caller are four levels down.
const DEEPEST: usize = 8;

#[derive(Clone)]
pub enum Object {
    /// What ends a dictionary.
    End,
    Number(f64),
    Text(StrId),
    Tuple(Rc<[Object]>),
    Dictionary(Rc<[(Object, Object)]>),
}

pub enum Fault {
    /// The file ends inside the object.
    Cut,
    Damaged(OpenError),
}

pub struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
    referred_to: Vec<Object>,
    /// Python 2 numbers its interned strings apart.
    interned: Vec<Object>,
}

impl<'a> Reader<'a> {
    /// For the keys and values of the dictionary that `bytes` are, in turn.
    pub fn inside_dictionary(bytes: &'a [u8]) -> Self {
        let is_referred_to = bytes.first().is_some_and(|kind| kind & IS_REFERRED_TO != 0);
        let referred_to = Vec::from_iter(is_referred_to.then_some(Object::End));
        Self { bytes, at: 1, referred_to, interned: Vec::new() }
    }

    pub fn offset(&self) -> usize {
        self.at
    }

    pub fn next(&mut self, builder: &mut ProfileBuilder) -> Result<Object, Fault> {
        self.object(builder, 0)
    }

    fn object(&mut self, builder: &mut ProfileBuilder, depth: usize) -> Result<Object, Fault> {
        let [kind] = self.array()?;
        // A container gets its number before its contents do.
        let number = (kind & IS_REFERRED_TO != 0).then_some(self.referred_to.len());
        self.referred_to.extend(number.map(|_| Object::End));
        let kind = kind & !IS_REFERRED_TO;
        let object = match kind {
            _ if depth > DEEPEST => return Err(self.damaged("the data is nested too deeply")),
            b'0' => Object::End,
            b'i' => Object::Number(i32::from_le_bytes(self.array()?).into()),
            b'I' => Object::Number(i64::from_le_bytes(self.array()?) as f64),
            b'g' => Object::Number(f64::from_le_bytes(self.array()?)),
            b'l' => {
                let length = i32::from_le_bytes(self.array()?);
                let digits = self.take((length.unsigned_abs() as usize).saturating_mul(2))?;
                let digits = digits.as_chunks().0.iter().map(|&digit| u16::from_le_bytes(digit));
                let size = digits.rfold(0.0, |size, digit| size * 32768.0 + f64::from(digit));
                Object::Number(size.copysign(length.into()))
            }
            b's' | b't' | b'u' | b'a' | b'A' | b'z' | b'Z' => {
                let length = self.length(matches!(kind, b'z' | b'Z'))?;
                let text = builder.string(&String::from_utf8_lossy(self.take(length)?));
                self.interned.extend((kind == b't').then_some(Object::Text(text)));
                Object::Text(text)
            }
            b'r' | b'R' => {
                let index = self.length(false)?;
                let known = if kind == b'r' { &self.referred_to } else { &self.interned };
                known.get(index).cloned().ok_or_else(|| self.damaged("a reference is dangling"))?
            }
            b'(' | b')' => {
                let items =
                    (0..self.length(kind == b')')?).map(|_| self.object(builder, depth + 1));
                Object::Tuple(items.collect::<Result<_, _>>()?)
            }
            b'{' => {
                let mut entries = Vec::new();
                loop {
                    match self.object(builder, depth + 1)? {
                        Object::End => break Object::Dictionary(entries.into()),
                        key => entries.push((key, self.object(builder, depth + 1)?)),
                    }
                }
            }
            _ => return Err(self.damaged("an object has a type that no profile holds")),
        };
        // No profile shares more than a function's key or figures. Sharing containers of
        // containers would let a small file stand for any amount of data.
        let is_plain = |object: &Object| matches!(object, Object::Number(_) | Object::Text(_));
        let is_flat = match &object {
            Object::Tuple(items) => items.iter().all(is_plain),
            Object::Dictionary(entries) => entries.is_empty(),
            _ => true,
        };
        if let Some(number) = number.filter(|_| is_flat) {
            self.referred_to[number] = object.clone();
        }
        Ok(object)
    }

    fn damaged(&self, cause: &str) -> Fault {
        Fault::Damaged(OpenError::at_offset(self.at as u64, cause))
    }

    fn length(&mut self, is_short: bool) -> Result<usize, Fault> {
        Ok(match is_short {
            true => u8::from_le_bytes(self.array()?).into(),
            false => u32::from_le_bytes(self.array()?) as usize,
        })
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8], Fault> {
        let taken = self.bytes[self.at..].get(..length).ok_or(Fault::Cut)?;
        self.at += length;
        Ok(taken)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        self.take(N)?.try_into().or(Err(Fault::Cut))
    }
}
