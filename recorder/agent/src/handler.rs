//! The handler of our signal.

use core::ffi::{c_int, c_void};

use crate::signals::{self, Source, source_of};
use crate::thread::{self, Thread};
use crate::{adopt, invited, running_threads, sample, session};

pub extern "C" fn on_signal(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: with SA_SIGINFO the kernel passes both, valid until this returns.
    let (info, context) = unsafe { (&mut *info, &mut *context.cast::<libc::ucontext_t>()) };
    let source = source_of(info);
    if source == Source::Program {
        if !signals::keep_pending(info, context) {
            signals::run_theirs(info, context);
        }
        return;
    }
    match thread::current().filter(|_| session::is_connected()) {
        Some(_) if source == Source::Invitation => {}
        Some(thread) => sample::take(thread, context, source),
        None if session::is_handed_over() => {}
        None if source == Source::Timer && running_threads::is_active() => {
            let is_new = thread::known().is_none();
            if let Some(thread) = adopt::current_or_adopt().filter(|_| is_new) {
                // Returning from a handler restores the alternate stack that it found.
                context.uc_stack = signals::stack_in_effect(thread);
            }
        }
        None => match invited::join() {
            Some(thread) => context.uc_stack = signals::stack_in_effect(thread),
            None => thread::known().into_iter().for_each(Thread::disarm),
        },
    }
}
