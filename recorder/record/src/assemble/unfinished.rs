//! The last steps of a profile, which read files. They need nothing of the collector's, so they can
//! run beside the sampling.

use std::time::SystemTime;

use rustc_hash::FxHashMap;
use stackglass_analysis::model::{LibraryId, Profile};

use super::source_rights::SourceRights;
use crate::changed_sources;
use crate::collect::recording::Recording;
use crate::rights::Rights;
use crate::source_text::{self, Allowed};
use crate::symbols::ElfSymbols;
use crate::unwind::library::is_installed;

/// A profile with names, but without machine code or source text.
pub struct Unfinished {
    profile: Profile,
    binaries: Vec<Binary>,
    rights: FxHashMap<u32, (Rights, u64)>,
    releases_all: bool,
    is_bare: bool,
}

struct Binary {
    path: String,
    symbols: ElfSymbols,
    modified: Option<SystemTime>,
    /// Set if the profile has functions of it, and its file still holds what the process mapped.
    id: Option<LibraryId>,
}

impl Unfinished {
    /// `ids` has the profile's id for each of the recording's libraries.
    pub(super) fn new(profile: Profile, recording: &Recording, ids: &[Option<LibraryId>]) -> Self {
        let binaries = recording.modules.libraries.iter().zip(ids).filter_map(|(library, id)| {
            let elf = library.elf()?;
            Some(Binary {
                path: library.path.clone(),
                symbols: elf.symbols.clone(),
                modified: elf.modified,
                id: id.filter(|_| elf.is_intact()),
            })
        });
        Self {
            profile,
            binaries: binaries.collect(),
            rights: recording.rights.clone(),
            releases_all: false,
            is_bare: false,
        }
    }

    /// For other people's programs, of which only the names are kept.
    pub fn without_code(mut self) -> Self {
        self.is_bare = true;
        self
    }

    /// Has the symbols of the system's libraries dropped too, once they have been used. Debug
    /// information is parsed as addresses are met, so in a long recording it would keep growing.
    pub fn releasing_all_symbols(self) -> Self {
        Self { releases_all: true, ..self }
    }

    /// Adds the machine code of the profile's functions.
    pub fn with_code(mut self) -> Profile {
        self.attach_code();
        self.profile
    }

    /// Adds the machine code and the source text of a program that ran here.
    pub fn with_code_and_source(mut self) -> Profile {
        self.attach_code();
        let Self { mut profile, binaries, rights, is_bare, .. } = self;
        stackglass_analysis::share::mask_credentials(&mut profile);
        if is_bare {
            return profile;
        }
        let rights = SourceRights::new(&profile, &rights);
        let open = |file, path: &_| rights.open(file, path);
        source_text::attach(&mut profile, &Allowed::OpenedBy(&open), None);
        changed_sources::mark(&mut profile, |path| {
            binaries.iter().filter(|it| it.path == path).filter_map(|it| it.modified).max()
        });
        profile
    }

    fn attach_code(&mut self) {
        for Binary { path, symbols, id, .. } in &self.binaries {
            if let Some(id) = id.filter(|_| !self.is_bare) {
                symbols.with_binary(|binary| binary.attach_code(&mut self.profile, id));
            }
            // A build may overwrite it, or its debug files, before the next profile.
            if self.releases_all || !is_installed(path) {
                symbols.release();
            }
        }
    }
}
