//! Reads the resident size of the recorded processes.

use rustc_hash::FxHashSet;
use stackglass_ring::PAGE;

use crate::event::{Event, EventSink};
use crate::now;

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

fn resident_bytes(pid: u32) -> Option<u64> {
    let of = |path: String| {
        let text = std::fs::read_to_string(path).ok()?;
        text.split(' ').nth(1)?.parse::<u64>().ok().filter(|&pages| pages > 0)
    };
    // A first thread that has ended shows no memory, though the others go on.
    let of_other_thread = || {
        let threads = crate::procfs::threads(pid);
        of(format!("/proc/{pid}/task/{}/statm", threads.last()?))
    };
    Some(of(format!("/proc/{pid}/statm")).or_else(of_other_thread)? * PAGE as u64)
}
