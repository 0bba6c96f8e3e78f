//! Counts and times the calls of functions that were compiled with `-finstrument-functions`.

mod counter;

use core::ffi::c_void;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicPtr, compiler_fence};

use counter::Counter;

use crate::thread::Thread;
use crate::{next, sys};

/// The hooks that ours hide: libc's, which do nothing, or those of the program's own library.
pub static NEXT: [AtomicPtr<c_void>; 2] = [const { AtomicPtr::new(nothing as *mut c_void) }; 2];
/// Set in a thread's word for a counter while that counter is in use.
const BUSY: usize = 1;

extern "C" fn nothing() {}

pub fn find_next() {
    let found = [
        next!(c"__cyg_profile_func_enter" as *mut c_void),
        next!(c"__cyg_profile_func_exit" as *mut c_void),
    ];
    for (hook, found) in NEXT.iter().zip(found).filter(|(_, found)| !found.is_null()) {
        hook.store(found, Relaxed);
    }
}

#[inline]
pub fn with_counter(thread: &Thread, act: impl FnOnce(&mut Counter)) -> Option<()> {
    let word = thread.call_counters.iter().find(|word| word.get() & BUSY == 0)?;
    if word.get() == 0 {
        word.set(sys::allocate(size_of::<Counter>())?);
    }
    let address = word.replace(word.get() | BUSY);
    compiler_fence(SeqCst);
    // SAFETY: zeros are a counter with no table, and the busy bit keeps a handler from this one.
    act(unsafe { &mut *(address as *mut Counter) });
    compiler_fence(SeqCst);
    word.set(address);
    Some(())
}

/// The calls that are still open end now, unless the program goes on after all.
pub fn before_leaving(thread: &Thread) {
    if thread.call_counters[0].get() != 0 {
        with_counter(thread, Counter::note_leaving);
    }
}

pub fn end_thread(thread: &Thread) {
    for address in
        thread.call_counters.iter().map(|word| word.take() & !BUSY).filter(|&word| word != 0)
    {
        // SAFETY: the thread is ending with its signals blocked, so nothing else uses the counter.
        unsafe {
            (*(address as *mut Counter)).end();
            sys::release(address, size_of::<Counter>());
        }
    }
}
