//! Lets a program record itself any number of times in the same address space.
//!
//! A closed session's shared memory cannot simply be unmapped: another thread may have been preempted
//! while it used it. So empty private memory takes its place, and the session after the next one is
//! mapped there.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::sys::{self, syscall};

/// Where closed sessions had a mapping of `LENGTH` bytes, or 0.
pub struct ReusedMappings<const LENGTH: usize> {
    older: AtomicUsize,
    newer: AtomicUsize,
}

impl<const LENGTH: usize> ReusedMappings<LENGTH> {
    pub const fn new() -> Self {
        Self { older: AtomicUsize::new(0), newer: AtomicUsize::new(0) }
    }

    /// Moves a mapping to the older place, if there is one. Returns where it now is.
    ///
    /// # Safety
    /// The mapping is the agent's, and nothing refers to it yet.
    pub unsafe fn reuse(&self, mapping: usize) -> usize {
        let flags = (libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED) as usize;
        let place = self.older.swap(0, Relaxed);
        let arguments = [mapping, LENGTH, LENGTH, flags, place];
        // SAFETY: the place is ours, and as long as the mapping.
        let has_moved = place != 0 && unsafe { syscall(libc::SYS_mremap, arguments) } >= 0;
        if has_moved { place } else { mapping }
    }

    /// # Safety
    /// The mapping is the agent's, and whoever still uses it can do with zeros.
    pub unsafe fn vacate(&self, mapping: usize) {
        let protection = (libc::PROT_READ | libc::PROT_WRITE) as usize;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED;
        let arguments = [mapping, LENGTH, protection, flags as usize, usize::MAX];
        // SAFETY: as the caller promised.
        unsafe { syscall(libc::SYS_mmap, arguments) };
        let earlier = Some(self.newer.swap(mapping, Relaxed)).filter(|&place| place != 0);
        self.older.store(earlier.or_else(|| sys::allocate(LENGTH)).unwrap_or(0), Relaxed);
    }
}
