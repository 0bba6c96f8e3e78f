//! The seccomp filter that stops a thread at file and network calls, and at no others.

use std::io;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, sock_filter};

use crate::arch::tracee::AUDIT_ARCH;
use crate::io::syscalls;

/// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const THIRD_ARGUMENT: u32 = 32;

pub struct Filter(Vec<sock_filter>);

impl Filter {
    /// The kernel remembers which numbers are always allowed, so the length costs them nothing.
    pub fn new() -> Self {
        let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
        let load = |offset| step(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
        let if_equal = |value, skip_if_not| step(BPF_JMP | BPF_JEQ, value, 0, skip_if_not);
        let allow = step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0);
        let trace = step(BPF_RET, libc::SECCOMP_RET_TRACE, 0, 0);

        let is_ours = step(BPF_JMP | BPF_JEQ, AUDIT_ARCH, 1, 0);
        let mut program = vec![load(ARCHITECTURE), is_ours, allow, load(NUMBER)];
        // An interrupted `poll` goes on as `restart_syscall`.
        let traced = (0..512).filter(|&number| syscalls::describe(number).is_some());
        for number in traced.chain([libc::SYS_restart_syscall]) {
            program.extend([if_equal(number as u32, 1), trace]);
        }
        // New code must be known before a stack runs through it.
        let is_code = step(BPF_JMP | BPF_JSET, libc::PROT_EXEC as u32, 0, 1);
        let is_mmap = if_equal(libc::SYS_mmap as u32, 3);
        program.extend([is_mmap, load(THIRD_ARGUMENT), is_code, trace, allow]);
        Self(program)
    }

    /// Safe between fork and exec. Only an ordinary user must give up setuid for it.
    pub fn install(&self) -> io::Result<()> {
        let program =
            libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // Without the flag, older kernels slow the program with a defence meant for sandboxes.
        let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW);
        // SAFETY: `program` points at our instructions, which the kernel only reads.
        let install = || unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &program) } == 0;
        let installed = install() || nix::sys::prctl::set_no_new_privs().is_ok() && install();
        if installed { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}
