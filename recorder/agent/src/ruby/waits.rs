//! Wall mode: takes a thread's Ruby stack on its way into a call that may block.
//!
//! Ruby shows a stack only to its own thread, and a blocked thread is never signalled.

use core::ffi::{c_char, c_void};
use core::mem::transmute;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use stackglass_ring::ruby::{WAIT, WAIT_END};
use stackglass_ring::settings::WALL;

use super::api::{self, Api, symbol};
use super::stack::{self, Outcome};
use crate::adopt;
use crate::imports::{self, Progress, Redirection};
use crate::{sys, thread};

/// Every watched function takes at most six integers or pointers, and returns one.
type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;

macro_rules! watched {
    ($($name:ident)*) => {
        #[allow(non_camel_case_types, reason = "they are libc's names")]
        enum Index { $($name),* }
        const WATCHED: &[(&str, Function)] =
            &[$((concat!(stringify!($name), "\0"), watch::<{ Index::$name as usize }>)),*];
    };
}

watched! {
    pthread_cond_wait pthread_cond_timedwait pthread_cond_clockwait pthread_join sem_wait
    poll __poll_chk ppoll __ppoll_chk select pselect epoll_wait epoll_pwait
    sleep usleep nanosleep clock_nanosleep wait waitpid wait4
    read __read_chk pread pread64 readv recv __recv_chk recvfrom recvmsg
    write pwrite pwrite64 writev send sendto sendmsg sendfile sendfile64 copy_file_range
    accept accept4 connect getaddrinfo open open64 fsync fdatasync flock fcntl fcntl64
}

static REAL: [AtomicUsize; WATCHED.len()] = [const { AtomicUsize::new(0) }; WATCHED.len()];
static REAL_DLSYM: AtomicUsize = AtomicUsize::new(0);
static REDIRECTING: AtomicBool = AtomicBool::new(false);

/// Watches the objects that have been loaded since the last call. Not for a signal handler.
pub fn watch_new_objects(api: &Api) {
    if REDIRECTING.swap(true, Acquire) {
        return;
    }
    if REAL_DLSYM.load(Relaxed) == 0 {
        for ((name, _), real) in WATCHED.iter().zip(&REAL) {
            real.store(symbol(name) as usize, Relaxed);
        }
        REAL_DLSYM.store(symbol("dlsym\0") as usize, Relaxed);
    }
    static PROGRESS: Progress = Progress::new();
    imports::redirect(&PROGRESS, |importer, name| {
        let (real, replacement) = if name == b"dlsym" {
            (REAL_DLSYM.load(Relaxed), dlsym as *const () as usize)
        } else {
            let is_it = |(known, _): &(&str, _)| known.as_bytes().strip_suffix(b"\0") == Some(name);
            let index = WATCHED.iter().position(is_it)?;
            (REAL[index].load(Relaxed), WATCHED[index].1 as usize)
        };
        // These have several versions, or look at their caller.
        let only_in_ruby = name == b"dlsym" || name.starts_with(b"pthread_cond");
        let is_wanted = !only_in_ruby || importer.holds(api.rb_profile_frames as usize);
        (real != 0 && is_wanted && !importer.holds(real))
            .then_some(Redirection { real, replacement })
    });
    REDIRECTING.store(false, Release);
}

pub fn after_fork() {
    REDIRECTING.store(false, Relaxed);
}

/// Ruby looks up an extension's `Init_` function as soon as it has loaded it.
unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    if let Some(api) = api::get() {
        watch_new_objects(api);
    }
    // SAFETY: the arguments are the caller's.
    unsafe { libc::dlsym(handle, name) }
}

/// Async-signal-safe, and leaves `errno` as the real function set it.
unsafe extern "C" fn watch<const INDEX: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> usize {
    let began = begin();
    // SAFETY: the import was redirected here from this function, which ignores spare arguments.
    let result =
        unsafe { transmute::<usize, Function>(REAL[INDEX].load(Relaxed))(a, b, c, d, e, f) };
    if let Some(began) = began {
        end(began);
    }
    result
}

/// Also while paused, since the wait may outlast the pause.
#[inline(never)]
fn begin() -> Option<u64> {
    let api = api::get().filter(|api| super::is_attached(api) && super::has_setting(WALL))?;
    let (thread, time) = (adopt::current_or_adopt()?, sys::now());
    matches!(stack::write(api, thread, WAIT, time, 0), Outcome::Written).then_some(time)
}

#[inline(never)]
fn end(began: u64) {
    if let Some(thread) = thread::current() {
        thread.write(WAIT_END, sys::now(), &[&began.to_ne_bytes()]);
    }
}
