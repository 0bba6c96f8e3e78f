//! The POSIX timers that send our signal.

use core::ffi::{c_int, c_void};

use stackglass_ring::SIGNAL;

use crate::sys::syscall;

/// The value that the signals of our timers carry.
pub const TIMER_MARK: usize = 0x7367_6c61_7373;

/// Has the kernel signal thread `tid` by `clock`: after `first` nanoseconds, then every `period`.
pub fn start(clock: libc::clockid_t, tid: u32, first: u64, period: u64) -> Option<c_int> {
    const SECOND: u64 = 1_000_000_000;
    // SAFETY: zeros are a valid `sigevent`.
    let mut event: libc::sigevent = unsafe { core::mem::zeroed() };
    event.sigev_value.sival_ptr = TIMER_MARK as *mut c_void;
    event.sigev_signo = SIGNAL;
    event.sigev_notify = libc::SIGEV_THREAD_ID;
    event.sigev_notify_thread_id = tid as c_int;
    let times = [period / SECOND, period % SECOND, first / SECOND, first % SECOND];
    let mut id: c_int = 0;
    // SAFETY: `times` is laid out as an `itimerspec`, and all three outlive the calls.
    unsafe {
        let arguments = [clock as usize, &raw const event as usize, &raw mut id as usize];
        (syscall(libc::SYS_timer_create, arguments) == 0).then(|| {
            syscall(libc::SYS_timer_settime, [id as usize, 0, times.as_ptr() as usize]);
            id
        })
    }
}

pub fn delete(id: c_int) {
    // SAFETY: it takes no memory.
    unsafe { syscall(libc::SYS_timer_delete, [id as usize]) };
}
