//! What is mapped where in a process.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::modules::{CodeAddress, ModuleTable};
use crate::now;

/// A line of `/proc/PID/maps`.
pub struct Mapping {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub inode: u64,
    pub path: String,
    pub is_code: bool,
    /// Its library, and what to add to an address to get the library's. Found on first use.
    resolved: Option<(u32, u64)>,
}

impl Mapping {
    pub fn of_code(addresses: Range<u64>, offset: u64, inode: u64, path: String) -> Self {
        Self { addresses, offset, inode, path, is_code: true, resolved: None }
    }

    pub fn parse(line: &str) -> Option<Self> {
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let is_code = fields.next()?.contains('x');
        let (offset, inode) = (hex(fields.next()?)?, fields.nth(1)?.parse().ok()?);
        let path = fields.next().unwrap_or_default().trim_start();
        let path = path.strip_suffix(" (deleted)").unwrap_or(path).into();
        let addresses = Some(hex(start)?..hex(end)?).filter(|range| !range.is_empty())?;
        Some(Self { addresses, offset, inode, path, is_code, resolved: None })
    }

    /// The mappings of code in the text of `/proc/PID/maps`.
    pub fn parse_code(text: &[u8]) -> Vec<Self> {
        String::from_utf8_lossy(text)
            .lines()
            .filter_map(Self::parse)
            .filter(|it| it.is_code)
            .collect()
    }

    /// Whether it maps a file on a disk, and not only memory that has a name.
    pub fn is_of_a_file(&self) -> bool {
        const MEMORY: [&str; 4] = ["/memfd:", "/dev/", "/anon_", "/SYSV"];
        self.inode != 0 && !MEMORY.iter().any(|prefix| self.path.starts_with(prefix))
    }
}

/// The code of a process at one time.
#[derive(Default)]
pub struct MemoryMap {
    mappings: Vec<Mapping>,
    sites: FxHashMap<u64, CodeAddress>,
    /// When it was read.
    time: u64,
    /// When it was last read again, and nothing new was found.
    checked: u64,
    /// The anonymous memory that could be written and not run, until the map joins its space.
    writable: Vec<Range<u64>>,
}

impl MemoryMap {
    /// `mappings` are of code, by address and apart.
    pub fn new(mappings: Vec<Mapping>, time: u64) -> Self {
        Self { mappings, time, ..Self::default() }
    }

    /// Reads the text of `/proc/PID/maps`.
    pub fn parse(text: &[u8], time: u64) -> Self {
        let lines = String::from_utf8_lossy(text);
        let writable = lines.lines().filter(|line| line.split(' ').nth(1) == Some("rw-p"));
        let writable = writable.filter_map(Mapping::parse).filter(|it| it.inode == 0);
        let writable = writable.map(|it| it.addresses).collect();
        Self { writable, ..Self::new(Mapping::parse_code(text), time) }
    }

    /// Some compilers take the right to run from a page while they write to it, as V8 does from all
    /// its pages during a collection. Stacks still lead through those.
    fn keep_generated_code_of(&mut self, earlier: &Self) {
        let writable = std::mem::take(&mut self.writable);
        for code in earlier.mappings.iter().filter(|it| it.inode == 0) {
            let Range { start, end } = code.addresses;
            let first = writable.partition_point(|it| it.end <= start);
            for part in writable[first..].iter().take_while(|it| it.start < end) {
                let addresses = part.start.max(start)..part.end.min(end);
                self.mappings.push(Mapping::of_code(addresses, 0, 0, code.path.clone()));
            }
        }
        self.mappings.sort_by_key(|it| it.addresses.start);
    }

    /// Whether each of `mappings` is in this map too, or lies within one that has grown.
    fn has_all<'a>(&self, mut mappings: impl Iterator<Item = &'a Mapping>) -> bool {
        mappings.all(|other| {
            let Range { start, end } = other.addresses;
            let after = self.mappings.partition_point(|it| it.addresses.start <= start);
            let around = self.mappings[..after].last();
            around.is_some_and(|it| it.inode == other.inode && end <= it.addresses.end)
        })
    }
}

/// One image of a process: its maps by epoch, in each of which an address has one meaning.
pub struct AddressSpace {
    pub pid: u32,
    maps: BTreeMap<u32, MemoryMap>,
}

impl AddressSpace {
    pub fn new(pid: u32) -> Self {
        Self { pid, maps: BTreeMap::new() }
    }

    pub fn set(&mut self, epoch: u32, mut map: MemoryMap) {
        let known = self.maps.entry(epoch).or_default();
        if known.time <= map.time {
            map.keep_generated_code_of(known);
            *known = map;
        }
    }

    /// Looks for code that nobody has announced, unless that was done in vain after `since`. For a
    /// stack of the past, a map that lacks a known file is of no use: the process has unloaded that,
    /// or has begun another image.
    pub fn look_for_new_code(&mut self, tid: u32, since: u64, is_past: bool) {
        let (epoch, time) = (self.latest_epoch(), now());
        let known = self.maps.entry(epoch).or_default();
        if known.checked > since {
            return;
        }
        // A thread that has ended has no map, though its process goes on.
        let read = |tid| crate::procfs::maps(self.pid, tid);
        let map = MemoryMap::parse(&read(tid).or_else(|| read(self.pid)).unwrap_or_default(), time);
        let has_same_files = map.has_all(known.mappings.iter().filter(|it| it.is_of_a_file()));
        if known.has_all(map.mappings.iter()) || is_past && !has_same_files {
            known.checked = time;
        } else {
            self.set(epoch, map);
        }
    }

