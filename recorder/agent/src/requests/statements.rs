//! Sends each statement's text once, and as many of the stacks that run it as are cheap.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use stackglass_protocols::database::TextId;
use stackglass_ring::requests::{CALLER, TEXT};
use stackglass_ring::{Plain, RING_BYTES};

use super::report;
use crate::thread::{self, Thread};
use crate::{sample, session};

/// A process takes a stack every so many nanoseconds on average, and saves up for a burst.
const CALLER_INTERVAL: u64 = 100_000_000;
const CALLER_BURST: u64 = 2000;
/// Beyond that, a statement gets one after a pause, which doubles each time from the first of these
/// to the second. So a rare statement has its line, and a thousand frequent ones cost little.
const SHORTEST_PAUSE: u64 = 100_000_000;
const LONGEST_PAUSE: u64 = 20_000_000_000;

struct Known {
    text: AtomicU64,
    next_caller: AtomicU64,
    pause: AtomicU64,
}

/// Texts that share an entry are sent again, which is harmless.
static KNOWN: [Known; 2048] = [const {
    Known { text: AtomicU64::new(0), next_caller: AtomicU64::new(0), pause: AtomicU64::new(0) }
}; 2048];
/// The time up to which the allowance for stacks has been used.
static SPENT_UNTIL: AtomicU64 = AtomicU64::new(0);

fn known(text: TextId) -> &'static Known {
    &KNOWN[(text.0 >> 32 ^ text.0) as usize % KNOWN.len()]
}

/// Returns whether the recorder has the text.
pub(super) fn announce(id: TextId, text: &[u8]) -> bool {
    if known(id).text.load(Relaxed) == id.0 {
        return true;
    }
    let is_sent = report(TEXT, 0, &[id.0.bytes(), text]);
    if is_sent {
        known(id).text.store(id.0, Relaxed);
    }
    is_sent
}

/// Returns whether the calling thread's stack was sent.
pub(super) fn report_caller(text: TextId, time: u64) -> bool {
    let (spent_until, known) = (SPENT_UNTIL.load(Relaxed).max(time), known(text));
    let is_allowed = spent_until - time < CALLER_BURST * CALLER_INTERVAL;
    if !is_allowed && time < known.next_caller.load(Relaxed) || !session::is_recording() {
        return false;
    }
    if is_allowed {
        SPENT_UNTIL.store(spent_until + CALLER_INTERVAL, Relaxed);
    } else {
        let pause = (2 * known.pause.load(Relaxed)).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        known.pause.store(pause, Relaxed);
        known.next_caller.store(time + pause, Relaxed);
    }
    // Stacks are large, and must leave room for the records that count the statements.
    let has_room =
        |thread: &&Thread| thread.link().is_some_and(|it| it.1.unread() < RING_BYTES / 4);
    thread::known().filter(has_room).is_some_and(|it| sample::send_own_stack(it, CALLER, time))
}
