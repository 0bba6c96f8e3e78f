//! Follows the references between entries of debug information, and finds the scope of each.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use gimli::{AttributeValue, DwAt, DwTag, UnitOffset, UnitRef};
use rustc_hash::FxHashMap;

use super::sections::{Reader, reading_unit_headers};
use super::text;

type Dwarf<'data> = gimli::Dwarf<Reader<'data>>;

/// A debugging information entry (DIE).
#[derive(Clone, Copy)]
pub struct Entry<'a, 'data> {
    pub unit: UnitRef<'a, Reader<'data>>,
    pub offset: UnitOffset,
}

/// The address of a file's sections in memory, and the offset of a unit in them.
pub type UnitKey = (usize, usize);

impl<'data> Entry<'_, 'data> {
    pub fn unit_key(self) -> UnitKey {
        (std::ptr::from_ref(self.unit.dwarf).addr(), self.unit.header.offset().0)
    }

    /// Another entry of the same unit.
    pub fn at(self, offset: UnitOffset) -> Self {
        Self { offset, ..self }
    }

    pub fn root(self) -> Self {
        self.at(self.unit.header.root_offset())
    }

    pub fn tag(self) -> Option<DwTag> {
        Some(self.unit.entries_raw(Some(self.offset)).ok()?.read_abbreviation().ok()??.tag())
    }

    pub fn attribute(self, name: DwAt) -> Option<AttributeValue<Reader<'data>>> {
        let mut entries = self.unit.entries_raw(Some(self.offset)).ok()?;
        let specifications = entries.read_abbreviation().ok()??.attributes();
        let index = specifications.iter().position(|it| it.name() == name)?;
        entries.skip_attributes(&specifications[..index]).ok()?;
        Some(entries.read_attribute(specifications[index]).ok()?.value())
    }

    pub fn has(self, name: DwAt) -> bool {
        self.attribute(name).is_some()
    }

    pub fn number(self, name: DwAt) -> Option<u64> {
        self.attribute(name)?.udata_value()
    }

    pub fn string(self, name: DwAt) -> Option<String> {
        Some(text(&self.unit.attr_string(self.attribute(name)?).ok()?))
    }

    pub fn children(self) -> Vec<Self> {
        let mut children = Vec::new();
        let Ok(mut tree) = self.unit.entries_tree(Some(self.offset)) else { return children };
        let Ok(root) = tree.root() else { return children };
        let mut nodes = root.children();
        while let Ok(Some(node)) = nodes.next() {
            children.push(self.at(node.entry().offset()));
        }
        children
    }

    /// The first address of its code, if it has any.
    pub fn first_address(self) -> Option<u64> {
        let mut ranges = self.unit.die_ranges(&self.unit.entry(self.offset).ok()?).ok()?;
        Some(ranges.next().ok()??.begin)
    }
}

/// The units of a binary's debug information, each read when something first refers to it.
pub struct Units<'data> {
    dwarf: Arc<Dwarf<'data>>,
    own: UnitList<'data>,
    supplementary: UnitList<'data>,
    /// The index in `own` of the unit that stands for each unit of a `.dwo` file.
    skeletons: OnceCell<FxHashMap<gimli::DwoId, usize>>,
    outlines: RefCell<FxHashMap<UnitKey, Arc<Outline>>>,
}

#[derive(Default)]
struct UnitList<'data>(OnceCell<Vec<LazyUnit<'data>>>);

struct LazyUnit<'data> {
    header: gimli::UnitHeader<Reader<'data>>,
    unit: OnceCell<Option<Box<gimli::Unit<Reader<'data>>>>>,
}

impl<'data> UnitList<'data> {
    fn get(&self, dwarf: &Dwarf<'data>) -> &[LazyUnit<'data>] {
        self.0.get_or_init(|| {
            let headers = dwarf.units().map_while(Result::ok);
            headers.map(|header| LazyUnit { header, unit: OnceCell::new() }).collect()
        })
    }

    fn entry<'a>(
        &'a self,
        dwarf: &'a Dwarf<'data>,
        offset: gimli::DebugInfoOffset,
    ) -> Option<Entry<'a, 'data>> {
        let units = self.get(dwarf);
        let after = units.partition_point(|unit| unit.header.offset().0 <= offset.0);
        let unit = units[..after].last()?.get(dwarf)?;
        Some(Entry { unit, offset: offset.to_unit_offset(&unit.header)? })
    }
}

impl<'data> LazyUnit<'data> {
    fn get<'a>(&'a self, dwarf: &'a Dwarf<'data>) -> Option<UnitRef<'a, Reader<'data>>> {
        let read = || reading_unit_headers(|| dwarf.unit(self.header.clone())).ok().map(Box::new);
        Some(UnitRef::new(dwarf, self.unit.get_or_init(read).as_ref()?))
    }
}

impl<'data> Units<'data> {
    pub fn new(dwarf: Arc<Dwarf<'data>>) -> Self {
        Self {
            dwarf,
            own: UnitList::default(),
            supplementary: UnitList::default(),
            skeletons: OnceCell::new(),
            outlines: RefCell::default(),
        }
    }

