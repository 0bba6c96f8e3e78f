//! Rings that any thread may borrow for one change: when it has none, or its own is full.
//!
//! They are added as they are needed, so a free is not lost even while the recorder is stopped.

use core::cell::Cell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use stackglass_ring::heap::{CHANGE, Change};
use stackglass_ring::{Plain, Ring, role, state};

use crate::session::{self, Session};

/// They hold eleven million changes.
const MOST_RINGS: usize = 256;

struct Spare {
    is_borrowed: AtomicBool,
    /// With the id of its session.
    ring: Cell<Option<(u64, Ring<'static>)>>,
}

// SAFETY: only the thread that has set `is_borrowed` uses `ring`.
unsafe impl Sync for Spare {}

static SPARES: [Spare; MOST_RINGS] =
    [const { Spare { is_borrowed: AtomicBool::new(false), ring: Cell::new(None) } }; _];
/// How many have been in use, and which was last.
static USED: AtomicUsize = AtomicUsize::new(1);
static LATEST: AtomicUsize = AtomicUsize::new(0);

pub fn write(session: &'static Session, time: u64, change: &Change) -> bool {
    let write_to = |&index: &usize| {
        let spare = &SPARES[index];
        if spare.is_borrowed.swap(true, Acquire) {
            return false;
        }
        let known = spare.ring.get().filter(|&(id, _)| id == session.id);
        spare.ring.set(known.or_else(|| Some((session.id, claim(session)?))));
        let is_sent =
            spare.ring.get().is_some_and(|it| it.1.write(CHANGE, time, &[change.bytes()]));
        spare.is_borrowed.store(false, Release);
        is_sent
    };
    let in_use = core::iter::once(LATEST.load(Relaxed)).chain(0..USED.load(Relaxed));
    let one_more =
        core::iter::once_with(|| USED.fetch_add(1, Relaxed)).filter(|&it| it < MOST_RINGS);
    let found = in_use.filter(|&it| it < MOST_RINGS).chain(one_more).find(write_to);
    USED.fetch_min(MOST_RINGS, Relaxed);
    found.inspect(|&index| LATEST.store(index, Relaxed)).is_some()
}

fn claim(session: &'static Session) -> Option<Ring<'static>> {
    session.check_recorder();
    let (_, ring) = session::claim_ring(session.table, role::HEAP, session.pid)?;
    ring.slot.process.store(session.slot, Relaxed);
    ring.slot.state.store(state::LIVE, Release);
    Some(ring)
}

/// A child of `fork` has neither its parent's rings nor the threads that had borrowed them.
pub fn forget() {
    for spare in SPARES.iter().take(USED.swap(1, Relaxed)) {
        spare.is_borrowed.store(false, Relaxed);
    }
    LATEST.store(0, Relaxed);
}
