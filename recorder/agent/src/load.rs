//! What runs as the agent is loaded, and as the process exits.

use core::ffi::c_int;

use crate::environment::Strings;
use crate::sys::syscall;
use crate::{beat, connect, disconnect, standalone};

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn(c_int, Strings, Strings) = on_load;
#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = on_exit;

extern "C" fn on_load(_: c_int, _: Strings, _variables: Strings) {
    #[cfg(feature = "heap")]
    // SAFETY: glibc's loader gives each constructor the environment, and this build's runs first.
    unsafe {
        crate::heap::prepare(_variables);
    }
    connect::join_from_environment();
    #[cfg(feature = "heap")]
    crate::heap::begin();
    standalone::on_load();
}

extern "C" fn on_exit() {
    // LeakSanitizer traces the process as it exits, and a thread can have only one tracer.
    core::mem::forget(beat::TracerExclusion::of_process());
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
