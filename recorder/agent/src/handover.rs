//! Leaves a process that can no longer be signalled, or has no memory to spare, to the recorder's tracer.

use stackglass_ring::role;

use crate::{beat, disconnect, session, signals};

/// Says whether the process is now the tracer's.
pub fn hand_over() -> bool {
    let Some(session) = session::own() else { return session::is_handed_over() };
    core::mem::forget(beat::TracerExclusion::of_process());
    disconnect::disconnect();
    signals::ignore_if_program_does();
    session::note_handover();
    session.delete_timers();
    session.request(role::HAND_OVER);
    true
}
