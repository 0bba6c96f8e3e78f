//! Lets the program steer its own recording, and start a recorder where there is none.
//!
//! Each function returns 0 or an error number, and leaves `errno` as it was. `stackglass.h`
//! documents them.

mod gperftools;
mod launch;
mod request;

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use stackglass_ring::{Header, control};

use crate::environment::{self, Strings};
use crate::session;
use crate::sys::{self, syscall};
pub use gperftools::on_load;

#[unsafe(no_mangle)]
pub extern "C" fn stackglass_start() -> c_int {
    set_paused(false)
}

#[unsafe(no_mangle)]
pub extern "C" fn stackglass_stop() -> c_int {
    set_paused(true)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackglass_open(flags: Strings) -> c_int {
    // SAFETY: the caller passes null, or C strings up to a null.
    open(unsafe { environment::as_slice(flags) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackglass_save(path: *const c_char) -> c_int {
    let Some(header) = session::header() else { return libc::ENOTCONN };
    if path.is_null() {
        return libc::EINVAL;
    }
    // SAFETY: the caller passes a C string.
    request::make(header, control::SAVE, unsafe { CStr::from_ptr(path) }.to_bytes())
}

#[unsafe(no_mangle)]
pub extern "C" fn stackglass_close() -> c_int {
    let Some(header) = own_recorder() else { return 0 };
    let was_paused = header.paused.swap(1, Relaxed) != 0;
    session::disconnect();
    request::make(header, if was_paused { control::CLOSE_PAUSED } else { control::CLOSE }, &[])
}

/// So that the file is there when whoever started the program sees it end.
pub fn before_exit() {
    stackglass_close();
}

/// The user's `libstackglass.so` and the recorder's own agent can both be preloaded. The one whose
/// functions the program calls does the work.
pub fn is_second_copy() -> bool {
    // SAFETY: the name is a C string.
    let first = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"stackglass_start".as_ptr()) };
    !first.is_null() && library_of(first).dli_fbase != own_library().dli_fbase
}

fn own_library() -> libc::Dl_info {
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

fn set_paused(paused: bool) -> c_int {
    session::header().map_or(libc::ENOTCONN, |header| {
        header.paused.store(paused.into(), Relaxed);
        0
    })
}

/// The recorder, if this very process started it.
fn own_recorder() -> Option<&'static Header> {
    session::header().filter(|header| header.owner_pid.load(Relaxed) == sys::pid())
}

fn open(flags: &[*const c_char]) -> c_int {
    static IS_OPENING: AtomicBool = AtomicBool::new(false);
    if IS_OPENING.swap(true, Acquire) {
        return libc::EALREADY;
    }
    let outcome =
        if session::is_connected() { Err(libc::EALREADY) } else { launch_and_join(flags) };
    IS_OPENING.store(false, Release);
    outcome.err().unwrap_or(0)
}

fn launch_and_join(flags: &[*const c_char]) -> Result<(), c_int> {
    // An earlier recorder may have ended by itself.
    session::disconnect();
    if !session::connect(launch::recorder(flags)?.as_c_str()) {
        complain(b"cannot join the recorder. Run `stackglass sdk DIR` again if it was upgraded.");
        return Err(libc::EPROTO);
    }
    Ok(())
}

fn complain(text: &[u8]) {
    for part in [b"stackglass: ", text, b"\n"] {
        // SAFETY: `part` is readable for its length.
        unsafe { syscall(libc::SYS_write, [2, part.as_ptr() as usize, part.len()]) };
    }
}

/// A system call's result, with an interrupted call made again.
fn retrying(call: impl Fn() -> isize) -> Result<usize, c_int> {
    loop {
        match call() {
            result if result == -libc::EINTR as isize => {}
            result => return usize::try_from(result).map_err(|_| -result as c_int),
        }
    }
}

/// Closed when it is dropped.
struct Descriptor(usize);

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        unsafe { syscall(libc::SYS_close, [self.0]) };
    }
}

fn variable(name: &[u8]) -> Option<&'static [u8]> {
    // SAFETY: libc's own array, whose strings it never frees.
    let found = unsafe { environment::find(environment::own(), name) };
    found.map(|(_, value)| value).filter(|value| !value.is_empty())
}
