//! The system calls that the agent has to know of, which programs make through `syscall` and `prctl`.
//!
//! A seccomp filter may kill the process for any call that the handler makes, or for returning from
//! it. So the agent retires, and the recorder traces the process instead.

use core::ffi::{c_int, c_long};
use core::mem::transmute;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::retirement::retire;
use crate::signals::Undisturbed;
use crate::sys::{self, Next};

static HAS_NAMED_A_TRACER: AtomicBool = AtomicBool::new(false);
static SYSCALL: Next = Next::new(c"syscall");

/// A process can name only one, and the program's choice comes before ours.
pub fn has_named_a_tracer() -> bool {
    HAS_NAMED_A_TRACER.load(Relaxed)
}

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
        HAS_NAMED_A_TRACER.store(second != 0, Relaxed);
    }
    if installs {
        retire();
    }
    if number == libc::SYS_mlockall {
        crate::memory_lock::make_room();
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
