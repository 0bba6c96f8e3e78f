//! The table of processes: each program that one ran, with its parent and its command line.

use rustc_hash::{FxHashMap, FxHashSet};
use stackglass_analysis::model::{Process, ThreadId, base_name};

use super::recording::Recording;
use super::threads::Thread;
use crate::assemble::ProfileAssembler;
use crate::procfs::command_words;

#[derive(Default)]
pub struct Processes(Vec<Image>);

/// A process between one `exec` and the next.
struct Image {
    pid: u32,
    parent: u32,
    began: u64,
    command: Vec<String>,
}

impl Processes {
    /// `command` is as in `/proc/PID/cmdline`.
    pub fn add(&mut self, pid: u32, parent: u32, began: u64, command: &[u8]) {
        self.0.push(Image { pid, parent, began, command: command_words(command) });
    }

    /// In order of start, each with its threads.
    fn with_threads<'r>(&self, recording: &'r Recording) -> Vec<(&Image, Vec<&'r Thread>)> {
        let mut images: Vec<_> = self.0.iter().map(|image| (image, Vec::new())).collect();
        images.sort_by_key(|(image, _)| image.began);
        let mut by_pid = FxHashMap::<u32, Vec<usize>>::default();
        for (index, (image, _)) in images.iter().enumerate() {
            by_pid.entry(image.pid).or_default().push(index);
        }
        for thread in recording.threads.values() {
            if let Some(own) = by_pid.get(&thread.pid) {
                let later = own.partition_point(|&index| images[index].0.began <= thread.seen);
                images[own[later.saturating_sub(1)]].1.push(thread);
            }
        }
        images
    }

    /// Call it last, once the profile has all its threads.
    pub fn add_to(&self, assembler: &mut ProfileAssembler, recording: &Recording) {
        let builder = &mut assembler.builder;
        // A thread that keeps its id and its names through `exec` is one in the profile.
        let mut ids = FxHashMap::<_, Vec<ThreadId>>::default();
        for (id, thread) in builder.threads.entries() {
            let process = builder.strings[thread.process].to_owned();
            ids.entry((thread.pid, thread.tid, process)).or_default().push(id);
        }
        let recorded: FxHashSet<u32> = self.0.iter().map(|image| image.pid).collect();
        let mut parents = FxHashMap::default();
        for (image, threads) in self.with_threads(recording) {
            // The kernel gives an orphan another parent, from outside the recording.
            let parent = parents.entry(image.pid).or_insert(image.parent);
            if recorded.contains(&image.parent) {
                *parent = image.parent;
            }
            let program = image.command.first().map_or("", |it| base_name(it));
            let name = builder.string(threads.first().map_or(program, |it| &it.process));
            let ids =
                threads.iter().filter_map(|it| ids.get(&(it.pid, it.tid, it.process.clone())));
            let (threads, command) = (ids.flatten().copied().collect(), image.command.clone());
            builder.processes.push(Process {
                pid: image.pid,
                parent: *parent,
                name,
                command,
                threads,
            });
        }
    }

    /// Keeps the images that still have threads.
    pub fn forget(&mut self, recording: &Recording) {
        let in_use = self.with_threads(recording).into_iter().filter(|it| !it.1.is_empty());
        let in_use: FxHashSet<_> = in_use.map(|(image, _)| (image.pid, image.began)).collect();
        self.0.retain(|image| in_use.contains(&(image.pid, image.began)));
    }
}
