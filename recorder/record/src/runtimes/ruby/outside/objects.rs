//! Reads Ruby's strings, arrays, names and classes.

use std::ops::Range;

use stackglass_interpreters::Memory;

use super::layout::{ClassFields, Layout, context};
use crate::runtimes::remote_memory::RemoteMemory;

/// Types of object.
const CLASS: u64 = 2;
const MODULE: u64 = 3;
const STRING: u64 = 5;
pub const ARRAY: u64 = 7;
const INTERNAL: u64 = 0x1a;
const INCLUDED_MODULE: u64 = 0x1c;

/// Kinds of internal object.
pub const SPECIAL_VARIABLES: u64 = 2;
pub const METHOD: u64 = 6;
pub const ISEQ: u64 = 7;

/// Set in an array that holds its items, and in a string that does not hold its bytes.
const STORAGE_FLAG: u64 = 0x2000;
const LONGEST_TEXT: u64 = 4096;

pub struct Objects<'a> {
    pub memory: &'a mut RemoteMemory,
    pub layout: Layout,
    /// The variable that points to the array of all names.
    pub names: u64,
    /// The running fiber's.
    pub context: u64,
}

impl Objects<'_> {
    fn flags(&mut self, object: u64) -> Option<u64> {
        (object > 0xfff && object.is_multiple_of(8)).then(|| self.memory.word(object, 0))?
    }

    pub fn type_of(&mut self, object: u64) -> Option<u64> {
        Some(self.flags(object)? & 0x1f)
    }

    pub fn internal_kind(&mut self, object: u64) -> Option<u64> {
        self.flags(object).filter(|flags| flags & 0x1f == INTERNAL).map(|flags| flags >> 12 & 0xf)
    }

    pub fn string(&mut self, string: u64) -> Option<String> {
        let flags = self.flags(string).filter(|flags| flags & 0x1f == STRING)?;
        let (start, length) = match flags & STORAGE_FLAG {
            0 if self.layout.version == (3, 1) => (string + 16, flags >> 14 & 0x1f),
            0 => (string + 24, self.memory.word(string, 16)?),
            _ => (self.memory.word(string, 24)?, self.memory.word(string, 16)?),
        };
        let mut bytes = vec![0; length.min(LONGEST_TEXT) as usize];
        self.memory.read(start, &mut bytes)?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn item(&mut self, array: u64, index: u64) -> Option<u64> {
        let flags = self.flags(array).filter(|flags| flags & 0x1f == ARRAY)?;
        let (start, length) = match flags & STORAGE_FLAG {
            0 => (self.memory.word(array, 32)?, self.memory.word(array, 16)?),
            _ => (array + 16, flags >> 15 & if self.layout.version == (3, 1) { 3 } else { 0x7f }),
        };
        (index < length).then(|| self.memory.word(start, 8 * index))?
    }

    /// The text of an `ID`.
    pub fn name(&mut self, id: u64) -> Option<String> {
        /// An operator's id is its number. Any other has four bits of flags, and is larger than this.
        const OPERATORS: u64 = 0x200;
        const PER_ARRAY: u64 = 512;
        let number = if id < OPERATORS { id } else { id >> 4 };
        let arrays = self.memory.word(self.names, 0)?;
        let array = self.item(arrays, number / PER_ARRAY)?;
        let string = self.item(array, number % PER_ARRAY * 2)?;
        self.string(string)
    }

    /// Looks for the table of names, which is not exported. Its count lies two words before its array.
    pub fn find_names(&mut self, data: Range<u64>) -> Option<u64> {
        const LARGEST_DATA: usize = 1 << 17;
        data.step_by(8).skip(2).take(LARGEST_DATA).find(|&address| {
            self.names = address;
            self.memory.int(address - 16, 0).is_some_and(|count| (1000..1 << 28).contains(&count))
                && self.name(b'+'.into()).is_some_and(|name| name == "+")
        })
    }

    /// What stands before the name of a method of `class`, such as `Cart#` or `Cart.`.
    pub fn method_prefix(&mut self, class: u64) -> Option<String> {
        let flags = self.flags(class)?;
        if flags & 0x1f == INCLUDED_MODULE {
            let module = self.memory.word(class, 8)?;
            return Some(self.class_path(module)? + "#");
        } else if flags & 0x1f != CLASS || flags & self.layout.singleton_flag == 0 {
            return Some(self.class_path(class)? + "#");
        }
        let owner = match self.layout.class_fields {
            ClassFields::At { attached, .. } => self.memory.word(class, attached)?,
            _ => self.class_variable(class, &["__attached__"])?,
        };
        if matches!(self.type_of(owner)?, CLASS | MODULE) {
            return Some(self.class_path(owner)? + ".");
        }
        // A singleton class and the modules that extend its object lie before the object's real class.
        let superclass = if self.layout.version >= (4, 0) { 32 } else { 16 };
        let mut real = class;
        for _ in 0..256 {
            real = self.memory.word(real, superclass)?;
            if self.type_of(real)? == CLASS {
                break;
            }
        }
        Some(format!("#<{}>.", self.class_path(real)?))
    }

    fn class_path(&mut self, class: u64) -> Option<String> {
        let kind = self.type_of(class).filter(|&kind| kind == CLASS || kind == MODULE)?;
        let path = match self.layout.class_fields {
            ClassFields::At { path, .. } => self.memory.word(class, path),
            _ => self.class_variable(class, &["__classpath__", "__tmp_classpath__"]),
        };
        let anonymous = || if kind == CLASS { "#<Class>" } else { "#<Module>" }.into();
        Some(path.and_then(|path| self.string(path)).unwrap_or_else(anonymous))
    }

    /// The value of the first of `names` that the class has as an instance variable.
    fn class_variable(&mut self, class: u64, names: &[&str]) -> Option<u64> {
        let variables = match self.layout.class_fields {
            ClassFields::ByShape => self.variables_by_shape(class)?,
            _ => self.variables_in_table(class)?,
        };
        let named: Vec<_> =
            variables.into_iter().map(|(id, value)| (self.name(id), value)).collect();
        names
            .iter()
            .find_map(|&name| Some(named.iter().find(|it| it.0.as_deref() == Some(name))?.1))
    }

    /// An `st_table` has entries of a hash, a key and a value. A deleted one has the highest hash.
    fn variables_in_table(&mut self, class: u64) -> Option<Vec<(u64, u64)>> {
        let fields = self.memory.word(class, 24)?;
        let table = self.memory.word(fields, 8)?;
        let (count, entries) = (self.memory.word(table, 40)?, self.memory.word(table, 48)?);
        let entries = (0..count.min(256)).filter_map(|index| {
            let [hash, key, value] =
                [0, 8, 16].map(|at| self.memory.word(entries, 24 * index + at));
            key.zip(value).filter(|_| hash != Some(u64::MAX))
        });
        Some(entries.collect())
    }

    /// A shape adds one variable to its parent's.
    fn variables_by_shape(&mut self, class: u64) -> Option<Vec<(u64, u64)>> {
        const SHAPE_SIZE: u64 = 32;
        const NO_PARENT: i32 = -1;
        let thread = self.memory.word(self.context, context::THREAD)?;
        let vm = self.memory.word(thread, context::THREAD_VM)?;
        // The VM points to the list of shapes and then to its first. Where depends on the build.
        let shapes = (0..4096).step_by(8).find_map(|at| {
            let list =
                self.memory.word(vm, at).filter(|&it| self.memory.word(vm, at + 8) == Some(it))?;
            let is_root =
                self.memory.int(list, 28)? == NO_PARENT && self.memory.word(list, 8)? == 0;
            is_root.then_some(list)
        })?;
        let (mut id, values) = (self.flags(class)? >> 32, self.memory.word(class, 32)?);
        let mut variables = Vec::new();
        while variables.len() < 256 {
            let shape = shapes.checked_add(id * SHAPE_SIZE)?;
            let (name, count) = (self.memory.word(shape, 8)?, self.memory.int(shape, 16)?);
            let Ok(index) = u64::try_from(i64::from(count) - 1) else { break };
            variables.push((name, self.memory.word(values, 8 * index)?));
            id = self.memory.int(shape, 28)?.try_into().ok()?;
        }
        Some(variables)
    }
}
