//! Begins and ends the recording of a thread.

use core::ffi::c_void;
use core::ptr;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Relaxed, Release};

use stackglass_ring::state;

use crate::session::{self, Session};
use crate::thread::{Thread, USES_LIBURING, current, known};
use crate::{arch, calls, signals, sys};

static EXIT_KEY: AtomicU32 = AtomicU32::new(u32::MAX);

pub fn prepare() {
    USES_LIBURING.store(sys::is_linked(c"io_uring_queue_init"), Relaxed);
    let mut key = 0;
    // SAFETY: `key` is writable.
    if unsafe { libc::pthread_key_create(&mut key, Some(on_exit)) } == 0 {
        EXIT_KEY.store(key, Relaxed);
    }
}

pub fn current_or_adopt() -> Option<&'static Thread> {
    current()
        .or_else(|| adopt(session::own().filter(|_| session::is_connected())?, sys::cpu_time()))
}

/// Begins to record the calling thread, of whose CPU time `accounted` came before.
pub fn adopt(session: &'static Session, accounted: u64) -> Option<&'static Thread> {
    let _blocked = signals::Blocked::new();
    let thread = known().or_else(|| {
        let thread = Thread::create()?;
        thread.stacks.locate_running();
        make_current(thread);
        Some(thread)
    })?;
    if thread.link().is_none() {
        thread.join(session, accounted);
    }
    current()
}

/// Like [`adopt`], for a new thread. Nothing will run when it ends.
pub fn adopt_without_key(session: &'static Session) -> Option<&'static Thread> {
    let _blocked = signals::Blocked::new();
    let thread = Thread::create()?;
    thread.stacks.locate_running();
    // SAFETY: the word is the calling thread's.
    unsafe { *arch::thread_word() = ptr::from_ref(thread) as usize };
    signals::offer_stack(thread);
    thread.join(session, sys::cpu_time());
    Some(thread)
}

/// Makes `thread` the calling thread's state.
pub fn make_current(thread: &'static Thread) {
    // SAFETY: the word is the calling thread's; an invalid key is refused.
    unsafe {
        *arch::thread_word() = ptr::from_ref(thread) as usize;
        libc::pthread_setspecific(EXIT_KEY.load(Relaxed), ptr::from_ref(thread).cast());
    }
    signals::offer_stack(thread);
}

/// Has the calling thread forget its state, and frees it unless a handler is running on its stack.
///
/// # Safety
/// It is the calling thread's state, and no caller uses it again.
pub unsafe fn discard(thread: &Thread) {
    // SAFETY: with the word cleared, nothing finds the state again.
    unsafe {
        *arch::thread_word() = 0;
        if signals::withdraw_stack(thread) {
            thread.destroy();
        }
    }
}

unsafe extern "C" fn on_exit(thread: *mut c_void) {
    if session::is_handed_over() {
        return;
    }
    // SAFETY: `make_current` stored this thread's state under the key.
    let thread = unsafe { &*thread.cast::<Thread>() };
    let _blocked = signals::Blocked::new();
    thread.disarm();
    thread.mark_end();
    calls::end_thread(thread);
    #[cfg(feature = "heap")]
    crate::heap_sampler::Sampler::own().lacks_ring.set(true);
    let link = thread.link();
    thread.is_writing.set(false);
    thread.unlink();
    // SAFETY: it is this thread's state, and the slot is in the table, not in the state.
    unsafe { discard(thread) };
    if let Some((_, ring)) = link {
        ring.slot.state.store(state::ENDED, Release);
    }
}
