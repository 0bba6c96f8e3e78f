//! Survives a fault inside `rb_profile_frames`.
//!
//! A signal can come while Ruby is halfway through pushing a frame, under YJIT before 3.3, or as a
//! thread ends. Ruby then follows a stale pointer. That costs one stack, never the program.

use core::ffi::{c_int, c_void};
use core::mem::{transmute, zeroed};
use core::ptr::{null, null_mut};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::arch;
use crate::thread::{self, Thread};

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

const SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];
/// Ruby's handlers, which raise SystemStackError and report crashes.
static RUBYS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

/// Goes in front of Ruby's handlers. Call it once, after Ruby has installed them.
pub fn install() {
    for (signal, rubys) in SIGNALS.into_iter().zip(&RUBYS) {
        let mut action = action_of(signal);
        if action.sa_flags & libc::SA_SIGINFO != 0 && action.sa_sigaction > libc::SIG_IGN {
            rubys.store(action.sa_sigaction, Relaxed);
            action.sa_sigaction = on_fault as Handler as usize;
            // SAFETY: the handler has the form that the flags state.
            unsafe { libc::sigaction(signal, &action, null_mut()) };
        }
    }
}

/// False while Ruby compacts its heap: it then protects pages, and takes faults for itself.
pub fn are_ours() -> bool {
    action_of(libc::SIGSEGV).sa_sigaction == on_fault as Handler as usize
}

/// Runs `work`, which must hold nothing that needs releasing. `None` if it faulted.
pub fn attempt<T: Copy, F: FnMut() -> T>(thread: &Thread, work: F) -> Option<T> {
    unsafe extern "C" fn run<T, F: FnMut() -> T>(call: usize) {
        // SAFETY: `attempt` passes its `call`, which outlives this.
        let (work, result) = unsafe { &mut *(call as *mut (F, Option<T>)) };
        *result = Some(work());
    }
    let mut call = (work, None);
    // SAFETY: the word is this thread's, and `work` may be left at any point.
    let returned =
        unsafe { arch::attempt(&raw mut call as usize, run::<T, F>, thread.fault_exit.as_ptr()) };
    call.1.filter(|_| returned)
}

unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let exit = thread::known().map_or(0, |thread| thread.fault_exit.get());
    // SAFETY: the kernel's arguments are valid, and `install` stored a handler of this type.
    unsafe {
        // A signal that a process sent has a code of 0 or less.
        if exit != 0 && (*info).si_code > 0 {
            return arch::leave(&mut *context.cast(), exit);
        }
        let rubys = RUBYS[usize::from(signal == libc::SIGBUS)].load(Relaxed);
        transmute::<usize, Handler>(rubys)(signal, info, context);
    }
}

fn action_of(signal: c_int) -> libc::sigaction {
    // SAFETY: zeros are a valid action, and this only reads the signal's.
    unsafe {
        let mut action = zeroed();
        libc::sigaction(signal, null(), &mut action);
        action
    }
}
