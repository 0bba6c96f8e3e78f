//! Python's stacks, read from the interpreter's own structures. In any other program this does nothing.

use core::ffi::CStr;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use stackglass_interpreters::python::{self, Interpreter, KnownCodes, Walk, record};
use stackglass_interpreters::{Output, ThreadId};
use stackglass_ring::{Draft, settings};

use crate::own_memory::OwnMemory;
use crate::session::Session;
use crate::thread::Thread;
use crate::zeroed::Zeroed;
use crate::{arch, sys};

/// A packed [`Interpreter`], or 0. A child of `fork` has the same.
static PYTHON: AtomicU64 = AtomicU64::new(0);
// SAFETY: zeros are an empty table, and each use follows `allocate`.
static KNOWN: Zeroed<KnownCodes> = unsafe { Zeroed::new() };
/// How many records did not fit in a ring.
static LOST: AtomicU64 = AtomicU64::new(0);

/// A recorder has connected. Not for a signal handler.
pub fn on_start() {
    let Some(runtime) = sys::symbol(c"_PyRuntime") else { return };
    // SAFETY: `Py_Version` is an `unsigned long`.
    let stated = sys::symbol(c"Py_Version").map(|address| unsafe { *(address as *const u64) });
    if let Some(minor) = python::minor_version(stated, |name: &CStr| sys::symbol(name).is_some()) {
        PYTHON.store(Interpreter { runtime: runtime as u64, minor }.pack(), Relaxed);
    }
}

/// Writes the calling thread's stack, just before the native one with the same time. Async-signal-safe.
#[inline]
pub fn on_sample(session: &Session, thread: &Thread, time: u64) {
    // The recorder finds a Python that was loaded later, or that exports no symbols.
    let found = session.ring.slot.python.load(Relaxed);
    if found != 0 && PYTHON.load(Relaxed) == 0 {
        PYTHON.store(found, Relaxed);
    }
    if let Some(python) = Interpreter::unpack(PYTHON.load(Relaxed))
        && session.table.header.settings.load(Relaxed) & settings::NO_RUNTIMES == 0
    {
        write_stack(python, session, thread, time);
    }
}

#[inline(never)]
fn write_stack(python: Interpreter, session: &Session, thread: &Thread, time: u64) -> Option<()> {
    let mut memory = OwnMemory::new().filter(|_| KNOWN.allocate())?;
    let mut state = thread.python_state.get();
    let walk = Walk {
        python,
        thread: ThreadId::Pthread(arch::thread_pointer()),
        thread_state: &mut state,
        known: &KNOWN,
        salt: session.id << 24 ^ LOST.load(Relaxed),
        time,
    };
    let written = thread.with_ring(|ring| {
        let mut record = RingRecord(ring.draft()?);
        python::write_stack(walk, &mut memory, &mut record)?;
        record.0.commit(record::SAMPLE, time);
        Some(())
    });
    thread.python_state.set(state);
    if written.flatten().is_none() {
        LOST.fetch_add(1, Relaxed);
    }
    Some(())
}

struct RingRecord<'a>(Draft<'a>);

impl Output for RingRecord<'_> {
    fn push(&mut self, bytes: &[u8]) -> Option<()> {
        self.0.push(bytes).then_some(())
    }
}
