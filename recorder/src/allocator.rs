//! Asks for huge pages under large tables. Faulting those in 4 kB at a time is up to a third of an
//! import, and many systems give huge pages only on request.

use std::alloc::{GlobalAlloc, Layout, System};

const LARGE: usize = 4 << 20;

struct HugeWhenLarge;

#[global_allocator]
static ALLOCATOR: HugeWhenLarge = HugeWhenLarge;

/// Returns freed memory to the system. glibc otherwise keeps the most that each of its arenas ever held.
pub fn release_free_memory() {
    // `malloc_trim` leaves the top of each thread's arena, which only `free` trims. glibc raises its
    // thresholds for that to the largest block so far, unless they have been set.
    const THRESHOLD: i32 = 128 << 10;
    // SAFETY: these touch only the allocator's settings, and memory that is free.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, THRESHOLD);
        libc::mallopt(libc::M_TRIM_THRESHOLD, THRESHOLD);
        libc::mallopt(libc::M_TOP_PAD, 0);
        libc::malloc_trim(0);
    }
}

fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE && !block.is_null() {
        // The whole mapping, since one that is split in two could not be grown in place.
        let before = block as usize % stackglass_ring::PAGE;
        // SAFETY: the advice changes no contents, and may fail.
        unsafe {
            libc::madvise(block.wrapping_sub(before).cast(), before + size, libc::MADV_HUGEPAGE)
        };
    }
    block
}

// SAFETY: every call goes to the system's allocator as it came.
unsafe impl GlobalAlloc for HugeWhenLarge {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        advised(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}