    /// Reads the map of the running process, and keeps it if `is_current` afterwards.
    pub fn refresh(&mut self, epoch: u32, tid: u32, is_current: impl FnOnce() -> bool) {
        let time = now();
        match crate::procfs::maps(self.pid, tid) {
            Some(text) if !text.is_empty() && is_current() => {
                self.set(epoch, MemoryMap::parse(&text, time))
            }
            _ => self.maps.get_mut(&epoch).into_iter().for_each(|map| map.time = time),
        }
    }

    /// Whether the map of `epoch` is too old to know all that was mapped at `time`.
    pub fn is_older_than(&self, epoch: u32, time: u64) -> bool {
        self.maps.get(&epoch).is_none_or(|map| map.time < time)
    }

    pub fn latest_epoch(&self) -> u32 {
        self.maps.keys().next_back().copied().unwrap_or(0)
    }

    /// Drops the maps before `epoch`, but never the last.
    pub fn forget_before(&mut self, epoch: u32) {
        self.maps = self.maps.split_off(&epoch.min(self.latest_epoch()));
    }

    /// The libraries that its mappings have been found to be.
    pub fn libraries(&self) -> impl Iterator<Item = u32> {
        self.biases().map(|(library, _)| library)
    }

    /// Those libraries, the latest first, each with what to add to an address to get the library's.
    pub fn biases(&self) -> impl Iterator<Item = (u32, u64)> {
        self.maps
            .values()
            .rev()
            .flat_map(|map| &map.mappings)
            .filter_map(|mapping| mapping.resolved)
    }

    /// `renumbered` gives each library's new number. Every site is void.
    pub fn renumber_libraries(&mut self, renumbered: &[Option<u32>]) {
        for map in self.maps.values_mut() {
            map.sites.clear();
            for mapping in &mut map.mappings {
                mapping.resolved = mapping
                    .resolved
                    .and_then(|(old, bias)| Some((renumbered[old as usize]?, bias)));
            }
        }
    }

    /// The map of `epoch`, or failing that the nearest.
    pub fn at(&mut self, epoch: u32) -> MapAtEpoch<'_> {
        let nearest = self.maps.range(epoch..).next().map_or(self.latest_epoch(), |it| *it.0);
        MapAtEpoch { pid: self.pid, map: self.maps.entry(nearest).or_default() }
    }
}

pub struct MapAtEpoch<'a> {
    pid: u32,
    map: &'a mut MemoryMap,
}

impl MapAtEpoch<'_> {
    /// The library whose code is nearest below `address`, and that address as the library would state
    /// it. If the address is of a global variable, this is the library that has it.
    pub fn data(&mut self, modules: &mut ModuleTable, address: u64) -> Option<(u32, u64)> {
        let below =
            self.map.mappings.iter().rfind(|it| it.addresses.end <= address && it.is_of_a_file());
        let code = below?.addresses.start;
        let site = self.site(modules, code)?;
        let (library, stated) = modules.sites[site.0 as usize];
        Some((library, stated.wrapping_add(address - code)))
    }

    pub fn mappings(&self) -> &[Mapping] {
        &self.map.mappings
    }

    /// When it was read.
    pub fn time(&self) -> u64 {
        self.map.time
    }

    /// The code at `address`, if there is any.
    pub fn site(&mut self, modules: &mut ModuleTable, address: u64) -> Option<CodeAddress> {
        if let Some(&site) = self.map.sites.get(&address) {
            return Some(site);
        }
        let after = self.map.mappings.partition_point(|it| it.addresses.start <= address);
        let all = &mut self.map.mappings;
        let mapping = all[..after].last().filter(|it| address < it.addresses.end)?;
        let (library, bias) =
            mapping.resolved.unwrap_or_else(|| modules.resolve(self.pid, mapping, all));
        all[after - 1].resolved = Some((library, bias));
        let site = modules.site(library, address.wrapping_add(bias));
        self.map.sites.insert(address, site);
        Some(site)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_code_is_kept_and_paths_are_whole() {
        let text = b"1000-2000 r--p 00000000 fe:00 7    /a\n\
            2000-3000 r-xp 00001000 fe:00 7    /my app (deleted)\n\
            4000-5000 rwxp 00000000 00:00 0 \nnonsense\n";
        let found: Vec<_> =
            MemoryMap::parse(text, 0).mappings.into_iter().map(|it| (it.offset, it.path)).collect();
        assert_eq!(found, [(0x1000, "/my app".into()), (0, String::new())]);
    }

    #[test]
    fn generated_code_stays_while_it_is_being_written() {
        let mut space = AddressSpace::new(1);
        let mut code_after = |text: &str| {
            space.set(0, MemoryMap::parse(text.replace(',', " 0 00:00 0 \n").as_bytes(), 0));
            let ranges = space.maps[&0].mappings.iter().map(|it| &it.addresses);
            Vec::from_iter(ranges.map(|it| (it.start, it.end)))
        };
        assert_eq!(code_after("1-2 rw-p,2-5 r-xp,"), [(2, 5)]);
        assert_eq!(code_after("1-3 rw-p,3-4 r-xp,4-7 rw-p,"), [(2, 3), (3, 4), (4, 5)]);
        assert_eq!(code_after("1-3 rw-p,3-7 ---p,"), [(2, 3)]);
    }
}
