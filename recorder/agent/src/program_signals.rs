//! The signal mask and the alternate stack that the program believes a thread to have.

use core::cell::Cell;
use core::ffi::c_int;

use libc::{SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK};
use stackglass_ring::SIGNAL;

#[derive(Default)]
pub struct ProgramSignals {
    pub mask: VirtualMask,
    /// The base and size of its alternate stack.
    pub stack: Cell<Option<(usize, usize)>>,
}

/// Our signal's bit in the kernel's mask, which is the first word of libc's.
pub const BIT: u64 = 1 << (SIGNAL - 1);
/// The kernel never blocks the first two, and libc keeps signals 32 and 33 for itself.
const NEVER_BLOCKED: u64 = 1 << (libc::SIGKILL - 1) | 1 << (libc::SIGSTOP - 1) | 0b11 << 31;

/// Whether the program has blocked our signal on a thread, and which others along with it.
///
/// The kernel restores a mask unseen after a handler, `siglongjmp` or `setcontext`. That shows in
/// those others, which really are blocked.
#[derive(Clone, Default)]
pub struct VirtualMask(pub Cell<Option<u64>>);

impl VirtualMask {
    pub fn set(&self, other: &Self) {
        self.0.set(other.0.get());
    }

    pub fn holds_under(&self, real: u64) -> bool {
        self.0.get().is_some_and(|others| real & others == others)
    }

    pub fn change(&self, how: c_int, set: u64) {
        let others = set & !(BIT | NEVER_BLOCKED);
        self.0.set(match (how, set & BIT != 0, self.0.get()) {
            (SIG_BLOCK | SIG_SETMASK, true, None) => Some(others),
            (SIG_SETMASK, true, Some(earlier)) => Some(earlier & set),
            (SIG_UNBLOCK, false, Some(earlier)) => Some(earlier & !set),
            (SIG_UNBLOCK, true, _) | (SIG_SETMASK, false, _) => None,
            (.., earlier) => earlier,
        });
    }
}
