//! The recorder's copy of a thread's stacks, which each sample brings up to date.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use stackglass_ring::{
    BLOCK_BYTES, Block, HugeFrame, OTHER_STACK_BYTES, OWN_STACK_BYTES, Plain, Sample, Slot, flag,
    other_stack_offset, own_stack_offset,
};

use crate::unwind::{Memory, PreviousStack};

#[derive(Default)]
pub struct Mirror {
    top: u64,
    own_stack: Vec<u8>,
    other_stack: Vec<u8>,
    own_stack_valid: Range<u64>,
    other_stack_valid: Range<u64>,
    unchanged_from: u64,
    /// The inside of a huge frame, which the last sample left out.
    left_out: Range<u64>,
    /// A walk has needed something in there, so this thread's frames are never left out again.
    was_misled: bool,
    /// How many samples have been large with nothing left out.
    large_samples: u32,
    /// The huge frame of the latest such samples, and since which of them it has been there.
    candidate: Option<(Range<u64>, u32)>,
    /// That frame, once it has lasted, until the agent has been told.
    settled: Option<Range<u64>>,
}

/// A frame of this size is worth leaving out.
const HUGE: u64 = 32 << 10;
/// Once it has lasted for this many samples. One that comes and goes leaves stale words behind.
const SETTLED: u32 = 64;

impl Mirror {
    pub fn update(&mut self, sample: &Sample, mut blocks: &[u8]) {
        // A walk that left the thread's own stack depends on more than these addresses.
        let is_comparable =
            self.other_stack_valid.is_empty() && sample.other_stack[0] == sample.other_stack[1];
        self.unchanged_from = if is_comparable { 0 } else { u64::MAX };
        self.top = sample.top;
        self.own_stack_valid = sample.own_stack[0]..sample.own_stack[1];
        self.other_stack_valid = sample.other_stack[0]..sample.other_stack[1];
        let frame = (sample.flags & flag::HUGE_FRAME != 0).then(|| HugeFrame::take(&mut blocks));
        self.left_out = frame.flatten().map_or(0..0, |frame| frame.inside());
        while let Some(Block { address, bytes }) = Block::take(&mut blocks) {
            let (mirror, offset) = if self.other_stack_valid.contains(&address) {
                (&mut self.other_stack, other_stack_offset(address))
            } else {
                (&mut self.own_stack, own_stack_offset(self.top, address))
            };
            if offset < OWN_STACK_BYTES.max(OTHER_STACK_BYTES) {
                mirror.resize(mirror.len().max(offset + BLOCK_BYTES), 0);
                mirror[offset..offset + BLOCK_BYTES].copy_from_slice(&bytes);
            }
            self.unchanged_from =
                self.unchanged_from.max(address.saturating_add(BLOCK_BYTES as u64));
        }
    }

    /// The addresses on the stack may mean other code than they did at the last walk.
    pub fn mark_all_changed(&mut self) {
        self.unchanged_from = u64::MAX;
    }

    /// Tells the agent of a huge frame on the stack that was just walked, for it to leave out.
    pub fn advise(&mut self, slot: &Slot) {
        if self.was_misled {
            slot.huge_frame[0][0].store(0, Relaxed);
        } else if let Some(frame) = self.settled.take() {
            for (end, sp) in slot.huge_frame.iter().zip([frame.start, frame.end]) {
                let address = sp.wrapping_sub(8);
                end[0].store(address, Relaxed);
                end[1].store(self.word(address).unwrap_or(0), Relaxed);
            }
        }
    }

    fn look_for_huge_frame(&mut self, previous: &PreviousStack) {
        let size = self.own_stack_valid.end.saturating_sub(self.own_stack_valid.start);
        if size < HUGE || !self.left_out.is_empty() || !self.other_stack_valid.is_empty() {
            return;
        }
        self.large_samples = self.large_samples.wrapping_add(1);
        // A deep stack of small frames would be searched again and again.
        if self.large_samples % 4 != 1 {
            return;
        }
        let frame = previous.largest_frame().filter(|it| it.end - it.start >= HUGE);
        let known = self.candidate.take().filter(|(known, _)| Some(known) == frame.as_ref());
        self.candidate = known.or(frame.map(|frame| (frame, self.large_samples)));
        if let Some((frame, since)) = self.candidate.clone()
            && self.large_samples.wrapping_sub(since) >= SETTLED
        {
            self.settled = Some(frame);
        }
    }
}

impl Memory for Mirror {
    fn word(&mut self, address: u64) -> Option<u64> {
        let within = address % BLOCK_BYTES as u64;
        let (mirror, offset) = if !address.is_multiple_of(8) {
            return None;
        } else if self.left_out.contains(&address) {
            self.was_misled = true;
            return None;
        } else if self.other_stack_valid.contains(&address) {
            (&self.other_stack, other_stack_offset(address))
        } else if self.own_stack_valid.contains(&address) {
            (
                &self.own_stack,
                own_stack_offset(self.top, address - within).checked_add(within as usize)?,
            )
        } else {
            return None;
        };
        // A block that was never sent holds zeros.
        Some(
            mirror
                .get(offset..)
                .and_then(|it| it.first_chunk())
                .map_or(0, |it| u64::from_ne_bytes(*it)),
        )
    }

    fn unchanged_from(&self) -> u64 {
        self.unchanged_from
    }

    fn note_walk(&mut self, stack: &PreviousStack) {
        self.look_for_huge_frame(stack);
    }
}
