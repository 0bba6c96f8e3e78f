//! What runs as the agent is loaded, and as the process exits.

use core::ffi::c_int;

use crate::sys::syscall;
use crate::{beat, connect, disconnect, standalone};

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;
#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = on_exit;

extern "C" fn on_load() {
    connect::join_from_environment();
    standalone::on_load();
}

extern "C" fn on_exit() {
    // LeakSanitizer traces the process as it exits, and a thread can have only one tracer.
    core::mem::forget(beat::Hold::of_process());
    disconnect::before_leaving();
    standalone::before_exit();
}

#[unsafe(no_mangle)]
pub extern "C" fn _exit(status: c_int) -> ! {
    on_exit();
    // SAFETY: the call does not return.
    unsafe {
        syscall(libc::SYS_exit_group, [status as usize]);
        core::hint::unreachable_unchecked()
    }
}
