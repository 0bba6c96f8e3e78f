//! Begins to record this process, and each child that it forks.

use core::ffi::CStr;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use crate::own_library::is_second_copy;
use crate::{
    adopt, beat, calls, command, environment, handler, invited, namespaces, python, real_exec,
    requests, ruby, running_threads, session, signals, sys, system_calls,
};

/// Joins the recorder that started this program, if one did. Other libraries' constructors run
/// before ours and may start threads or programs, so this may be called early, and again.
pub fn join_from_environment() {
    static TRIED: AtomicBool = AtomicBool::new(false);
    if !TRIED.swap(true, Relaxed) {
        real_exec::find_next();
        signals::find_next();
        system_calls::find_next();
        beat::find_next();
        namespaces::find_next();
        calls::find_next();
        requests::find_next();
        if !is_second_copy()
            && let Some((ring_path, accounted)) = environment::take_variables()
        {
            open(ring_path.as_c_str(), accounted);
        }
    }
}

/// Joins a recorder while the program runs. Its other threads are adopted as they use the CPU.
pub fn connect(ring_path: &CStr) -> bool {
    let is_open = open(ring_path, sys::cpu_time());
    if is_open {
        running_threads::start();
    }
    is_open
}

fn open(ring_path: &CStr, accounted: u64) -> bool {
    static IS_PREPARED: AtomicBool = AtomicBool::new(false);
    let prepare = || {
        if !IS_PREPARED.swap(true, Relaxed) {
            adopt::prepare();
            signals::install(handler::on_signal);
            // SAFETY: the handler is async-signal-safe.
            unsafe { libc::pthread_atfork(Some(before_fork), None, Some(in_child)) };
        }
    };
    let Some(session) = session::open(ring_path, prepare) else { return false };
    ruby::on_start();
    python::on_start();
    requests::on_start();
    adopt_first_thread(session, accounted, sys::parent_pid());
    true
}

fn adopt_first_thread(session: &'static session::Session, accounted: u64, parent: u32) {
    if let Some(thread) = adopt::adopt(session, accounted) {
        command::send(thread, parent, session.ring.slot.born.load(Relaxed));
    }
}

/// The process that forked last. It may have ended before its child could ask the kernel.
static FORKED_BY: AtomicU32 = AtomicU32::new(0);

extern "C" fn before_fork() {
    FORKED_BY.store(sys::pid(), Relaxed);
    namespaces::before_clone(0);
    match session::own().filter(|_| !namespaces::have_changed()) {
        Some(session) => _ = session.table.header.forking.fetch_add(1, Relaxed),
        // A process that a raw `clone` made may be in another pid namespace, and so may its children.
        None => session::disinherit(),
    }
}

extern "C" fn in_child() {
    #[cfg(feature = "heap")]
    crate::heap::after_fork();
    session::reopen_in_child(|session| {
        ruby::after_fork();
        invited::after_fork();
        adopt_first_thread(session, 0, FORKED_BY.load(Relaxed));
        running_threads::after_fork();
    });
}
