//! The tables in which HotSpot describes its own C++ types to debuggers (`vmStructs.cpp`).

use object::{Object, ObjectSymbol};
use rustc_hash::FxHashMap;

use crate::runtimes::jit::memory::{ProcessMemory, as_address};

/// The addresses of the variables that lead to the tables, by their names less `gHotSpotVM`.
pub struct Exports(FxHashMap<String, u64>);

impl Exports {
    pub fn read(file: &object::File) -> Option<Self> {
        let exports = file.dynamic_symbols().filter_map(|symbol| {
            Some((symbol.name().ok()?.strip_prefix("gHotSpotVM")?.into(), symbol.address()))
        });
        Some(Self(exports.collect())).filter(|it| it.0.contains_key("Structs"))
    }
}

/// A member of a C++ class that is a number or a pointer.
#[derive(Clone, Copy)]
pub struct Field {
    pub offset: u64,
    size: usize,
}

impl Field {
    pub fn new(offset: u64, size: usize) -> Self {
        Self { offset, size }
    }

    /// Its value in a copy of the object, without a sign.
    pub fn of(self, object: &[u8]) -> Option<u64> {
        let mut bytes = [0; 8];
        bytes[..self.size].copy_from_slice(object.get(self.offset as usize..)?.get(..self.size)?);
        Some(u64::from_le_bytes(bytes))
    }

    /// Its value in the object at `address`, without a sign.
    pub fn at(self, memory: &ProcessMemory, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        (memory.read(address + self.offset, &mut bytes[..self.size]) == self.size)
            .then(|| u64::from_le_bytes(bytes))
    }

    pub fn pointer_at(self, memory: &ProcessMemory, address: u64) -> Option<u64> {
        as_address(self.at(memory, address)?)
    }
}

/// Members are known by names such as `Klass::_name`.
#[derive(Default)]
pub struct Structs {
    fields: FxHashMap<String, Field>,
    statics: FxHashMap<String, u64>,
    sizes: FxHashMap<String, u64>,
}

/// No class of HotSpot's is this large.
const LARGEST: u64 = 1 << 16;

impl Structs {
    pub fn read(exports: &Exports, memory: &ProcessMemory, bias: u64) -> Option<Self> {
        let variable = |name: &str| memory.word(exports.0.get(name)?.wrapping_add(bias));
        let column =
            |name, size| Some(Field::new(variable(name).filter(|&it| it < LARGEST)?, size));
        let name = |row: &[u8], column: Field| memory.name(as_address(column.of(row)?)?);
        let rows = |table, stride| {
            let (table, stride) = (as_address(variable(table)?)?, column(stride, 0)?.offset);
            Some((0..LARGEST).map_while(move |index| memory.bytes(table + index * stride, stride)))
        };
        let mut structs = Self::default();

        let (class, size) =
            (column("TypeEntryTypeNameOffset", 8)?, column("TypeEntrySizeOffset", 8)?);
        let types = rows("Types", "TypeEntryArrayStride")?;
        structs.sizes.extend(types.map_while(|row| Some((name(&row, class)?, size.of(&row)?))));

        let class = column("StructEntryTypeNameOffset", 8)?;
        let member = column("StructEntryFieldNameOffset", 8)?;
        let kind = column("StructEntryTypeStringOffset", 8)?;
        let is_static = column("StructEntryIsStaticOffset", 4)?;
        let offset = column("StructEntryOffsetOffset", 8)?;
        let address = column("StructEntryAddressOffset", 8)?;
        for row in rows("Structs", "StructEntryArrayStride")? {
            let Some(class) = name(&row, class) else { break };
            let key = format!("{class}::{}", name(&row, member)?);
            if is_static.of(&row)? != 0 {
                structs.statics.extend(as_address(address.of(&row)?).map(|it| (key, it)));
            } else if let Some(offset) = offset.of(&row).filter(|&it| it < LARGEST) {
                let size = match name(&row, kind).as_deref() {
                    Some("bool") => 1,
                    Some("u2" | "int16_t" | "uint16_t" | "unsigned short") => 2,
                    Some("int" | "u4" | "uint32_t" | "unsigned int" | "JVMFlag::Flags") => 4,
                    _ => 8,
                };
                structs.fields.insert(key, Field::new(offset, size));
            }
        }
        Some(structs)
    }

    /// `names` are those that the member has had in different versions, with spaces between.
    pub fn field(&self, names: &str) -> Option<Field> {
        names.split(' ').find_map(|name| self.fields.get(name).copied())
    }

    pub fn address(&self, name: &str) -> Option<u64> {
        self.statics.get(name).copied()
    }

    pub fn size(&self, class: &str) -> Option<u64> {
        self.sizes.get(class).copied().filter(|size| (1..LARGEST).contains(size))
    }
}
