//! The functions of gperftools' `profiler.h`, for programs that were written for them.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, Release};

use stackglass_ring::control;

use super::session_lock::{Guarded, SessionLock};
use super::variables::{Path, open_for};
use super::{close, holds, is_descendant, leave, own_recorder, request, save_since};
use crate::sample_filter::{FILTER, Filter, SAMPLES};
use crate::session;
use crate::sys::{self, Text};

#[repr(C)]
pub struct ProfilerOptions {
    filter_in_thread: Option<Filter>,
    filter_in_thread_arg: *mut c_void,
}

#[repr(C)]
pub struct ProfilerState {
    enabled: c_int,
    start_time: libc::time_t,
    profile_name: [u8; 1024],
    samples_gathered: c_int,
}

/// The latest profile that was started.
struct Started {
    path: Path,
    /// By the calendar, in seconds.
    time: u64,
    /// If `ProfilerStart` found a recorder there: the id of that session, and when that was.
    borrowed: Option<(u64, u64)>,
}

static STARTED: Guarded<Started> =
    Guarded::new(Started { path: Text::new(), time: 0, borrowed: None });
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

pub fn note_start(lock: &mut SessionLock, path: &[u8]) {
    let started = STARTED.get(lock);
    started.path.clear();
    started.path.push(path);
    (started.time, started.borrowed) = (sys::clock(libc::CLOCK_REALTIME) / 1_000_000_000, None);
    SAMPLES.store(0, Relaxed);
    HAS_STARTED.store(true, Relaxed);
}

/// A program that is sampled only because its parent called `ProfilerStart` may start a profile of
/// its own, and must not be told that it has one.
fn is_enabled() -> bool {
    session::is_recording() && (HAS_STARTED.load(Relaxed) || !is_descendant())
}

/// When `ProfilerStart` began to use this session's recorder, if it did not start it.
fn borrowed_since(lock: &mut SessionLock) -> Option<u64> {
    let (id, since) = STARTED.get(lock).borrowed?;
    (session::own()?.id == id).then_some(since)
}

/// Returns whether it has started. Under `stackglass record`, the profile goes to that one's file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ProfilerStart(path: *const c_char) -> c_int {
    // SAFETY: the same contract.
    unsafe { ProfilerStartWithOptions(path, core::ptr::null()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ProfilerStartWithOptions(
    path: *const c_char,
    options: *const ProfilerOptions,
) -> c_int {
    let Some(mut lock) = SessionLock::take().filter(|_| !path.is_null()) else { return 0 };
    let is_running = own_recorder().is_some() && session::is_recording();
    if is_running || session::is_connected() && borrowed_since(&mut lock).is_some() {
        return 0;
    }
    // SAFETY: the caller passes a C string, and options or null.
    let (path, options) = unsafe { (CStr::from_ptr(path).to_bytes(), options.as_ref()) };
    let opened = open_for(&mut lock, path, false);
    let Some(session) = session::own().filter(|_| [0, libc::EALREADY].contains(&opened)) else {
        return 0;
    };
    note_start(&mut lock, path);
    if opened != 0 {
        STARTED.get(&mut lock).borrowed = Some((session.id, sys::now()));
    }
    if let Some(ProfilerOptions { filter_in_thread: Some(filter), filter_in_thread_arg }) = options
        && own_recorder().is_some()
    {
        FILTER.0.store(*filter as *mut c_void, Relaxed);
        FILTER.1.store(*filter_in_thread_arg, Relaxed);
        FILTER.2.store(session.id, Release);
    }
    (holds::stackglass_hold() == 0).into()
}

/// It ends this process's profile, and never another's.
#[unsafe(no_mangle)]
pub extern "C" fn ProfilerStop() {
    let Some(mut lock) = SessionLock::take() else { return };
    stop_borrowing(&mut lock);
    if core::mem::take(&mut STARTED.get(&mut lock).borrowed).is_none() || is_descendant() {
        leave(&mut lock);
        close(&mut lock);
    }
    FILTER.2.store(0, Relaxed);
}

pub fn stop_borrowing(lock: &mut SessionLock) {
    if borrowed_since(lock).is_some() {
        holds::release();
        flush(lock);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn ProfilerFlush() {
    if let Some(mut lock) = SessionLock::take() {
        flush(&mut lock);
    }
}

fn flush(lock: &mut SessionLock) {
    let Some(header) = own_recorder() else { return };
    match borrowed_since(lock) {
        Some(since) => save_since(STARTED.get(lock).path.as_c_str(), since, false),
        None => request::make(header, control::FLUSH, &[]),
    };
}

#[unsafe(no_mangle)]
pub extern "C" fn ProfilingIsEnabledForAllThreads() -> c_int {
    is_enabled().into()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ProfilerGetCurrentState(state: *mut ProfilerState) {
    let mut found =
        ProfilerState { enabled: 0, start_time: 0, profile_name: [0; 1024], samples_gathered: 0 };
    if let Some(mut lock) = SessionLock::take().filter(|_| is_enabled()) {
        let started = STARTED.get(&mut lock);
        let room = found.profile_name.iter_mut().take(1023);
        room.zip(started.path.as_c_str().to_bytes()).for_each(|(to, from)| *to = *from);
        (found.enabled, found.start_time) = (1, started.time as libc::time_t);
        found.samples_gathered = SAMPLES.load(Relaxed).min(c_int::MAX as u32) as c_int;
    }
    if !state.is_null() {
        // SAFETY: the caller passes room for a state.
        unsafe { state.write(found) };
    }
}

/// The return addresses of the calling thread, from the caller's own outwards. As in gperftools with
/// libunwind, the walk passes through a signal's frame and has no need of its context.
#[unsafe(no_mangle)]
#[inline(never)]
pub unsafe extern "C" fn ProfilerGetStackTrace(
    result: *mut *mut c_void,
    max_depth: c_int,
    skip_count: c_int,
    _context: *const c_void,
) -> c_int {
    const MOST_FRAMES: usize = 512;
    let mut frames = [core::ptr::null_mut(); MOST_FRAMES];
    let (skipped, wanted) = (skip_count.max(0) as usize + 1, max_depth.max(0) as usize);
    // SAFETY: `frames` is long enough, and the caller passes room for `max_depth` addresses.
    unsafe {
        let depth = libc::backtrace(frames.as_mut_ptr(), MOST_FRAMES.min(skipped + wanted) as _);
        let found = frames.get(skipped..depth as usize).unwrap_or_default();
        found.iter().enumerate().for_each(|(index, &frame)| result.add(index).write(frame));
        found.len() as c_int
    }
}

/// The first `backtrace` loads a library, which a signal handler must not.
pub fn prepare_stack_traces() {
    // SAFETY: there is room for one address.
    unsafe { libc::backtrace(&mut core::ptr::null_mut(), 1) };
}

/// Every thread is sampled without it.
#[unsafe(no_mangle)]
pub extern "C" fn ProfilerRegisterThread() {}

/// These two do nothing in gperftools either.
#[unsafe(no_mangle)]
pub extern "C" fn ProfilerEnable() {}

#[unsafe(no_mangle)]
pub extern "C" fn ProfilerDisable() {}
