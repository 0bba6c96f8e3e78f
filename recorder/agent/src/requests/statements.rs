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

const SLOTS: usize = 2048;

/// The texts that the recorder has. Those that share a slot are sent again, which is harmless.
static ANNOUNCED: [AtomicU64; SLOTS] = [const { AtomicU64::new(0) }; SLOTS];

struct Pause {
    text: AtomicU64,
    until: AtomicU64,
    length: AtomicU64,
}

static PAUSES: [Pause; SLOTS] = [const {
    Pause { text: AtomicU64::new(0), until: AtomicU64::new(0), length: AtomicU64::new(0) }
}; SLOTS];
/// The time up to which the allowance for stacks has been used.
static SPENT_UNTIL: AtomicU64 = AtomicU64::new(0);

fn slot(text: TextId) -> usize {
    (text.0 >> 32 ^ text.0) as usize % SLOTS
}

/// Returns whether the recorder has the text.
pub(super) fn announce(id: TextId, text: &[u8]) -> bool {
    let announced = &ANNOUNCED[slot(id)];
    if announced.load(Relaxed) == id.0 {
        return true;
    }
    let is_sent = report(TEXT, 0, &[id.0.bytes(), text]);
    if is_sent {
        announced.store(id.0, Relaxed);
    }
    is_sent
}

/// The statement's pause, if that is over. A statement without one takes over that of a neighbour
/// whose pause is over, so that a rare statement does not wait behind a frequent one.
fn ended_pause(text: TextId, time: u64) -> Option<&'static Pause> {
    let mut near = (0..4).map(|step| &PAUSES[(slot(text) + step) % SLOTS]);
    let is_over = |pause: &&Pause| time >= pause.until.load(Relaxed);
    match near.clone().find(|pause| pause.text.load(Relaxed) == text.0) {
        Some(own) => Some(own).filter(is_over),
        None => near.find(is_over),
    }
}

/// Returns whether the calling thread's stack was sent.
pub(super) fn report_caller(text: TextId, time: u64) -> bool {
    let spent_until = SPENT_UNTIL.load(Relaxed).max(time);
    let is_allowed = spent_until - time < CALLER_BURST * CALLER_INTERVAL;
    let pause = if is_allowed { None } else { ended_pause(text, time) };
    if !is_allowed && pause.is_none() || !session::is_recording() {
        return false;
    }
    // Stacks are large, and must leave room for the records that count the statements.
    let has_room =
        |thread: &&Thread| thread.link().is_some_and(|it| it.1.unread() < RING_BYTES / 4);
    let Some(thread) = thread::known().filter(has_room) else { return false };
    match pause {
        None => SPENT_UNTIL.store(spent_until + CALLER_INTERVAL, Relaxed),
        Some(pause) => {
            let length = (2 * pause.length.load(Relaxed)).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            pause.text.store(text.0, Relaxed);
            pause.length.store(length, Relaxed);
            pause.until.store(time + length, Relaxed);
        }
    }
    sample::send_own_stack(thread, CALLER, time)
}
