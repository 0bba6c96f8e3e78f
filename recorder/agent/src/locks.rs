//! Tells the recorder which contended locks a thread holds as it is sampled. Async-signal-safe.

use core::sync::atomic::Ordering::Relaxed;

use stackglass_ring::{Plain, locks, settings};

use crate::session::Session;
use crate::sys::syscall;
use crate::thread::Thread;

/// Just before the sample with the same time.
pub fn on_sample(session: &Session, thread: &Thread, tid: u32, time: u64) {
    let header = &session.table.header;
    if header.settings.load(Relaxed) & settings::WALL == 0 {
        return;
    }
    for lock in header.contended.iter().filter(|lock| lock.pid.load(Relaxed) == session.pid) {
        let (address, mut owner) = (lock.owner.load(Relaxed), 0u32);
        let (to, from) = ([&raw mut owner as usize, 4], [address as usize, 4]);
        let arguments = [tid as usize, to.as_ptr() as usize, 1, from.as_ptr() as usize, 1];
        // SAFETY: both arrays are laid out as an `iovec`. The lock may have been unmapped since, so
        // the kernel reads it.
        unsafe { syscall(libc::SYS_process_vm_readv, arguments) };
        if owner == tid {
            thread.write(locks::HOLDING, time, &[address.bytes()]);
        }
    }
}
