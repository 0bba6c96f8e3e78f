//! The agent as a program is to load it.

use object::elf::{STV_HIDDEN, Sym64};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol};
use stackglass_ring::REQUESTS_SECTION;

/// A copy of the agent that stands in front of libc's socket functions only `with_requests`.
pub fn agent_library(agent: &[u8], with_requests: bool) -> Vec<u8> {
    let mut library = agent.to_vec();
    if !with_requests {
        hide_exports(&mut library, REQUESTS_SECTION);
    }
    library
}

/// The loader binds no other object to a hidden symbol.
fn hide_exports(library: &mut [u8], section: &str) -> Option<()> {
    type Symbol = Sym64<Endianness>;
    let file = ElfFile64::<Endianness>::parse(&*library).ok()?;
    let section = file.section_by_name(section)?.index();
    let table = file.section_by_name(".dynsym")?.file_range()?.0 as usize;
    let inside = file.dynamic_symbols().filter(|symbol| symbol.section_index() == Some(section));
    let places: Vec<_> = inside.map(|it| table + it.index().0 * size_of::<Symbol>()).collect();
    for place in places {
        library[place + std::mem::offset_of!(Symbol, st_other)] = STV_HIDDEN.0;
    }
    Some(())
}
