//! A recorded thread: its ring, its timer and its stack for signals.

use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::ptr;
use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, compiler_fence};

use stackglass_ring::{
    PAGE, Plain, RING_BYTES, Ring, SIGNAL, ThreadMark, kind, role, settings, state,
};

use crate::session::{self, Session};
use crate::stack::{self, Stacks};
use crate::sys::{self, syscall};
use crate::{arch, next, sample, signals};

/// The program's own handlers run here too, if they ask for a stack that it never set.
pub const SIGNAL_STACK_BYTES: usize = 256 << 10;
/// A guard page, the signal stack, the page of the [`Thread`], and the memory of its `stacks`.
const AREA_BYTES: usize = PAGE + SIGNAL_STACK_BYTES + PAGE + stack::AREA_BYTES;
/// The value that the signals of our timers carry.
pub const TIMER_MARK: usize = 0x7367_6c61_7373;

/// It lies in one mapping, between its signal stack and the memory of `stacks`.
pub struct Thread {
    pub open_spans: Cell<OpenSpans>,
    /// The addresses of its counters of calls, or 0. The second serves a handler that interrupts the first.
    pub call_counters: [Cell<usize>; 2],
    /// While Ruby's stack is being read, the stack pointer with which to go on after a fault. Otherwise 0.
    pub fault_exit: Cell<usize>,
    /// Where Python's state of this thread was last found, or 0.
    pub python_state: Cell<u64>,
    pub stacks: Stacks,
    pub pace: sample::Pace,
    pub wishes: signals::Wishes,
    /// Its ring, and the id of the session that the ring belongs to.
    link: Cell<Option<(u64, Ring<'static>)>>,
    /// The id of the CPU timer, and the process in which it means that.
    timer: Cell<Option<(c_int, u32)>>,
    is_writing: Cell<bool>,
    start: Cell<Start>,
}

#[derive(Clone, Copy, Default)]
pub struct OpenSpans {
    pub depth: u16,
    /// The depth of the outermost span that the recorder was not told of, or 0.
    pub unwritten_from: u16,
    /// A span did not fit in the ring, and the recorder has yet to hear so.
    pub lost: bool,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Start {
    routine: usize,
    argument: usize,
}

static EXIT_KEY: AtomicU32 = AtomicU32::new(u32::MAX);
static USES_LIBURING: AtomicBool = AtomicBool::new(false);

pub fn prepare() {
    USES_LIBURING.store(sys::is_linked(c"io_uring_queue_init"), Relaxed);
    let mut key = 0;
    // SAFETY: `key` is writable.
    if unsafe { libc::pthread_key_create(&mut key, Some(on_exit)) } == 0 {
        EXIT_KEY.store(key, Relaxed);
    }
}

/// The calling thread's state, even if its session has closed.
#[inline]
pub fn known() -> Option<&'static Thread> {
    // SAFETY: the word is 0, or points to this thread's state until the thread ends.
    unsafe { (*arch::thread_word() as *const Thread).as_ref() }
}

/// The calling thread, if it is recorded.
#[inline]
pub fn current() -> Option<&'static Thread> {
    known().filter(|thread| thread.link().is_some())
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
        thread.settle();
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

impl Thread {
    fn create() -> Option<&'static Self> {
        let guard = sys::allocate(AREA_BYTES)?;
        // SAFETY: the page is ours, and nothing is kept in it.
        unsafe { syscall(libc::SYS_mprotect, [guard, PAGE, libc::PROT_NONE as usize]) };
        let address = guard + PAGE + SIGNAL_STACK_BYTES;
        let thread = Self {
            open_spans: Cell::default(),
            call_counters: Default::default(),
            fault_exit: Cell::new(0),
            python_state: Cell::new(0),
            stacks: Stacks::new(address + PAGE),
            pace: Default::default(),
            wishes: Default::default(),
            link: Cell::new(None),
            timer: Cell::new(None),
            is_writing: Cell::new(false),
            start: Cell::default(),
        };
        // SAFETY: the page is ours until `destroy`.
        unsafe {
            (address as *mut Self).write(thread);
            Some(&*(address as *const Self))
        }
    }

    /// # Safety
    /// Nothing uses the thread's state or signal stack any more.
    unsafe fn destroy(&self) {
        self.stacks.reset();
        // SAFETY: as the caller promised.
        unsafe { sys::release(self.signal_stack() - PAGE, AREA_BYTES) };
    }

    /// Has the calling thread forget its state, and frees it unless a handler is running on its stack.
    ///
    /// # Safety
    /// It is the calling thread's state, and no caller uses it again.
    pub unsafe fn discard(&self) {
        // SAFETY: with the word cleared, nothing finds the state again.
        unsafe {
            *arch::thread_word() = 0;
            if signals::withdraw_stack(self) {
                self.destroy();
            }
        }
    }

