//! The libraries of all recorded processes, and the addresses in them that stacks have held.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;

use rustc_hash::{FxHashMap, FxHashSet};

use super::address_space::Mapping;
use super::library::{Contents, Elf, Library, Stamp, VDSO};
use super::remapped_text;
use crate::procfs::{self, is_running};
use crate::rights::Rights;
use crate::symbols::JitSymbols;

/// An address in a library, wherever processes have mapped that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodeAddress(pub u32);

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    File(Stamp),
    Named(String),
    Generated(u32),
}

#[derive(Default)]
pub struct ModuleTable {
    pub libraries: Vec<Library>,
    library_ids: FxHashMap<Identity, u32>,
    /// Each site's library, and its address as that library states it.
    pub sites: Vec<(u32, u64)>,
    site_ids: FxHashMap<(u32, u64), CodeAddress>,
    /// The libraries that a process has mapped since [`ModuleTable::forget_unused`] was last called.
    recent: FxHashSet<u32>,
    /// Another tool recorded the processes, so their ids mean nothing here.
    pub is_replayed: bool,
    /// The libraries of generated code.
    generated: Vec<u32>,
    /// For each anonymous mapping of a process, the file whose code it holds, if any. That cannot
    /// be found out again once the process has ended.
    remapped: FxHashMap<AnonymousMapping, Option<(u32, u64)>>,
}

/// A pid, and a range of its addresses.
type AnonymousMapping = (u32, Range<u64>);

impl ModuleTable {
    pub fn site(&mut self, library: u32, address: u64) -> CodeAddress {
        *self.site_ids.entry((library, address)).or_insert_with(|| {
            self.sites.push((library, address));
            CodeAddress(self.sites.len() as u32 - 1)
        })
    }

    pub fn get(&self, site: CodeAddress) -> (&Library, u64) {
        let (library, address) = self.sites[site.0 as usize];
        (&self.libraries[library as usize], address)
    }

    /// Drops the libraries that are neither `mapped` nor recent. If there are any, it drops every site
    /// too, and gives each library's new number.
    pub fn forget_unused(&mut self, mapped: &FxHashSet<u32>) -> Option<Vec<Option<u32>>> {
        let recent = std::mem::take(&mut self.recent);
        let mut numbers = 0..;
        let renumbered: Vec<Option<u32>> = (0..self.libraries.len() as u32)
            .map(|old| {
                (mapped.contains(&old) || recent.contains(&old)).then(|| numbers.next()).flatten()
            })
            .collect();
        self.remapped.retain(|&(pid, _), _| is_running(pid));
        if !renumbered.contains(&None) {
            return None;
        }
        let renumber =
            |library: &mut u32| renumbered[*library as usize].map(|new| *library = new).is_some();
        let mut kept = renumbered.iter();
        self.libraries.retain(|_| kept.next().is_some_and(Option::is_some));
        self.library_ids.retain(|_, library| renumber(library));
        self.generated.retain_mut(renumber);
        self.remapped
            .retain(|_, found| found.as_mut().is_none_or(|(library, _)| renumber(library)));
        (self.sites, self.site_ids) = Default::default();
        Some(renumbered)
    }

    /// Notes the time at which maps of generated code grow. Call it often.
    pub fn observe_generated_code(&mut self) {
        for &library in &self.generated {
            if let Contents::Generated(symbols) = &mut self.libraries[library as usize].contents {
                symbols.observe();
            }
        }
    }

    /// The library behind `mapping`, and what to add to its addresses to get the library's. `all`
    /// are the process's mappings of code.
    pub fn resolve(&mut self, pid: u32, mapping: &Mapping, all: &[Mapping]) -> (u32, u64) {
        let (path, length) = (&mapping.path, mapping.addresses.end - mapping.addresses.start);
        let library = if path == VDSO {
            Some(self.add(pid, Identity::Named(VDSO.into()), path, |_| Elf::vdso(length).into()))
        } else if let Some(library) = self.add_file(pid, mapping) {
            // Some compilers map the code that they generate from a file.
            Some(library).filter(|&it| self.libraries[it as usize].elf().is_some())
        } else if mapping.is_of_a_file() && self.remapped_text(pid, mapping).is_none() {
            Some(self.add(pid, Identity::Named(path.clone()), path, |_| Contents::Lost))
        } else {
            None
        };
        let Some(library) = library else {
            let remapped = self.remapped_text(pid, mapping);
            return remapped.unwrap_or_else(|| (self.add_generated(pid, all), 0));
        };
        let bias = self.libraries[library as usize].elf().and_then(|elf| elf.bias(mapping));
        (library, bias.unwrap_or(mapping.offset.wrapping_sub(mapping.addresses.start)))
    }

