//! What gperftools' interface has in the signal handler: the program's filter, and a count of samples.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use crate::session::Session;

pub type Filter = unsafe extern "C" fn(*mut c_void) -> c_int;

pub static SAMPLES: AtomicU32 = AtomicU32::new(0);
/// The filter, its argument, and the id of the session that they are for.
pub static FILTER: (AtomicPtr<c_void>, AtomicPtr<c_void>, AtomicU64) = (
    AtomicPtr::new(core::ptr::null_mut()),
    AtomicPtr::new(core::ptr::null_mut()),
    AtomicU64::new(0),
);

pub fn count_sample() {
    SAMPLES.fetch_add(1, Relaxed);
}

/// In the signal handler: whether the program's filter refuses a sample of this thread just now.
pub fn filters_out(session: &Session) -> bool {
    if FILTER.2.load(Acquire) != session.id {
        return false;
    }
    // SAFETY: the program gave this function and its argument for signal handlers to call.
    unsafe {
        let filter = core::mem::transmute::<*mut c_void, Filter>(FILTER.0.load(Relaxed));
        let errno = *libc::__errno_location();
        let is_refused = filter(FILTER.1.load(Relaxed)) == 0;
        *libc::__errno_location() = errno;
        is_refused
    }
}
