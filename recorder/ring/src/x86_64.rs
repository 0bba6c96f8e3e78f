//! What both sides know about the processor.

use core::arch::asm;

/// The part of the stack below the stack pointer that a function may use.
pub const RED_ZONE: u64 = 128;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Registers {
    /// By DWARF number: rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15, rip.
    pub values: [u64; 17],
    pub flags: u64,
}

impl Registers {
    pub const BP: usize = 6;
    pub const SP: usize = 7;
    pub const IP: usize = 16;

    pub fn ip(&self) -> u64 {
        self.values[Self::IP]
    }

    pub fn sp(&self) -> u64 {
        self.values[Self::SP]
    }

    /// The `syscall` instruction leaves its return address in rcx.
    pub fn is_leaving_system_call(&self) -> bool {
        self.values[2] == self.ip()
    }

    /// The processor sets the resume flag on a fault, and amid a repeated string instruction.
    pub fn is_resuming(&self) -> bool {
        self.flags & 1 << 16 != 0
    }
}

impl From<&libc::mcontext_t> for Registers {
    fn from(context: &libc::mcontext_t) -> Self {
        use libc::*;
        const ORDER: [c_int; 17] = [
            REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9,
            REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
        ];
        let value = |register: c_int| context.gregs[register as usize] as u64;
        Self { values: ORDER.map(value), flags: value(REG_EFL) }
    }
}

impl From<&libc::user_regs_struct> for Registers {
    fn from(r: &libc::user_regs_struct) -> Self {
        let values = [
            r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11,
            r.r12, r.r13, r.r14, r.r15, r.rip,
        ];
        Self { values, flags: r.eflags }
    }
}

/// Calls the kernel without libc, so that `errno` stays and no sanitizer or other preloaded library
/// sees it. A failure is a negative error number.
///
/// # Safety
/// The arguments are valid for the call.
#[inline(always)]
pub unsafe fn syscall<const N: usize>(number: libc::c_long, arguments: [usize; N]) -> isize {
    let argument = |index: usize| arguments.get(index).copied().unwrap_or(0);
    let result;
    // SAFETY: the kernel's calling convention; the caller answers for the rest.
    unsafe {
        asm!("syscall", inlateout("rax") number as isize => result,
            in("rdi") argument(0), in("rsi") argument(1), in("rdx") argument(2),
            in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    result
}

/// `memcpy` that no sanitizer checks, for memory that another thread or process may be changing.
///
/// # Safety
/// Both stretches are mapped.
#[inline(always)]
pub unsafe fn copy(from: *const u8, to: *mut u8, length: usize) {
    // SAFETY: as the caller promised.
    unsafe {
        asm!("rep movsb", inout("rsi") from => _, inout("rdi") to => _, inout("rcx") length => _,
            options(nostack, preserves_flags));
    }
}
