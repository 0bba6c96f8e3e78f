//! The file that the agent was loaded from.

use core::ffi::c_void;

/// The user's `libstackglass.so` and the recorder's own agent can both be preloaded. The one whose
/// functions the program calls does the work.
pub fn is_second_copy() -> bool {
    // SAFETY: the name is a C string.
    let first = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"stackglass_start".as_ptr()) };
    !first.is_null() && library_of(first).dli_fbase != own_library().dli_fbase
}

pub fn own_library() -> libc::Dl_info {
    library_of(own_library as *const c_void)
}

/// It takes the loader's lock.
fn library_of(address: *const c_void) -> libc::Dl_info {
    // SAFETY: a `Dl_info` is pointers, for which zero is valid, and `dladdr` only fills it.
    unsafe {
        let mut library = core::mem::zeroed();
        libc::dladdr(address, &mut library);
        library
    }
}
