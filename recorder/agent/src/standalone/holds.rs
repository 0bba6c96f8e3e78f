//! Lets several parts of a program, in any of its processes, each have sampling on for a while.
//!
//! A paused recording runs while anyone holds it. One that was running anyway is left to run.

use core::ffi::c_int;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64};

use stackglass_ring::{Header, settings, wait_while, wake};

use crate::session;

/// The bit of `Header::holds` which says that a hold has found the recording paused.
const WAS_PAUSED: u32 = 1 << 31;

/// How many holds this process has, and in which session. A child has none of its parent's.
static OWN: AtomicU32 = AtomicU32::new(0);
static SESSION: AtomicU64 = AtomicU64::new(0);

/// For the gem and `ProfilerStart`.
#[unsafe(no_mangle)]
pub extern "C" fn stackglass_hold() -> c_int {
    /// How long a busy recorder may keep the caller, so that the first wait is not missed.
    const PATIENCE: u64 = 50_000_000;
    let Some(session) = session::current() else { return libc::ENOTCONN };
    session.check_recorder();
    let Some(header) = session::header() else { return libc::ENOTCONN };
    if SESSION.swap(session.id, Relaxed) != session.id {
        OWN.store(0, Relaxed);
    }
    OWN.fetch_add(1, Relaxed);
    header.holds.fetch_add(1, SeqCst);
    if header.paused.load(SeqCst) != 0 {
        header.holds.fetch_or(WAS_PAUSED, SeqCst);
        // A recorder that is stopped has not followed the last change either, and is not waited for.
        let followed = header.switches_followed.load(Acquire);
        if switch(header, false) == Some(followed) {
            wait_while(&header.switches_followed, followed, PATIENCE);
        }
    }
    0
}

#[unsafe(no_mangle)]
pub extern "C" fn stackglass_release() {
    release();
}

/// Returns false if this process has no hold.
pub fn release() -> bool {
    let Some(session) = session::own().filter(|it| it.id == SESSION.load(Relaxed)) else {
        return false;
    };
    if OWN.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)).is_err() {
        return false;
    }
    let header = &session.table.header;
    if header.holds.fetch_sub(1, SeqCst) == WAS_PAUSED + 1 {
        switch(header, true);
        // Another process may have taken a hold just before that.
        if header.holds.load(SeqCst) != WAS_PAUSED {
            switch(header, false);
        }
    }
    true
}

/// Pauses or resumes. The recorder itself looks for waits, so in wall mode it is woken, and this
/// returns how many changes came before.
pub fn switch(header: &Header, paused: bool) -> Option<u32> {
    let has_changed = (header.paused.swap(paused.into(), SeqCst) != 0) != paused;
    (has_changed && header.settings.load(Relaxed) & settings::WALL != 0).then(|| {
        let earlier = header.switches.fetch_add(1, Release);
        header.requests.fetch_add(1, Release);
        wake(&header.requests);
        earlier
    })
}
