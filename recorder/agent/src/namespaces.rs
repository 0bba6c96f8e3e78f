//! Leaves the children in a new pid or time namespace to the recorder's tracer. Their ids and clocks
//! would mean something else to the recorder.

use core::ffi::{c_int, c_long, c_void};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use stackglass_ring::role;

use crate::{next, session};

const FOREIGN: usize = (libc::CLONE_NEWPID | libc::CLONE_NEWTIME) as usize;

static HAVE_CHANGED: AtomicBool = AtomicBool::new(false);

/// Whether this process's children are born in other namespaces than its own.
pub fn have_changed() -> bool {
    HAVE_CHANGED.load(Relaxed)
}

/// Call before the program makes any system call that may concern namespaces.
pub fn before_call(number: c_long, [first, second, ..]: [usize; 6]) {
    let flags = match number {
        libc::SYS_unshare => first,
        // Without flags, the descriptor may be that of any namespace.
        libc::SYS_setns if second as c_int == 0 => FOREIGN,
        libc::SYS_setns => second,
        // The low byte is the signal that the child's end sends.
        libc::SYS_clone => return before_clone(first & !0xff),
        libc::SYS_clone3 if first != 0 && second >= 8 => {
            // SAFETY: a program that gives the kernel no `clone_args` has a null pointer at worst.
            return before_clone(unsafe { *(first as *const usize) });
        }
        _ => return,
    };
    HAVE_CHANGED.fetch_or(flags & FOREIGN != 0, Relaxed);
}

pub fn before_clone(flags: usize) {
    let is_thread = flags & libc::CLONE_THREAD as usize != 0;
    if !is_thread
        && (flags & FOREIGN != 0 || have_changed())
        && let Some(session) = session::own()
    {
        session.request(role::TRACE_CHILD);
    }
}

type Pointer = *mut c_void;
type Clone =
    unsafe extern "C" fn(Pointer, Pointer, c_int, Pointer, Pointer, Pointer, Pointer) -> c_int;

fn real_clone() -> Clone {
    next!(c"clone" as Clone)
}

/// Looks the function up now, since the loader's lock may be held for good after a fork.
pub fn find_next() {
    real_clone();
}

/// The last three are variadic arguments, which are passed like any others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clone(
    routine: Pointer,
    stack: Pointer,
    flags: c_int,
    argument: Pointer,
    parent_id: Pointer,
    storage: Pointer,
    child_id: Pointer,
) -> c_int {
    before_clone(flags as u32 as usize & !0xff);
    // SAFETY: the caller's arguments.
    unsafe { real_clone()(routine, stack, flags, argument, parent_id, storage, child_id) }
}
