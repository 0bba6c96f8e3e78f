//! The part of a stack that the kernel copied, and whether that was enough.

use super::records::Sample;
use crate::unwind::{Copied, Memory, PreviousStack};

pub struct StackCopy<'a> {
    memory: Copied<'a>,
    is_full: bool,
    /// The first address outside the copy that was asked for, but for those in the red zone.
    missed: Option<u64>,
    is_cut: bool,
}

/// How many stacks there were, and how many of them were cut for lack of their memory.
#[derive(Default)]
pub struct StackCounts {
    pub all: u64,
    /// They were longer than a sample has room for.
    pub too_long: u64,
    /// They went on where the kernel does not copy: on another stack, or past an untouched page.
    pub elsewhere: u64,
}

impl<'a> StackCopy<'a> {
    pub fn new(sp: u64, sample: &'a Sample) -> Self {
        let memory = Copied(sp, &sample.stack);
        Self { memory, is_full: sample.is_stack_full, missed: None, is_cut: false }
    }

    /// Call it once the stack has been unwound.
    pub fn count(&self, counts: &mut StackCounts) {
        /// Further up than this, an address is not on the same stack.
        const LARGEST_FRAME: u64 = 8 << 20;
        counts.all += 1;
        let Some(missed) = self.missed.filter(|_| self.is_cut) else { return };
        if self.is_full && missed.wrapping_sub(self.memory.0) < LARGEST_FRAME {
            counts.too_long += 1;
        } else if !self.memory.1.is_empty() {
            counts.elsewhere += 1;
        }
    }
}

impl Memory for StackCopy<'_> {
    fn word(&mut self, address: u64) -> Option<u64> {
        let word = self.memory.word(address);
        const RED_ZONE: u64 = 128;
        if word.is_none() && self.memory.0.wrapping_sub(address) > RED_ZONE {
            self.missed.get_or_insert(address);
        }
        word
    }

    fn note_walk(&mut self, stack: &PreviousStack) {
        self.is_cut = stack.is_empty();
    }
}
