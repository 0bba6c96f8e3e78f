//! The binaries and source files that the user has given the page beside a profile: which are
//! used, and why the others are not.

mod paths;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::import::WantedBinary;
use crate::import::elf::{self, Binary};
use crate::model::{Profile, SourceFile, base_name};
use crate::pairing::Side;
use crate::share::is_source_code;
pub use paths::is_named_like_a_profile;

const LARGEST_SOURCE: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct GivenFile {
    /// Its name or, in a dropped folder, its path from that folder's name on.
    pub path: String,
    pub size: u64,
    /// When it was last written, in milliseconds since 1970.
    pub modified: f64,
    pub role: Role,
    /// It has just been given. It goes before an older one, and gets a reason if it is not used.
    pub is_new: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    Binary,
    /// After's source. A new one that does not fit After may fit Before.
    Source,
    BaselineSource,
}

/// What became of the files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// The index of each that was used, and what as.
    pub used: BTreeSet<(Role, usize)>,
    /// A sentence for each new file or folder that was not.
    pub reasons: Vec<String>,
}

pub struct GivenFiles<'a> {
    files: &'a [GivenFile],
    /// Gives the bytes of the file with this index.
    read: &'a dyn Fn(usize) -> Option<Vec<u8>>,
    build_ids: Vec<OnceCell<Vec<u8>>>,
    used: RefCell<BTreeSet<(Role, usize)>>,
    /// Why a file that seemed to fit was passed over.
    refusals: RefCell<Vec<Option<String>>>,
}

impl<'a> GivenFiles<'a> {
    pub fn new(files: &'a [GivenFile], read: &'a dyn Fn(usize) -> Option<Vec<u8>>) -> Self {
        Self {
            files,
            read,
            build_ids: vec![OnceCell::new(); files.len()],
            used: RefCell::default(),
            refusals: RefCell::new(vec![None; files.len()]),
        }
    }

    /// For [`OpenOptions::binaries`](crate::import::OpenOptions::binaries).
    pub fn binary(&self, wanted: &WantedBinary) -> Option<Vec<u8>> {
        let index = match wanted.path.as_str() {
            "" => self.program()?,
            path => self.find_binary(path, &wanted.build_id)?,
        };
        let bytes = self.bytes(index)?;
        self.used.borrow_mut().insert((Role::Binary, index));
        Some(bytes)
    }

    /// Gives the profiles the machine code and the source text that they lack. Each comes with the
    /// time at which its file was written: source that is newer is marked as changed.
    pub fn attach(&self, after: (&mut Profile, f64), before: Option<(&mut Profile, f64)>) {
        self.attach_code(after.0);
        let for_after = self.attach_sources(after.0, after.1, Side::After, &BTreeSet::new());
        if let Some((before, written)) = before {
            self.attach_code(before);
            self.attach_sources(before, written, Side::Before, &for_after);
        }
    }

    pub fn usage(self) -> Usage {
        let (used, refusals) = (self.used.into_inner(), self.refusals.into_inner());
        let taken: BTreeSet<usize> = used.iter().map(|&(_, index)| index).collect();
        let folder =
            |index: usize| self.files[index].path.split_once('/').map(|(folder, _)| folder);
        let mut explained: BTreeSet<_> = taken
            .iter()
            .filter(|&&index| self.files[index].is_new)
            .filter_map(|&index| folder(index))
            .collect();
        let unused =
            || (0..self.files.len()).filter(|it| self.files[*it].is_new && !taken.contains(it));
        let mut reasons = Vec::new();
        for index in unused() {
            let GivenFile { path, role, .. } = &self.files[index];
            let reason = match (&refusals[index], folder(index), role) {
                (Some(refusal), ..) => refusal,
                (None, Some(_), _) => continue,
                (None, None, Role::Binary) => {
                    "the profile has no program or library of this name or build that lacks names or code"
                }
                (None, None, _) => "the profile has no source file of this name",
            };
            explained.extend(folder(index));
            reasons.push(format!("{path}: {reason}."));
        }
        for folder in unused().filter_map(folder).filter(|folder| explained.insert(folder)) {
            reasons.push(format!("{folder}: nothing in this folder is a source file or a binary that the profile lacks."));
        }
        Usage { used, reasons }
    }

    fn refuse(&self, index: usize, reason: impl Into<String>) {
        self.refusals.borrow_mut()[index].get_or_insert(reason.into());
    }

    fn bytes(&self, index: usize) -> Option<Vec<u8>> {
        let bytes = (self.read)(index);
        if bytes.is_none() {
            self.refuse(index, "it could not be read");
        }
        bytes
    }

    /// The newest come first.
    fn binaries(&self) -> impl Iterator<Item = usize> {
        (0..self.files.len()).rev().filter(|&index| self.files[index].role == Role::Binary)
    }

    fn is_loose(&self, index: usize) -> bool {
        !self.files[index].path.contains('/')
    }

