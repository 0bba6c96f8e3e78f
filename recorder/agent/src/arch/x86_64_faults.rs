//! What is specific to x86-64: leaving a function that has faulted, and kinds of relocation.

use core::arch::naked_asm;

/// Calls `work(argument)` with `*exit` set for [`leave`], and says whether it returned.
///
/// # Safety
/// `work` holds nothing that needs to be released.
#[unsafe(naked)]
pub unsafe extern "C" fn attempt(
    argument: usize,
    work: unsafe extern "C" fn(usize),
    exit: *mut usize,
) -> bool {
    naked_asm!(
        ".cfi_startproc",
        ".irp register, rbp, rbx, r12, r13, r14, r15",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".cfi_rel_offset \\register, 0",
        ".endr",
        // The last exit is kept, since a sample may interrupt another attempt.
        "lea rax, [rip + 2f]",
        ".irp value, \"qword ptr [rdx]\", rdx, rax",
        "push \\value",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "mov [rdx], rsp",
        "call rsi",
        "mov eax, 1",
        "2:",
        "mov rdx, [rsp + 8]",
        "mov rcx, [rsp + 16]",
        "mov [rdx], rcx",
        "add rsp, 24",
        ".cfi_adjust_cfa_offset -24",
        ".irp register, r15, r14, r13, r12, rbx, rbp",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".cfi_restore \\register",
        ".endr",
        "ret",
        ".cfi_endproc",
    )
}

/// Makes the thread that `context` describes go on as if [`attempt`] had returned false.
///
/// # Safety
/// `exit` is what that thread's innermost running `attempt` stored.
pub unsafe fn leave(context: &mut libc::ucontext_t, exit: usize) {
    let registers = &mut context.uc_mcontext.gregs;
    registers[libc::REG_RSP as usize] = exit as i64;
    // SAFETY: `attempt` left the address at which to go on there.
    registers[libc::REG_RIP as usize] = unsafe { *(exit as *const i64) };
    registers[libc::REG_RAX as usize] = 0;
}
