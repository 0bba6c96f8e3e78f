//! Large zeroed statics that take no address space in a program without Ruby, where it would count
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

    pub fn allocate(&self) -> bool {
        sys::allocate(size_of::<T>()).map(|address| self.0.store(address as _, Relaxed)).is_some()
    }
}

impl<T> Deref for Zeroed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: as the caller of `new` promised. The memory is never unmapped.
        unsafe { &*self.0.load(Relaxed) }
    }
}
