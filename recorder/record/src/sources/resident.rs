//! Reads the resident size of the recorded processes.

use rustc_hash::FxHashSet;

use crate::event::{Event, EventSink};
use crate::now;
use crate::procfs::resident_bytes;

#[derive(Default)]
pub struct ResidentPoller {
    due: u64,
    seen: FxHashSet<u32>,
}

impl ResidentPoller {
    /// Looks if that is due. The looks thin out as the profile, which `began` then, grows older, and
    /// with the number of processes.
    pub fn look(&mut self, pids: impl Iterator<Item = u32>, began: u64, sink: &mut dyn EventSink) {
        const SHORTEST_GAP: u64 = 10_000_000;
        const GAP_PER_PROCESS: u64 = 2_000_000;
        const LOOKS_PER_AGE: u64 = 200;
        let time = now();
        if time < self.due {
            return;
        }
        let earlier = std::mem::replace(&mut self.seen, pids.collect());
        for &pid in self.seen.union(&earlier) {
            let bytes = self.seen.get(&pid).and_then(|&pid| resident_bytes(pid)).unwrap_or(0);
            sink.take(Event::ResidentSize { pid, time, bytes });
        }
        let gap = ((time - began) / LOOKS_PER_AGE).max(self.seen.len() as u64 * GAP_PER_PROCESS);
        self.due = time + gap.max(SHORTEST_GAP);
    }
}
