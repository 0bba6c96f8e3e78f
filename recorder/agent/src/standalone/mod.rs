//! Lets the program steer its own recording, and start a recorder where there is none.
//!
//! Each function returns 0 or an error number, and leaves `errno` as it was. `stackglass.h`
//! documents them.

mod gperftools;
mod holds;
mod launch;
mod request;
mod session_lock;
mod variables;

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::Ordering::{Relaxed, Release};

use stackglass_ring::{Header, control, state};

use crate::environment::{self, Strings};
use crate::own_library::{is_second_copy, own_library};
use crate::sys::{self, Text, syscall};
use crate::{connect, disconnect, session};
use session_lock::{Guarded, SessionLock};

/// The process that has left an ancestor's recording for one of its own, and the way back.
static LEFT: Guarded<(u32, Text<64>)> = Guarded::new((0, Text::new()));

pub fn on_load() {
    if is_second_copy() {
        return;
    }
    match session::header() {
        Some(header) if header.owner_pid.load(Relaxed) == 0 => {}
        Some(header) => launch::remember_recorder(header.recorder_pid.load(Relaxed)),
        None => gperftools::prepare_stack_traces(),
    }
    variables::on_load();
}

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
    let Some(mut lock) = SessionLock::take() else { return libc::EALREADY };
    // SAFETY: the caller passes null, or C strings up to a null.
    open(&mut lock, unsafe { environment::as_slice(flags) })
}

/// For the gem: the same, but a recorder that an ancestor opened for itself does not count.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackglass_open_own(flags: Strings) -> c_int {
    let Some(mut lock) = SessionLock::take() else { return libc::EALREADY };
    // SAFETY: the caller passes null, or C strings up to a null.
    open_own(&mut lock, unsafe { environment::as_slice(flags) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackglass_save(path: *const c_char) -> c_int {
    let Some(header) = session::header() else { return libc::ENOTCONN };
    if path.is_null() {
        return libc::EINVAL;
    }
    // SAFETY: the caller passes a C string.
    request::make(header, control::SAVE, &[unsafe { CStr::from_ptr(path) }.to_bytes()])
}

/// For the gem: writes what was gathered from a time by `CLOCK_MONOTONIC` on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stackglass_save_since(
    path: *const c_char,
    since: u64,
    forgets: c_int,
) -> c_int {
    // SAFETY: the gem passes a C string.
    save_since(unsafe { CStr::from_ptr(path) }, since, forgets != 0)
}

fn save_since(path: &CStr, since: u64, forgets: bool) -> c_int {
    let Some(header) = session::header() else { return libc::ENOTCONN };
    let Some(since) = Text::<32>::formatted(format_args!("{since} ")) else { return libc::EINVAL };
    let verb = if forgets { control::SAVE_SINCE } else { control::COPY_SINCE };
    request::make(header, verb, &[since.as_c_str().to_bytes(), path.to_bytes()])
}

#[unsafe(no_mangle)]
pub extern "C" fn stackglass_close() -> c_int {
    let Some(mut lock) = SessionLock::take() else { return libc::EDEADLK };
    let outcome = close(&mut lock);
    let (pid, ring_path) = LEFT.get(&mut lock);
    if core::mem::take(pid) == sys::pid() && session::current().is_none() {
        connect::connect(ring_path.as_c_str());
    }
    outcome
}

/// So that the file is there when whoever started the program sees it end.
pub fn before_exit() {
    // A child of `vfork` must not take the lock, which it would do in its parent's memory.
    if session::own().is_some()
        && let Some(mut lock) = SessionLock::take()
    {
        gperftools::stop_borrowing(&mut lock);
        if own_recorder().map(end_recorder).is_none() {
            while holds::release() {}
        }
    }
}

fn set_paused(paused: bool) -> c_int {
    session::header().map_or(libc::ENOTCONN, |header| {
        holds::switch(header, paused);
        0
    })
}

/// The recorder, if this very process started it.
fn own_recorder() -> Option<&'static Header> {
    session::header().filter(|header| header.owner_pid.load(Relaxed) == sys::pid())
}

/// Whether this process is in a recording that an ancestor started for itself.
fn is_descendant() -> bool {
    session::header().is_some_and(|it| ![0, sys::pid()].contains(&it.owner_pid.load(Relaxed)))
}

fn open(lock: &mut SessionLock, flags: &[*const c_char]) -> c_int {
    session::current().inspect(|session| session.check_recorder());
    if session::is_connected() {
        return libc::EALREADY;
    }
    // An earlier recorder may have ended by itself.
    close(lock);
    match launch::recorder(lock, flags) {
        Ok(ring_path) if connect::connect(ring_path.as_c_str()) => 0,
        Ok(_) => {
            complain(
                b"cannot join the recorder. Run `stackglass sdk DIR` again if it was upgraded.",
            );
            libc::EPROTO
        }
        Err(error) => error,
    }
}

fn open_own(lock: &mut SessionLock, flags: &[*const c_char]) -> c_int {
    leave(lock);
    open(lock, flags)
}

/// Takes this process out of an ancestor's recording, which goes on without it.
fn leave(lock: &mut SessionLock) {
    let Some(session) = session::own().filter(|_| is_descendant()) else { return };
    let (pid, ring_path) = LEFT.get(lock);
    *pid = session.pid;
    ring_path.clear();
    ring_path.push(session.ring_path.as_c_str().to_bytes());
    disconnect::disconnect();
    // The recorder frees the threads' slots, which name the timers, once it sees this one end.
    session.delete_timers();
    session.ring.slot.state.store(state::ENDED, Release);
    disconnect::release(session);
}

/// Ends this process's own recorder, and lets go of one that has ended.
fn close(_: &mut SessionLock) -> c_int {
    let Some(session) = session::own() else { return 0 };
    let was_asked = own_recorder().is_some();
    if !was_asked && session::is_connected() {
        return 0;
    }
    let outcome = own_recorder().map_or(0, end_recorder);
    let header = &session.table.header;
    if header.owner_pid.load(Relaxed) == session.pid {
        launch::reap(header.recorder_pid.load(Relaxed), was_asked && outcome == 0);
    }
    disconnect::disconnect();
    disconnect::release(session);
    outcome
}

fn end_recorder(header: &Header) -> c_int {
    let was_paused = header.paused.swap(1, Relaxed) != 0;
    disconnect::disconnect();
    request::make(header, if was_paused { control::CLOSE_PAUSED } else { control::CLOSE }, &[])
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
