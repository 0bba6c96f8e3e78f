//! The registers of a thread that the tracer has stopped, and what the kernel leaves on its stack.

use std::mem::{offset_of, transmute};

use libc::user_regs_struct;
use stackglass_ring::arch::Registers;

use crate::io::syscalls::Arguments;

pub const SYSCALL_INSTRUCTION: [u8; 2] = [0x0f, 0x05];
/// How seccomp names the architecture.
pub const AUDIT_ARCH: u32 = 0xc000_003e;
/// The code segment of 64-bit programs.
const USER_CS_64: u64 = 0x33;

#[derive(Clone, Copy)]
pub struct TraceeRegisters(user_regs_struct);

pub type RegisterBytes = [u8; size_of::<user_regs_struct>()];

impl TraceeRegisters {
    pub fn from_bytes(bytes: RegisterBytes) -> Self {
        // SAFETY: the registers are integers, so any bytes are valid.
        Self(unsafe { transmute::<RegisterBytes, user_regs_struct>(bytes) })
    }

    pub fn to_bytes(self) -> RegisterBytes {
        // SAFETY: the registers are integers with no padding between them.
        unsafe { transmute::<user_regs_struct, RegisterBytes>(self.0) }
    }

    pub fn ip(&self) -> u64 {
        self.0.rip
    }

    pub fn sp(&self) -> u64 {
        self.0.rsp
    }

    pub fn with_sp(self, rsp: u64) -> Self {
        Self(user_regs_struct { rsp, ..self.0 })
    }

    /// The thread's `pthread_t`, with glibc and with musl.
    pub fn thread_pointer(&self) -> u64 {
        self.0.fs_base
    }

    /// Where Go keeps the current goroutine, unless assembly code has borrowed the register.
    pub fn goroutine(&self) -> u64 {
        self.0.r14
    }

    /// The system call that the thread is entering or leaving, unless it runs 32-bit code.
    pub fn call_number(&self) -> Option<i64> {
        Some(self.0.orig_rax as i64).filter(|&number| number >= 0 && self.0.cs == USER_CS_64)
    }

    /// The system call that the thread would make, if it stands at the instruction for one.
    pub fn next_call_number(&self) -> i64 {
        self.0.rax as i64
    }

    pub fn arguments(&self) -> Arguments {
        [self.0.rdi, self.0.rsi, self.0.rdx, self.0.r10, self.0.r8, self.0.r9]
    }

    /// That of the system call that the thread is leaving.
    pub fn result(&self) -> i64 {
        self.0.rax as i64
    }

    pub fn with_result(self, result: i64) -> Self {
        Self(user_regs_struct { rax: result as u64, ..self.0 })
    }

    /// Whether the call was interrupted, and the kernel will make it again unless a handler runs.
    pub fn awaits_restart(&self) -> bool {
        // ERESTART_RESTARTBLOCK, ERESTARTNOHAND, ERESTARTNOINTR and ERESTARTSYS.
        self.call_number().is_some() && matches!(self.result(), -516 | -514..=-512)
    }

    /// With these the thread makes a system call, by the instruction at `rip`.
    pub fn about_to_call(self, rip: u64, number: i64, arguments: Arguments) -> Self {
        let [rdi, rsi, rdx, r10, r8, r9] = arguments;
        // With no call in `orig_rax`, the kernel restarts nothing by itself.
        let (rax, orig_rax) = (number as u64, u64::MAX);
        Self(user_regs_struct { rip, rax, orig_rax, rdi, rsi, rdx, r10, r8, r9, ..self.0 })
    }

    /// Those of a thread that leaves a system call for the address `ip`.
    #[cfg(test)]
    pub fn returning(ip: u64, number: i64, arguments: Arguments, result: i64) -> Self {
        let registers =
            Self::from_bytes([0; _]).about_to_call(ip, number, arguments).with_result(result);
        Self(user_regs_struct { orig_rax: number as u64, cs: USER_CS_64, ..registers.0 })
    }
}

impl From<user_regs_struct> for TraceeRegisters {
    fn from(registers: user_regs_struct) -> Self {
        Self(registers)
    }
}

impl From<TraceeRegisters> for user_regs_struct {
    fn from(registers: TraceeRegisters) -> Self {
        registers.0
    }
}

impl From<&TraceeRegisters> for Registers {
    fn from(registers: &TraceeRegisters) -> Self {
        (&registers.0).into()
    }
}

/// If `pointer` is on an alternate stack, gives that stack's end and the stack pointer from which
/// a signal switched to it. The kernel left both in a `ucontext_t`, which is aligned to 16 bytes.
pub fn switch_of_stacks(start: u64, bytes: &[u8], pointer: u64) -> Option<(u64, u64)> {
    const STACK: usize = offset_of!(libc::ucontext_t, uc_stack);
    const REGISTERS: usize = offset_of!(libc::ucontext_t, uc_mcontext);
    const SAVED_POINTER: usize = REGISTERS + 8 * libc::REG_RSP as usize;
    const SEGMENTS: usize = REGISTERS + 8 * libc::REG_CSGSFS as usize;
    let word = |at: usize| Some(u64::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
    let first = (pointer.checked_next_multiple_of(16)? - start) as usize;
    (first..bytes.len()).step_by(16).find_map(|context| {
        // The flags are a few bits, and `uc_link` is null.
        word(context).filter(|flags| (1..8).contains(flags) && word(context + 8) == Some(0))?;
        word(context + SEGMENTS).filter(|segments| segments & 0xffff == USER_CS_64)?;
        let base = word(context + STACK)?;
        let stack = base..base.checked_add(word(context + STACK + 16)?)?;
        let saved = word(context + SAVED_POINTER)?;
        (stack.contains(&pointer) && !stack.contains(&saved)).then_some((stack.end, saved))
    })
}
