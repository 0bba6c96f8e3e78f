//! Finds Ruby in an executable or a library.

use std::ops::Range;

use object::{Object, ObjectSection, ObjectSymbol};

use super::layout::Layout;

/// A Ruby, with addresses that are the file's or a process's.
#[derive(Clone)]
pub struct Binary {
    pub version: (u32, u32),
    /// `None` for a version that we cannot read from outside.
    pub layout: Option<Layout>,
    /// Its initialised variables, among which is the table of names.
    pub data: Range<u64>,
}

impl Binary {
    pub fn find(bytes: &[u8]) -> Option<Self> {
        const NAME: &[u8] = b"ruby_api_version";
        let file = object::File::parse(bytes).ok()?;
        memchr::memmem::find(file.section_by_name(".dynstr")?.data().ok()?, NAME)?;
        let defined = |name: &[u8]| {
            file.dynamic_symbols().find(|it| it.is_definition() && it.name_bytes() == Ok(name))
        };
        let symbol = defined(b"rb_profile_frames").and(defined(NAME))?;
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let numbers = section.data_range(symbol.address(), 8).ok()??.as_chunks().0;
        let version = (u32::from_ne_bytes(numbers[0]), u32::from_ne_bytes(numbers[1]));
        let data = file.section_by_name(".data")?;
        let data = data.address()..data.address().checked_add(data.size())?;
        Some(Self { version, layout: Layout::of(version), data })
    }

    /// With `distance` added to its addresses.
    pub fn moved_by(&self, distance: u64) -> Self {
        let data = self.data.start.wrapping_add(distance)..self.data.end.wrapping_add(distance);
        Self { data, ..*self }
    }
}