    /// Does for a thread from [`adopt_without_key`] what others do as they end.
    ///
    /// # Safety
    /// The thread has ended, and nothing else uses its state.
    pub unsafe fn free_after_end(&self) {
        self.disarm();
        // SAFETY: as the caller promised.
        unsafe {
            if let Some((_, ring)) = self.link() {
                sys::release(ring.address(), RING_BYTES);
                ring.slot.state.store(state::ENDED, Release);
            }
            self.destroy();
        }
    }

    pub fn signal_stack(&self) -> usize {
        ptr::from_ref(self) as usize - SIGNAL_STACK_BYTES
    }

    /// Makes this the calling thread's state.
    fn settle(&'static self) {
        // SAFETY: the word is the calling thread's; an invalid key is refused.
        unsafe {
            *arch::thread_word() = ptr::from_ref(self) as usize;
            libc::pthread_setspecific(EXIT_KEY.load(Relaxed), ptr::from_ref(self).cast());
        }
        signals::offer_stack(self);
    }

    /// Call with signals blocked.
    fn join(&self, session: &'static Session, accounted: u64) {
        /// Long enough for an answer on a busy machine, so that short threads are sampled.
        const PATIENCE: u64 = 2_000_000;
        self.unlink();
        self.stacks.reset();
        self.pace.reset();
        let Some((_, ring)) = session::claim_ring(session.table, role::THREAD, session.pid) else {
            return;
        };
        let (header, tid) = (&session.table.header, sys::tid());
        ring.slot.tid.store(tid, Relaxed);
        ring.slot.process.store(session.slot, Relaxed);
        self.link.set(Some((session.id, ring)));
        self.mark(kind::START, accounted);
        ring.slot.state.store(state::LIVE, Release);
        if header.settings.load(Relaxed) & settings::PERF_EVENTS != 0 {
            session.await_answer(ring.slot, PATIENCE);
        }
        self.arm(session);
    }

    /// Gives up the timer and the ring. Call with signals blocked.
    pub fn unlink(&self) {
        self.disarm();
        let is_free = |&(id, _): &_| session::has_mapped(id) && !self.is_writing();
        if let Some((_, ring)) = self.link.take().filter(is_free) {
            // SAFETY: only this thread writes to the ring, and this has interrupted no write.
            unsafe { sys::release(ring.address(), RING_BYTES) };
        }
    }

    pub fn arm(&self, session: &Session) {
        // liburing makes its calls itself, so our signal cannot be kept from ending its waits.
        let is_unsafe = session.table.header.settings.load(Relaxed) & settings::NO_TIMERS != 0;
        if is_unsafe || USES_LIBURING.load(Relaxed) {
            return;
        }
        let period = session.table.header.period.load(Relaxed);
        // A random first period gives a thread that lives for less than one a fair chance.
        let first = sys::clock(libc::CLOCK_MONOTONIC) % period.max(1) + 1;
        let timer = start_timer(libc::CLOCK_THREAD_CPUTIME_ID, sys::tid(), first, period);
        self.timer.set(timer.map(|id| (id, session.pid)));
        self.publish_timer(timer.map_or(0, |id| id as u32 + 1));
    }

    pub fn disarm(&self) {
        if let Some((id, _)) = self.timer.take().filter(|&(_, pid)| pid == sys::pid()) {
            delete_timer(id);
            self.publish_timer(0);
        }
    }

    fn publish_timer(&self, value: u32) {
        if let Some((_, ring)) = self.link() {
            ring.slot.timer.store(value, Relaxed);
        }
    }

    #[inline]
    pub fn link(&self) -> Option<(&'static Session, Ring<'static>)> {
        let now = session::current()?;
        self.link.get().filter(|&(id, _)| id == now.id).map(|(_, ring)| (now, ring))
    }

