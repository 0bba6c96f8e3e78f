//! Names the addresses that a profile left bare, from the binaries that the caller supplies.

use rustc_hash::FxHashMap;

use super::OpenOptions;
use super::elf::{self, Binary};
use crate::model::*;

/// An address in a library.
#[derive(Clone, Copy)]
pub(super) enum Address {
    /// From the start of its first segment.
    Relative(u64),
    FileOffset(u64),
}

/// Asks for each library once.
#[derive(Default)]
pub(super) struct Binaries {
    asked: FxHashMap<LibraryId, Option<Binary>>,
}

impl Binaries {
    /// The frames at `address`, outermost first. There is at least one.
    pub fn locations(
        &mut self,
        builder: &mut ProfileBuilder,
        options: &mut OpenOptions,
        library: LibraryId,
        address: Address,
    ) -> Vec<LocationId> {
        let binary = self.asked.entry(library).or_insert_with(|| load(builder, options, library));
        let (Address::Relative(bare) | Address::FileOffset(bare)) = address;
        let stated = binary.as_ref().and_then(|binary| match address {
            Address::Relative(address) => address.checked_add(binary.base()),
            Address::FileOffset(offset) => binary.address_at_offset(offset),
        });
        match (binary, stated) {
            (Some(binary), Some(stated)) => binary.locations(builder, library, stated),
            _ => vec![elf::unnamed(builder, library, bare)],
        }
    }

    /// Warns of the libraries that were wanted and not had.
    pub fn report(&self, builder: &mut ProfileBuilder) {
        const LISTED: usize = 5;
        let missing = self.asked.iter().filter(|(_, binary)| binary.is_none());
        let paths = missing.map(|(&library, _)| builder.library_path(library));
        let mut paths: Vec<_> = paths.filter(|path| !path.starts_with('[')).collect();
        paths.sort_unstable();
        let list = match paths.len() {
            0 => return,
            1..=LISTED => paths.join(", "),
            all => format!("{} and {} more", paths[..LISTED].join(", "), all - LISTED),
        };
        builder.warn_of(
            WarningKind::MissingNames,
            format!("Functions have no names, for want of the build that was profiled: {list}."),
            "Give each file with `--binary`, or drop it on the page with the profile.",
        );
    }
}

fn load(
    builder: &mut ProfileBuilder,
    options: &mut OpenOptions,
    library: LibraryId,
) -> Option<Binary> {
    let path = builder.library_path(library).to_owned();
    if path.starts_with('[') {
        return None;
    }
    let build_id = builder.libraries[library].build_id.clone();
    // Only a build id can show that a file of another name is the one.
    let may_be_renamed = !build_id.is_empty() && !path.contains(".so");
    elf::load(options, builder, (&path, &build_id), may_be_renamed)
}
