//! The library that is injected into a profiled program.
//!
//! On a signal it copies the registers and the stack into shared memory; the recorder does the rest.
//! It allocates nothing, takes no lock that it would wait for, and keeps no descriptor open.

// Only the `agent` profile gives the real library. Elsewhere it is merely checked.
#![cfg_attr(panic = "abort", no_std)]
#![allow(clippy::missing_safety_doc, reason = "exported functions have the contract of libc's")]

// A module imports only from its own group and those before it. scripts/cycles.py checks for cycles.

// The kernel, the loader and memory.
mod arch;
mod imports;
mod own_library;
mod own_memory;
mod reused_mappings;
mod sys;
mod timers;
mod zeroed;

// The state of the process and of each thread.
mod pace;
mod program_signals;
mod request_state;
mod session;
mod stack;
mod thread;

// What acts on that state.
mod adopt;
mod beat;
mod calls;
mod command;
mod environment;
#[cfg(feature = "heap")]
mod heap_sampler;
mod invited;
mod locks;
mod maps;
mod namespaces;
mod real_exec;
mod running_threads;
mod signals;

// What is recorded.
mod handler;
#[cfg(feature = "heap")]
mod heap;
mod python;
mod requests;
mod ruby;
mod sample;
mod sample_filter;
mod spans;

// The start and the end of a recording, and the program's calls that bring them about.
mod call_hooks;
mod connect;
mod disconnect;
mod exec;
mod handover;
mod load;
mod memory_lock;
mod new_threads;
mod standalone;
mod system_calls;

// SAFETY: the block declares nothing, and only links libc.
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
