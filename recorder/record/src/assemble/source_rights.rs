//! Reads each source file with the rights of a process whose stacks name it.

use std::fs::File;
use std::path::Path;

use rustc_hash::FxHashMap;
use stackglass_analysis::model::{FileId, Profile, Table};

use crate::rights::Rights;

pub struct SourceRights {
    /// Each distinct set of rights, with the files that its processes have named.
    groups: Vec<(Rights, Table<FileId, bool>)>,
}

impl SourceRights {
    pub fn new(profile: &Profile, by_pid: &FxHashMap<u32, (Rights, u64)>) -> Self {
        let mut distinct: Vec<Rights> = Vec::new();
        let group_of = profile.threads.map(|thread| {
            let rights = by_pid.get(&thread.pid).map_or_else(Rights::of_nobody, |it| it.0.clone());
            distinct.iter().position(|known| *known == rights).unwrap_or_else(|| {
                distinct.push(rights);
                distinct.len() - 1
            })
        });
        let samples =
            profile.samples.stack.iter().copied().zip(profile.samples.thread.iter().copied());
        let calls = profile.io_calls.iter().filter_map(|call| Some((call.stack?, call.thread)));
        let uses = samples.chain(calls);
        let with_files = |(group, rights)| {
            let (mut stacks, mut files) = (profile.stacks.with(false), profile.files.with(false));
            for (stack, _) in uses.clone().filter(|&(_, thread)| group_of[thread] == group) {
                let mut next = Some(stack);
                while let Some(stack) = next.filter(|&stack| !stacks[stack]) {
                    stacks[stack] = true;
                    let location = profile.locations[profile.stacks[stack].location];
                    let named = [location.place.file, profile.functions[location.function].file];
                    named.into_iter().flatten().for_each(|file| files[file] = true);
                    next = profile.stacks[stack].caller;
                }
            }
            (rights, files)
        };
        Self { groups: distinct.into_iter().enumerate().map(with_files).collect() }
    }

    pub fn open(&self, file: FileId, path: &Path) -> Option<File> {
        let mut namers = self.groups.iter().filter(|(_, files)| files[file]).peekable();
        if namers.peek().is_some() {
            return namers.find_map(|(rights, _)| rights.open(path).ok());
        }
        // Only machine code or a counted call names it, and that may be any process's.
        let all: Option<Vec<File>> =
            self.groups.iter().map(|(rights, _)| rights.open(path).ok()).collect();
        all?.pop()
    }
}
