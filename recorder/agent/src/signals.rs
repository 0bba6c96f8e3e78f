//! Keeps our signal handled, unblocked and on a roomy stack, while the program sees what it set.

use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::mem::{transmute, zeroed};
use core::ptr::{self, null, null_mut};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use libc::{SIG_BLOCK, SIG_DFL, SIG_IGN, SIG_SETMASK, SIG_UNBLOCK, SS_DISABLE, sigset_t, stack_t};
use stackglass_ring::{SIGNAL, kind};

use crate::sys::{self, syscall};
use crate::thread::{self, SIGNAL_STACK_BYTES, TIMER_MARK, Thread};
use crate::{adopt, arch, next, retirement, sample, session};

/// Our signal's bit in the kernel's mask, which is the first word of libc's.
const BIT: u64 = 1 << (SIGNAL - 1);
/// The handler leaves these open, for the Ruby sampler to recover from a fault.
const FAULTS: u64 = 1 << (libc::SIGSEGV - 1) | 1 << (libc::SIGBUS - 1);
const SA_RESTORER: u64 = 0x0400_0000;
const POLL_IN: c_int = 1;

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// What the program believes of one thread.
#[derive(Default)]
pub struct Wishes {
    is_blocked: Cell<bool>,
    /// The base and size of its alternate stack.
    stack: Cell<Option<(usize, usize)>>,
}

impl Wishes {
    pub fn inherit(&self) {
        self.is_blocked.set(thread::known().is_some_and(|thread| thread.wishes.is_blocked.get()));
    }
}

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
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

pub fn install() {
    let [handler, flags, _, mask] = set_handler(true);
    THEIRS.handler.store(handler as usize, Relaxed);
    THEIRS.flags.store(flags, Relaxed);
    THEIRS.mask.store(mask, Relaxed);
    IS_INSTALLED.store(true, Relaxed);
}

/// Returns the kernel's earlier action: handler, flags, restorer and mask.
fn set_handler(restarts: bool) -> [u64; 4] {
    let flags = libc::SA_SIGINFO | libc::SA_ONSTACK | if restarts { libc::SA_RESTART } else { 0 };
    let (handler, restorer) = (on_signal as *const (), arch::return_from_signal as *const ());
    let (new, mut old) =
        ([handler as u64, flags as u64 | SA_RESTORER, restorer as u64, !FAULTS], [0; 4]);
    let arguments = [SIGNAL as usize, new.as_ptr() as usize, old.as_mut_ptr() as usize, 8];
    // SAFETY: both arrays are laid out as the kernel's `sigaction`.
    unsafe { syscall(libc::SYS_rt_sigaction, arguments) };
    old
}

extern "C" fn on_signal(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: with SA_SIGINFO the kernel passes both, valid until this returns.
    let (info, context) = unsafe { (&mut *info, &mut *context.cast::<libc::ucontext_t>()) };
    // SAFETY: a timer's signal has a value.
    let is_timer = info.si_code == libc::SI_TIMER
        && unsafe { info.si_value().sival_ptr } as usize == TIMER_MARK;
    if !is_timer && info.si_code != POLL_IN {
        return pass_on(info, context);
    }
    match thread::current().filter(|_| session::is_connected()) {
        Some(thread) => sample::take(thread, context, is_timer),
        None if retirement::has_retired() => {}
        None if is_timer && adopt::is_active() => {
            let is_new = thread::known().is_none();
            if let Some(thread) = thread::current_or_adopt().filter(|_| is_new) {
                // Returning from a handler restores the alternate stack that it found.
                context.uc_stack = thread.wishes.stack.get().map_or(own_stack(thread), as_stack);
            }
        }
        None => thread::known().into_iter().for_each(Thread::disarm),
    }
}

