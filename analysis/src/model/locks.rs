//! Which waits are for locks, and who held those.

use super::{Profile, StackId, ThreadId};

/// A stretch of time in which one thread was blocked on a lock that another, or it itself, held.
/// The waiter's samples say which lock, and where it waited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hold {
    pub waiter: ThreadId,
    pub holder: ThreadId,
    /// What the holder was doing, if that was seen.
    pub stack: Option<StackId>,
    pub start: u64,
    pub duration: u64,
}

/// How a lock has its waiters sleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    /// On a futex at the lock's own address.
    AtFutex,
    /// On one of several futexes in a `pthread_rwlock_t`.
    PosixReadWrite,
    /// Each on a futex of its own, which says nothing of the lock.
    Parked,
}

/// Parts of the names of the functions that wait for a lock on its own futex.
const AT_FUTEX: &str = "lll_lock_wait lll_clocklock_wait pthread_mutex_lock pthread_mutex_timedlock \
    pthread_mutex_clocklock pthread_mutex_cond_lock Mutex::lock_contended Mutex>::lock_contended \
    ::read_contended ::write_contended g_mutex_lock";
const READ_WRITE: &str = "pthread_rwlock_";
/// Those of functions that wait for a lock through another kind of wait.
const PARKED: &str = "Mutex::LockSlow ObjectMonitor::enter ReentrantLock.lock ReentrantLock$Sync.lock \
    ReadLock.lock WriteLock.lock";
/// Ruby's methods. They may run a block, so they count only as the innermost frame.
const OF_RUBY: &str = "Mutex#synchronize Mutex#lock Monitor#synchronize Monitor#enter";

/// Whether a function is one of `parking_lot`'s locks. It goes by their modules, since their types
/// are spelt differently with each version and mangling.
pub fn is_parking_lot_lock(name: &str) -> bool {
    name.trim_start_matches('<').starts_with("parking_lot::raw_")
}

impl Profile {
    /// The kind of lock that a thread waits for when this stack calls `futex`, as its functions show.
    /// A condition variable, a semaphore and a join are none.
    pub fn lock_kind(&self, stack: StackId) -> Option<LockKind> {
        /// How far from the system call, in frames, those functions may be.
        const OWN_FUTEX: usize = 6;
        const PARKING: usize = 16;
        let has =
            |name: &str, parts: &str| parts.split_ascii_whitespace().any(|it| name.contains(it));
        let names = self.stacks.frames(stack).map(|id| self.name(self.locations[id].function));
        names.take(PARKING).enumerate().find_map(|(depth, name)| match name {
            _ if depth < OWN_FUTEX && has(name, READ_WRITE) => Some(LockKind::PosixReadWrite),
            _ if depth < OWN_FUTEX && has(name, AT_FUTEX) => Some(LockKind::AtFutex),
            _ if is_parking_lot_lock(name) => Some(LockKind::Parked),
            _ if has(name, PARKED) || depth == 0 && has(name, OF_RUBY) => Some(LockKind::Parked),
            _ => None,
        })
    }
}
