//! A chunk's metadata event, which describes the fields of its other events and of its constants.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::cursor::{Cursor, Text};
use crate::import::OpenError;

/// The JDK's own structures are five levels deep.
pub const DEEPEST: usize = 16;

pub struct Type {
    pub name: Rc<str>,
    pub fields: Vec<Field>,
}

pub struct Field {
    pub name: Rc<str>,
    pub type_id: u64,
    /// The field holds a key in the constant pool of its type.
    pub is_pooled: bool,
    pub is_array: bool,
}

/// The metadata is a tree like that of an XML document.
struct Element {
    name: Rc<str>,
    attributes: Vec<(Rc<str>, Rc<str>)>,
    children: Vec<Element>,
}

/// Reads the types by their ids. `event` is just past the event's own type id.
pub fn read(mut event: Cursor) -> Result<FxHashMap<u64, Type>, OpenError> {
    let (_start, _duration, _version) = (event.number()?, event.number()?, event.number()?);
    let mut strings = Vec::new();
    for _ in 0..event.count()? {
        match event.text()? {
            Text::Given(text) => strings.push(Rc::from(text)),
            Text::Pooled(_) => return Err(event.error("the metadata refers to a constant")),
        }
    }
    let root = Element::read(&mut event, &strings, 0)?;
    let classes = root.children("metadata").flat_map(|metadata| metadata.children("class"));
    let types = classes.map(|class| {
        let fields = class.children("field").map(|field| {
            Some(Field {
                name: field.attribute("name")?,
                type_id: field.number("class")?,
                is_pooled: field.attribute("constantPool").is_some(),
                is_array: field.number("dimension").is_some_and(|dimension| dimension > 0),
            })
        });
        let fields = fields.collect::<Option<_>>()?;
        Some((class.number("id")?, Type { name: class.attribute("name")?, fields }))
    });
    types.collect::<Option<_>>().ok_or_else(|| event.error("a type lacks its name or its id"))
}

impl Element {
    fn read(event: &mut Cursor, strings: &[Rc<str>], depth: usize) -> Result<Self, OpenError> {
        if depth > DEEPEST {
            return Err(event.error("the metadata is nested too deeply"));
        }
        let string = |event: &mut Cursor| {
            let found = usize::try_from(event.number()?).ok().and_then(|index| strings.get(index));
            found.cloned().ok_or_else(|| event.error("the metadata refers to a missing string"))
        };
        let mut element = Self { name: string(event)?, attributes: vec![], children: vec![] };
        for _ in 0..event.count()? {
            element.attributes.push((string(event)?, string(event)?));
        }
        for _ in 0..event.count()? {
            element.children.push(Self::read(event, strings, depth + 1)?);
        }
        Ok(element)
    }

    fn children(&self, name: &str) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| &*child.name == name)
    }

    fn attribute(&self, name: &str) -> Option<Rc<str>> {
        self.attributes.iter().find(|(key, _)| &**key == name).map(|(_, value)| value.clone())
    }

    fn number(&self, name: &str) -> Option<u64> {
        /// The digits of the largest number.
        const LONGEST: usize = 20;
        self.attribute(name).filter(|digits| digits.len() <= LONGEST)?.parse().ok()
    }
}
