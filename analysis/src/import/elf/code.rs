//! Copies the machine code of the functions that have a cost into a profile.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::{Binary, BinaryError};
use crate::model::{Architecture, CodeBlock, FileId, LibraryId, Place, Profile, SourceFile};

/// Gives `library` the code and line rows of its costed functions, from its ELF file's `bytes`.
/// Code for another processor than x86-64 is left out.
pub fn attach_code(
    profile: &mut Profile,
    library: LibraryId,
    bytes: impl Into<Bytes>,
) -> Result<(), BinaryError> {
    let binary = Binary::parse(bytes)?;
    binary.check_build(&profile.libraries[library].build_id)?;
    binary.attach_code(profile, library);
    Ok(())
}

impl Binary {
    /// Gives `library` the code and line rows of its costed functions.
    pub fn attach_code(&self, profile: &mut Profile, library: LibraryId) {
        if !self.is_x86_64 {
            return;
        }
        let mut files = Files::of(profile);
        let blocks =
            self.costed_extents(profile, library).into_iter().filter_map(|(start, end)| {
                let offset = usize::try_from(self.offset_of_address(start)?).ok()?;
                let code = self.bytes.get(offset..)?.get(..usize::try_from(end - start).ok()?)?;
                let lines = self.line_rows(start, end, |path| files.id(profile, path));
                Some(CodeBlock { address: start, bytes: code.into(), lines })
            });
        let code: Vec<_> = blocks.collect();
        if !code.is_empty() {
            profile.libraries[library].code = code;
            profile.libraries[library].architecture = Architecture::X86_64;
        }
    }

    fn costed_extents(&self, profile: &Profile, library: LibraryId) -> BTreeMap<u64, u64> {
        let (mut extents, mut last) = (BTreeMap::new(), 0..0);
        let mut note = |place: Place| {
            if place.address != 0
                && !last.contains(&place.address)
                && let Some(Range { start, end }) = self.extent_at(place.address)
            {
                extents.insert(start, end);
                last = start..end;
            }
        };
        let is_ours = |function| profile.functions[function].library == Some(library);
        profile.locations.iter().filter(|at| is_ours(at.function)).for_each(|at| note(at.place));
        if let Some(edges) = &profile.edges {
            for block in edges.own.iter().filter(|block| is_ours(block.function)) {
                edges.places.read(&block.places, |place, _| note(place));
            }
            edges.calls.iter().filter(|call| is_ours(call.caller)).for_each(|call| note(call.site));
        }
        let mut covered = 0;
        extents.retain(|&start, &mut end| {
            start >= covered && std::mem::replace(&mut covered, end) <= start
        });
        extents
    }

    fn line_rows(&self, start: u64, end: u64, mut file: impl FnMut(&str) -> FileId) -> Vec<Place> {
        let mut places = Vec::new();
        let mut add = |address: u64, path: Option<&str>, line| {
            places.push(Place { file: path.map(&mut file), line, address: address.max(start) });
        };
        match (&self.debug_info, &self.go) {
            (Some(debug_info), _) => debug_info.for_each_line(start..end, add),
            (None, Some(table)) => {
                for address in table.line_starts(start) {
                    if let Some(frame) = table.frames(address).and_then(|mut all| all.pop()) {
                        add(address, frame.file.as_deref(), frame.line);
                    }
                }
            }
            (None, None) => {}
        }
        places.sort_by_key(|place| place.address);
        places.dedup_by_key(|place| (place.file, place.line));
        places
    }
}

/// The profile's source files by path, to add to once its builder is gone.
struct Files(FxHashMap<String, FileId>);

impl Files {
    fn of(profile: &Profile) -> Self {
        Self(profile.files.ids().map(|id| (profile.file_path(id).into(), id)).collect())
    }

    fn id(&mut self, profile: &mut Profile, path: &str) -> FileId {
        if let Some(&id) = self.0.get(path) {
            return id;
        }
        let file = SourceFile::without_text(profile.strings.push(path));
        *self.0.entry(path.into()).or_insert(profile.files.push(file))
    }
}
