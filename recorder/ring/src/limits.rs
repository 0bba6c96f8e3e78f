//! Whether the agent fits within a process's limits on memory. The tracer takes none of it.

use crate::RING_BYTES;
use crate::arch::syscall;

/// The address space that the agent takes for each thread, and about as much for the process.
const BYTES_PER_SLOT: u64 = RING_BYTES as u64 + (1 << 20);
/// Under a lower limit, a program may need every megabyte.
const SMALLEST_LIMIT: u64 = 2 << 30;
/// The agent may take one part in this many.
const PARTS: u64 = 20;

/// Whether `ulimit -v` and `ulimit -d` leave room for this many slots. It allocates nothing.
pub fn have_room_for(slots: u32) -> bool {
    let limit = soft_limit(libc::RLIMIT_AS).min(soft_limit(libc::RLIMIT_DATA));
    limit >= SMALLEST_LIMIT && u64::from(slots) * BYTES_PER_SLOT <= limit / PARTS
}

pub fn soft_limit(resource: libc::__rlimit_resource_t) -> u64 {
    let mut limits = [libc::RLIM_INFINITY; 2];
    // SAFETY: `limits` is laid out as an `rlimit`.
    unsafe { syscall(libc::SYS_getrlimit, [resource as usize, limits.as_mut_ptr() as usize]) };
    limits[0]
}
