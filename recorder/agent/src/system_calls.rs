//! The system calls that the agent has to know of, which programs make through `syscall` or libc's wrappers.
//!
//! A seccomp filter may kill the process for any call that the handler makes, or for returning from
//! it. So the agent hands the process over to the tracer.

use core::ffi::{c_int, c_long};
use core::mem::transmute;

use crate::handover::hand_over;
use crate::program_signals::BIT;
use crate::signals::{self, Undisturbed};
use crate::sys::{self, Next};
use crate::{session, thread};

static SYSCALL: Next = Next::new(c"syscall");

pub fn find_next() {
    SYSCALL.address();
}

/// # Safety
/// The arguments are valid for the call.
pub unsafe fn call(number: c_long, arguments: [usize; 6]) -> c_long {
    let [first, second, third, ..] = arguments;
    // Libraries probe for seccomp with arguments that cannot succeed.
    let installs = match number {
        libc::SYS_seccomp => match first as u32 {
            libc::SECCOMP_SET_MODE_STRICT => second == 0,
            mode => mode == libc::SECCOMP_SET_MODE_FILTER && third != 0,
        },
        libc::SYS_prctl if first as c_int == libc::PR_SET_SECCOMP => {
            second as u32 == libc::SECCOMP_MODE_STRICT || third != 0
        }
        _ => false,
    };
    if number == libc::SYS_prctl && first as c_int == libc::PR_SET_PTRACER {
        session::note_programs_tracer(second != 0);
    }
    if installs {
        hand_over();
    }
    if number == libc::SYS_mlockall {
        crate::memory_lock::make_room();
    }
    // libuv closes descriptors this way.
    if number == libc::SYS_close {
        crate::requests::before_close(first as c_int);
    }
    crate::namespaces::before_call(number, arguments);
    // io_uring runs the timers' work while it waits, and the signal that follows would end the wait.
    let waits = number == libc::SYS_io_uring_enter && third as u32 > 0;
    let _undisturbed = waits.then(Undisturbed::new);
    // SAFETY: as the caller promised; `errno` is the calling thread's.
    unsafe {
        // An allocator may call this while the loader is looking the real one up.
        if !SYSCALL.is_found() {
            let result = sys::syscall(number, arguments);
            if (-4095..0).contains(&result) {
                *libc::__errno_location() = -result as c_int;
                return -1;
            }
            return result as c_long;
        }
        type Syscall =
            unsafe extern "C" fn(c_long, usize, usize, usize, usize, usize, usize) -> c_long;
        let [a, b, c, d, e, f] = arguments;
        transmute::<*mut core::ffi::c_void, Syscall>(SYSCALL.address())(number, a, b, c, d, e, f)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    // SAFETY: the caller's arguments.
    unsafe { call(number, [a, b, c, d, e, f]) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn prctl(option: c_int, b: usize, c: usize, d: usize, e: usize) -> c_int {
    // SAFETY: the caller's arguments.
    unsafe { call(libc::SYS_prctl, [option as usize, b, c, d, e, 0]) as c_int }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn unshare(flags: c_int) -> c_int {
    // SAFETY: the caller's argument.
    unsafe { call(libc::SYS_unshare, [flags as usize, 0, 0, 0, 0, 0]) as c_int }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn setns(descriptor: c_int, flags: c_int) -> c_int {
    let arguments = [descriptor as usize, flags as usize, 0, 0, 0, 0];
    // SAFETY: the caller's arguments.
    unsafe { call(libc::SYS_setns, arguments) as c_int }
}

#[unsafe(no_mangle)]
pub extern "C" fn mlockall(flags: c_int) -> c_int {
    let arguments = [flags as usize, 0, 0, 0, 0, 0];
    // SAFETY: the call takes no pointer.
    unsafe { call(libc::SYS_mlockall, arguments) as c_int }
}

/// A program that reads our signal from a descriptor, as PostgreSQL does, keeps it blocked for good.
/// One that names every signal seldom gets this one, and is better off untraced.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn signalfd(
    descriptor: c_int,
    set: *const libc::sigset_t,
    flags: c_int,
) -> c_int {
    // SAFETY: the pointer is null or valid, as for libc's function.
    let named = unsafe { set.as_ref() }.map_or(0, |&(mut set)| *signals::first_word(&mut set));
    if named & BIT != 0 && named.count_ones() <= 16 && hand_over() {
        thread::known().map(signals::block_if_program_does);
    }
    // SAFETY: the caller's arguments.
    unsafe { (signals::real().signalfd)(descriptor, set, flags) }
}
