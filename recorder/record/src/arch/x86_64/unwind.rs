//! What unwinding knows about the processor: its registers, and a few instructions.

use std::sync::Arc;

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{FrameAddress, Module, Unwinder};
use stackglass_ring::arch::Registers;

use crate::unwind::library::Elf;
use crate::unwind::{Memory, Outcome};

pub const BP: usize = Registers::BP;
pub const SP: usize = Registers::SP;
pub const IP: usize = Registers::IP;
/// rbx, rbp and r12 to r15.
const PRESERVED: u32 = 1 << 3 | 1 << BP | 0xf << 12;

/// The registers of one frame, as far as they are known.
#[derive(Clone, Copy)]
pub struct FrameRegisters {
    values: [u64; 17],
    known: u32,
}

impl From<&Registers> for FrameRegisters {
    fn from(registers: &Registers) -> Self {
        Self { values: registers.values, known: !0 }
    }
}

impl FrameRegisters {
    /// All that the kernel tells of a blocked thread.
    pub fn at(ip: u64, sp: u64) -> Self {
        let mut values = [0; 17];
        (values[IP], values[SP]) = (ip, sp);
        Self { values, known: 1 << IP | 1 << SP }
    }

    pub fn get(&self, register: usize) -> Option<u64> {
        (register <= IP && self.known >> register & 1 == 1).then(|| self.values[register])
    }

    pub fn set(&mut self, register: usize, value: Option<u64>) {
        self.values[register] = value.unwrap_or(0);
        self.known = self.known & !(1 << register) | u32::from(value.is_some()) << register;
    }

    pub fn ip(&self) -> u64 {
        self.values[IP]
    }

    pub fn sp(&self) -> u64 {
        self.values[SP]
    }

    pub fn forget_volatile(&mut self) {
        self.known &= PRESERVED;
    }

    /// Returns to the address in the stack slot at `slot`.
    pub fn return_through(
        &mut self,
        slot: u64,
        bp: Option<u64>,
        memory: &mut dyn Memory,
    ) -> Option<()> {
        *self = Self::at(memory.word(slot)?, slot.checked_add(8)?);
        self.set(BP, bp);
        Some(())
    }

    pub fn follow_frame_pointer(&mut self, memory: &mut dyn Memory) -> Option<()> {
        let bp = self.get(BP).filter(|&bp| bp >= self.sp() && bp % 8 == 0)?;
        self.return_through(bp.checked_add(8)?, memory.word(bp), memory)
    }

    /// Reads the registers that the kernel saved, when the stack pointer is at its `ucontext_t`.
    pub fn return_from_signal(&mut self, memory: &mut dyn Memory) -> Option<()> {
        let saved =
            self.sp().checked_add(std::mem::offset_of!(libc::ucontext_t, uc_mcontext) as u64)?;
        // SAFETY: zeros are a valid context.
        let mut context: libc::mcontext_t = unsafe { std::mem::zeroed() };
        for (index, register) in (0..).zip(&mut context.gregs) {
            *register = memory.word(saved.wrapping_add(8 * index))? as i64;
        }
        *self = Self::from(&Registers::from(&context));
        Some(())
    }
}

/// framehop, with each library at an address of its own whichever process it is in.
#[derive(Default)]
pub struct FramehopUnwinder {
    unwinder: UnwinderX86_64<Arc<[u8]>>,
    cache: CacheX86_64,
}

impl FramehopUnwinder {
    pub fn add(&mut self, module: Module<Arc<[u8]>>) {
        self.unwinder.add_module(module);
    }

    /// Moves `state` to the caller, of whose registers only three are then known.
    pub fn step(
        &mut self,
        address: u64,
        state: &mut FrameRegisters,
        memory: &mut dyn Memory,
    ) -> Result<(), Outcome> {
        const UNKNOWN: u64 = 1;
        let mut registers =
            UnwindRegsX86_64::new(state.ip(), state.sp(), state.get(BP).unwrap_or(UNKNOWN));
        let (at, mut is_missing) = (FrameAddress::InstructionPointer(address), false);
        let mut read = |at| {
            let word = memory.word(at);
            // In an epilogue, a rule may still name a word that has been popped.
            is_missing |= word.is_none() && at >= state.sp();
            word.ok_or(())
        };
        let caller = self.unwinder.unwind_frame(at, &mut registers, &mut self.cache, &mut read);
        // framehop then falls back on the frame pointer, which gives a false caller or a false root.
        // It also caches that rule, and would use it for whole stacks too.
        if is_missing {
            self.cache = Default::default();
            return Err(Outcome::Cut);
        }
        *state =
            FrameRegisters::at(caller.or(Err(Outcome::Cut))?.ok_or(Outcome::Root)?, registers.sp());
        state.set(BP, Some(registers.bp()).filter(|&bp| bp != UNKNOWN));
        Ok(())
    }
}

/// Whether the code at `address` is the `rt_sigreturn` call through which handlers return.
pub fn is_signal_return(elf: &Elf, address: u64) -> bool {
    elf.code_at(address) == Some([0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05])
}

/// Whether `address` is where a thread's first function returns to in musl's `clone`, which has no
/// call frame information. It passes the result to the system call `exit`.
pub fn is_thread_exit(elf: &Elf, address: u64) -> bool {
    elf.code_at(address) == Some([0x89, 0xc7, 0x31, 0xc0, 0xb0, 60, 0x0f, 0x05])
}

/// Whether the instruction at `address` is a repeated string instruction, such as `rep movsb`.
pub fn is_repeated(elf: &Elf, address: u64) -> bool {
    matches!(
        elf.code_at(address),
        Some([0xf3, 0xa4 | 0xa5 | 0xaa | 0xab, _] | [0xf3, 0x48, 0xa5 | 0xab])
    )
}

pub enum Call {
    To(u64),
    Indirect,
}

/// The call that would return to `address`, if the bytes before it can be one.
pub fn call_before(elf: &Elf, address: u64) -> Option<Call> {
    call_ending_in(elf.code_at(address.checked_sub(7)?)?, address)
}

/// The same for `code` that has been read from before `address`.
pub fn call_ending_in(code: [u8; 7], address: u64) -> Option<Call> {
    if let [_, _, 0xe8, a, b, c, d] = code {
        return Some(Call::To(
            address.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()),
        ));
    }
    let is_indirect = |start: usize| {
        let (mode, base) = (code[start + 1] >> 6, code[start + 1] & 7);
        let displacement = [if base == 5 { 4 } else { 0 }, 1, 4, 0][usize::from(mode)];
        let length = 2 + usize::from(mode != 3 && base == 4) + displacement;
        code[start] == 0xff && code[start + 1] >> 3 & 7 == 2 && start + length == code.len()
    };
    (0..=5).any(is_indirect).then_some(Call::Indirect)
}

/// How far below the frame pointer the function at `start` puts the stack pointer, at least.
pub fn least_frame_size(elf: &Elf, start: u64) -> u64 {
    let code: [u8; 96] = elf.code_at(start).unwrap_or([0; 96]);
    let Some(frame) = code.windows(3).position(|bytes| bytes == [0x48, 0x89, 0xe5]) else {
        return 0;
    };
    let subtraction = code[frame..].windows(7).take(48).find_map(|bytes| match *bytes {
        [0x48, 0x83, 0xec, size @ ..0x80, ..] => Some(size.into()),
        [0x48, 0x81, 0xec, a, b, c, d @ 0] => Some(u32::from_le_bytes([a, b, c, d])),
        _ => None,
    });
    u64::from(subtraction.unwrap_or(0)) & !7
}
