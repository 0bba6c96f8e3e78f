//! A recorded thread: its ring, its timer and its stack for signals.

use core::cell::Cell;
use core::ffi::c_int;
use core::ptr;
use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, compiler_fence};

use stackglass_ring::{PAGE, Plain, RING_BYTES, Ring, ThreadMark, kind, role, settings, state};

use crate::pace::Pace;
use crate::program_signals::ProgramSignals;
use crate::request_state::RequestState;
use crate::session::{self, Session};
use crate::stack::{self, StackCopier};
use crate::sys::{self, syscall};
use crate::{arch, timers};

/// The program's own handlers run here too, if they ask for a stack that it never set.
pub const SIGNAL_STACK_BYTES: usize = 256 << 10;
/// A guard page, the signal stack, the page of the [`Thread`], and the memory of its `stacks`.
const AREA_BYTES: usize = PAGE + SIGNAL_STACK_BYTES + PAGE + stack::AREA_BYTES;

/// It lies in one mapping, between its signal stack and the memory of `stacks`.
pub struct Thread {
    pub open_spans: Cell<OpenSpans>,
    /// The addresses of its counters of calls, or 0. The second serves a handler that interrupts the first.
    pub call_counters: [Cell<usize>; 2],
    /// While Ruby's stack is being read, the stack pointer with which to go on after a fault. Otherwise 0.
    pub fault_exit: Cell<usize>,
    /// Where Python's state of this thread was last found, or 0.
    pub python_state: Cell<u64>,
    pub stacks: StackCopier,
    pub pace: Pace,
    pub requests: RequestState,
    pub program_signals: ProgramSignals,
    /// Its ring, and the id of the session that the ring belongs to.
    link: Cell<Option<(u64, Ring<'static>)>>,
    /// The id of the CPU timer, and the process in which it means that.
    timer: Cell<Option<(c_int, u32)>>,
    pub is_writing: Cell<bool>,
    pub start: Cell<Start>,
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
    pub routine: usize,
    pub argument: usize,
}

pub static USES_LIBURING: AtomicBool = AtomicBool::new(false);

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

impl Thread {
    pub fn create() -> Option<&'static Self> {
        let guard = sys::allocate(AREA_BYTES)?;
        // SAFETY: the page is ours, and nothing is kept in it.
        unsafe { syscall(libc::SYS_mprotect, [guard, PAGE, libc::PROT_NONE as usize]) };
        let address = guard + PAGE + SIGNAL_STACK_BYTES;
        let thread = Self {
            open_spans: Cell::default(),
            call_counters: Default::default(),
            fault_exit: Cell::new(0),
            python_state: Cell::new(0),
            stacks: StackCopier::new(address + PAGE),
            pace: Default::default(),
            requests: Default::default(),
            program_signals: Default::default(),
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
    pub unsafe fn destroy(&self) {
        self.stacks.reset();
        // SAFETY: as the caller promised.
        unsafe { sys::release(self.signal_stack() - PAGE, AREA_BYTES) };
    }

    /// Does for a thread from `adopt_without_key` what others do as they end.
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

    /// Call with signals blocked.
    pub fn join(&self, session: &'static Session, accounted: u64) {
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
        let timer = timers::start(libc::CLOCK_THREAD_CPUTIME_ID, sys::tid(), first, period);
        self.timer.set(timer.map(|id| (id, session.pid)));
        self.publish_timer(timer.map_or(0, |id| id as u32 + 1));
    }

    pub fn disarm(&self) {
        if let Some((id, _)) = self.timer.take().filter(|&(_, pid)| pid == sys::pid()) {
            timers::delete(id);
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
