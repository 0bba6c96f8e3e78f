//! Leaves a process that can no longer be signalled, or has no memory to spare, to the recorder's tracer.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use stackglass_ring::role;

use crate::session;

static HAS_RETIRED: AtomicBool = AtomicBool::new(false);

pub fn has_retired() -> bool {
    HAS_RETIRED.load(Relaxed)
}

/// Says whether the agent is now retired.
pub fn retire() -> bool {
    let Some(session) = session::own() else { return has_retired() };
    core::mem::forget(crate::beat::Hold::of_process());
    session::disconnect();
    crate::signals::ignore_if_wished();
    HAS_RETIRED.store(true, Relaxed);
    session.delete_timers();
    session.request(role::RETIRE);
    true
}
