//! Finds the jar that holds a class, among those that a JVM has open.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::procfs::{self, may_keep};
use crate::runtimes::jit::cache::fingerprint;
use crate::{now, thread_cpu_time};

pub struct Jars {
    pid: u32,
    next_look: u64,
    /// A class was met since the last look, and its jar may have been opened since then too.
    is_look_wanted: bool,
    known: FxHashSet<String>,
    /// They are held open, since a container's files are gone when it ends.
    unread: Vec<(String, File)>,
    /// By the hash of a class's name. The JVM opens jars in the order in which it searches them.
    paths: FxHashMap<u64, Rc<str>>,
}

impl Jars {
    pub fn new(pid: u32) -> Self {
        let (known, unread, paths) = Default::default();
        Self { pid, next_look: 0, is_look_wanted: false, known, unread, paths }
    }

    /// Looks now if it may, and otherwise at a later call of [`Self::look_if_wanted`].
    pub fn note_open_files(&mut self) {
        self.is_look_wanted = true;
        self.look_if_wanted();
    }

    pub fn look_if_wanted(&mut self) {
        /// A server has many sockets to pass over, so looking takes at most a fiftieth of a core.
        const REST: u64 = 50;
        /// This much of an earlier rest still counts, so a few cheap looks need no rest between.
        const SAVED_REST: u64 = 1_000_000_000;
        if self.is_look_wanted && now() >= self.next_look {
            // Elapsed time would count a wait for a core fifty times over.
            let began = thread_cpu_time();
            self.look();
            let rest = thread_cpu_time().saturating_sub(began) * REST;
            self.next_look = self.next_look.max(now().saturating_sub(SAVED_REST)) + rest;
            self.is_look_wanted = false;
        }
    }

    fn look(&mut self) {
        for descriptor in procfs::descriptors(self.pid) {
            if let Some(path) = fs::read_link(&descriptor)
                .ok()
                .and_then(|it| it.into_os_string().into_string().ok())
                && (path.ends_with(".jar") || path.ends_with(".war"))
                && !self.known.contains(&path)
                && fs::metadata(&descriptor).is_ok_and(|it| it.is_file())
                && let Some(file) = File::open(&descriptor).ok().filter(may_keep)
            {
                self.known.insert(path.clone());
                self.unread.push((path, file));
            }
        }
    }

    /// Takes a name such as `com/shop/Cart`.
    pub fn path_of(&mut self, class: &str) -> Option<String> {
        self.note_open_files();
        for (path, file) in std::mem::take(&mut self.unread) {
            let length = file.metadata().map_or(0, |it| it.len());
            self.add(&path, &file, 0..length, true);
        }
        self.paths.get(&fingerprint(class.as_bytes())).map(|path| path.to_string())
    }

    /// Adds the archive that takes up `bytes` of a file. Spring Boot stores jars in a jar.
    fn add(&mut self, path: &str, file: &File, bytes: Range<u64>, is_outer: bool) -> Option<()> {
        let (directory, start) = central_directory(file, bytes)?;
        let (shared, mut rest) = (Rc::<str>::from(path), &directory[..]);
        while let Some(entry) = Entry::take(&mut rest) {
            if let Some(class) = entry.name.strip_suffix(b".class") {
                let folders = [&b"BOOT-INF/classes/"[..], b"WEB-INF/classes/", b""];
                let class = folders.iter().find_map(|folder| class.strip_prefix(*folder))?;
                self.paths.entry(fingerprint(class)).or_insert_with(|| shared.clone());
            } else if is_outer && entry.is_stored && entry.name.ends_with(b".jar") {
                let inner = format!("{path}!/{}", String::from_utf8_lossy(entry.name));
                entry.contents(file, start).and_then(|bytes| self.add(&inner, file, bytes, false));
            }
        }
        Some(())
    }
}

/// A little-endian number of `size` bytes.
fn number(bytes: &[u8], at: usize, size: usize) -> Option<u64> {
    Some(bytes.get(at..at + size)?.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte)))
}

fn read(file: &File, bytes: Range<u64>) -> Option<Vec<u8>> {
    const LONGEST: u64 = 64 << 20;
    let mut read =
        vec![0; bytes.end.checked_sub(bytes.start).filter(|&it| it <= LONGEST)? as usize];
    file.read_exact_at(&mut read, bytes.start).ok().map(|()| read)
}

/// The list of a zip archive's entries, and where in the file the archive's offsets count from. A
/// script may come before it. The layout is that of section 4.3 of PKWARE's APPNOTE.
fn central_directory(file: &File, bytes: Range<u64>) -> Option<(Vec<u8>, u64)> {
    const LONGEST_ENDING: u64 = 22 + 0xffff + ZIP64_RECORDS as u64;
    /// An archive of more than 65,535 entries has these before its last record.
    const ZIP64_RECORDS: usize = 56 + 20;
    let tail_start = bytes.end.saturating_sub(LONGEST_ENDING).max(bytes.start);
    let tail = read(file, tail_start..bytes.end)?;
    let last = memchr::memmem::rfind(&tail, b"PK\x05\x06")?;
    let zip64 = last.checked_sub(ZIP64_RECORDS).filter(|&it| tail[it..].starts_with(b"PK\x06\x06"));
    let (end, size, offset) = match zip64 {
        Some(at) => (at, number(&tail, at + 40, 8)?, number(&tail, at + 48, 8)?),
        None => (last, number(&tail, last + 12, 4)?, number(&tail, last + 16, 4)?),
    };
    let end = tail_start + end as u64;
    let start = end.checked_sub(size)?;
    Some((read(file, start..end)?, start.checked_sub(offset)?))
}

struct Entry<'a> {
    name: &'a [u8],
    /// It is not compressed.
    is_stored: bool,
    size: u64,
    header_offset: u64,
}

impl<'a> Entry<'a> {
    fn take(directory: &mut &'a [u8]) -> Option<Self> {
        let header = directory.split_off(..46).filter(|it| it.starts_with(b"PK\x01\x02"))?;
        let name = directory.split_off(..number(header, 28, 2)? as usize)?;
        directory.split_off(..(number(header, 30, 2)? + number(header, 32, 2)?) as usize)?;
        let (size, header_offset) = (number(header, 20, 4)?, number(header, 42, 4)?);
        Some(Self { name, is_stored: number(header, 10, 2)? == 0, size, header_offset })
    }

    fn contents(&self, file: &File, archive_start: u64) -> Option<Range<u64>> {
        let at = archive_start + self.header_offset;
        let header = read(file, at..at + 30)?;
        let start = at + 30 + number(&header, 26, 2)? + number(&header, 28, 2)?;
        Some(start..start + self.size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jar_that_is_opened_during_a_rest_is_found_after_it() {
        let jar = tempfile::NamedTempFile::with_suffix(".jar").unwrap();
        let path = jar.path().canonicalize().unwrap().display().to_string();
        let mut jars = Jars { next_look: u64::MAX, ..Jars::new(std::process::id()) };
        jars.note_open_files();
        assert!(!jars.known.contains(&path));
        jars.next_look = 0;
        jars.look_if_wanted();
        assert!(jars.known.contains(&path));
    }
}