/// Treats a signal that is not ours as the kernel would have.
fn pass_on(info: &mut libc::siginfo_t, context: &mut libc::ucontext_t) {
    if let Some(thread) = thread::known().filter(|thread| thread.wishes.is_blocked.get()) {
        // The program waits for this signal, so it has to stay pending and ours have to stop.
        set_muted(thread, true);
        *first_word(&mut context.uc_sigmask) |= BIT;
        let (pid, tid, signal) = (sys::pid() as usize, sys::tid() as usize, SIGNAL as usize);
        let address = ptr::from_mut(info) as usize;
        // SAFETY: `info` is what the kernel gave. Only the first thread may name another sender.
        unsafe {
            if info.si_code == libc::SI_TKILL {
                syscall(libc::SYS_rt_tgsigqueueinfo, [pid, tid, signal, address]);
            } else if syscall(libc::SYS_rt_sigqueueinfo, [pid, signal, address]) != 0 {
                syscall(libc::SYS_kill, [pid, signal]);
            }
        }
        return;
    }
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

fn set_muted(thread: &Thread, is_muted: bool) {
    const PATIENCE: u64 = 100_000_000;
    let Some((session, ring)) = thread.link() else { return };
    if thread.is_muted() == is_muted {
        return;
    }
    if is_muted {
        thread.disarm()
    } else {
        thread.mark(kind::MUTED, 0);
        thread.arm(session)
    }
    ring.slot.muted.store(is_muted.into(), Relaxed);
    ring.slot.answered.store(0, core::sync::atomic::Ordering::Release);
    session.await_answer(ring.slot, PATIENCE);
}

fn first_word(set: &mut sigset_t) -> &mut u64 {
    // SAFETY: a `sigset_t` is an array of such words.
    unsafe { &mut *ptr::from_mut(set).cast() }
}

fn set_mask(how: c_int, mask: u64) -> u64 {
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
            thread.wishes.is_blocked.set(true);
            mask &= !BIT;
        }
        set_mask(SIG_SETMASK, mask);
    }
}

fn own_stack(thread: &Thread) -> stack_t {
    as_stack((thread.signal_stack(), SIGNAL_STACK_BYTES))
}

fn as_stack((base, size): (usize, usize)) -> stack_t {
    stack_t { ss_sp: base as *mut c_void, ss_flags: 0, ss_size: size }
}

const NO_STACK: stack_t = stack_t { ss_sp: null_mut(), ss_flags: SS_DISABLE, ss_size: 0 };

fn swap_stack(new: Option<&stack_t>) -> Option<stack_t> {
    let mut old = NO_STACK;
    let arguments = [new.map_or(null(), ptr::from_ref) as usize, &raw mut old as usize];
    // SAFETY: a stack that is set stays mapped until it is withdrawn.
    (unsafe { syscall(libc::SYS_sigaltstack, arguments) } == 0).then_some(old)
}

/// Whether a stack holds the kernel's signal frame and our handler, `times` over.
fn holds_frames(size: usize, times: usize) -> bool {
    const HANDLER_BYTES: usize = 3072;
    // SAFETY: it only reads the auxiliary vector.
    let frame = unsafe { libc::getauxval(libc::AT_MINSIGSTKSZ) } as usize;
    size >= times * (frame.max(3584) + HANDLER_BYTES)
}

/// Gives the calling thread our signal stack, unless it has one.
pub fn offer_stack(thread: &Thread) {
    match swap_stack(None).filter(|stack| stack.ss_flags & SS_DISABLE == 0) {
        Some(stack) => thread.wishes.stack.set(Some((stack.ss_sp as usize, stack.ss_size))),
        None => drop(swap_stack(Some(&own_stack(thread)))),
    }
}

/// Returns false if the thread is still running on our stack.
pub fn withdraw_stack(thread: &Thread) -> bool {
    swap_stack(None).is_some_and(|stack| stack.ss_sp as usize != thread.signal_stack())
        || swap_stack(Some(&NO_STACK)).is_some()
}

type SetAction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
type SetHandler = unsafe extern "C" fn(c_int, usize) -> usize;
type SetMask = unsafe extern "C" fn(c_int, *const sigset_t, *mut sigset_t) -> c_int;
type SetStack = unsafe extern "C" fn(*const stack_t, *mut stack_t) -> c_int;

struct Libc {
    sigaction: SetAction,
    signal: SetHandler,
    sysv_signal: SetHandler,
    sigprocmask: SetMask,
    pthread_sigmask: SetMask,
    sigaltstack: SetStack,
    signalfd: unsafe extern "C" fn(c_int, *const sigset_t, c_int) -> c_int,
}

fn real() -> Libc {
    Libc {
        sigaction: next!(c"sigaction" as SetAction),
        signal: next!(c"signal" as SetHandler),
        sysv_signal: next!(c"__sysv_signal" as SetHandler),
        sigprocmask: next!(c"sigprocmask" as SetMask),
        pthread_sigmask: next!(c"pthread_sigmask" as SetMask),
        sigaltstack: next!(c"sigaltstack" as SetStack),
        signalfd: next!(c"signalfd" as _),
    }
}