    fn add_file(&mut self, pid: u32, mapping: &Mapping) -> Option<u32> {
        let ((file, stamp), path) = (open(pid, mapping)?, &mapping.path);
        Some(self.add(pid, Identity::File(stamp), path, |_| Elf::open(file, path).into()))
    }

    fn add_generated(&mut self, pid: u32, all: &[Mapping]) -> u32 {
        let (count, is_replayed) = (self.libraries.len(), self.is_replayed);
        let library = self.add(pid, Identity::Generated(pid), "[jit]", |library| {
            Contents::Generated(Box::new(match is_replayed {
                true => JitSymbols::of_past(pid),
                false => JitSymbols::of_running(pid, library.rights()),
            }))
        });
        if self.libraries.len() > count {
            self.generated.push(library);
        }
        if let Contents::Generated(symbols) = &mut self.libraries[library as usize].contents {
            for mapping in all {
                symbols.note_mapped_file(&mapping.path);
            }
        }
        library
    }

    fn remapped_text(&mut self, pid: u32, mapping: &Mapping) -> Option<(u32, u64)> {
        let key = (pid, mapping.addresses.clone());
        if let Some(&known) = self.remapped.get(&key) {
            return known;
        }
        let neighbours = (!self.is_replayed).then(|| remapped_text::neighbours(pid, mapping))?;
        let found = neighbours.iter().find_map(|neighbour| {
            let library = self.add_file(pid, neighbour)?;
            let elf = self.libraries[library as usize].elf()?;
            Some((library, remapped_text::bias(pid, mapping, elf, neighbour)?))
        });
        self.remapped.insert(key, found);
        found
    }

    /// The library that process `pid` has mapped. `read` gives the contents of a new one.
    fn add(
        &mut self,
        pid: u32,
        identity: Identity,
        path: &str,
        read: impl FnOnce(&Library) -> Contents,
    ) -> u32 {
        let count = self.libraries.len() as u32;
        let index = *self.library_ids.entry(identity).or_insert(count);
        self.recent.insert(index);
        if index == count {
            let (contents, kind) = (Contents::Lost, Default::default());
            self.libraries.push(Library { path: path.into(), contents, rights: None, kind });
        }
        let library = &mut self.libraries[index as usize];
        if library.rights.is_none() {
            library.rights =
                if self.is_replayed { Some(Rights::default()) } else { Rights::of_running(pid) };
        }
        if index == count {
            library.contents = read(library);
        }
        index
    }
}

impl From<Option<Elf>> for Contents {
    fn from(elf: Option<Elf>) -> Self {
        elf.map_or(Self::Lost, |elf| Self::Elf(Box::new(elf)))
    }
}

/// Opens the very file that is mapped, which its path may no longer lead to.
pub fn open(pid: u32, mapping: &Mapping) -> Option<(File, Stamp)> {
    let Mapping { path, addresses, inode, .. } = mapping;
    let mut candidates = vec![
        procfs::root(pid).join(path.trim_start_matches('/')),
        path.into(),
        procfs::program(pid),
        procfs::mapped_file(pid, addresses),
    ];
    if path.starts_with("/memfd:stackglass-agent") {
        candidates.extend(procfs::descriptors(std::process::id()));
    }
    let is_mapped = |file: &fs::Metadata| file.is_file() && file.ino() == *inode;
    candidates.iter().filter(|path| fs::metadata(path).is_ok_and(|it| is_mapped(&it))).find_map(
        |path| {
            let file = File::open(path).ok()?;
            let stamp = Stamp::of(&file.metadata().ok().filter(is_mapped)?);
            Some((file, stamp))
        },
    )
}
