//! Has the agent take on the threads that were started without its knowledge.
//!
//! Such a thread is listed in the shared header, and joins at the first of our signals. That comes
//! from a perf event, or else from the tracer's beat, so it cuts no system call short.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;

use perf_event_open_sys::ioctls;
use stackglass_ring::{SIGNAL, role, state};

use super::perf_clocks::start_clock;
use super::slot_table::SlotTable;
use crate::procfs::Status;

#[derive(Default)]
pub struct Adoption {
    events: Vec<OwnedFd>,
    /// A process may have more idle threads than the header has room for, so they take turns.
    turn: usize,
}

impl Adoption {
    /// Invites `threads`, each a pid and a thread id, in place of those of the last call.
    pub fn renew(&mut self, mut threads: Vec<(u32, u32)>, table: &SlotTable) {
        /// A thread that ends before it has run for this many nanoseconds is left alone.
        const FIRST_SIGNAL_AFTER: u64 = 1_000_000;
        let entries = &table.header().invited;
        self.events.clear();
        self.turn += entries.len();
        let first = self.turn % threads.len().max(1);
        threads.rotate_left(first);
        let mut threads = threads.into_iter();
        for entry in entries {
            entry.tid.store(0, Relaxed);
            let Some((pid, tid)) = threads.next().filter(|&(_, tid)| can_join(tid)) else {
                continue;
            };
            let sibling = table.published().find(|(_, slot)| {
                (slot.pid.load(Relaxed), slot.role.load(Relaxed)) == (pid, role::THREAD)
                    && slot.state.load(Relaxed) == state::LIVE
            });
            let Some((sibling, _)) = sibling else { continue };
            entry.sibling.store(sibling as u32, Relaxed);
            entry.tid.store(tid, Relaxed);
            if let Some(event) = start_clock(tid as i32, FIRST_SIGNAL_AFTER, SIGNAL, || ()) {
                // SAFETY: the descriptor is a perf event, and the request takes a number.
                unsafe { ioctls::REFRESH(event.as_raw_fd(), 1) };
                self.events.push(event);
            }
        }
    }
}

/// The agent needs the thread-local storage that glibc gives a thread, and a raw `clone` does not.
/// glibc also registers a list of robust mutexes for each of its threads, which the kernel shows.
fn can_join(tid: u32) -> bool {
    let (mut list, mut size) = (0usize, 0usize);
    // SAFETY: the kernel writes a pointer and a size.
    unsafe { libc::syscall(libc::SYS_get_robust_list, tid, &raw mut list, &raw mut size) };
    // A blocked signal would stay pending, where `sigwait` could find it.
    list != 0 && Status::of(tid).is_some_and(|status| !status.signals("SigBlk").has(SIGNAL))
}
