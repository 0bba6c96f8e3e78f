//! Reads a Java method's name and line table from HotSpot's `Method`.

use std::ops::Range;
use std::rc::Rc;

use stackglass_analysis::import::java_names;
use stackglass_analysis::model::{Function, FunctionKind, ProfileBuilder};

use super::numbers::Numbers;
use super::origins::Origins;
use super::structs::{Field, Structs};
use crate::runtimes::jit::cache::{ObjectCache, fingerprint};
use crate::runtimes::jit::frames::{FrameTable, SourceFunction, SourceLine};
use crate::runtimes::jit::memory::{ProcessMemory, as_address};

/// Its class was unloaded, or the process ended, before the method could be read.
pub fn unnamed(table: &mut FrameTable) -> SourceLine {
    table.label("[unnamed Java method]", FunctionKind::Unnamed)
}

pub struct Method {
    /// `None` for a method that Java's own stack traces leave out.
    function: Option<u32>,
    pub bytecodes: Range<u64>,
    /// Each line with the index of its first bytecode, by index.
    lines: Vec<(u32, u32)>,
}

impl Method {
    /// Its frame while it runs the bytecode at `index`.
    pub fn line(&self, index: Option<u32>) -> Option<SourceLine> {
        let after = index.map_or(0, |index| self.lines.partition_point(|entry| entry.0 <= index));
        let line = self.lines[..after].last().map_or(0, |entry| entry.1);
        Some(SourceLine { function: self.function?, line })
    }
}

struct Described {
    name: String,
    /// As `com/shop/Cart`.
    class: String,
    /// As `Cart.java`, if the class file says.
    source: Option<String>,
    origins: Rc<Origins>,
}

impl SourceFunction for Described {
    fn describe(&self, builder: &mut ProfileBuilder) -> Function {
        let jar = self.origins.jar_of(&self.class);
        let library = jar.unwrap_or_else(|| java_names::package_name(&self.class));
        let package = java_names::package(&self.class);
        let file = self.source.as_ref().map(|name| {
            let path = self.origins.source_of(package, name, &builder.meta.project);
            builder.file(&path)
        });
        let library = Some(builder.library(&library, &[]));
        Function { library, file, ..Function::named(builder.string(&self.name)) }
    }
}

pub struct Methods {
    layout: Layout,
    origins: Rc<Origins>,
    cache: ObjectCache<Method>,
}

impl Methods {
    pub fn new(structs: &Structs, avoids_zero: bool, origins: Rc<Origins>) -> Option<Self> {
        let layout = Layout::new(structs, avoids_zero)?;
        Some(Self { layout, origins, cache: ObjectCache::default() })
    }

    /// Takes the address of a `Method`.
    pub fn get(
        &mut self,
        address: u64,
        memory: &ProcessMemory,
        table: &mut FrameTable,
    ) -> Option<Rc<Method>> {
        let layout = &self.layout;
        let read = || layout.read(address, memory, &self.origins, table);
        self.cache.at(as_address(address)?, |address| layout.fingerprint(address, memory), read)
    }

    pub fn forget(&mut self) {
        self.cache = ObjectCache::default();
    }
}

struct Layout {
    const_method: Field,
    /// The bytecodes follow this much of a `ConstMethod`, and the line table follows them.
    header_size: u64,
    size_in_words: Field,
    flags: Field,
    code_size: Field,
    name_index: Field,
    descriptor_index: Field,
    pool: Field,
    /// The entries follow this much of a `ConstantPool`.
    pool_size: u64,
    class: Field,
    class_name: Field,
    source_index: SourceIndex,
    symbol_length: Field,
    symbol_body: u64,
    avoids_zero: bool,
}

enum SourceIndex {
    InClass(Field),
    InPool(Field),
}

impl Layout {
    fn new(structs: &Structs, avoids_zero: bool) -> Option<Self> {
        let field = |names| structs.field(names);
        let in_class = field("InstanceKlass::_source_file_name_index").map(SourceIndex::InClass);
        let upper_half = |word: Field| Field::new(word.offset + 2, 2);
        Some(Self {
            const_method: field("Method::_constMethod")?,
            header_size: structs.size("ConstMethod")?,
            size_in_words: field("ConstMethod::_constMethod_size")?,
            flags: field("ConstMethod::_flags ConstMethod::_flags._flags")?,
            code_size: field("ConstMethod::_code_size")?,
            name_index: field("ConstMethod::_name_index")?,
            descriptor_index: field("ConstMethod::_signature_index")?,
            pool: field("ConstMethod::_constants")?,
            pool_size: structs.size("ConstantPool")?,
            class: field("ConstantPool::_pool_holder")?,
            class_name: field("Klass::_name")?,
            source_index: (field("ConstantPool::_source_file_name_index").map(SourceIndex::InPool))
                .or(in_class)?,
            symbol_length: field("Symbol::_length")
                .or(field("Symbol::_length_and_refcount").map(upper_half))?,
            symbol_body: field("Symbol::_body")?.offset,
            avoids_zero,
        })
    }

