//! Copies the live part of a thread's stack.

use std::mem::offset_of;

use libc::user_regs_struct;
use serde::{Deserialize, Serialize};

use super::ptrace;
use crate::io::memory;

/// A leaf function may keep its data this far below the stack pointer.
const RED_ZONE: u64 = 128;
const LARGEST: u64 = 8 << 20;
/// How much is copied of a stack whose end is unknown, such as a coroutine's.
const GUESS: u64 = 64 << 10;

pub struct StackCopy {
    pub registers: user_regs_struct,
    pub layout: Layout,
    pub bytes: Vec<u8>,
}

/// Where the bytes of a copy come from.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Layout {
    pub start: u64,
    /// In a handler on an alternate stack, the stack that the signal interrupted follows: from
    /// this offset in the copy, and this address.
    pub interrupted: Option<(usize, u64)>,
}

impl StackCopy {
    /// `main_top` is where the main thread's stack began.
    pub fn take(tid: u32, registers: user_regs_struct, main_top: u64) -> Self {
        let length = |rsp| live_length(tid, &user_regs_struct { rsp, ..registers }, main_top);
        // What seems a long stack may be an alternate one, with other memory above it.
        let whole = length(registers.rsp);
        let (start, mut bytes) = copy(tid, registers.rsp, whole.min(GUESS));
        let interrupted = switch_of_stacks(start, &bytes, registers.rsp).map(|(end, pointer)| {
            bytes.truncate((end - start) as usize);
            let (offset, (address, outer)) = (bytes.len(), copy(tid, pointer, length(pointer)));
            bytes.extend(outer);
            (offset, address)
        });
        if interrupted.is_none() && whole > GUESS {
            let known = bytes.len();
            bytes.resize((RED_ZONE + whole) as usize, 0);
            let read = memory::read(tid, start + known as u64, &mut bytes[known..]);
            bytes.truncate(known + read);
        }
        Self { registers, layout: Layout { start, interrupted }, bytes }
    }
}

fn copy(tid: u32, pointer: u64, length: u64) -> (u64, Vec<u8>) {
    let mut bytes = vec![0; (RED_ZONE + length) as usize];
    // Below the stack pointer there may be nothing mapped.
    for start in [pointer.saturating_sub(RED_ZONE), pointer] {
        let read = memory::read(tid, start, &mut bytes);
        if start + read as u64 > pointer {
            bytes.truncate(read);
            return (start, bytes);
        }
    }
    (pointer, Vec::new())
}

/// If `pointer` is on an alternate stack, gives that stack's end and the stack pointer from which
/// a signal switched to it. The kernel left both in a `ucontext_t`, which is aligned to 16 bytes.
fn switch_of_stacks(start: u64, bytes: &[u8], pointer: u64) -> Option<(u64, u64)> {
    const STACK: usize = offset_of!(libc::ucontext_t, uc_stack);
    const REGISTERS: usize = offset_of!(libc::ucontext_t, uc_mcontext);
    const SAVED_POINTER: usize = REGISTERS + 8 * libc::REG_RSP as usize;
    const SEGMENTS: usize = REGISTERS + 8 * libc::REG_CSGSFS as usize;
    let word = |at: usize| Some(u64::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
    let first = (pointer.checked_next_multiple_of(16)? - start) as usize;
    (first..bytes.len().min(GUESS as usize)).step_by(16).find_map(|context| {
        // The flags are a few bits, and `uc_link` is null.
        word(context).filter(|flags| (1..8).contains(flags) && word(context + 8) == Some(0))?;
        word(context + SEGMENTS).filter(|segments| segments & 0xffff == ptrace::USER_CS_64)?;
        let base = word(context + STACK)?;
        let stack = base..base.checked_add(word(context + STACK + 16)?)?;
        let saved = word(context + SAVED_POINTER)?;
        (stack.contains(&pointer) && !stack.contains(&saved)).then_some((stack.end, saved))
    })
}

fn live_length(tid: u32, registers: &user_regs_struct, main_top: u64) -> u64 {
    // glibc and musl put the block that `fs` points at just above a thread's stack.
    let distances = [main_top + 8, registers.fs_base].map(|top| top.checked_sub(registers.rsp));
    match distances.into_iter().flatten().min() {
        Some(near @ ..=GUESS) => near,
        far => goroutine_length(tid, registers).unwrap_or(match far {
            Some(deep) if deep <= 32 * LARGEST => deep.min(LARGEST),
            _ => GUESS,
        }),
    }
}

/// A goroutine begins with the bounds of its stack. Go keeps the current one in `r14`, which
/// assembly code may borrow, and just below `fs`.
fn goroutine_length(tid: u32, registers: &user_regs_struct) -> Option<u64> {
    let length = |goroutine| {
        let bounds = u128::from_le_bytes(memory::array(tid, goroutine)?);
        let stack = bounds as u64..(bounds >> 64) as u64;
        let size = stack.contains(&registers.rsp).then(|| stack.end - stack.start)?;
        (size.is_power_of_two() && size >= 2048).then(|| (stack.end - registers.rsp).min(LARGEST))
    };
    length(registers.r14).or_else(|| length(memory::word(tid, registers.fs_base.wrapping_sub(8))?))
}
