//! Records each thread from its start, by standing in front of `pthread_create`.

use core::ffi::{c_int, c_void};
use core::ptr;

use crate::thread::{Start, Thread, known};
use crate::{adopt, arch, connect, handover, next, session, signals};

arch::thread_entry!(enter_thread => begin);

/// Runs first on a thread from [`pthread_create`]. Returns what it is to run.
extern "C" fn begin(thread: &'static Thread) -> Start {
    if session::is_handed_over() {
        signals::block_if_program_does(thread);
    } else {
        let _blocked = signals::Blocked::new();
        // A signal may have had the thread adopted already.
        if known().is_none() {
            thread.stacks.locate_new();
            adopt::make_current(thread);
            if let Some(session) = session::current() {
                thread.join(session, 0);
            }
        }
    }
    thread.start.get()
}

type Routine = extern "C" fn(*mut c_void) -> *mut c_void;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pthread_create(
    id: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    connect::join_from_environment();
    if session::own().is_some_and(|session| !session.fits_limits()) {
        handover::hand_over();
    }
    let create = next!(
        c"pthread_create"
            as unsafe extern "C" fn(
                *mut libc::pthread_t,
                *const libc::pthread_attr_t,
                Routine,
                *mut c_void,
            ) -> c_int
    );
    // SAFETY: the arguments are the caller's, or our routine and its state.
    unsafe {
        let Some(thread) = session::header().and_then(|_| Thread::create()) else {
            return signals::with_programs_mask(|| create(id, attributes, routine, argument));
        };
        thread.start.set(Start { routine: routine as usize, argument: argument as usize });
        thread.stacks.expect(attributes);
        if let Some(creator) = known() {
            thread.program_signals.mask.set(&creator.program_signals.mask);
        }
        let error = create(id, attributes, enter_thread, ptr::from_ref(thread) as *mut _);
        if error != 0 {
            thread.destroy();
        }
        error
    }
}

/// libc's own does not come through [`pthread_create`]. The routine's `int` is returned in the same
/// register as a pointer, where `thrd_join` finds it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn thrd_create(
    id: *mut libc::pthread_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    const THRD_ERROR: c_int = 2;
    const THRD_NOMEM: c_int = 3;
    // SAFETY: the caller's arguments.
    match unsafe { pthread_create(id, ptr::null(), routine, argument) } {
        0 => 0,
        libc::ENOMEM => THRD_NOMEM,
        _ => THRD_ERROR,
    }
}
