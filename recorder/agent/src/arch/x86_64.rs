//! The assembly code and the constants of x86-64.

use core::arch::x86_64::*;
use core::arch::{asm, global_asm, naked_asm};
use core::ffi::CStr;

use stackglass_ring::BLOCK_BYTES;
use stackglass_ring::arch::Registers;

/// The version that glibc's first functions have on this processor.
pub const OLDEST_GLIBC: &CStr = c"GLIBC_2.2.5";

/// R_X86_64_GLOB_DAT and R_X86_64_JUMP_SLOT.
pub const IMPORTS: [u32; 2] = [6, 7];

/// Defines a function that only the agent's own code can call.
#[cfg(panic = "abort")]
macro_rules! hidden_function {
    ($name:literal: $($line:literal),+) => {
        global_asm!(
            concat!(".globl ", $name), concat!(".hidden ", $name), concat!(".type ", $name, ",@function"),
            concat!($name, ":"), ".cfi_startproc", $($line),+, "ret", ".cfi_endproc",
            concat!(".size ", $name, ", . - ", $name),
        );
    };
}

// The compiler calls these. libc's may be a sanitizer's, which would check the agent's memory against
// what it knows of the program's, and report races that are not there.
#[cfg(panic = "abort")]
mod memory_functions {
    use super::global_asm;

    hidden_function!("memcpy": "mov rax, rdi", "mov rcx, rdx", "rep movsb");
    hidden_function!("memmove":
        "mov rax, rdi", "mov rcx, rdi", "sub rcx, rsi", "cmp rcx, rdx", "jae memcpy",
        "2: dec rdx", "mov cl, [rsi + rdx]", "mov [rdi + rdx], cl", "jnz 2b");
    hidden_function!("memset": "mov r8, rdi", "mov eax, esi", "mov rcx, rdx", "rep stosb", "mov rax, r8");
    hidden_function!("memcmp":
        "xor eax, eax", "xor r8d, r8d", "2: cmp r8, rdx", "je 3f", "movzx eax, byte ptr [rdi + r8]",
        "movzx ecx, byte ptr [rsi + r8]", "inc r8", "sub eax, ecx", "jz 2b", "3:");
    hidden_function!("bcmp": "jmp memcmp");
    hidden_function!("strlen": "mov rax, -1", "2: inc rax", "cmp byte ptr [rdi + rax], 0", "jne 2b");
}

// Stable Rust has no thread-local that is safe in a signal handler: this one never allocates.
global_asm!(
    ".pushsection .tbss,\"awT\",@nobits",
    ".p2align 3",
    ".globl stackglass_thread",
    ".hidden stackglass_thread",
    ".type stackglass_thread,@tls_object",
    "stackglass_thread: .zero 8",
    ".popsection",
);

// The precompiled `core` names a personality routine. This one lets a cancellation unwind on.
#[cfg(panic = "abort")]
global_asm!(
    ".globl rust_eh_personality",
    ".hidden rust_eh_personality",
    "rust_eh_personality: mov eax, 8",
    "ret",
);

/// The calling thread's own word.
#[inline(always)]
pub fn thread_word() -> *mut usize {
    let address;
    // SAFETY: the initial-exec model of the ELF TLS specification.
    unsafe {
        asm!("mov {0}, fs:0", "add {0}, [rip + stackglass_thread@GOTTPOFF]", out(reg) address,
            options(nostack, pure, readonly));
    }
    address
}

/// The address of glibc's thread descriptor, which lies above the stack of all threads but the first.
pub fn thread_pointer() -> u64 {
    let address;
    // SAFETY: the first word of the descriptor points to itself.
    unsafe { asm!("mov {0}, fs:0", out(reg) address, options(nostack, pure, readonly)) };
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

/// Defines `dlsym`. It calls `$before` with the handle, and jumps to the real one that this returns,
/// which finds its caller's library by the return address.
macro_rules! dlsym_after {
    ($before:path) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        #[unsafe(link_section = "stackglass_requests")]
        pub unsafe extern "C" fn dlsym(_: *mut c_void, _: *const c_char) -> *mut c_void {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "push rdi", "push rsi", "push rax",
                ".cfi_adjust_cfa_offset 24",
                "call {before}",
                "pop rcx", "pop rsi", "pop rdi",
                ".cfi_adjust_cfa_offset -24",
                "jmp rax",
                ".cfi_endproc",
                before = sym $before,
            );
        }
    };
}
pub(crate) use dlsym_after;

