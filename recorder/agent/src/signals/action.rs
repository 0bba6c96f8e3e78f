//! Lets the program set and see its own action for our signal, while ours stays installed.

use core::ffi::{c_int, c_void};
use core::mem::{transmute, zeroed};
use core::ptr::{self, null, null_mut};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use libc::{SIG_DFL, SIG_IGN, SIG_SETMASK};
use stackglass_ring::SIGNAL;

use super::mask::{first_word, set_mask};
use super::stack::holds_frames;
use super::{SetHandler, real};
use crate::program_signals::BIT;
use crate::sys::syscall;
use crate::{arch, session, thread};

/// The handler leaves these open, for the Ruby sampler to recover from a fault.
const FAULTS: u64 = 1 << (libc::SIGSEGV - 1) | 1 << (libc::SIGBUS - 1);
const SA_RESTORER: u64 = 0x0400_0000;

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// What the program asked to be done with our signal.
struct Action {
    handler: AtomicUsize,
    flags: AtomicU64,
    mask: AtomicU64,
}

static THEIRS: Action = Action {
    handler: AtomicUsize::new(SIG_DFL),
    flags: AtomicU64::new(0),
    mask: AtomicU64::new(0),
};
/// The signals whose handlers have our signal's bit in their mask other than the program set it.
static ADJUSTED: AtomicU64 = AtomicU64::new(0);
static OUR_HANDLER: AtomicUsize = AtomicUsize::new(0);
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

pub fn install(ours: Handler) {
    OUR_HANDLER.store(ours as usize, Relaxed);
    let [handler, flags, _, mask] = set_handler(true);
    THEIRS.handler.store(handler as usize, Relaxed);
    THEIRS.flags.store(flags, Relaxed);
    THEIRS.mask.store(mask, Relaxed);
    IS_INSTALLED.store(true, Relaxed);
}

/// Returns the kernel's earlier action: handler, flags, restorer and mask.
fn set_handler(restarts: bool) -> [u64; 4] {
    let flags = libc::SA_SIGINFO | libc::SA_ONSTACK | if restarts { libc::SA_RESTART } else { 0 };
    let (handler, restorer) = (OUR_HANDLER.load(Relaxed), arch::return_from_signal as *const ());
    let (new, mut old) =
        ([handler as u64, flags as u64 | SA_RESTORER, restorer as u64, !FAULTS], [0; 4]);
    let arguments = [SIGNAL as usize, new.as_ptr() as usize, old.as_mut_ptr() as usize, 8];
    // SAFETY: both arrays are laid out as the kernel's `sigaction`.
    unsafe { syscall(libc::SYS_rt_sigaction, arguments) };
    old
}

/// Has the kernel ignore our signal if the program asked for that, and says whether it did.
pub fn ignore_if_program_does() -> bool {
    let is_ignored = is_ours(SIGNAL) && THEIRS.handler.load(Relaxed) == SIG_IGN;
    if is_ignored {
        let action = [SIG_IGN as u64, THEIRS.flags.load(Relaxed), 0, THEIRS.mask.load(Relaxed)];
        // SAFETY: the array is laid out as the kernel's `sigaction`.
        unsafe { syscall(libc::SYS_rt_sigaction, [SIGNAL as _, action.as_ptr() as _, 0, 8]) };
    }
    is_ignored
}

/// Starts a program with the mask and the action that it would inherit without the agent.
pub fn start_program<T>(start: impl FnOnce() -> T) -> T {
    let is_ignored = ignore_if_program_does();
    let result = super::with_programs_mask(start);
    if is_ignored {
        set_handler(
            !has_their_handler() || THEIRS.flags.load(Relaxed) & libc::SA_RESTART as u64 != 0,
        );
    }
    result
}

/// Does what the program asked to be done with the signal.
pub fn run_theirs(info: &mut libc::siginfo_t, context: &mut libc::ucontext_t) {
    let (handler, flags) = (THEIRS.handler.load(Relaxed), THEIRS.flags.load(Relaxed) as c_int);
    if handler == SIG_DFL || handler == SIG_IGN {
        return;
    }
    if flags & libc::SA_RESETHAND != 0 {
        THEIRS.handler.store(SIG_DFL, Relaxed);
    }
    set_mask(SIG_SETMASK, *first_word(&mut context.uc_sigmask) | THEIRS.mask.load(Relaxed) | BIT);
    // SAFETY: the program gave this handler. One that takes only the number ignores the rest.
    unsafe { transmute::<usize, Handler>(handler)(SIGNAL, info, ptr::from_mut(context).cast()) };
}

pub fn has_their_handler() -> bool {
    THEIRS.handler.load(Relaxed) > SIG_IGN
}

