//! Keeps our signal unblocked, while the program sees the mask that it set.

use core::cell::Cell;
use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::ptr::{self, null};
use core::sync::atomic::Ordering::{Relaxed, Release};

use libc::{SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK, sigset_t};
use stackglass_ring::SIGNAL;

use super::{SetMask, Source, real, source_of};
use crate::beat::Hold;
use crate::sys::{self, syscall};
use crate::thread::{self, Thread};
use crate::{retirement, session};

/// Our signal's bit in the kernel's mask, which is the first word of libc's.
pub const BIT: u64 = 1 << (SIGNAL - 1);
/// The kernel never blocks the first two, and libc keeps signals 32 and 33 for itself.
const NEVER_BLOCKED: u64 = 1 << (libc::SIGKILL - 1) | 1 << (libc::SIGSTOP - 1) | 0b11 << 31;

/// Whether the program has blocked our signal on a thread, and which others along with it.
///
/// The kernel restores a mask unseen after a handler, `siglongjmp` or `setcontext`. That shows in
/// those others, which really are blocked.
#[derive(Clone, Default)]
pub struct Wish(Cell<Option<u64>>);

impl Wish {
    pub fn set(&self, other: &Self) {
        self.0.set(other.0.get());
    }

    fn holds_under(&self, real: u64) -> bool {
        self.0.get().is_some_and(|others| real & others == others)
    }

    fn change(&self, how: c_int, set: u64) {
        let others = set & !(BIT | NEVER_BLOCKED);
        self.0.set(match (how, set & BIT != 0, self.0.get()) {
            (SIG_BLOCK | SIG_SETMASK, true, None) => Some(others),
            (SIG_SETMASK, true, Some(earlier)) => Some(earlier & set),
            (SIG_UNBLOCK, false, Some(earlier)) => Some(earlier & !set),
            (SIG_UNBLOCK, true, _) | (SIG_SETMASK, false, _) => None,
            (.., earlier) => earlier,
        });
    }
}

/// Leaves a signal of the program's pending if the program has it blocked, and says whether.
pub fn keep_pending(info: &libc::siginfo_t, context: &mut libc::ucontext_t) -> bool {
    let real = first_word(&mut context.uc_sigmask);
    // If it really was blocked, a call such as `sigsuspend` has let it in.
    let is_blocked = |thread: &&Thread| *real & BIT == 0 && thread.wishes.mask.holds_under(*real);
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
            thread.wishes.mask.change(SIG_SETMASK, mask);
            mask &= !BIT;
        }
        set_mask(SIG_SETMASK, mask);
    }
}

/// While it lives, nothing of ours interrupts the calling thread's system call. A sample that falls
/// due is taken afterwards.
pub struct Undisturbed {
    was_unblocked: bool,
    _hold: Hold,
}

impl Undisturbed {
    pub fn new() -> Self {
        // The program's own signal must still be able to end a wait.
        let is_ours = thread::current().is_some() && !super::action::has_their_handler();
        Self {
            was_unblocked: is_ours && set_mask(SIG_BLOCK, BIT) & BIT == 0,
            _hold: Hold::of_thread(),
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
pub fn as_wished<T>(start: impl FnOnce() -> T) -> T {
    let was_unblocked = thread::known().is_some_and(block_if_wished);
    let result = start();
    if was_unblocked {
        set_mask(SIG_UNBLOCK, BIT);
    }
    result
}

/// Says whether that changed the mask.
pub fn block_if_wished(thread: &Thread) -> bool {
    let wish = &thread.wishes.mask;
    wish.0.get().is_some()
        && wish.holds_under(set_mask(SIG_BLOCK, 0))
        && set_mask(SIG_BLOCK, BIT) & BIT == 0
}

/// # Safety
/// The pointers are null or valid.
unsafe fn change_mask(set: SetMask, how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: as the caller promised.
    unsafe {
        let Some(thread) = thread::known() else { return set(how, new, old) };
        let (wish, mut new) = (&thread.wishes.mask, new.as_ref().copied());
        let (earlier, named) = (wish.clone(), new.as_mut().map(|new| *first_word(new)));
        let is_sampled = !thread.is_muted() && !retirement::has_retired();
        if let Some(new) = new.as_mut().filter(|_| how != SIG_UNBLOCK && is_sampled) {
            // Inside a handler that blocks it, the program's own save and restore lets it in early,
            // which is harmless.
            *first_word(new) &= !BIT;
        }
        named.into_iter().for_each(|named| wish.change(how, named));
        let mut spare = core::mem::zeroed();
        let old = old.as_mut().unwrap_or(&mut spare);
        let result = set(how, new.as_ref().map_or(null(), ptr::from_ref), old);
        if result == 0 && earlier.holds_under(*first_word(old)) {
            *first_word(old) |= BIT;
        } else if result == 0 && earlier.0.get().is_some() {
            wish.0.take();
            named.into_iter().for_each(|named| wish.change(how, named));
        }
        if thread.is_muted() && wish.0.get().is_none() && session::own().is_some() {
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

/// A program that reads our signal from a descriptor, as PostgreSQL does, keeps it blocked for good.
/// One that names every signal seldom gets this one, and is better off untraced.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn signalfd(descriptor: c_int, set: *const sigset_t, flags: c_int) -> c_int {
    // SAFETY: the pointer is null or valid, as for libc's function.
    let named = unsafe { set.as_ref() }.map_or(0, |&(mut set)| *first_word(&mut set));
    if named & BIT != 0 && named.count_ones() <= 16 && retirement::retire() {
        thread::known().map(block_if_wished);
    }
    // SAFETY: the caller's arguments.
    unsafe { (real().signalfd)(descriptor, set, flags) }
}
