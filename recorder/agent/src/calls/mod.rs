//! Counts and times the calls of functions that were compiled with `-finstrument-functions`.

mod counter;

use core::arch::naked_asm;
use core::ffi::c_void;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicPtr, compiler_fence};

use counter::Counter;

use crate::thread::{self, Thread};
use crate::{next, session, sys};

/// The hooks that ours hide: libc's, which do nothing, or those of the program's own library.
static NEXT: [AtomicPtr<c_void>; 2] = [const { AtomicPtr::new(nothing as *mut c_void) }; 2];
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

/// Defines a hook that also passes on its return address and its caller's stack pointer.
macro_rules! hook {
    ($name:ident => $body:ident, $next:literal) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name(function: *const c_void, call_site: *const c_void) {
            naked_asm!(
                ".cfi_startproc",
                "mov rdx, [rsp]",
                "lea rcx, [rsp + 8]",
                "push rdi", ".cfi_adjust_cfa_offset 8",
                "push rsi", ".cfi_adjust_cfa_offset 8",
                "push rax", ".cfi_adjust_cfa_offset 8",
                "call {body}",
                "pop rax", ".cfi_adjust_cfa_offset -8",
                "pop rsi", ".cfi_adjust_cfa_offset -8",
                "pop rdi", ".cfi_adjust_cfa_offset -8",
                "jmp [rip + {next} + {offset}]",
                ".cfi_endproc",
                body = sym $body,
                next = sym NEXT,
                offset = const 8 * $next,
            );
        }
    };
}

hook!(__cyg_profile_func_enter => on_enter, 0);
hook!(__cyg_profile_func_exit => on_exit, 1);

extern "C" fn on_enter(function: u64, _call_site: u64, place: u64, stack_pointer: u64) {
    let thread = thread::current().or_else(|| {
        // A library's constructor may run before ours.
        session::join_from_environment();
        thread::current_or_adopt()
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
    thread.stacks.is_home(stack_pointer).then_some(stack_pointer)
}

#[inline]
fn with_counter(thread: &Thread, act: impl FnOnce(&mut Counter)) -> Option<()> {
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
