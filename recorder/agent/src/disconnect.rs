//! Ends the recording of this process, or of its present image.

use core::ffi::c_int;

use crate::session::{self, Session};
use crate::thread::{self, Thread};
use crate::{calls, maps, running_threads, signals};

pub fn disconnect() {
    before_leaving();
    session::close();
    running_threads::stop();
}

/// Gives back the timers and the memory of a session that has been disconnected. Another thread's
/// ring goes when that thread next joins a session, or ends.
pub fn release(session: &Session) {
    session::release(session);
    let _blocked = signals::Blocked::new();
    thread::known().into_iter().for_each(Thread::unlink);
}

/// Tells the recorder what it could not find out once this image is gone.
pub extern "C" fn before_leaving() {
    if let Some(session) = session::own() {
        maps::close_epoch(session);
        #[cfg(feature = "heap")]
        crate::heap::before_leaving();
        if let Some(thread) = thread::current() {
            thread.mark_end();
            calls::before_leaving(thread);
        }
    }
}

/// Calls `exec`, which returns only if it fails.
pub fn leave_by(exec: impl FnOnce() -> c_int) -> c_int {
    before_leaving();
    let result = exec();
    #[cfg(feature = "heap")]
    if session::own().is_some() {
        crate::heap::after_failed_exec();
    }
    result
}
