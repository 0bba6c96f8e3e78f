//! Leaves a process that can no longer be signalled, or has no memory to spare, to the recorder's tracer.

use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use stackglass_ring::role;

use crate::{session, thread};

static HAS_RETIRED: AtomicBool = AtomicBool::new(false);

pub fn has_retired() -> bool {
    HAS_RETIRED.load(Relaxed)
}

/// Says whether the agent is now retired.
pub fn retire() -> bool {
    let Some(session) = session::own() else { return has_retired() };
    core::mem::forget(crate::beat::Hold::of_process());
    session::disconnect();
    HAS_RETIRED.store(true, Relaxed);
    let threads = session.table.slots.iter().take(session.table.header.used.load(Relaxed) as usize);
    for slot in threads.filter(|slot| {
        slot.process.load(Relaxed) == session.slot && slot.pid.load(Relaxed) == session.pid
    }) {
        if let Some(id) = slot.timer.swap(0, Relaxed).checked_sub(1) {
            thread::delete_timer(id as c_int);
        }
    }
    session.request(role::RETIRE);
    true
}
