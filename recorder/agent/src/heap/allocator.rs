//! The entrances to an allocator. Each passes its call on, so any allocator in a library serves it.
//!
//! `operator new` is here for the allocators that define their own. It may throw: nothing in these
//! frames needs undoing, and the agent's personality routine lets an exception pass.

use core::ffi::{c_int, c_void};
use core::ptr::null_mut;

use super::exports::wrappers;
use super::{allocate, reallocate, release};

type Block = *mut c_void;
/// A reference to `std::nothrow`.
type Tag = *const c_void;

/// Frees a block with `call`.
#[inline(always)]
fn dispose(block: Block, call: impl FnOnce()) {
    release(block);
    call();
}

// The first four are found first, since `dlsym` may call them.
wrappers! {
    "malloc" fn malloc(size: usize) -> Block, else null_mut(), |next| allocate(size, next);
    "free" fn free(block: Block) -> (), else (), |next| dispose(block, next);
    "calloc" fn calloc(count: usize, size: usize) -> Block,
        else null_mut(), |next| allocate(count.saturating_mul(size), next);
    "realloc" fn realloc(block: Block, size: usize) -> Block,
        else null_mut(), |next| reallocate(block, size, next);
    "reallocarray" fn reallocarray(block: Block, count: usize, size: usize) -> Block,
        else null_mut(), |next| reallocate(block, count.saturating_mul(size), next);
    "aligned_alloc" fn aligned_alloc(alignment: usize, size: usize) -> Block,
        else null_mut(), |next| allocate(size, next);
    "memalign" fn memalign(alignment: usize, size: usize) -> Block,
        else null_mut(), |next| allocate(size, next);
    "valloc" fn valloc(size: usize) -> Block, else null_mut(), |next| allocate(size, next);
    "pvalloc" fn pvalloc(size: usize) -> Block, else null_mut(), |next| allocate(size, next);
    "posix_memalign" fn posix_memalign(block: *mut Block, alignment: usize, size: usize) -> c_int,
        else libc::ENOMEM, |next| {
            let mut error = 0;
            allocate(size, || {
                error = next();
                if error == 0 { *block } else { null_mut() }
            });
            error
        };

    // Libraries call these for a block from `malloc` if they find them, as they now will.
    "free_sized" fn free_sized(block: Block, size: usize) -> (),
        else free(block), |next| dispose(block, next);
    "free_aligned_sized" fn free_aligned_sized(block: Block, alignment: usize, size: usize) -> (),
        else free(block), |next| dispose(block, next);
    "sdallocx" fn sdallocx(block: Block, size: usize, flags: c_int) -> (),
        else free(block), |next| dispose(block, next);
    "dallocx" fn dallocx(block: Block, flags: c_int) -> (),
        else free(block), |next| dispose(block, next);

    "_Znwm" fn new(size: usize) -> Block,
        else malloc(size), |next| allocate(size, next);
    "_ZnwmRKSt9nothrow_t" fn new_nothrow(size: usize, tag: Tag) -> Block,
        else malloc(size), |next| allocate(size, next);
    "_ZnwmSt11align_val_t" fn new_aligned(size: usize, alignment: usize) -> Block,
        else aligned_alloc(alignment, size), |next| allocate(size, next);
    "_ZnwmSt11align_val_tRKSt9nothrow_t"
    fn new_aligned_nothrow(size: usize, alignment: usize, tag: Tag) -> Block,
        else aligned_alloc(alignment, size), |next| allocate(size, next);
    "_Znam" fn new_array(size: usize) -> Block,
        else malloc(size), |next| allocate(size, next);
    "_ZnamRKSt9nothrow_t" fn new_array_nothrow(size: usize, tag: Tag) -> Block,
        else malloc(size), |next| allocate(size, next);
    "_ZnamSt11align_val_t" fn new_array_aligned(size: usize, alignment: usize) -> Block,
        else aligned_alloc(alignment, size), |next| allocate(size, next);
    "_ZnamSt11align_val_tRKSt9nothrow_t"
    fn new_array_aligned_nothrow(size: usize, alignment: usize, tag: Tag) -> Block,
        else aligned_alloc(alignment, size), |next| allocate(size, next);
    "_ZdlPv" fn delete(block: Block) -> (),
        else free(block), |next| dispose(block, next);
    "_ZdlPvm" fn delete_sized(block: Block, size: usize) -> (),
        else free(block), |next| dispose(block, next);
    "_ZdlPvRKSt9nothrow_t" fn delete_nothrow(block: Block, tag: Tag) -> (),
        else free(block), |next| dispose(block, next);
    "_ZdlPvSt11align_val_t" fn delete_aligned(block: Block, alignment: usize) -> (),
        else free(block), |next| dispose(block, next);
    "_ZdlPvmSt11align_val_t"
    fn delete_sized_aligned(block: Block, size: usize, alignment: usize) -> (),
        else free(block), |next| dispose(block, next);
    "_ZdlPvSt11align_val_tRKSt9nothrow_t"
    fn delete_aligned_nothrow(block: Block, alignment: usize, tag: Tag) -> (),
        else free(block), |next| dispose(block, next);
    "_ZdaPv" fn delete_array(block: Block) -> (),
        else free(block), |next| dispose(block, next);
    "_ZdaPvm" fn delete_array_sized(block: Block, size: usize) -> (),
        else free(block), |next| dispose(block, next);
    "_ZdaPvRKSt9nothrow_t" fn delete_array_nothrow(block: Block, tag: Tag) -> (),
        else free(block), |next| dispose(block, next);
    "_ZdaPvSt11align_val_t" fn delete_array_aligned(block: Block, alignment: usize) -> (),
        else free(block), |next| dispose(block, next);
    "_ZdaPvmSt11align_val_t"
    fn delete_array_sized_aligned(block: Block, size: usize, alignment: usize) -> (),
        else free(block), |next| dispose(block, next);
    "_ZdaPvSt11align_val_tRKSt9nothrow_t"
    fn delete_array_aligned_nothrow(block: Block, alignment: usize, tag: Tag) -> (),
        else free(block), |next| dispose(block, next);
}
