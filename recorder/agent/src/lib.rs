//! The library that is injected into a profiled program.
//!
//! On a signal it copies the registers and the stack into shared memory; the recorder does the rest.
//! It allocates nothing, takes no lock that it would wait for, and keeps no descriptor open.

// Only the `agent` profile gives the real library. Elsewhere it is merely checked.
#![cfg_attr(panic = "abort", no_std)]
#![allow(clippy::missing_safety_doc, reason = "exported functions have the contract of libc's")]

mod adopt;
mod beat;
mod calls;
mod environment;
mod exec;
mod invited;
mod maps;
mod memory_lock;
mod namespaces;
mod own_memory;
mod places;
mod python;
mod requests;
mod retirement;
mod ruby;
mod sample;
mod session;
mod signals;
mod spans;
mod stack;
mod standalone;
mod sys;
mod system_calls;
mod thread;
mod x86_64;
mod zeroed;

use x86_64 as arch;

#[cfg(panic = "abort")]
#[link(name = "c")]
unsafe extern "C" {}

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: `abort` has no preconditions.
    unsafe { libc::abort() }
}

/// AddressSanitizer ends a program in which its runtime is not the first library, unless told this.
#[unsafe(no_mangle)]
pub extern "C" fn __asan_default_options() -> *const core::ffi::c_char {
    c"verify_asan_link_order=0".as_ptr()
}
