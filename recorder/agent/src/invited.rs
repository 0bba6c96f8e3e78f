//! Records the threads that bypassed our `pthread_create`, once the recorder has found them. A
//! plugin that was loaded with `RTLD_DEEPBIND` or `dlmopen` starts such threads.
//!
//! After `dlmopen` a thread belongs to another copy of libc, whose thread-specific keys have the
//! same numbers as ours. So these threads get no key, and nothing runs when one ends. Instead, each
//! that joins frees what the ended ones have left.

use core::ptr::{self, null_mut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32};

use crate::thread::{self, Thread};
use crate::{adopt, session, sys};

const MOST_AT_ONCE: usize = 1024;

struct Entry {
    /// Whoever takes the thread out of here may free it.
    thread: AtomicPtr<Thread>,
    /// 0 while the entry is free.
    tid: AtomicU32,
}

static JOINED: [Entry; MOST_AT_ONCE] =
    [const { Entry { thread: AtomicPtr::new(null_mut()), tid: AtomicU32::new(0) } }; MOST_AT_ONCE];

/// Begins to record the calling thread, if it is new and the recorder has invited it.
/// Async-signal-safe.
pub fn join() -> Option<&'static Thread> {
    let (session, tid) = (session::own().filter(|_| session::is_connected())?, sys::tid());
    session.table.header.invited.iter().find(|invited| invited.tid.load(Relaxed) == tid)?;
    if thread::known().is_some() {
        return None;
    }
    JOINED.iter().for_each(free_if_ended);
    let claim = |entry: &&Entry| entry.tid.compare_exchange(0, tid, Acquire, Relaxed).is_ok();
    let entry = JOINED.iter().find(claim)?;
    let Some(thread) = adopt::adopt_without_key(session) else {
        entry.tid.store(0, Release);
        return None;
    };
    entry.thread.store(ptr::from_ref(thread).cast_mut(), Release);
    Some(thread)
}

/// The threads of the parent are not those of a child, which may be running on one's state.
pub fn after_fork() {
    for entry in JOINED.iter().filter(|entry| entry.tid.load(Relaxed) != 0) {
        entry.thread.store(null_mut(), Relaxed);
        entry.tid.store(0, Relaxed);
    }
}

fn free_if_ended(entry: &Entry) {
    if entry.thread.load(Relaxed).is_null() {
        return;
    }
    let thread = entry.thread.swap(null_mut(), Acquire);
    // SAFETY: a pointer in an entry is to a thread's state, and the swap has made it ours alone.
    let Some(state) = (unsafe { thread.as_ref() }) else { return };
    let arguments = [sys::pid() as usize, entry.tid.load(Relaxed) as usize, 0];
    // SAFETY: signal 0 only asks whether the thread exists.
    if unsafe { sys::syscall(libc::SYS_tgkill, arguments) } == (-libc::ESRCH) as _ {
        // SAFETY: the thread has ended.
        unsafe { state.free_after_end() };
        entry.tid.store(0, Release);
    } else {
        entry.thread.store(thread, Release);
    }
}
