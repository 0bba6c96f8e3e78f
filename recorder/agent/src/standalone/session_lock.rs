//! Has the threads of a process open, close and save one at a time.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sys;

/// The process and the thread that have the lock, or 0.
static HOLDER: AtomicU64 = AtomicU64::new(0);

/// The lock is released when this is dropped.
pub struct SessionLock(());

impl SessionLock {
    /// `None` in a signal handler that has interrupted this thread while it had the lock.
    pub fn take() -> Option<Self> {
        const PAUSE: u64 = 1_000_000;
        let pid = u64::from(sys::pid());
        let caller = pid << 32 | u64::from(sys::tid());
        // After a fork, the holder may be a thread of the parent.
        let claim = |holder: u64| (holder >> 32 != pid).then_some(caller);
        while let Err(holder) = HOLDER.fetch_update(Acquire, Relaxed, claim) {
            if holder == caller {
                return None;
            }
            sys::sleep(PAUSE);
        }
        Some(Self(()))
    }
}

impl Drop for SessionLock {
    fn drop(&mut self) {
        HOLDER.store(0, Release);
    }
}

/// A value that only the thread that has the lock may use.
pub struct Guarded<T>(core::cell::UnsafeCell<T>);

// SAFETY: there is one `SessionLock` at a time, and `get` borrows it.
unsafe impl<T> Sync for Guarded<T> {}

impl<T> Guarded<T> {
    pub const fn new(value: T) -> Self {
        Self(core::cell::UnsafeCell::new(value))
    }

    pub fn get<'a>(&'a self, _: &'a mut SessionLock) -> &'a mut T {
        // SAFETY: the one `SessionLock` stays borrowed for as long as the reference lives.
        unsafe { &mut *self.0.get() }
    }
}
