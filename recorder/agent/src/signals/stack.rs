//! Gives each thread a roomy stack for signals, while the program sees the one that it set.

use core::ffi::{c_int, c_void};
use core::ptr::{self, null, null_mut};

use libc::{SS_DISABLE, stack_t};

use super::real;
use crate::sys::syscall;
use crate::thread::{self, SIGNAL_STACK_BYTES, Thread};

/// The stack that the thread is to have once a handler that adopted it has returned.
pub fn stack_in_effect(thread: &Thread) -> stack_t {
    thread.program_signals.stack.get().map_or(own_stack(thread), as_stack)
}

fn own_stack(thread: &Thread) -> stack_t {
    as_stack((thread.signal_stack(), SIGNAL_STACK_BYTES))
}

fn as_stack((base, size): (usize, usize)) -> stack_t {
    stack_t { ss_sp: base as *mut c_void, ss_flags: 0, ss_size: size }
}

const NO_STACK: stack_t = stack_t { ss_sp: null_mut(), ss_flags: SS_DISABLE, ss_size: 0 };

fn swap_stack(new: Option<&stack_t>) -> Option<stack_t> {
    let mut old = NO_STACK;
    let arguments = [new.map_or(null(), ptr::from_ref) as usize, &raw mut old as usize];
    // SAFETY: a stack that is set stays mapped until it is withdrawn.
    (unsafe { syscall(libc::SYS_sigaltstack, arguments) } == 0).then_some(old)
}

/// Whether a stack holds the kernel's signal frame and our handler, `times` over.
pub fn holds_frames(size: usize, times: usize) -> bool {
    const HANDLER_BYTES: usize = 3072;
    // SAFETY: it only reads the auxiliary vector.
    let frame = unsafe { libc::getauxval(libc::AT_MINSIGSTKSZ) } as usize;
    size >= times * (frame.max(3584) + HANDLER_BYTES)
}

/// Gives the calling thread our signal stack, unless it has one.
pub fn offer_stack(thread: &Thread) {
    match swap_stack(None).filter(|stack| stack.ss_flags & SS_DISABLE == 0) {
        Some(stack) => {
            thread.program_signals.stack.set(Some((stack.ss_sp as usize, stack.ss_size)))
        }
        None => drop(swap_stack(Some(&own_stack(thread)))),
    }
}

/// Returns false if the thread is still running on our stack.
pub fn withdraw_stack(thread: &Thread) -> bool {
    swap_stack(None).is_some_and(|stack| stack.ss_sp as usize != thread.signal_stack())
        || swap_stack(Some(&NO_STACK)).is_some()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int {
    // SAFETY: the pointers are null or valid, as for libc's function.
    let (result, new, old) = unsafe {
        let wanted = new.as_ref().copied();
        ((real().sigaltstack)(new, old), wanted, old.as_mut())
    };
    let Some(thread) = thread::known().filter(|_| result == 0) else { return result };
    if let Some(old) = old.filter(|old| old.ss_sp as usize == thread.signal_stack()) {
        *old = thread.program_signals.stack.get().map_or(NO_STACK, as_stack);
    }
    if let Some(new) = new {
        let believed =
            (new.ss_flags & SS_DISABLE == 0).then_some((new.ss_sp as usize, new.ss_size));
        thread.program_signals.stack.set(believed);
        // The kernel kills a thread whose signal frame does not fit.
        if !believed.is_some_and(|(_, size)| holds_frames(size, 1)) {
            swap_stack(Some(&own_stack(thread)));
        }
    }
    result
}
