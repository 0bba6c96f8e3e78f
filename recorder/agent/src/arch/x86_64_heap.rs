//! What heap mode needs of the processor.

use core::arch::{asm, global_asm};

use stackglass_ring::arch::Registers;

pub const HEAP_STATE_BYTES: usize = 96;

// Every allocation reads this, also on a thread that the agent does not know.
global_asm!(
    ".pushsection .tbss,\"awT\",@nobits",
    ".p2align 4",
    ".globl stackglass_heap",
    ".hidden stackglass_heap",
    ".type stackglass_heap,@tls_object",
    "stackglass_heap: .zero {bytes}",
    ".popsection",
    bytes = const HEAP_STATE_BYTES,
);

/// The calling thread's own [`HEAP_STATE_BYTES`], which start as zeros.
#[inline(always)]
pub fn heap_state() -> *const u8 {
    let address;
    // SAFETY: the initial-exec model of the ELF TLS specification.
    unsafe {
        asm!("mov {0}, fs:0", "add {0}, [rip + stackglass_heap@GOTTPOFF]", out(reg) address,
            options(nostack, pure, nomem));
    }
    address
}

/// Those that unwinding needs, as they are in the calling function.
#[inline(always)]
pub fn own_registers() -> Registers {
    let mut registers = Registers::default();
    // SAFETY: it only writes to the array, each register at its DWARF number.
    unsafe {
        asm!(
            "mov [rdi + 8 * 3], rbx", "mov [rdi + 8 * 6], rbp", "mov [rdi + 8 * 7], rsp",
            "mov [rdi + 8 * 12], r12", "mov [rdi + 8 * 13], r13", "mov [rdi + 8 * 14], r14",
            "mov [rdi + 8 * 15], r15", "lea rax, [rip]", "mov [rdi + 8 * 16], rax",
            in("rdi") registers.values.as_mut_ptr(), out("rax") _, options(nostack, preserves_flags),
        );
    }
    registers
}
