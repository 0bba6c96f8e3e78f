//! Keeps our signal handled, unblocked and on a roomy stack, while the program sees what it set.

mod action;
mod mask;
mod stack;

use core::cell::Cell;
use core::ffi::{c_int, c_void};

pub use action::{ignore_if_wished, install, start_program};
use libc::{sigset_t, stack_t};
pub use mask::{Blocked, Undisturbed, as_wished, block_if_wished};
pub use stack::{offer_stack, withdraw_stack};

use crate::thread::{self, TIMER_MARK, Thread};
use crate::{adopt, next, retirement, sample, session};

const POLL_IN: c_int = 1;
const POLL_HUP: c_int = 6;

/// What the program believes of one thread.
#[derive(Default)]
pub struct Wishes {
    mask: mask::Wish,
    /// The base and size of its alternate stack.
    stack: Cell<Option<(usize, usize)>>,
}

impl Wishes {
    pub fn inherit(&self) {
        thread::known().into_iter().for_each(|creator| self.mask.set(&creator.wishes.mask));
    }
}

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

fn source_of(info: &libc::siginfo_t) -> Source {
    // SAFETY: the value is plain bytes, which mean something for a timer's or a queued signal.
    match (info.si_code, unsafe { info.si_value().sival_ptr } as usize) {
        (POLL_IN, _) => Source::PerfEvent,
        (POLL_HUP, _) => Source::Invitation,
        (libc::SI_TIMER, TIMER_MARK) => Source::Timer,
        (libc::SI_QUEUE, stackglass_ring::BEAT_MARK) => Source::Beat,
        _ => Source::Program,
    }
}

extern "C" fn on_signal(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: with SA_SIGINFO the kernel passes both, valid until this returns.
    let (info, context) = unsafe { (&mut *info, &mut *context.cast::<libc::ucontext_t>()) };
    let source = source_of(info);
    if source == Source::Program {
        if !mask::keep_pending(info, context) {
            action::run_theirs(info, context);
        }
        return;
    }
    match thread::current().filter(|_| session::is_connected()) {
        Some(_) if source == Source::Invitation => {}
        Some(thread) => sample::take(thread, context, source),
        None if retirement::has_retired() => {}
        None if source == Source::Timer && adopt::is_active() => {
            let is_new = thread::known().is_none();
            if let Some(thread) = thread::current_or_adopt().filter(|_| is_new) {
                // Returning from a handler restores the alternate stack that it found.
                context.uc_stack = stack::in_effect(thread);
            }
        }
        None => match crate::invited::join() {
            Some(thread) => context.uc_stack = stack::in_effect(thread),
            None => thread::known().into_iter().for_each(Thread::disarm),
        },
    }
}

type SetAction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
type SetHandler = unsafe extern "C" fn(c_int, usize) -> usize;
type SetMask = unsafe extern "C" fn(c_int, *const sigset_t, *mut sigset_t) -> c_int;
type SetStack = unsafe extern "C" fn(*const stack_t, *mut stack_t) -> c_int;
type OpenDescriptor = unsafe extern "C" fn(c_int, *const sigset_t, c_int) -> c_int;

struct Libc {
    sigaction: SetAction,
    signal: SetHandler,
    sysv_signal: SetHandler,
    sigprocmask: SetMask,
    pthread_sigmask: SetMask,
    sigaltstack: SetStack,
    signalfd: OpenDescriptor,
}

fn real() -> Libc {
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
