//! The functions and variables of gperftools' CPU profiler, for programs and habits built on them.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::fmt::Write;
use core::sync::atomic::Ordering::Relaxed;

use stackglass_ring::control;

use super::{
    complain, is_second_copy, open, own_recorder, request, stackglass_close, stackglass_start,
    stackglass_stop, variable,
};
use crate::sys::{self, Text};
use crate::{environment, next, session};

/// Holds the locator of the recorder that `CPUPROFILE` has started.
const ANCESTOR: &CStr = c"STACKGLASS_CPUPROFILE_SESSION";

/// Acts on `CPUPROFILE`. After an `exec` the recorder is there already, but not the handler.
pub fn on_load() {
    // SAFETY: `getauxval` has no preconditions.
    let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    let Some(path) = variable(b"CPUPROFILE").filter(|_| !is_privileged && !is_second_copy()) else {
        return;
    };
    let signal = match variable(b"CPUPROFILESIGNAL").map(environment::number) {
        None => None,
        Some(Some(signal @ 1..=64)) if can_handle(signal as c_int) => Some(signal as c_int),
        Some(_) => {
            return complain(
                b"not profiling: set CPUPROFILESIGNAL to a free signal's number, such as 12.",
            );
        }
    };
    if !session::is_connected() {
        begin(path, signal.is_some());
    }
    if let Some(signal) = signal.filter(|_| own_recorder().is_some()) {
        // SAFETY: the handler is async-signal-safe; `signal` keeps it and restarts system calls.
        unsafe { libc::signal(signal, toggle as *const () as libc::sighandler_t) };
    }
}

/// A descendant inherits `CPUPROFILE`, and must not write over its ancestor's file. It joins that
/// recording or, once that has ended, adds its process id to the name, as with gperftools.
fn begin(path: &[u8], is_numbered: bool) {
    let (mut locator, mut ending) = (Text::<64>::new(), Text::<16>::new());
    if let Some(inherited) = variable(ANCESTOR.to_bytes()) {
        if locator.push(inherited).is_some() && session::connect(locator.as_c_str()) {
            return;
        }
        let _ = write!(ending, "_{}", sys::pid());
    }
    if open_for(path, ending.as_c_str().to_bytes(), is_numbered) == 0
        && let Some(session) = session::current()
    {
        // Shells replace `setenv` by one that does not work before their `main`.
        let set =
            next!(c"setenv" as unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> c_int);
        // SAFETY: both are C strings, which it copies.
        unsafe { set(ANCESTOR.as_ptr(), session.locator.as_c_str().as_ptr(), 1) };
        if !is_numbered {
            stackglass_start();
        }
    }
}

/// Returns whether it has started. Under `stackglass record`, the profile goes to that one's file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ProfilerStart(path: *const c_char) -> c_int {
    if path.is_null() || own_recorder().is_some() && session::is_recording() {
        return 0;
    }
    // SAFETY: the caller passes a C string.
    open_for(unsafe { CStr::from_ptr(path) }.to_bytes(), &[], false);
    (stackglass_start() == 0).into()
}

/// The options' thread filter is not called: it would have to run in the signal handler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ProfilerStartWithOptions(path: *const c_char, _: *const c_void) -> c_int {
    // SAFETY: the same contract.
    unsafe { ProfilerStart(path) }
}

#[unsafe(no_mangle)]
pub extern "C" fn ProfilerStop() {
    stackglass_close();
    stackglass_stop();
}

#[unsafe(no_mangle)]
pub extern "C" fn ProfilerFlush() {
    if let Some(header) = own_recorder() {
        request::make(header, control::FLUSH, &[]);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn ProfilingIsEnabledForAllThreads() -> c_int {
    session::is_recording().into()
}

/// Every thread is sampled without it.
#[unsafe(no_mangle)]
pub extern "C" fn ProfilerRegisterThread() {}

fn can_handle(signal: c_int) -> bool {
    ![libc::SIGKILL, libc::SIGSTOP, stackglass_ring::SIGNAL].contains(&signal)
}

fn open_for(path: &[u8], ending: &[u8], is_numbered: bool) -> c_int {
    let (mut output, mut frequency) = (Text::<4200>::new(), Text::<64>::new());
    // A file may be called `-`, which is also the flag's word for stdout.
    let folder: &[u8] = if path == b"-" { b"./" } else { b"" };
    if [b"--output=", folder, path, ending].iter().any(|part| output.push(part).is_none()) {
        return libc::ENAMETOOLONG;
    }
    let rate = variable(b"CPUPROFILE_FREQUENCY")
        .and_then(|rate| frequency.push(b"-F").and(frequency.push(rate)));
    let mode = (variable(b"CPUPROFILE_OBJECTS").map(|_| c"--mode=object"))
        .or(variable(b"CPUPROFILE_REALTIME").map(|_| c"--mode=wall"));
    let optional =
        [mode, rate.map(|()| frequency.as_c_str()), is_numbered.then_some(c"--numbered")];
    let (mut flags, mut count) = ([output.as_c_str().as_ptr(); 4], 1);
    for (slot, flag) in flags.iter_mut().skip(1).zip(optional.into_iter().flatten()) {
        (*slot, count) = (flag.as_ptr(), count + 1);
    }
    open(flags.split_at(count).0)
}

/// Starts, or stops and has the next numbered file written. It does not wait for that.
extern "C" fn toggle(_: c_int) {
    if let Some(header) = session::header()
        && header.paused.fetch_xor(1, Relaxed) == 0
    {
        let _ = request::send(header, control::NEXT, &[]);
    }
}
