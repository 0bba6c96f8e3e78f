//! Recognises a file's code in anonymous memory. Programs copy their code there, at the same
//! addresses, to have it in huge pages.

use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::address_space::Mapping;
use super::library::Elf;
use crate::procfs;

/// The mappings of files that lie next to `mapping`. A file whose code was moved still has its
/// other segments around the place.
pub fn neighbours(pid: u32, mapping: &Mapping) -> Vec<Mapping> {
    /// Segments are aligned to huge pages at most.
    const LARGEST_GAP: u64 = 4 << 20;
    let Range { start, end } = mapping.addresses;
    let is_near = |it: &Mapping| {
        it.addresses.start < end.saturating_add(LARGEST_GAP)
            && it.addresses.end > start.saturating_sub(LARGEST_GAP)
    };
    let text = crate::procfs::maps(pid, pid).unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    let files =
        text.lines().filter_map(Mapping::parse).filter(Mapping::is_of_a_file).filter(is_near);
    let (before, after): (Vec<_>, Vec<_>) =
        (files.filter(|it| it.path != mapping.path)).partition(|it| it.addresses.start < start);
    before.into_iter().next_back().into_iter().chain(after.into_iter().next()).collect()
}

/// If `mapping` holds the code of `elf`, of which `neighbour` maps another part: what to add to its
/// addresses to get the file's.
pub fn bias(pid: u32, mapping: &Mapping, elf: &Elf, neighbour: &Mapping) -> Option<u64> {
    const COMPARED: usize = 64;
    let memory = procfs::memory(pid).ok()?;
    let holds_code = |&bias: &u64| {
        let [start, end] =
            [mapping.addresses.start, mapping.addresses.end].map(|it| it.wrapping_add(bias));
        elf.code_segments().any(|code| {
            let first = code.start.max(start);
            let mut actual = [0; COMPARED];
            first < code.end.min(end)
                && memory.read_exact_at(&mut actual, first.wrapping_sub(bias)).is_ok()
                && elf.code_at(first) == Some(actual)
        })
    };
    elf.possible_biases(neighbour).find(holds_code)
}