/// Whether two blocks differ.
///
/// # Safety
/// Both are readable and aligned to 16 bytes.
#[inline(always)]
pub unsafe fn blocks_differ(one: *const u8, other: *const u8) -> bool {
    let (one, other) = (one.cast::<__m128i>(), other.cast::<__m128i>());
    // SAFETY: as the caller promised; every x86-64 processor has SSE2.
    unsafe {
        let mut changed = _mm_setzero_si128();
        for index in 0..BLOCK_BYTES / 16 {
            let bits = _mm_xor_si128(one.add(index).read_volatile(), other.add(index).read());
            changed = _mm_or_si128(changed, bits);
        }
        _mm_movemask_epi8(_mm_cmpeq_epi8(changed, _mm_setzero_si128())) != 0xffff
    }
}

/// In a signal frame, how many words after the return address lie the base of the alternate stack
/// and the interrupted stack pointer.
pub const FRAME_STACK_BASE: usize = 3;
pub const FRAME_SP: usize = 6 + libc::REG_RSP as usize;

/// Where the handler returns to. Debuggers and unwinders know a signal frame by these very bytes.
#[unsafe(naked)]
pub unsafe extern "C" fn return_from_signal() {
    naked_asm!("mov rax, 15", "syscall");
}

/// Defines a new thread's first function. `$begin` gives the program's routine and its argument. This
/// jumps to that, so it leaves no frame.
macro_rules! thread_entry {
    ($name:ident => $begin:path) => {
        #[unsafe(naked)]
        extern "C" fn $name(_: *mut core::ffi::c_void) -> *mut core::ffi::c_void {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "push rax",
                ".cfi_adjust_cfa_offset 8",
                "call {begin}",
                "pop rdi",
                ".cfi_adjust_cfa_offset -8",
                "mov rdi, rdx",
                "jmp rax",
                ".cfi_endproc",
                begin = sym $begin,
            );
        }
    };
}

/// Defines a variadic `exec` function. It pushes the argument registers next to the arguments on the
/// stack, which makes one array of them all.
macro_rules! with_argument_array {
    ($name:ident => $target:path) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name(_: *const c_char, _: *const c_char) -> c_int {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "pop rax",
                ".cfi_def_cfa_offset 0",
                ".cfi_register rip, rax",
                "push r9", "push r8", "push rcx", "push rdx", "push rsi",
                "mov rsi, rsp",
                "push rax",
                ".cfi_def_cfa_offset 48",
                ".cfi_offset rip, -48",
                "call {target}",
                "pop rcx",
                "add rsp, 40",
                "push rcx",
                ".cfi_def_cfa_offset 8",
                ".cfi_offset rip, -8",
                "ret",
                ".cfi_endproc",
                target = sym $target,
            );
        }
    };
}

/// Defines a hook that also passes on its return address and its caller's stack pointer. It then jumps
/// to the function in the table.
macro_rules! call_hook {
    ($name:ident => $body:ident, $table:ident[$next:literal]) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name(function: *const c_void, call_site: *const c_void) {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "mov rdx, [rsp]",
                "lea rcx, [rsp + 8]",
                "push rdi", ".cfi_adjust_cfa_offset 8",
                "push rsi", ".cfi_adjust_cfa_offset 8",
                "push rax", ".cfi_adjust_cfa_offset 8",
                "call {body}",
                "pop rax", ".cfi_adjust_cfa_offset -8",
                "pop rsi", ".cfi_adjust_cfa_offset -8",
                "pop rdi", ".cfi_adjust_cfa_offset -8",
                "jmp [rip + {next} + {offset}]",
                ".cfi_endproc",
                body = sym $body,
                next = sym $table,
                offset = const 8 * $next,
            );
        }
    };
}

pub(crate) use {call_hook, thread_entry, with_argument_array};
