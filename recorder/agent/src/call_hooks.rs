//! The functions that code calls if it was compiled with `-finstrument-functions`.

use core::ffi::c_void;

use crate::calls::{NEXT, with_counter};
use crate::thread::{self, Thread};
use crate::{adopt, arch, connect, session};

arch::call_hook!(__cyg_profile_func_enter => on_enter, NEXT[0]);
arch::call_hook!(__cyg_profile_func_exit => on_exit, NEXT[1]);

extern "C" fn on_enter(function: u64, _call_site: u64, place: u64, stack_pointer: u64) {
    let thread = thread::current().or_else(|| {
        // A library's constructor may run before ours.
        connect::join_from_environment();
        adopt::current_or_adopt()
    });
    if let Some(thread) = thread.filter(|_| session::is_recording()) {
        let stack_pointer = on_own_stack(thread, stack_pointer);
        with_counter(thread, |counter| counter.enter(function, place, stack_pointer));
    }
}

extern "C" fn on_exit(function: u64, call_site: u64, place: u64, stack_pointer: u64) {
    if let Some(thread) = thread::current().filter(|_| session::is_connected()) {
        let (stack_pointer, is_tail_call) =
            (on_own_stack(thread, stack_pointer), place == call_site);
        with_counter(thread, |counter| counter.exit(function, stack_pointer, is_tail_call));
    }
}

/// Addresses on a coroutine's or a signal handler's stack say nothing about nesting.
fn on_own_stack(thread: &Thread, stack_pointer: u64) -> Option<u64> {
    thread.stacks.is_own(stack_pointer).then_some(stack_pointer)
}