    /// The binary to take for a program that the profile does not name.
    fn program(&self) -> Option<usize> {
        let programs: Vec<_> =
            self.binaries().filter(|&it| !is_library(&self.files[it].path)).collect();
        let only = programs.first().filter(|_| programs.len() == 1);
        programs.iter().find(|&&index| self.is_loose(index)).or(only).copied()
    }

    fn find_binary(&self, path: &str, build_id: &[u8]) -> Option<usize> {
        let has_build_id = |&index: &usize| {
            let read = || Some(Binary::parse((self.read)(index)?).ok()?.build_id().to_vec());
            !build_id.is_empty()
                && self.build_ids[index].get_or_init(|| read().unwrap_or_default()) == build_id
        };
        let likeness = |index: usize| paths::common_parts(path, &self.files[index].path);
        let mut named: Vec<_> = self.binaries().filter(|&index| likeness(index) > 0).collect();
        named.sort_by_key(|&index| std::cmp::Reverse(likeness(index)));
        let by_build = named.iter().copied().chain(self.binaries()).find(has_build_id);
        by_build.or(named.first().copied())
    }

    fn attach_code(&self, profile: &mut Profile) {
        let lacking: Vec<_> =
            profile.libraries.ids().filter(|&id| profile.libraries[id].code.is_empty()).collect();
        let is_program = |id| {
            !is_library(profile.library_path(id)) && !profile.library_path(id).starts_with('[')
        };
        let programs: Vec<_> = profile.libraries.ids().filter(|&id| is_program(id)).collect();
        for library in lacking {
            // Without a build id, a program of another name can only be the profile's one program.
            let renamed = || {
                let is_free = |index: &usize| {
                    self.is_loose(*index) && !self.used.borrow().contains(&(Role::Binary, *index))
                };
                self.program().filter(is_free).filter(|_| programs == [library])
            };
            let found = self
                .find_binary(profile.library_path(library), &profile.libraries[library].build_id);
            let Some((index, bytes)) =
                found.or_else(renamed).and_then(|it| Some((it, self.bytes(it)?)))
            else {
                continue;
            };
            match elf::attach_code(profile, library, bytes) {
                Err(error) => self.refuse(index, error.to_string()),
                Ok(()) if profile.libraries[library].code.is_empty() => {
                    self.refuse(index, "the profile has no instruction addresses in it");
                }
                Ok(()) => _ = self.used.borrow_mut().insert((Role::Binary, index)),
            }
        }
    }

    /// Returns the files that fit the profile, whether or not it needed them. `others` are After's.
    fn attach_sources(
        &self,
        profile: &mut Profile,
        written: f64,
        side: Side,
        others: &BTreeSet<usize>,
    ) -> BTreeSet<usize> {
        let role = if side == Side::After { Role::Source } else { Role::BaselineSource };
        let (mut fitting, mut filled) = (BTreeSet::new(), BTreeSet::new());
        for is_new in [true, false] {
            // A profile can name any file, and a project's folder has its configuration in it.
            let is_candidate = |&(index, file): &(usize, &GivenFile)| {
                let is_for_side = file.role == role || is_new && file.role == Role::Source;
                file.is_new == is_new
                    && is_for_side
                    && (self.is_loose(index) || is_source_code(&file.path))
            };
            let candidates = self.files.iter().enumerate().filter(is_candidate);
            let fits = paths::fit(profile, candidates.map(|(index, file)| (index, &*file.path)));
            for index in fits.ambiguous {
                let name = base_name(&self.files[index].path);
                self.refuse(index, format!("its path does not tell which {name} of the profile it is. Drop the project's folder"));
            }
            for (file, index) in fits.pairs {
                fitting.insert(index);
                if others.contains(&index) || filled.contains(&file) {
                    continue;
                }
                if self.fill(&mut profile.files[file], index, written) {
                    filled.insert(file);
                    self.used.borrow_mut().insert((role, index));
                }
            }
        }
        fitting
    }

    /// Says whether the given file became the source's text.
    fn fill(&self, source: &mut SourceFile, index: usize, written: f64) -> bool {
        if source.text.is_some() && source.left_out.is_empty() && !source.changed {
            if self.is_loose(index) {
                self.refuse(
                    index,
                    "the profile has this source already, as it was when it was recorded",
                );
            }
            return false;
        }
        if self.files[index].size > LARGEST_SOURCE {
            self.refuse(index, "it is larger than the limit of 16 MiB");
            return false;
        }
        let Some(bytes) = self.bytes(index) else { return false };
        let mut given = SourceFile::without_text(source.path);
        given.text = Some(String::from_utf8_lossy(&bytes).into());
        given.changed = match source.text {
            // Excerpts of the right version say more than a date does.
            Some(_) if !source.changed => !source.agrees_with(&given),
            Some(_) if source.text == given.text => true,
            _ => self.files[index].modified > written,
        };
        *source = given;
        true
    }
}

/// Also an object file, of which a build folder has many.
fn is_library(path: &str) -> bool {
    let name = base_name(path);
    name.contains(".so.")
        || [".so", ".o", ".dwo", ".dwp", ".debug"].iter().any(|it| name.ends_with(it))
}