/// Looks these functions up now, since programs call them from handlers.
pub fn find_next() {
    real();
}

fn is_ours(signal: c_int) -> bool {
    signal == SIGNAL && IS_INSTALLED.load(Relaxed) && !retirement::has_retired()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the pointers are null or valid, as for libc's function.
    let (mut new, old) = unsafe { (new.as_ref().copied(), old.as_mut()) };
    if !is_ours(signal) {
        // A second frame could overflow a small alternate stack, so that handler is not sampled.
        if let Some(new) = new.as_mut().filter(|new| new.sa_flags & libc::SA_ONSTACK != 0)
            && let Some(thread) = thread::known()
            && !thread.wishes.stack.get().is_some_and(|(_, size)| holds_frames(size, 4))
        {
            *first_word(&mut new.sa_mask) |= BIT;
        }
        let new = new.as_ref().map_or(null(), ptr::from_ref);
        // SAFETY: as above.
        return unsafe { (real().sigaction)(signal, new, old.map_or(null_mut(), ptr::from_mut)) };
    }
    if let Some(old) = old {
        old.sa_sigaction = THEIRS.handler.load(Relaxed);
        old.sa_flags = THEIRS.flags.load(Relaxed) as c_int;
        // SAFETY: zeros are the empty set.
        old.sa_mask = unsafe { zeroed() };
        *first_word(&mut old.sa_mask) = THEIRS.mask.load(Relaxed);
    }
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
            return set(signal, handler);
        }
        let mut old: libc::sigaction = zeroed();
        sigaction(
            signal,
            &libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..old },
            &mut old,
        );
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

/// # Safety
/// The pointers are null or valid.
unsafe fn change_mask(set: SetMask, how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: as the caller promised.
    unsafe {
        let Some(thread) = thread::known() else { return set(how, new, old) };
        let was_blocked = thread.wishes.is_blocked.get();
        let mut new = new.as_ref().copied();
        let is_blocked = match new.as_mut().map(|new| *first_word(new) & BIT != 0) {
            Some(is_named) if how == SIG_SETMASK => is_named,
            Some(true) if how == SIG_BLOCK => true,
            Some(true) if how == SIG_UNBLOCK => false,
            _ => was_blocked,
        };
        let is_muted = thread.is_muted() || retirement::has_retired();
        if let Some(new) = new.as_mut().filter(|_| how != SIG_UNBLOCK && !is_muted) {
            // Inside a handler that blocks it, the program's own save and restore lets it in early,
            // which is harmless.
            *first_word(new) &= !BIT;
        }
        thread.wishes.is_blocked.set(is_blocked);
        let result = set(how, new.as_ref().map_or(null(), ptr::from_ref), old);
        if let Some(old) = old.as_mut().filter(|_| result == 0 && was_blocked) {
            *first_word(old) |= BIT;
        }
        if thread.is_muted() && !is_blocked && session::own().is_some() {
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
#[unsafe(no_mangle)]
pub unsafe extern "C" fn signalfd(descriptor: c_int, set: *const sigset_t, flags: c_int) -> c_int {
    // SAFETY: the pointer is null or valid, as for libc's function.
    if unsafe { set.as_ref() }.is_some_and(|&(mut set)| *first_word(&mut set) & BIT != 0) {
        retirement::retire();
        if retirement::has_retired()
            && thread::known().is_some_and(|thread| thread.wishes.is_blocked.get())
        {
            set_mask(SIG_BLOCK, BIT);
        }
    }
    // SAFETY: the caller's arguments.
    unsafe { (real().signalfd)(descriptor, set, flags) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int {
    // SAFETY: the pointers are null or valid, as for libc's function.
    let (result, new, old) = unsafe {
        let wanted = new.as_ref().copied();
        ((real().sigaltstack)(new, old), wanted, old.as_mut())
    };
    let Some(thread) = thread::known().filter(|_| result == 0) else { return result };
    if let Some(old) = old.filter(|old| old.ss_sp as usize == thread.signal_stack()) {
        *old = thread.wishes.stack.get().map_or(NO_STACK, as_stack);
    }
    if let Some(new) = new {
        let wish = (new.ss_flags & SS_DISABLE == 0).then_some((new.ss_sp as usize, new.ss_size));
        thread.wishes.stack.set(wish);
        // The kernel kills a thread whose signal frame does not fit.
        if !wish.is_some_and(|(_, size)| holds_frames(size, 1)) {
            swap_stack(Some(&own_stack(thread)));
        }
    }
    result
}
