//! Reads the tables in which agents count the calls of instrumented functions.

use std::sync::atomic::Ordering::Relaxed;

use stackglass_ring::Plain;
use stackglass_ring::calls::{
    Frame, Head, MAX_DEPTH, MAX_TALLIES, Tally, frame_offset, tally_offset,
};

use super::ring_file::RingFile;
use crate::event::{CallTable, Event, EventSink};

/// Reads the table in slot `number`. With an `end`, it is the last look, and the calls that are
/// still open last until then.
pub fn read(shared: &RingFile, number: usize, end: Option<u64>, sink: &mut dyn EventSink) {
    let slot = shared.slot(number);
    let (pid, tid) = (slot.pid.load(Relaxed), slot.tid.load(Relaxed));
    let Some(head) = rows::<Head>(shared, number, 0, 1).pop() else { return };
    let (mut tallies, mut missed) = (Vec::new(), 0);
    // Otherwise they are in an earlier profile.
    if slot.answered.load(Relaxed) == 0 {
        tallies = rows(shared, number, tally_offset(0), MAX_TALLIES.min(head.tallies as usize));
        missed = head.missed;
    }
    if let Some((end, deepest)) = end.zip(MAX_DEPTH.min(head.depth as usize).checked_sub(1)) {
        let open = rows::<Frame>(shared, number, frame_offset(deepest), deepest + 1);
        tallies.extend(open.iter().map(|frame| {
            let mut tally = Tally::new(frame.function);
            tally.add(frame.began, if head.left == 0 { end } else { head.left });
            tally
        }));
    }
    let is_last = end.is_some();
    sink.take(Event::Calls(CallTable { number, is_last, pid, tid, tallies: &tallies, missed }));
}

/// Has the agent count from zero again.
pub fn restart(shared: &RingFile, number: usize) {
    shared.slot(number).answered.store(1, Relaxed);
}

fn rows<T: Plain>(shared: &RingFile, number: usize, offset: usize, count: usize) -> Vec<T> {
    let bytes = shared.copy(number, offset, count * size_of::<T>());
    let mut rest = &bytes[..];
    std::iter::from_fn(|| T::take(&mut rest)).collect()
}
