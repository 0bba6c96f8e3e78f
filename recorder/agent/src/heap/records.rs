//! Writes the heap's changes to the rings.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use stackglass_ring::heap::{CHANGE, Change};
use stackglass_ring::{Plain, RING_BYTES, Ring, Sample};

use super::spare_rings;
use crate::heap_sampler::Sampler;
use crate::session::{self, Session};
use crate::thread::{self, Thread};
use crate::{adopt, arch, maps, sample, sys};

/// A stack is written only while this much of the ring is free, so that none is cut.
const ROOM_FOR_A_STACK: usize = 256 << 10;

/// The time for a change: now, and later than that of any other. It is 0 once nothing is recorded,
/// when the program may have forbidden itself the system call.
pub fn next_time() -> u64 {
    static LATEST: AtomicU64 = AtomicU64::new(0);
    if !session::is_connected() {
        return 0;
    }
    let now = sys::clock(libc::CLOCK_MONOTONIC);
    let after = |latest: u64| now.max(latest + 1);
    after(LATEST.update(Relaxed, Relaxed, after))
}

pub fn send_now(change: Change) {
    send(change, next_time());
}

/// Sends a change without a stack. It never waits.
pub fn send(change: Change, time: u64) {
    let Some(session) = session::current().filter(|_| session::is_connected()) else { return };
    let is_sent = thread::current().is_some_and(|it| it.write(CHANGE, time, &[change.bytes()]))
        || spare_rings::write(session, time, &change);
    if !is_sent {
        session.table.header.lost_free.fetch_max(time, Relaxed);
    }
}

/// Sends an allocation or a mapping with the calling thread's stack. Returns its time.
#[inline(never)]
pub fn send_with_stack(change: Change) -> Option<u64> {
    let session = session::current()?;
    let Some((thread, ring)) = thread_with_ring() else {
        let time = next_time();
        let change = Change { tid: sys::tid(), ..change };
        return spare_rings::write(session, time, &change).then_some(time);
    };
    await_room(session, ring)?;
    let (registers, epoch, time) = (arch::own_registers(), maps::open_epoch(session), next_time());
    sample::write_interpreted_frames(session, thread, time);
    let (own_stack, other_stack) = ([0; 2], [0; 2]);
    let mut sample = Sample {
        registers,
        cpu: 0,
        period: 0,
        top: 0,
        own_stack,
        other_stack,
        epoch,
        skipped: 0,
        flags: 0,
    };
    let no_signal_stack = libc::stack_t { ss_sp: core::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    let write = |ring: Ring| {
        let head = size_of::<Change>() + size_of::<Sample>();
        let mut draft = ring.draft().filter(|draft| draft.fits(head))?;
        draft.push(change.bytes());
        draft.push(sample.bytes());
        thread.stacks.copy(&mut sample, &no_signal_stack, ring.slot, &mut draft);
        draft.rewrite(size_of::<Change>(), sample.bytes());
        draft.commit(CHANGE, time);
        Some(time)
    };
    thread.with_ring(write)?
}

pub fn count_lost_sample() {
    if let Some(session) = session::current() {
        session.ring.slot.lost.fetch_add(1, Relaxed);
    }
}

/// The calling thread and its ring, unless it can have none or this call has interrupted a write.
fn thread_with_ring() -> Option<(&'static Thread, Ring<'static>)> {
    let lacks_ring = &Sampler::own().lacks_ring;
    let thread = thread::current().or_else(|| {
        // Adopting may allocate.
        let adopted = (!lacks_ring.replace(true)).then(adopt::current_or_adopt)??;
        lacks_ring.set(false);
        Some(adopted)
    })?;
    Some((thread, thread.link().filter(|_| !thread.is_writing())?.1))
}

/// Waits until the recorder has made room. One that is stopped holds the program up only once.
fn await_room(session: &Session, ring: Ring) -> Option<()> {
    const PATIENCE: u64 = 2_000_000_000;
    const PAUSE: u64 = 200_000;
    static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);
    let mut since = None;
    while ring.unread() > RING_BYTES - ROOM_FOR_A_STACK {
        session.check_recorder();
        let now = sys::clock(libc::CLOCK_MONOTONIC);
        let is_late = now - *since.get_or_insert(now) > PATIENCE;
        if is_late || HAS_GIVEN_UP.load(Relaxed) || !session::is_connected() {
            HAS_GIVEN_UP.store(true, Relaxed);
            return None;
        }
        sys::sleep(PAUSE);
    }
    // The recorder has emptied this ring, so it reads again.
    if HAS_GIVEN_UP.load(Relaxed) && ring.unread() == 0 {
        HAS_GIVEN_UP.store(false, Relaxed);
    }
    Some(())
}
