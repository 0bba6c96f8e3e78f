//! Keeps our signal handled, unblocked and on a roomy stack, while the program sees what it set.

mod action;
mod mask;
mod stack;

use core::ffi::c_int;

pub use action::{ignore_if_program_does, install, run_theirs, start_program};
use libc::{sigset_t, stack_t};
pub use mask::{
    Blocked, Undisturbed, block_if_program_does, first_word, keep_pending, with_programs_mask,
};
pub use stack::{offer_stack, stack_in_effect, withdraw_stack};

use crate::next;
use crate::timers::TIMER_MARK;

const POLL_IN: c_int = 1;
const POLL_HUP: c_int = 6;

/// What sent the signal.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    PerfEvent,
    Timer,
    Beat,
    /// A perf event that fires once, at a thread that the recorder has found without a ring.
    Invitation,
    Program,
}

pub fn source_of(info: &libc::siginfo_t) -> Source {
    // SAFETY: the value is plain bytes, which mean something for a timer's or a queued signal.
    match (info.si_code, unsafe { info.si_value().sival_ptr } as usize) {
        (POLL_IN, _) => Source::PerfEvent,
        (POLL_HUP, _) => Source::Invitation,
        (libc::SI_TIMER, TIMER_MARK) => Source::Timer,
        (libc::SI_QUEUE, stackglass_ring::BEAT_MARK) => Source::Beat,
        _ => Source::Program,
    }
}

type SetAction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
type SetHandler = unsafe extern "C" fn(c_int, usize) -> usize;
type SetMask = unsafe extern "C" fn(c_int, *const sigset_t, *mut sigset_t) -> c_int;
type SetStack = unsafe extern "C" fn(*const stack_t, *mut stack_t) -> c_int;
type OpenDescriptor = unsafe extern "C" fn(c_int, *const sigset_t, c_int) -> c_int;

pub struct Libc {
    sigaction: SetAction,
    signal: SetHandler,
    sysv_signal: SetHandler,
    sigprocmask: SetMask,
    pthread_sigmask: SetMask,
    sigaltstack: SetStack,
    pub signalfd: OpenDescriptor,
}

pub fn real() -> Libc {
    Libc {
        sigaction: next!(c"sigaction" as SetAction),
        signal: next!(c"signal" as SetHandler),
        sysv_signal: next!(c"__sysv_signal" as SetHandler),
        sigprocmask: next!(c"sigprocmask" as SetMask),
        pthread_sigmask: next!(c"pthread_sigmask" as SetMask),
        sigaltstack: next!(c"sigaltstack" as SetStack),
        signalfd: next!(c"signalfd" as OpenDescriptor),
    }
}

/// Looks these functions up now, since programs call them from handlers.
pub fn find_next() {
    real();
}
