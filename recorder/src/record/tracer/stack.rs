//! Copies the live part of a thread's stack.

use libc::user_regs_struct;

use crate::record::io::memory;

/// A leaf function may keep its data this far below the stack pointer.
const RED_ZONE: u64 = 128;
const LARGEST: u64 = 8 << 20;
/// How much is copied of a stack whose end is unknown, such as a coroutine's.
const GUESS: u64 = 64 << 10;

pub struct StackCopy {
    pub registers: user_regs_struct,
    pub start: u64,
    pub bytes: Vec<u8>,
}

impl StackCopy {
    /// `main_top` is where the main thread's stack began.
    pub fn take(tid: u32, registers: user_regs_struct, main_top: u64) -> Self {
        let pointer = registers.rsp;
        let length = live_length(tid, &registers, main_top);
        let mut bytes = vec![0; (RED_ZONE + length) as usize];
        // Below the stack pointer there may be nothing mapped.
        for start in [pointer.saturating_sub(RED_ZONE), pointer] {
            let read = memory::read(tid, start, &mut bytes);
            if start + read as u64 > pointer {
                bytes.truncate(read);
                return Self { registers, start, bytes };
            }
        }
        Self { registers, start: pointer, bytes: Vec::new() }
    }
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

/// Go keeps the goroutine in `r14`, and that begins with the bounds of its stack.
fn goroutine_length(tid: u32, registers: &user_regs_struct) -> Option<u64> {
    let bounds = u128::from_le_bytes(memory::array(tid, registers.r14)?);
    let (low, high) = (bounds as u64, (bounds >> 64) as u64);
    ((low..high).contains(&registers.rsp) && (high - low).is_power_of_two() && high - low >= 2048)
        .then(|| (high - registers.rsp).min(LARGEST))
}
