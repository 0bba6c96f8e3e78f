//! Keeps the agent's memory from counting against the limit on locked memory.
//!
//! `mlockall` compares the whole address space with that limit, and the usual limit is smaller than
//! the agent's mappings.

use core::sync::atomic::Ordering::Relaxed;

use stackglass_ring::{PAGE, RING_BYTES, Table, limits};

use crate::sys::{self, syscall};
use crate::{adopt, handover, session, signals, thread};

/// Call before the program's `mlockall`.
pub fn make_room() {
    let Some(session) = session::own().filter(|_| is_limited()) else { return };
    let thread = thread::known().map(|thread| (thread, thread.link()));
    session.table.header.limited.fetch_add(1, Relaxed);
    handover::hand_over();
    // Another thread may have been preempted while it used the agent's memory.
    if !is_only_thread() {
        return;
    }
    let blocked = signals::Blocked::new();
    // SAFETY: the session is closed and no other thread exists, so nothing finds these again.
    unsafe {
        sys::release(core::ptr::from_ref(session.table) as usize, size_of::<Table>());
        sys::release(session.ring.address(), RING_BYTES);
        if let Some((_, Some((_, ring)))) = thread {
            sys::release(ring.address(), RING_BYTES);
        }
    }
    drop(blocked);
    if let Some((thread, _)) = thread {
        signals::block_if_program_does(thread);
        // SAFETY: it is the calling thread's state, which the agent now has no use for.
        unsafe { adopt::discard(thread) };
    }
}

/// Asks the kernel, since a capability lifts the limit only outside user namespaces.
fn is_limited() -> bool {
    let limit = limits::soft_limit(libc::RLIMIT_MEMLOCK) as usize;
    let Some(length) = limit.checked_add(PAGE) else { return false };
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_LOCKED;
    let arguments = [0, length, libc::PROT_NONE as usize, flags as usize, usize::MAX];
    // SAFETY: the kernel picks unused addresses, and gives no memory to those without access.
    unsafe {
        let result = syscall(libc::SYS_mmap, arguments);
        usize::try_from(result).into_iter().for_each(|address| sys::release(address, length));
        // With a limit of zero the kernel answers EPERM, and so it will to the program.
        result == -libc::EAGAIN as isize
    }
}

fn is_only_thread() -> bool {
    const THREADS: usize = 20;
    sys::with_stat_field(format_args!("/proc/self/stat"), THREADS, sys::number) == Some(1)
}
