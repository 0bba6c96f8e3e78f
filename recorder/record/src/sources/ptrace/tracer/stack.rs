//! Copies the live part of a thread's stack.

use serde::{Deserialize, Serialize};
use stackglass_ring::arch::RED_ZONE;

use crate::arch::tracee::{TraceeRegisters, switch_of_stacks};
use crate::io::memory;

const LARGEST: u64 = 8 << 20;
/// How much is copied of a stack whose end is unknown, such as a coroutine's.
const GUESS: u64 = 64 << 10;

pub struct StackCopy {
    pub registers: TraceeRegisters,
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
    pub fn take(tid: u32, registers: TraceeRegisters, main_top: u64) -> Self {
        let length = |sp| live_length(tid, &registers.with_sp(sp), main_top);
        // What seems a long stack may be an alternate one, with other memory above it.
        let whole = length(registers.sp());
        let (start, mut bytes) = copy(tid, registers.sp(), whole.min(GUESS));
        let interrupted = switch_of_stacks(start, &bytes, registers.sp()).map(|(end, pointer)| {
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

fn live_length(tid: u32, registers: &TraceeRegisters, main_top: u64) -> u64 {
    // glibc and musl put the thread's descriptor just above a thread's stack.
    let distances =
        [main_top + 8, registers.thread_pointer()].map(|top| top.checked_sub(registers.sp()));
    match distances.into_iter().flatten().min() {
        Some(near @ ..=GUESS) => near,
        far => goroutine_length(tid, registers).unwrap_or(match far {
            Some(deep) if deep <= 32 * LARGEST => deep.min(LARGEST),
            _ => GUESS,
        }),
    }
}

/// A goroutine begins with the bounds of its stack. Go keeps the current one in a register, and just
/// below the thread's descriptor.
fn goroutine_length(tid: u32, registers: &TraceeRegisters) -> Option<u64> {
    let length = |goroutine| {
        let bounds = u128::from_le_bytes(memory::array(tid, goroutine)?);
        let stack = bounds as u64..(bounds >> 64) as u64;
        let size = stack.contains(&registers.sp()).then(|| stack.end - stack.start)?;
        (size.is_power_of_two() && size >= 2048).then(|| (stack.end - registers.sp()).min(LARGEST))
    };
    length(registers.goroutine())
        .or_else(|| length(memory::word(tid, registers.thread_pointer().wrapping_sub(8))?))
}
