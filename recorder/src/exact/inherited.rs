//! Finds the dumps in which a forked child repeats its parent's counts.
//!
//! The dump before a fork clears only the forking thread. The child keeps the counts of the parent's
//! other threads, and writes them out as it ends. If it calls `exec`, they are discarded.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

/// These give a child's first dump, which tells the thread that it began with.
pub const DUMP_AFTER: [&str; 2] = ["fork", "_Fork"];

/// From a name that ends in `PID.PART-THREAD`, or in `PID-THREAD` for the dump at a process's end.
#[derive(Clone, Copy)]
pub struct DumpName {
    pub pid: u32,
    pub part: Option<u32>,
    thread: u32,
}

impl DumpName {
    pub fn parse(name: &str) -> Option<Self> {
        let (numbers, thread) = name.rsplit_once('-')?;
        let (pid, part) =
            numbers.split_once('.').map_or((numbers, None), |(pid, part)| (pid, Some(part)));
        let part = part.map(str::parse).transpose().ok()?;
        Some(Self { pid: pid.parse().ok()?, part, thread: thread.parse().ok()? })
    }
}

/// Removes those dumps. A child's own threads take the numbers of its parent's and add to their
/// counts, so the dumps of a child that has started any must stay. Returns how many such children there are.
pub fn remove(dumps: &mut Vec<(PathBuf, DumpName)>, first: u32) -> usize {
    let mut by_child = BTreeMap::<u32, Vec<_>>::new();
    for (path, name) in dumps.iter().filter(|(_, name)| name.pid != first) {
        by_child.entry(name.pid).or_default().push((path, *name));
    }
    let (mut forking_threads, mut mixed) = (BTreeMap::new(), 0);
    for (pid, own) in by_child {
        let Some(&(_, start)) = own.iter().find(|(_, name)| name.part == Some(1)) else { continue };
        if own.iter().all(|(_, name)| name.thread == start.thread) {
            continue;
        }
        let of_forking_thread = own.iter().filter(|(_, name)| name.thread == start.thread);
        let texts: Vec<_> = of_forking_thread.filter_map(|(path, _)| fs::read(path).ok()).collect();
        let mentions =
            |word: &str| texts.iter().any(|it| memchr::memmem::find(it, word.as_bytes()).is_some());
        if !mentions("Trigger: --dump-after=") || mentions("Trigger: --dump-before=execve") {
            continue;
        }
        match mentions(" pthread_create") || mentions(" clone") {
            true => mixed += 1,
            false => _ = forking_threads.insert(pid, start.thread),
        }
    }
    dumps.retain(|(_, name)| {
        forking_threads.get(&name.pid).is_none_or(|&thread| thread == name.thread)
    });
    mixed
}
