//! Opens a perf event for each thread that asks, from a thread that does nothing else: the asker waits.
//!
//! The events are the recorder's descriptors, so the program cannot close them, and they stop
//! signalling the moment that the recorder dies.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use perf_event_open_sys::{bindings, ioctls, perf_event_open};
use rustc_hash::FxHashMap;
use stackglass_ring::{SIGNAL, Slot, role, settings, wait_while, wake};

use super::ring_file::RingFile;
use crate::procfs;
use crate::program::signals;

pub struct PerfClocks {
    shared: Arc<RingFile>,
    events: Arc<Mutex<Events>>,
    thread: Option<JoinHandle<()>>,
    /// Why the kernel refuses perf events, if it does.
    pub refusal: Option<io::Error>,
    /// While any event is open, the kernel opens others without waiting for all its cores.
    _probe: Option<OwnedFd>,
}

/// By slot number.
type Events = FxHashMap<usize, OwnedFd>;

impl PerfClocks {
    pub fn start(shared: &Arc<RingFile>, period: u64) -> io::Result<Self> {
        let probe = (period > 0).then(|| open_clock(0, period)).transpose();
        if let Ok(Some(_)) = probe {
            shared.header().settings.fetch_or(settings::PERF_EVENTS, Relaxed);
        }
        let (probe, refusal) =
            probe.map_or_else(|error| (None, Some(error)), |probe| (probe, None));
        let (shared, events) = (shared.clone(), Arc::<Mutex<Events>>::default());
        let thread = thread::Builder::new().name("perf_clocks".into()).spawn({
            let (shared, events, period) =
                (shared.clone(), events.clone(), probe.as_ref().map(|_| period));
            move || answer_until_ended(&shared, &events, period)
        })?;
        Ok(Self { shared, events, thread: Some(thread), refusal, _probe: probe })
    }

    /// Moves a thread from its short first period to the one that was asked for.
    pub fn set_period(&self, number: usize, period: u64) {
        let slot = self.shared.slot(number);
        if ![0, period].contains(&slot.period.load(Relaxed))
            && let Some(event) = lock(&self.events).get(&number)
        {
            // SAFETY: the request reads one `u64`.
            unsafe { libc::ioctl(event.as_raw_fd(), bindings::PERIOD as _, &period) };
            slot.period.store(period, Relaxed);
        }
    }

    pub fn silence(&self, number: usize) {
        lock(&self.events).remove(&number);
    }

    pub fn free(&self, number: usize) {
        let mut events = lock(&self.events);
        events.remove(&number);
        self.shared.free(number);
    }

    /// Ends the recording for every agent.
    pub fn stop(&mut self) {
        let header = self.shared.header();
        header.ended.store(1, Relaxed);
        header.requests.fetch_add(1, Release);
        wake(&header.requests);
        self.thread.take().map(JoinHandle::join);
        lock(&self.events).clear();
    }
}

impl Drop for PerfClocks {
    fn drop(&mut self) {
        self.stop();
    }
}

fn lock(events: &Mutex<Events>) -> MutexGuard<'_, Events> {
    events.lock().unwrap_or_else(PoisonError::into_inner)
}

fn answer_until_ended(shared: &RingFile, events: &Mutex<Events>, period: Option<u64>) {
    const SECOND: u64 = 1_000_000_000;
    let header = shared.header();
    loop {
        let seen = header.requests.load(Acquire);
        if header.ended.load(Relaxed) != 0 {
            return;
        }
        header.unanswered_since.store(0, Relaxed);
        if header.switches.load(Relaxed) != header.switches_followed.load(Relaxed) {
            signals::wake_loop();
        }
        // Holding the lock keeps the slots from being freed.
        let mut events = lock(events);
        for (number, slot) in
            shared.published().filter(|(_, slot)| slot.answered.load(Acquire) == 0)
        {
            match slot.role.load(Relaxed) {
                role::THREAD => {
                    events.remove(&number);
                    let event = period.and_then(|period| arm(shared, slot, period));
                    events.extend(event.map(|event| (number, event)));
                    answer(slot);
                }
                role::TRACE | role::TRACE_CHILD | role::HAND_OVER => signals::wake_loop(),
                _ => {}
            }
        }
        drop(events);
        wait_while(&header.requests, seen, SECOND);
    }
}

pub fn answer(slot: &Slot) {
    slot.answered.store(1, Release);
    wake(&slot.answered);
}

fn arm(shared: &RingFile, slot: &Slot, period: u64) -> Option<OwnedFd> {
    let tid = slot.tid.load(Relaxed);
    slot.period.store(0, Relaxed);
    if slot.muted.load(Relaxed) != 0 || !shared.is_recorded(slot.pid.load(Relaxed), tid) {
        return None;
    }
    // Random and short at first, so that a thread that lives for less than a period is sampled.
    let first = rand::random_range(period / 4..=period);
    let event = start_clock(tid as i32, first, SIGNAL, || slot.period.store(first, Relaxed));
    // Only its CPU timer is left, which fires on the kernel's tick.
    slot.beat_was_refused.store(event.is_none().into(), Relaxed);
    event
}

/// Has a thread sent `signal` after every `period` in user code. Calls `ready` just before that.
pub fn start_clock(tid: i32, period: u64, signal: i32, ready: impl FnOnce()) -> Option<OwnedFd> {
    /// From `<fcntl.h>`, for directing a descriptor's signal at one thread.
    const F_SETSIG: i32 = 10;
    const F_SETOWN_EX: i32 = 15;
    const F_OWNER_TID: i32 = 0;
    let event = open_clock(tid, period).ok().filter(procfs::may_keep)?;
    let descriptor = event.as_raw_fd();
    // SAFETY: the array is laid out as an `f_owner_ex`; the other requests take numbers.
    let is_directed = unsafe {
        libc::fcntl(descriptor, F_SETOWN_EX, &[F_OWNER_TID, tid]) == 0
            && libc::fcntl(descriptor, F_SETSIG, signal) == 0
            && libc::fcntl(descriptor, libc::F_SETFL, libc::O_ASYNC) == 0
    };
    is_directed.then(|| {
        ready();
        // SAFETY: the descriptor is a perf event.
        unsafe { ioctls::ENABLE(descriptor, 0) };
        event
    })
}

/// A disabled clock that fires only in user code, where a signal cannot cut a system call short.
fn open_clock(tid: i32, period: u64) -> io::Result<OwnedFd> {
    let mut attributes = bindings::perf_event_attr {
        type_: bindings::PERF_TYPE_SOFTWARE,
        size: size_of::<bindings::perf_event_attr>() as u32,
        config: bindings::PERF_COUNT_SW_TASK_CLOCK.into(),
        ..Default::default()
    };
    attributes.__bindgen_anon_1.sample_period = period;
    attributes.set_disabled(1);
    attributes.set_exclude_kernel(1);
    attributes.set_exclude_hv(1);
    let mut open = |ends_at_exec| {
        attributes.set_remove_on_exec(ends_at_exec);
        let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: the attributes are initialised, and a result that is not negative is a new descriptor.
        unsafe {
            match perf_event_open(&mut attributes, tid, -1, -1, flags) {
                ..0 => Err(io::Error::last_os_error()),
                descriptor => Ok(OwnedFd::from_raw_fd(descriptor)),
            }
        }
    };
    // Before Linux 5.13 the event outlives the image, until its slot is freed.
    open(1).or_else(
        |error| if error.kind() == io::ErrorKind::InvalidInput { open(0) } else { Err(error) },
    )
}
