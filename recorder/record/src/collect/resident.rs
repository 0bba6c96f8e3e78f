//! The resident size of each process over time.

use rustc_hash::FxHashMap;
use stackglass_analysis::model::ResidentSize;

use crate::assemble::ProfileAssembler;

/// For each process, the times at which its size changed, and the sizes.
#[derive(Default)]
pub struct ResidentSizes(FxHashMap<u32, Vec<(u64, u64)>>);

impl ResidentSizes {
    /// `bytes` is 0 for a process that has ended.
    pub fn add(&mut self, pid: u32, time: u64, bytes: u64) {
        let sizes = self.0.entry(pid).or_default();
        if sizes.last().map_or(0, |last| last.1) != bytes {
            sizes.push((time, bytes));
        }
    }

    /// Adds those of the processes that the profile has a thread of.
    pub fn add_to(&self, assembler: &mut ProfileAssembler) {
        let mut threads = FxHashMap::default();
        for (id, thread) in assembler.builder.threads.entries() {
            // After an `exec`, the last first thread has the name that the process is known by.
            if thread.tid == thread.pid || !threads.contains_key(&thread.pid) {
                threads.insert(thread.pid, id);
            }
        }
        for (pid, thread) in threads {
            for &(time, bytes) in self.0.get(&pid).into_iter().flatten() {
                let time = assembler.time(time);
                assembler.builder.resident_sizes.push(ResidentSize { thread, time, bytes });
            }
        }
    }

    /// Keeps only the present sizes, for the next profile to begin with.
    pub fn forget(&mut self) {
        self.0.retain(|_, sizes| {
            sizes.drain(..sizes.len().saturating_sub(1));
            sizes.last().is_some_and(|last| last.1 > 0)
        });
    }
}