/// Decides whether another signal's handler is sampled, and says whether that changed its mask.
///
/// A sample that such a handler blocked would stay pending, and end the next wait that unblocks it.
/// But a second frame could overflow a small alternate stack.
fn adjust_mask(action: &mut libc::sigaction) -> bool {
    let Some(thread) = thread::known().filter(|_| !session::is_handed_over()) else { return false };
    let is_cramped = action.sa_flags & libc::SA_ONSTACK != 0
        && !thread.program_signals.stack.get().is_some_and(|(_, size)| holds_frames(size, 4));
    let mask = first_word(&mut action.sa_mask);
    let blocks = is_cramped || *mask & BIT != 0 && has_their_handler();
    let changes = blocks != (*mask & BIT != 0);
    *mask ^= if changes { BIT } else { 0 };
    changes
}

fn is_our_handler(handler: usize) -> bool {
    handler != SIG_DFL && handler == OUR_HANDLER.load(Relaxed)
}

fn show_theirs(old: &mut libc::sigaction) {
    old.sa_sigaction = THEIRS.handler.load(Relaxed);
    old.sa_flags = THEIRS.flags.load(Relaxed) as c_int;
    // SAFETY: zeros are the empty set.
    old.sa_mask = unsafe { zeroed() };
    *first_word(&mut old.sa_mask) = THEIRS.mask.load(Relaxed);
}

fn is_ours(signal: c_int) -> bool {
    signal == SIGNAL && IS_INSTALLED.load(Relaxed) && !session::is_handed_over()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the pointers are null or valid, as for libc's function.
    let (mut new, mut old) = unsafe { (new.as_ref().copied(), old.as_mut()) };
    if !is_ours(signal) {
        let bit = 1u64.wrapping_shl(signal.wrapping_sub(1) as u32);
        let was_adjusted = ADJUSTED.load(Relaxed) & bit != 0;
        let adjusts = new.as_mut().map(adjust_mask);
        let new = new.as_ref().map_or(null(), ptr::from_ref);
        // SAFETY: as above.
        let result = unsafe {
            (real().sigaction)(signal, new, old.as_deref_mut().map_or(null_mut(), ptr::from_mut))
        };
        match adjusts.filter(|_| result == 0) {
            Some(true) => _ = ADJUSTED.fetch_or(bit, Relaxed),
            Some(false) => _ = ADJUSTED.fetch_and(!bit, Relaxed),
            None => {}
        }
        if let Some(old) = old.as_deref_mut().filter(|_| result == 0 && was_adjusted) {
            *first_word(&mut old.sa_mask) ^= BIT;
        }
        // After a handover the agent leaves its handler until the program sets another.
        old.into_iter()
            .filter(|old| result == 0 && is_our_handler(old.sa_sigaction))
            .for_each(show_theirs);
        return result;
    }
    old.into_iter().for_each(show_theirs);
    // A child of `vfork` resets its handlers, and must not change its parent's.
    let is_borrowing = session::current().is_some() && session::own().is_none();
    if let Some(mut new) = new.filter(|_| !is_borrowing) {
        THEIRS.flags.store(new.sa_flags as u64, Relaxed);
        THEIRS.mask.store(*first_word(&mut new.sa_mask), Relaxed);
        THEIRS.handler.store(new.sa_sigaction, Relaxed);
        set_handler(new.sa_flags & libc::SA_RESTART != 0 || new.sa_sigaction <= SIG_IGN);
    }
    0
}

/// # Safety
/// `handler` is what libc's `signal` takes.
unsafe fn replace_handler(set: SetHandler, signal: c_int, handler: usize, flags: c_int) -> usize {
    // SAFETY: zeros are a valid action; the rest is as the caller promised.
    unsafe {
        if !is_ours(signal) {
            let old = set(signal, handler);
            ADJUSTED.fetch_and(!1u64.wrapping_shl(signal.wrapping_sub(1) as u32), Relaxed);
            return if is_our_handler(old) { THEIRS.handler.load(Relaxed) } else { old };
        }
        let mut old: libc::sigaction = zeroed();
        let mut new = libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..old };
        *first_word(&mut new.sa_mask) = if flags & libc::SA_NODEFER == 0 { BIT } else { 0 };
        sigaction(signal, &new, &mut old);
        old.sa_sigaction
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn signal(signal: c_int, handler: usize) -> usize {
    // SAFETY: the caller's arguments.
    unsafe { replace_handler(real().signal, signal, handler, libc::SA_RESTART) }
}

/// What `signal` means in a program that is compiled as strict ISO C.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __sysv_signal(signal: c_int, handler: usize) -> usize {
    let flags = libc::SA_RESETHAND | libc::SA_NODEFER;
    // SAFETY: the caller's arguments.
    unsafe { replace_handler(real().sysv_signal, signal, handler, flags) }
}
