//! Keeps our signal unblocked, while the program sees the mask that it set.

use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::ptr::{self, null};
use core::sync::atomic::Ordering::{Relaxed, Release};

use libc::{SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK, sigset_t};
use stackglass_ring::SIGNAL;

use super::{SetMask, Source, real, source_of};
use crate::beat::TracerExclusion;
use crate::program_signals::BIT;
use crate::session;
use crate::sys::{self, syscall};
use crate::thread::{self, Thread};

/// Leaves a signal of the program's pending if the program has it blocked, and says whether.
pub fn keep_pending(info: &libc::siginfo_t, context: &mut libc::ucontext_t) -> bool {
    let real = first_word(&mut context.uc_sigmask);
    // If it really was blocked, a call such as `sigsuspend` has let it in.
    let is_blocked =
        |thread: &&Thread| *real & BIT == 0 && thread.program_signals.mask.holds_under(*real);
    let Some(thread) = thread::known().filter(is_blocked) else { return false };
    // Ours have to stop meanwhile.
    set_muted(thread, true);
    *real |= BIT;
    // One of ours may have come during this handler, and the kernel keeps only one pending.
    let other = take_pending().filter(|other| source_of(other) == Source::Program);
    other.iter().chain([info]).for_each(send_again);
    true
}

fn take_pending() -> Option<libc::siginfo_t> {
    let (set, no_wait, mut info) = (BIT, [0u64; 2], MaybeUninit::uninit());
    let arguments =
        [&raw const set as usize, info.as_mut_ptr() as usize, no_wait.as_ptr() as usize, 8];
    // SAFETY: `no_wait` is laid out as a `timespec`, and the kernel fills `info` when it succeeds.
    unsafe { (syscall(libc::SYS_rt_sigtimedwait, arguments) > 0).then(|| info.assume_init()) }
}

fn send_again(info: &libc::siginfo_t) {
    let (pid, tid, signal) = (sys::pid() as usize, sys::tid() as usize, SIGNAL as usize);
    let address = ptr::from_ref(info) as usize;
    // SAFETY: `info` is what the kernel gave. Only the first thread may name another sender.
    unsafe {
        if info.si_code == libc::SI_TKILL {
            syscall(libc::SYS_rt_tgsigqueueinfo, [pid, tid, signal, address]);
        } else if syscall(libc::SYS_rt_sigqueueinfo, [pid, signal, address]) != 0 {
            syscall(libc::SYS_kill, [pid, signal]);
        }
    }
}

fn set_muted(thread: &Thread, is_muted: bool) {
    const PATIENCE: u64 = 100_000_000;
    let Some((session, ring)) = thread.link() else { return };
    if thread.is_muted() == is_muted {
        return;
    }
    if is_muted {
        thread.disarm()
    } else {
        thread.arm(session)
    }
    ring.slot.muted.store(is_muted.into(), Relaxed);
    ring.slot.answered.store(0, Release);
    session.await_answer(ring.slot, PATIENCE);
}

pub fn first_word(set: &mut sigset_t) -> &mut u64 {
    // SAFETY: a `sigset_t` is an array of such words.
    unsafe { &mut *ptr::from_mut(set).cast() }
}

pub fn set_mask(how: c_int, mask: u64) -> u64 {
    let mut old = 0;
    let arguments = [how as usize, &raw const mask as usize, &raw mut old as usize, 8];
    // SAFETY: both words outlive the call.
    unsafe { syscall(libc::SYS_rt_sigprocmask, arguments) };
    old
}

/// Blocks every signal while it lives. Then ours is unblocked, if the thread is recorded.
pub struct Blocked(u64, bool);

impl Blocked {
    pub fn new() -> Self {
        Self(set_mask(SIG_BLOCK, !0), thread::known().is_none())
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        let Self(mut mask, is_new) = *self;
        // libc never blocks the signal that it cancels threads with: this is our own handler.
        let is_handler = mask >> 31 & 1 == 1;
        if let Some(thread) = thread::known().filter(|_| is_new && !is_handler && mask & BIT != 0) {
            thread.program_signals.mask.change(SIG_SETMASK, mask);
            mask &= !BIT;
        }
        set_mask(SIG_SETMASK, mask);
    }
}

/// While it lives, nothing of ours interrupts the calling thread's system call. A sample that falls
/// due is taken afterwards.
pub struct Undisturbed {
    was_unblocked: bool,
    _exclusion: TracerExclusion,
}

impl Undisturbed {
    pub fn new() -> Self {
        // The program's own signal must still be able to end a wait.
        let is_ours = thread::current().is_some() && !super::action::has_their_handler();
        Self {
            was_unblocked: is_ours && set_mask(SIG_BLOCK, BIT) & BIT == 0,
            _exclusion: TracerExclusion::of_thread(),
        }
    }
}

impl Drop for Undisturbed {
    fn drop(&mut self) {
        if self.was_unblocked {
            set_mask(SIG_UNBLOCK, BIT);
        }
    }
}

/// Runs `start` with the mask that the program believes in, for a new thread or image to inherit.
pub fn with_programs_mask<T>(start: impl FnOnce() -> T) -> T {
    let was_unblocked = thread::known().is_some_and(block_if_program_does);
    let result = start();
    if was_unblocked {
        set_mask(SIG_UNBLOCK, BIT);
    }
    result
}

/// Says whether that changed the mask.
pub fn block_if_program_does(thread: &Thread) -> bool {
    let believed = &thread.program_signals.mask;
    believed.0.get().is_some()
        && believed.holds_under(set_mask(SIG_BLOCK, 0))
        && set_mask(SIG_BLOCK, BIT) & BIT == 0
}

/// # Safety
/// The pointers are null or valid.
unsafe fn change_mask(set: SetMask, how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: as the caller promised.
    unsafe {
        let Some(thread) = thread::known() else { return set(how, new, old) };
        let (believed, mut new) = (&thread.program_signals.mask, new.as_ref().copied());
        let (earlier, named) = (believed.clone(), new.as_mut().map(|new| *first_word(new)));
        let is_sampled = !thread.is_muted() && !session::is_handed_over();
        if let Some(new) = new.as_mut().filter(|_| how != SIG_UNBLOCK && is_sampled) {
            // Inside a handler that blocks it, the program's own save and restore lets it in early,
            // which is harmless.
            *first_word(new) &= !BIT;
        }
        named.into_iter().for_each(|named| believed.change(how, named));
        let mut spare = core::mem::zeroed();
        let old = old.as_mut().unwrap_or(&mut spare);
        let result = set(how, new.as_ref().map_or(null(), ptr::from_ref), old);
        if result == 0 && earlier.holds_under(*first_word(old)) {
            *first_word(old) |= BIT;
        } else if result == 0 && earlier.0.get().is_some() {
            believed.0.take();
            named.into_iter().for_each(|named| believed.change(how, named));
        }
        if thread.is_muted() && believed.0.get().is_none() && session::own().is_some() {
            set_muted(thread, false);
        }
        result
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigprocmask(
    how: c_int,
    new: *const sigset_t,
    old: *mut sigset_t,
) -> c_int {
    // SAFETY: the caller's arguments.
    unsafe { change_mask(real().sigprocmask, how, new, old) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pthread_sigmask(
    how: c_int,
    new: *const sigset_t,
    old: *mut sigset_t,
) -> c_int {
    // SAFETY: the caller's arguments.
    unsafe { change_mask(real().pthread_sigmask, how, new, old) }
}
