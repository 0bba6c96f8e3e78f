//! What heap mode needs of the processor.

use core::arch::{asm, global_asm};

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
