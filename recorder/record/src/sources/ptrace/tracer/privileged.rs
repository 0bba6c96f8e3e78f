//! Setuid and setgid programs, which the kernel starts without their privileges under a tracer.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::ptrace;
use crate::arch::tracee::{SYSCALL_INSTRUCTION, TraceeRegisters};
use crate::io::memory;
use crate::procfs::{self, Status};

/// Whether a process that has just called exec would have had more rights alone.
pub fn lacks_its_privileges(pid: u32) -> bool {
    let Ok(file) = fs::metadata(procfs::program(pid)) else { return false };
    let effective = |ids| Status::of(pid)?.field(ids)?.split_whitespace().nth(1)?.parse().ok();
    file.mode() & libc::S_ISUID != 0 && effective("Uid") != Some(file.uid())
        || file.mode() & libc::S_ISGID != 0 && effective("Gid") != Some(file.gid())
}

/// Lets go of a process that is stopped at the exit of its exec, and has it make that call again.
pub fn start_again_alone(pid: u32, registers: TraceeRegisters) -> Option<()> {
    let vector = procfs::auxiliary_vector(pid)?;
    let entries = vector.as_chunks().0.iter().map(|&entry| u128::from_le_bytes(entry));
    let value =
        |key| entries.clone().find(|&entry| entry as u64 == key).map(|it| (it >> 64) as u64);
    let (path, vdso) = (value(libc::AT_EXECFN)?, value(libc::AT_SYSINFO_EHDR)?);

    // The vDSO falls back on the kernel, so it has a `syscall` instruction to borrow.
    let mut code = [0; 8192];
    memory::read(pid, vdso, &mut code);
    let instruction = vdso + memchr::memmem::find(&code, &SYSCALL_INSTRUCTION)? as u64;
    // A new stack holds the number of arguments, the arguments, a null and the environment.
    let arguments = registers.sp() + 8;
    let environment = arguments + 8 * (memory::word(pid, registers.sp())? + 1);
    let call = [path, arguments, environment, 0, 0, 0];
    ptrace::set_registers(pid, registers.about_to_call(instruction, libc::SYS_execve, call));
    ptrace::resume(pid, libc::PTRACE_DETACH, 0);
    Some(())
}
