//! Reads this process's memory through pointers that may be stale, without a fault.
//!
//! A handler for faults would compete with the program's, such as Python's `faulthandler`. So the kernel
//! is asked whether each page can be read. Async-signal-safe.

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use stackglass_interpreters::Memory;
use stackglass_ring::PAGE;

use crate::sys::syscall;

/// It lasts for one look at a thread that stands still, which frees nothing meanwhile.
pub struct OwnMemory {
    /// The numbers of pages that can be read. No page has the number 0.
    readable: [u64; 128],
}

impl OwnMemory {
    /// `None` where the kernel's answers mean nothing, as they may under an emulator or a seccomp filter.
    pub fn new() -> Option<Self> {
        const UNTRIED: u8 = 0;
        const WORKS: u8 = 1;
        const FAILS: u8 = 2;
        static STATE: AtomicU8 = AtomicU8::new(UNTRIED);
        if STATE.load(Relaxed) == UNTRIED {
            let works = can_read(&raw const STATE as u64 & !7) && !can_read(8);
            STATE.store(if works { WORKS } else { FAILS }, Relaxed);
        }
        (STATE.load(Relaxed) == WORKS).then_some(Self { readable: [0; _] })
    }

    #[inline]
    fn has_page(&mut self, page: u64) -> bool {
        let known = &mut self.readable[(page ^ page >> 7) as usize % 128];
        if page == 0 || *known != page && !can_read(page * PAGE as u64) {
            return false;
        }
        *known = page;
        true
    }
}

/// `rt_sigprocmask` reads its set before it looks at what it is to do with it.
fn can_read(address: u64) -> bool {
    const NO_SUCH_OPERATION: usize = i32::MAX as usize;
    // SAFETY: the call only reads, and changes nothing since the operation does not exist.
    let result =
        unsafe { syscall(libc::SYS_rt_sigprocmask, [NO_SUCH_OPERATION, address as usize, 0, 8]) };
    result == -libc::EINVAL as isize
}

impl Memory for OwnMemory {
    #[inline]
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let last = address.checked_add((buffer.len() as u64).saturating_sub(1))?;
        let mut pages = address / PAGE as u64..last / PAGE as u64 + 1;
        pages.all(|page| self.has_page(page)).then(|| {
            // SAFETY: every page of the source has just been found readable, and the buffer is ours.
            unsafe { (address as *const u8).copy_to(buffer.as_mut_ptr(), buffer.len()) };
        })
    }
}
