//! The ptrace requests, by thread id and with any signal number, real-time ones too.
//!
//! A tracee can be killed at any moment, and its exit is then reported as usual. So a request
//! that fails needs no other handling.

use libc::{c_int, c_uint, user_regs_struct};
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

pub const SYSCALL_INSTRUCTION: [u8; 2] = [0x0f, 0x05];
/// The code segment of 64-bit programs.
pub const USER_CS_64: u64 = 0x33;

fn pid(tid: u32) -> Pid {
    Pid::from_raw(tid as i32)
}

pub fn seize(tid: u32, filtered: bool) -> nix::Result<()> {
    let mut options = Options::PTRACE_O_TRACESYSGOOD
        | Options::PTRACE_O_TRACECLONE
        | Options::PTRACE_O_TRACEFORK
        | Options::PTRACE_O_TRACEVFORK
        | Options::PTRACE_O_TRACEEXEC
        | Options::PTRACE_O_TRACEEXIT;
    options.set(Options::PTRACE_O_TRACESECCOMP, filtered);
    ptrace::seize(pid(tid), options)
}

pub fn interrupt(tid: u32) -> bool {
    ptrace::interrupt(pid(tid)).is_ok()
}

/// `request` is `PTRACE_CONT`, `PTRACE_SYSCALL`, `PTRACE_LISTEN` or `PTRACE_DETACH`.
pub fn resume(tid: u32, request: c_uint, signal: c_int) {
    // SAFETY: these requests take no pointer.
    unsafe { libc::ptrace(request, tid, 0_usize, signal as usize) };
}

pub fn registers(tid: u32) -> Option<user_regs_struct> {
    ptrace::getregs(pid(tid)).ok()
}

pub fn set_registers(tid: u32, registers: user_regs_struct) {
    let _ = ptrace::setregs(pid(tid), registers);
}

/// The new thread at a clone, and the former id of the thread at an exec.
pub fn event_thread(tid: u32) -> Option<u32> {
    ptrace::getevent(pid(tid)).ok().map(|other| other as u32)
}

/// The `si_code` of the signal that is being delivered.
pub fn signal_code(tid: u32) -> Option<c_int> {
    ptrace::getsiginfo(pid(tid)).ok().map(|info| info.si_code)
}

pub fn arguments(registers: &user_regs_struct) -> [u64; 6] {
    [registers.rdi, registers.rsi, registers.rdx, registers.r10, registers.r8, registers.r9]
}

/// The system call that the thread is entering or leaving, unless it runs 32-bit code.
pub fn call_number(registers: &user_regs_struct) -> Option<i64> {
    Some(registers.orig_rax as i64).filter(|&number| number >= 0 && registers.cs == USER_CS_64)
}

/// Whether the call was interrupted, and the kernel will make it again unless a handler runs.
pub fn awaits_restart(registers: &user_regs_struct) -> bool {
    // ERESTART_RESTARTBLOCK, ERESTARTNOHAND, ERESTARTNOINTR and ERESTARTSYS.
    call_number(registers).is_some() && matches!(registers.rax as i64, -516 | -514..=-512)
}