    /// The entry that an attribute of `entry` refers to.
    pub fn follow<'a>(&'a self, entry: Entry<'a, 'data>, name: DwAt) -> Option<Entry<'a, 'data>> {
        match entry.attribute(name)? {
            AttributeValue::UnitRef(offset) => Some(entry.at(offset)),
            AttributeValue::DebugInfoRef(offset)
                if std::ptr::eq(entry.unit.dwarf, &*self.dwarf) =>
            {
                self.own.entry(&self.dwarf, offset)
            }
            AttributeValue::DebugInfoRef(offset) | AttributeValue::DebugInfoRefSup(offset)
                if entry.unit.dwarf.file_type == gimli::DwarfFileType::Main =>
            {
                self.supplementary.entry(self.dwarf.sup()?, offset)
            }
            _ => None,
        }
    }

    /// `entry`, then the entries that it takes attributes from. The last one is the declaration.
    pub fn with_origins<'a>(&'a self, entry: Entry<'a, 'data>) -> Vec<Entry<'a, 'data>> {
        /// A damaged file may refer in a circle.
        const LONGEST: usize = 8;
        let next = |&entry: &_| {
            (self.follow(entry, gimli::DW_AT_abstract_origin))
                .or_else(|| self.follow(entry, gimli::DW_AT_specification))
        };
        std::iter::successors(Some(entry), next).take(LONGEST).collect()
    }

    /// The path of the file in which `entry` is declared, spelled as addr2line spells those of lines.
    pub fn declaring_file(&self, entry: Entry<'_, 'data>) -> Option<String> {
        let AttributeValue::FileIndex(index) = entry.attribute(gimli::DW_AT_decl_file)? else {
            return None;
        };
        let unit = match entry.unit.dwo_id {
            Some(id) => self.skeleton(id)?,
            None => entry.unit,
        };
        let header = unit.line_program.as_ref()?.header();
        let file = header.file(index).filter(|_| index > 0 || header.version() >= 5)?;
        let folder = file.directory(header).filter(|_| file.directory_index() != 0);
        let mut path = unit.comp_dir.as_ref().map(text).unwrap_or_default();
        for part in folder.into_iter().chain([file.path_name()]) {
            let part = text(&unit.attr_string(part).ok()?);
            if part.starts_with('/') {
                path.clear();
            } else if !path.is_empty() && !path.ends_with('/') {
                path.push('/');
            }
            path += &part;
        }
        Some(path)
    }

    fn skeleton(&self, id: gimli::DwoId) -> Option<UnitRef<'_, Reader<'data>>> {
        let units = self.own.get(&self.dwarf);
        let skeletons = self.skeletons.get_or_init(|| {
            let id_of = |unit: &LazyUnit<'data>| match unit.header.type_() {
                gimli::UnitType::Skeleton(id) => Some(id),
                _ => unit.get(&self.dwarf)?.dwo_id,
            };
            units.iter().zip(0..).filter_map(|(unit, index)| Some((id_of(unit)?, index))).collect()
        });
        units[*skeletons.get(&id)?].get(&self.dwarf)
    }

    /// The outline of the unit that `entry` is in.
    pub fn outline(&self, entry: Entry<'_, 'data>) -> Arc<Outline> {
        let mut outlines = self.outlines.borrow_mut();
        let outline = outlines.entry(entry.unit_key()).or_insert_with(|| {
            let mut outline = Outline::default();
            // What comes before any damage still holds.
            outline.read(entry.unit).ok();
            outline.into()
        });
        outline.clone()
    }

    /// The namespace, type or function that `entry` is declared in.
    pub fn scope<'a>(&self, entry: Entry<'a, 'data>) -> Option<Entry<'a, 'data>> {
        let outline = self.outline(entry);
        let index = outline.scopes.binary_search_by_key(&entry.offset, |scope| scope.0).ok()?;
        Some(entry.at(outline.scopes[index].1))
    }
}

/// What only a pass over a whole unit tells, since an entry does not point to its parent.
#[derive(Default)]
pub struct Outline {
    /// Each namespace, type and function that is inside another, and that other. In offset order.
    scopes: Vec<(UnitOffset, UnitOffset)>,
    /// Without types, as under `-g1` or `-gline-tables-only`, functions have no scopes either.
    pub has_types: bool,
    /// The functions that are outside any scope.
    pub functions: Vec<UnitOffset>,
    /// For a function that is inlined, the entry of a copy that is not.
    pub whole_copies: FxHashMap<UnitOffset, UnitOffset>,
    /// For a function that is inlined, the first place where. Only in a unit without types.
    pub inlined_copies: FxHashMap<UnitOffset, UnitOffset>,
}

impl Outline {
    fn read(&mut self, unit: UnitRef<Reader>) -> gimli::Result<()> {
        let mut entries = unit.entries_raw(None)?;
        let mut open: Vec<(isize, UnitOffset)> = Vec::new();
        while !entries.is_empty() {
            let (depth, offset) = (entries.next_depth(), entries.next_offset());
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            entries.skip_attributes(abbreviation.attributes())?;
            while open.pop_if(|scope| scope.0 >= depth).is_some() {}
            let origin = || match (Entry { unit, offset }).attribute(gimli::DW_AT_abstract_origin) {
                Some(AttributeValue::UnitRef(origin)) => Some(origin),
                _ => None,
            };
            match abbreviation.tag() {
                gimli::DW_TAG_subprogram => {
                    if open.is_empty() {
                        self.functions.push(offset);
                    }
                    if let Some(origin) = origin() {
                        self.whole_copies.entry(origin).or_insert(offset);
                    }
                }
                gimli::DW_TAG_inlined_subroutine if !self.has_types => {
                    if let Some(origin) = origin() {
                        self.inlined_copies.entry(origin).or_insert(offset);
                    }
                    continue;
                }
                gimli::DW_TAG_namespace => {}
                gimli::DW_TAG_class_type
                | gimli::DW_TAG_structure_type
                | gimli::DW_TAG_union_type
                | gimli::DW_TAG_enumeration_type
                | gimli::DW_TAG_base_type => self.has_types = true,
                _ => continue,
            }
            self.scopes.extend(open.last().map(|scope| (offset, scope.1)));
            open.push((depth, offset));
        }
        Ok(())
    }
}
