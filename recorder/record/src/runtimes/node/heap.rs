//! Reads V8's tagged values, arrays and strings.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::layout::Layout;
use crate::runtimes::jit::memory::{ProcessMemory, as_address};

/// The address of an object in the heap.
#[derive(Clone, Copy, PartialEq)]
pub struct Object(pub u64);

impl Object {
    /// The object that a tagged word points at, strongly or weakly.
    pub fn of(word: u64) -> Option<Self> {
        (word & 5 == 1).then(|| as_address(word & !3).map(Self))?
    }
}

/// The small integer that a tagged word holds.
pub fn integer(word: u64) -> Option<i32> {
    (word as u32 == 0).then_some((word >> 32) as i32)
}

/// Arrays have their length at 8, and their items from here.
const ITEMS: u64 = 16;

pub struct Heap {
    pub memory: ProcessMemory,
    map_type: u16,
    /// The instance type of each map that is not in the moving heap.
    types: RefCell<FxHashMap<u64, u16>>,
}

impl Heap {
    pub fn new(memory: ProcessMemory, layout: &Layout) -> Self {
        Self { memory, map_type: layout.types.map, types: RefCell::default() }
    }

    pub fn field(&self, object: Object, offset: u64) -> Option<Object> {
        Object::of(self.memory.word(object.0 + offset)?)
    }

    pub fn integer_field(&self, object: Object, offset: u64) -> Option<i32> {
        integer(self.memory.word(object.0 + offset)?)
    }

    pub fn type_of(&self, object: Object) -> Option<u16> {
        self.type_in(self.field(object, 0)?)
    }

    pub fn is(&self, object: Object, instance_type: u16) -> bool {
        self.type_of(object) == Some(instance_type)
    }

    /// The first words of an object of this type, for the price of one system call.
    pub fn start_of<const N: usize>(&self, object: Object, instance_type: u16) -> Option<[u64; N]> {
        let words = self.memory.words(object.0)?;
        (self.type_in(Object::of(words[0])?)? == instance_type).then_some(words)
    }

    /// The type of the objects that have `map`, if it is a map.
    pub fn type_in(&self, map: Object) -> Option<u16> {
        const INSTANCE_TYPE: u64 = 12;
        /// The maps of JavaScript's own objects come and go.
        const FIRST_OF_JAVASCRIPT: u16 = 1024;
        if let Some(&known) = self.types.borrow().get(&map.0) {
            return Some(known);
        }
        let type_in = |map: Object| self.memory.u16(map.0 + INSTANCE_TYPE);
        type_in(self.field(map, 0)?).filter(|&it| it == self.map_type)?;
        let found = type_in(map)?;
        if found < FIRST_OF_JAVASCRIPT {
            self.types.borrow_mut().insert(map.0, found);
        }
        Some(found)
    }

    pub fn length(&self, array: Object) -> Option<u64> {
        self.integer_field(array, 8)?.try_into().ok()
    }

    pub fn item(&self, array: Object, index: u64) -> Option<u64> {
        (index < self.length(array)?).then(|| self.memory.word(array.0 + ITEMS + 8 * index))?
    }

    /// The items of an array that are objects.
    pub fn objects(&self, array: Object) -> Option<Vec<Object>> {
        let bytes = self.memory.bytes(array.0 + ITEMS, 8 * self.length(array)?)?;
        Some(
            bytes
                .as_chunks()
                .0
                .iter()
                .filter_map(|&it| Object::of(u64::from_ne_bytes(it)))
                .collect(),
        )
    }

    pub fn byte_array(&self, array: Object) -> Option<Vec<u8>> {
        self.memory.bytes(array.0 + ITEMS, self.length(array)?)
    }

    /// A name or a path. `None` if the object is no string.
    pub fn text(&self, string: Object) -> Option<String> {
        const LONGEST: u64 = 4096;
        Some(String::from_utf16_lossy(&self.units(string, LONGEST)?))
    }

    pub fn string_length(&self, string: Object) -> Option<u64> {
        const FIRST_OTHER_TYPE: u16 = 128;
        self.type_of(string).filter(|&it| it < FIRST_OTHER_TYPE)?;
        self.memory.u32(string.0 + 12).map(u64::from)
    }

    /// The first UTF-16 units of a string, up to `most`.
    pub fn units(&self, string: Object, most: u64) -> Option<Vec<u16>> {
        const SEQUENTIAL: u16 = 0;
        const JOINED: u16 = 1;
        const EXTERNAL: u16 = 2;
        const SLICED: u16 = 3;
        const FORWARDED: u16 = 5;
        const ONE_BYTE: u16 = 8;
        /// Only a virtual function knows where such an external string has its characters.
        const UNCACHED: u16 = 16;
        const MOST_PIECES: usize = 100_000;
        let mut pieces = vec![(string, 0, self.string_length(string)?.min(most))];
        let mut units = Vec::new();
        for _ in 0..MOST_PIECES {
            let Some((string, start, length)) = pieces.pop() else { return Some(units) };
            self.string_length(string).filter(|&whole| start + length <= whole)?;
            let kind = self.type_of(string)?;
            let characters = match kind & 7 {
                _ if length == 0 => continue,
                SEQUENTIAL => string.0 + ITEMS,
                EXTERNAL if kind & UNCACHED == 0 => self.memory.pointer(string.0 + 24)?,
                JOINED => {
                    let (first, second) = (self.field(string, 16)?, self.field(string, 24)?);
                    let middle = self.string_length(first)?;
                    let in_first = middle.saturating_sub(start).min(length);
                    pieces.push((second, start.saturating_sub(middle), length - in_first));
                    pieces.push((first, start.min(middle), in_first));
                    continue;
                }
                SLICED | FORWARDED => {
                    let offset =
                        if kind & 7 == SLICED { self.integer_field(string, 24)? } else { 0 };
                    pieces.push((
                        self.field(string, 16)?,
                        start + u64::try_from(offset).ok()?,
                        length,
                    ));
                    continue;
                }
                _ => return None,
            };
            if kind & ONE_BYTE != 0 {
                units.extend(
                    self.memory.bytes(characters + start, length)?.into_iter().map(u16::from),
                );
            } else {
                let bytes = self.memory.bytes(characters + 2 * start, 2 * length)?;
                units.extend(bytes.as_chunks().0.iter().copied().map(u16::from_ne_bytes));
            }
        }
        None
    }
}
