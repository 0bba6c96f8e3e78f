//! The libraries of all recorded processes, and the addresses in them that stacks have held.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use rustc_hash::FxHashMap;

use super::library::{Contents, Elf, Library, Stamp, VDSO};
use super::space::Mapping;

/// An address in a library, wherever processes have mapped that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site(pub u32);

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    File(Stamp),
    Named(String),
    Generated(u32),
}

#[derive(Default)]
pub struct Code {
    pub libraries: Vec<Library>,
    library_ids: FxHashMap<Identity, u32>,
    /// Each site's library, and its address as that library states it.
    pub sites: Vec<(u32, u64)>,
    site_ids: FxHashMap<(u32, u64), Site>,
}

impl Code {
    pub fn site(&mut self, library: u32, address: u64) -> Site {
        *self.site_ids.entry((library, address)).or_insert_with(|| {
            self.sites.push((library, address));
            Site(self.sites.len() as u32 - 1)
        })
    }

    pub fn get(&self, site: Site) -> (&Library, u64) {
        let (library, address) = self.sites[site.0 as usize];
        (&self.libraries[library as usize], address)
    }

    /// The library behind a mapping, and what to add to its addresses to get the library's.
    pub fn resolve(&mut self, pid: u32, mapping: &Mapping) -> (u32, u64) {
        let (path, length) = (&mapping.path, mapping.addresses.end - mapping.addresses.start);
        let elf = |elf: Option<Elf>| elf.map_or(Contents::Lost, |elf| Contents::Elf(Box::new(elf)));
        let library = if path == VDSO {
            Some(self.add(Identity::Named(VDSO.into()), path, || elf(Elf::vdso(length))))
        } else if let Some((file, stamp)) = open(pid, mapping) {
            let library = self.add(Identity::File(stamp), path, || elf(Elf::open(file, path)));
            // Some compilers map the code that they generate from a file.
            Some(library).filter(|&it| self.libraries[it as usize].elf().is_some())
        } else if mapping.inode != 0
            && !["/memfd:", "/dev/", "/anon_"].iter().any(|it| path.starts_with(it))
        {
            Some(self.add(Identity::Named(path.clone()), path, || Contents::Lost))
        } else {
            None
        };
        let Some(library) = library else {
            return (
                self.add(Identity::Generated(pid), "[jit]", || Contents::Generated { pid }),
                0,
            );
        };
        let offsets = mapping.offset..mapping.offset.saturating_add(length);
        let bias = self.libraries[library as usize].elf().and_then(|elf| elf.bias(offsets));
        (
            library,
            bias.unwrap_or(0).wrapping_add(mapping.offset).wrapping_sub(mapping.addresses.start),
        )
    }

    fn add(&mut self, identity: Identity, path: &str, contents: impl FnOnce() -> Contents) -> u32 {
        *self.library_ids.entry(identity).or_insert_with(|| {
            self.libraries.push(Library { path: path.into(), contents: contents() });
            self.libraries.len() as u32 - 1
        })
    }
}

/// Opens the very file that is mapped, which its path may no longer lead to.
fn open(pid: u32, mapping: &Mapping) -> Option<(File, Stamp)> {
    let Mapping { path, addresses, inode, .. } = mapping;
    let mut candidates = vec![
        format!("/proc/{pid}/root{path}"),
        path.clone(),
        format!("/proc/{pid}/exe"),
        format!("/proc/{pid}/map_files/{:x}-{:x}", addresses.start, addresses.end),
    ];
    if path.starts_with("/memfd:stackglass-agent") {
        let ours = fs::read_dir("/proc/self/fd").ok()?.flatten();
        candidates.extend(ours.map(|entry| entry.path().to_string_lossy().into_owned()));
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
