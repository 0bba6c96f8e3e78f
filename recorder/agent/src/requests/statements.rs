//! Sends each statement's text once, and as many of the stacks that run it as are cheap.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use stackglass_protocols::database::TextId;
use stackglass_ring::Plain;
use stackglass_ring::requests::{CALLER, TEXT};

use super::report;
use crate::{sample, session, thread};

/// A process takes a stack every so many nanoseconds on average, and saves up for a burst.
const CALLER_INTERVAL: u64 = 5_000_000;
const CALLER_BURST: u64 = 1000;
/// Beyond that, a statement gets one if it has had none for this long.
const RARE: u64 = 200_000_000;

struct Known {
    text: AtomicU64,
    last_caller: AtomicU64,
}

/// Texts that share an entry are sent again, which is harmless.
static KNOWN: [Known; 2048] =
    [const { Known { text: AtomicU64::new(0), last_caller: AtomicU64::new(0) } }; 2048];
/// The time up to which the allowance for stacks has been used.
static SPENT_UNTIL: AtomicU64 = AtomicU64::new(0);

fn known(text: TextId) -> &'static Known {
    &KNOWN[(text.0 >> 32 ^ text.0) as usize % KNOWN.len()]
}

pub(super) fn announce(id: TextId, text: &[u8]) {
    if known(id).text.load(Relaxed) != id.0 && report(TEXT, 0, &[id.0.bytes(), text]) {
        known(id).text.store(id.0, Relaxed);
    }
}

/// Returns whether the calling thread's stack was sent.
pub(super) fn report_caller(text: TextId, time: u64) -> bool {
    let (spent_until, last) = (SPENT_UNTIL.load(Relaxed).max(time), &known(text).last_caller);
    let is_allowed = spent_until - time < CALLER_BURST * CALLER_INTERVAL;
    if !is_allowed && time < last.load(Relaxed) + RARE || !session::is_recording() {
        return false;
    }
    SPENT_UNTIL.store(spent_until + if is_allowed { CALLER_INTERVAL } else { 0 }, Relaxed);
    last.store(time, Relaxed);
    thread::current().is_some_and(|thread| sample::send_own_stack(thread, CALLER, time))
}
