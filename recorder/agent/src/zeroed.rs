//! Large zeroed statics that take no address space in a program without an interpreter, where it would count
//! against limits on memory and be scanned by leak checkers.

use core::ops::Deref;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::sys;

pub struct Zeroed<T>(AtomicPtr<T>);

impl<T: Sync> Zeroed<T> {
    /// # Safety
    /// Zeros are a valid `T`, and it is used only after `allocate` has returned true.
    pub const unsafe fn new() -> Self {
        Self(AtomicPtr::new(core::ptr::null_mut()))
    }

    /// Says whether it is allocated now. Async-signal-safe.
    pub fn allocate(&self) -> bool {
        if self.0.load(Relaxed).is_null() {
            let Some(address) = sys::allocate(size_of::<T>()) else { return false };
            if self
                .0
                .compare_exchange(core::ptr::null_mut(), address as _, Relaxed, Relaxed)
                .is_err()
            {
                // SAFETY: another thread was first, so nothing knows of this memory.
                unsafe { sys::release(address, size_of::<T>()) };
            }
        }
        true
    }
}

impl<T> Deref for Zeroed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: as the caller of `new` promised. The memory is never unmapped.
        unsafe { &*self.0.load(Relaxed) }
    }
}