    /// The address of a method's `ConstMethod`, and a copy of its header.
    fn header(&self, method: u64, memory: &ProcessMemory) -> Option<(u64, Vec<u8>)> {
        let address = self.const_method.pointer_at(memory, method)?;
        Some((address, memory.bytes(address, self.header_size)?))
    }

    fn fingerprint(&self, method: u64, memory: &ProcessMemory) -> Option<u64> {
        let (address, header) = self.header(method, memory)?;
        let fields = [self.pool, self.name_index, self.descriptor_index, self.code_size];
        let pool = as_address(self.pool.of(&header)?)?;
        let class_name = self.class_name.at(memory, self.class.pointer_at(memory, pool)?)?;
        Some(fingerprint((address, class_name, fields.map(|it| it.of(&header)))))
    }

    fn read(
        &self,
        method: u64,
        memory: &ProcessMemory,
        origins: &Rc<Origins>,
        table: &mut FrameTable,
    ) -> Option<Method> {
        const HAS_LINE_TABLE: u64 = 1;
        const LONGEST_LINE_TABLE: u64 = 1 << 19;
        let (address, header) = self.header(method, memory)?;
        let pool = as_address(self.pool.of(&header)?)?;
        let constant =
            |index: u64| self.symbol(memory.pointer(pool + self.pool_size + 8 * index)?, memory);
        let holder = self.class.pointer_at(memory, pool)?;
        let class = self.symbol(self.class_name.pointer_at(memory, holder)?, memory)?;
        let descriptor =
            constant(self.descriptor_index.of(&header)?).filter(|it| it.starts_with('('))?;
        let name =
            java_names::method(&class, &constant(self.name_index.of(&header)?)?, &descriptor);
        let source_index = match self.source_index {
            SourceIndex::InClass(field) => field.at(memory, holder)?,
            SourceIndex::InPool(field) => field.at(memory, pool)?,
        };
        let source = (source_index != 0).then(|| constant(source_index)).flatten();

        let start = address + self.header_size;
        let bytecodes = start..start + self.code_size.of(&header)?;
        let rest = (address + 8 * self.size_in_words.of(&header)?).saturating_sub(bytecodes.end);
        let length = if self.flags.of(&header)? & HAS_LINE_TABLE == 0 { 0 } else { rest };
        let bytes = memory.bytes(bytecodes.end, length.min(LONGEST_LINE_TABLE))?;
        let lines = Numbers { bytes: &bytes, avoids_zero: self.avoids_zero }.line_table();
        let function = (!java_names::only_forwards_calls(&class)).then(|| {
            origins.note_class(&class);
            table.add_function(Described { name, class, source, origins: origins.clone() })
        });
        Some(Method { function, bytecodes, lines })
    }

    fn symbol(&self, address: u64, memory: &ProcessMemory) -> Option<String> {
        let bytes =
            memory.bytes(address + self.symbol_body, self.symbol_length.at(memory, address)?)?;
        String::from_utf8(bytes).map_or_else(|it| modified_utf8(it.as_bytes()), Some)
    }
}

/// A class file encodes each UTF-16 unit by itself. `None` if the bytes are no such text.
fn modified_utf8(mut bytes: &[u8]) -> Option<String> {
    let mut units = Vec::new();
    while let Some(&first) = bytes.split_off_first() {
        let (following, bits) = match first {
            ..0x80 => (0, first),
            0xc0..0xe0 => (1, first & 0x1f),
            0xe0..0xf0 => (2, first & 0x0f),
            _ => return None,
        };
        let add =
            |unit: u16, byte: &u8| (byte >> 6 == 2).then(|| unit << 6 | u16::from(byte & 0x3f));
        units.push(bytes.split_off(..following)?.iter().try_fold(bits.into(), add)?);
    }
    String::from_utf16(&units).ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_may_have_characters_beyond_the_basic_plane() {
        assert_eq!(super::modified_utf8(b"a\xed\xa0\xb5\xed\xb1\xa5").as_deref(), Some("a𝑥"));
        assert_eq!(super::modified_utf8(b"a\xed\xa0"), None);
    }
}
