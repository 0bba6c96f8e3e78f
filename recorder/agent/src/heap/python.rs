//! Sees Python's small objects, which come from pools of its own and not from `malloc`.
//!
//! It wraps the interpreter's allocators through `PyMem_SetAllocator`, as `tracemalloc` does.

use core::ffi::{CStr, c_int, c_void};
use core::mem::{MaybeUninit, transmute};

use super::{allocate, reallocate, release};

type Block = *mut c_void;
type Context = *mut c_void;
type Accessor = unsafe extern "C" fn(c_int, *mut Allocator);

/// `PYMEM_DOMAIN_MEM` and `PYMEM_DOMAIN_OBJ`. The raw domain is `malloc`.
const DOMAINS: [c_int; 2] = [1, 2];

/// `PyMemAllocatorEx`, which has been the same since Python 3.5.
#[repr(C)]
struct Allocator {
    context: Context,
    malloc: unsafe extern "C" fn(Context, usize) -> Block,
    calloc: unsafe extern "C" fn(Context, usize, usize) -> Block,
    realloc: unsafe extern "C" fn(Context, Block, usize) -> Block,
    free: unsafe extern "C" fn(Context, Block),
}

/// # Safety
/// No other thread runs, and Python has not begun.
pub unsafe fn watch_allocators() {
    static mut ORIGINALS: [MaybeUninit<Allocator>; 2] = [const { MaybeUninit::uninit() }; 2];
    // SAFETY: both functions have that type, and may be called before Python is initialised. Each
    // original is written once, before anything reads it.
    unsafe {
        let find = |name: &CStr| {
            transmute::<*mut c_void, Option<Accessor>>(libc::dlsym(
                libc::RTLD_DEFAULT,
                name.as_ptr(),
            ))
        };
        let accessors = find(c"PyMem_GetAllocator").zip(find(c"PyMem_SetAllocator"));
        libc::dlerror();
        let Some((get, set)) = accessors else { return };
        for (index, domain) in DOMAINS.into_iter().enumerate() {
            let original = (&raw mut ORIGINALS).cast::<Allocator>().add(index);
            get(domain, original);
            set(domain, &mut Allocator { context: original.cast(), malloc, calloc, realloc, free });
        }
    }
}

unsafe extern "C" fn malloc(original: Context, size: usize) -> Block {
    // SAFETY: the context is the original allocator, which gets the caller's arguments.
    unsafe {
        let original = &*original.cast::<Allocator>();
        allocate(size, || (original.malloc)(original.context, size))
    }
}

unsafe extern "C" fn calloc(original: Context, count: usize, size: usize) -> Block {
    // SAFETY: as in `malloc`.
    unsafe {
        let original = &*original.cast::<Allocator>();
        allocate(count.saturating_mul(size), || (original.calloc)(original.context, count, size))
    }
}

unsafe extern "C" fn realloc(original: Context, block: Block, size: usize) -> Block {
    // SAFETY: as in `malloc`.
    unsafe {
        let original = &*original.cast::<Allocator>();
        reallocate(block, size, || (original.realloc)(original.context, block, size))
    }
}

unsafe extern "C" fn free(original: Context, block: Block) {
    release(block);
    // SAFETY: as in `malloc`.
    unsafe {
        let original = &*original.cast::<Allocator>();
        (original.free)(original.context, block);
    }
}