    /// Lends the ring to `write`, unless this call interrupted another.
    #[inline]
    pub fn with_ring<T>(&self, write: impl FnOnce(Ring<'static>) -> T) -> Option<T> {
        if self.is_writing.replace(true) {
            return None;
        }
        compiler_fence(SeqCst);
        let result = self.link().map(|(_, ring)| write(ring));
        compiler_fence(SeqCst);
        self.is_writing.set(false);
        result
    }

    /// Writes one record. Returns false if the ring is full or in use.
    pub fn write(&self, kind: u32, time: u64, parts: &[&[u8]]) -> bool {
        self.with_ring(|ring| ring.write(kind, time, parts)) == Some(true)
    }

    pub fn is_muted(&self) -> bool {
        self.link().is_some_and(|(_, ring)| ring.slot.muted.load(Relaxed) != 0)
    }

    pub fn is_writing(&self) -> bool {
        self.is_writing.get()
    }

    pub fn mark(&self, kind: u32, accounted: u64) {
        let routine = self.start.get().routine as u64;
        let mut mark = ThreadMark { cpu: sys::cpu_time(), accounted, routine, name: [0; 16] };
        // SAFETY: the kernel writes at most 16 bytes.
        unsafe { syscall(libc::SYS_prctl, [libc::PR_GET_NAME as _, mark.name.as_mut_ptr() as _]) };
        self.write(kind, sys::clock(libc::CLOCK_MONOTONIC), &[mark.bytes()]);
    }

    pub fn mark_end(&self) {
        let has_gap = self.pace.has_gap() || !session::is_recording();
        self.mark(kind::END, if has_gap { u64::MAX } else { 0 });
    }
}

/// Has the kernel signal thread `tid` by `clock`: after `first` nanoseconds, then every `period`.
pub fn start_timer(clock: libc::clockid_t, tid: u32, first: u64, period: u64) -> Option<c_int> {
    const SECOND: u64 = 1_000_000_000;
    // SAFETY: zeros are a valid `sigevent`.
    let mut event: libc::sigevent = unsafe { core::mem::zeroed() };
    event.sigev_value.sival_ptr = TIMER_MARK as *mut c_void;
    event.sigev_signo = SIGNAL;
    event.sigev_notify = libc::SIGEV_THREAD_ID;
    event.sigev_notify_thread_id = tid as c_int;
    let times = [period / SECOND, period % SECOND, first / SECOND, first % SECOND];
    let mut id: c_int = 0;
    // SAFETY: `times` is laid out as an `itimerspec`, and all three outlive the calls.
    unsafe {
        let arguments = [clock as usize, &raw const event as usize, &raw mut id as usize];
        (syscall(libc::SYS_timer_create, arguments) == 0).then(|| {
            syscall(libc::SYS_timer_settime, [id as usize, 0, times.as_ptr() as usize]);
            id
        })
    }
}

pub fn delete_timer(id: c_int) {
    // SAFETY: it takes no memory.
    unsafe { syscall(libc::SYS_timer_delete, [id as usize]) };
}

unsafe extern "C" fn on_exit(thread: *mut c_void) {
    // A retired agent must not even call the kernel.
    if crate::retirement::has_retired() {
        return;
    }
    // SAFETY: `settle` stored this thread's state under the key.
    let thread = unsafe { &*thread.cast::<Thread>() };
    let _blocked = signals::Blocked::new();
    thread.disarm();
    thread.mark_end();
    crate::calls::end_thread(thread);
    let link = thread.link();
    thread.is_writing.set(false);
    thread.unlink();
    // SAFETY: it is this thread's state, and the slot is in the table, not in the state.
    unsafe { thread.discard() };
    if let Some((_, ring)) = link {
        ring.slot.state.store(state::ENDED, Release);
    }
}

/// Runs first on a thread from [`pthread_create`]. Returns what it is to run.
pub extern "C" fn begin(thread: &'static Thread) -> Start {
    if crate::retirement::has_retired() {
        signals::block_if_wished(thread);
    } else {
        let _blocked = signals::Blocked::new();
        // A signal may have had the thread adopted already.
        if known().is_none() {
            thread.stacks.locate_new();
            thread.settle();
            if let Some(session) = session::current() {
                thread.join(session, 0);
            }
        }
    }
    thread.start.get()
}

type Routine = extern "C" fn(*mut c_void) -> *mut c_void;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pthread_create(
    id: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    session::join_from_environment();
    if session::own().is_some_and(|session| !session.fits_limits()) {
        crate::retirement::retire();
    }
    let create = next!(
        c"pthread_create"
            as unsafe extern "C" fn(
                *mut libc::pthread_t,
                *const libc::pthread_attr_t,
                Routine,
                *mut c_void,
            ) -> c_int
    );
    // SAFETY: the arguments are the caller's, or our routine and its state.
    unsafe {
        let Some(thread) = session::header().and_then(|_| Thread::create()) else {
            return signals::as_wished(|| create(id, attributes, routine, argument));
        };
        thread.start.set(Start { routine: routine as usize, argument: argument as usize });
        thread.stacks.expect(attributes);
        thread.wishes.inherit();
        let error = create(id, attributes, arch::enter_thread, ptr::from_ref(thread) as *mut _);
        if error != 0 {
            thread.destroy();
        }
        error
    }
}

/// libc's own does not come through [`pthread_create`]. The routine's `int` is returned in the same
/// register as a pointer, where `thrd_join` finds it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn thrd_create(
    id: *mut libc::pthread_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    const THRD_ERROR: c_int = 2;
    const THRD_NOMEM: c_int = 3;
    // SAFETY: the caller's arguments.
    match unsafe { pthread_create(id, ptr::null(), routine, argument) } {
        0 => 0,
        libc::ENOMEM => THRD_NOMEM,
        _ => THRD_ERROR,
    }
}
