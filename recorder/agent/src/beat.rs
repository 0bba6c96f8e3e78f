//! Keeps the tracer's brief visits, by which it samples without perf events, out of the program's way.

use core::ffi::{c_long, c_uint, c_void};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use stackglass_ring::{Slot, settings};

use crate::thread::{self, Thread};
use crate::{next, session, sys};

/// A visit takes microseconds, unless the thread or the tracer has to wait for a core.
const PAUSE: u64 = 200_000;
const MOST_PAUSES: u32 = 250;

/// While it lives, the tracer stays away. An `exec` that succeeds never drops it, and the new image
/// has a slot of its own.
pub struct TracerExclusion(Option<&'static Slot>);

impl TracerExclusion {
    pub fn of_process() -> Self {
        Self::of(session::own().map(|session| session.ring.slot))
    }

    pub fn of_thread() -> Self {
        Self::of(thread::current().and_then(Thread::link).map(|(_, ring)| ring.slot))
    }

    fn of(slot: Option<&'static Slot>) -> Self {
        let slot = slot.filter(|_| is_on());
        if let Some(slot) = slot {
            slot.beat_holds.fetch_add(1, SeqCst);
            for _ in (0..MOST_PAUSES).take_while(|_| slot.visits.load(SeqCst) != 0) {
                sys::sleep(PAUSE);
            }
        }
        Self(slot)
    }
}

impl Drop for TracerExclusion {
    fn drop(&mut self) {
        if let Some(slot) = self.0 {
            slot.beat_holds.fetch_sub(1, SeqCst);
        }
    }
}

fn is_on() -> bool {
    session::header().is_some_and(|header| header.settings.load(Relaxed) & settings::BEAT != 0)
}

type Ptrace = unsafe extern "C" fn(c_uint, libc::pid_t, *mut c_void, *mut c_void) -> c_long;

fn real() -> Ptrace {
    next!(c"ptrace" as Ptrace)
}

/// Looks the function up now, since a debugger calls it after `vfork`.
pub fn find_next() {
    real();
}

/// A debugger's attempt to attach is refused during a visit, so it is made again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ptrace(
    request: c_uint,
    pid: libc::pid_t,
    address: *mut c_void,
    data: *mut c_void,
) -> c_long {
    let attaches =
        [libc::PTRACE_TRACEME, libc::PTRACE_ATTACH, libc::PTRACE_SEIZE].contains(&request);
    // SAFETY: the caller's arguments; `errno` is the calling thread's.
    unsafe {
        let (errno, mut result) = (*libc::__errno_location(), real()(request, pid, address, data));
        for _ in (0..MOST_PAUSES).take_while(|_| attaches && is_on()) {
            if result != -1 || *libc::__errno_location() != libc::EPERM {
                break;
            }
            sys::sleep(PAUSE);
            *libc::__errno_location() = errno;
            result = real()(request, pid, address, data);
        }
        result
    }
}
