//! Lets a runtime step over the frames of its machine code, which has no call frame information.

use super::UnwindContext;
use super::modules::CodeAddress;
use crate::arch::unwind::{BP, FrameRegisters};

/// Is asked about each frame without call frame information, and gives `None` for one not its own.
pub type JitStepper<'a> = dyn FnMut(&mut JitFrame) -> Option<JitStep> + 'a;

pub struct JitFrame<'a, 'b> {
    pub context: &'a mut UnwindContext<'b>,
    pub site: CodeAddress,
    pub registers: FrameRegisters,
    /// The code was stopped between two instructions, and is not waiting for a call to return.
    pub is_interrupted: bool,
}

pub struct JitStep {
    pub shown: Shown,
    /// `None` cuts the stack.
    pub caller: Option<FrameRegisters>,
}

/// What stands for a frame in its stack.
#[derive(Clone, Copy, PartialEq)]
pub enum Shown {
    /// Its address, which is named later.
    Native,
    /// Nothing, so that its time is its caller's.
    Hidden,
    /// What the runtime with this number knows by this id.
    Interpreted { runtime: u8, id: u32 },
}

impl JitFrame<'_, '_> {
    /// The frame pointer, if it can point into the stack.
    pub fn frame_pointer(&self) -> Option<u64> {
        self.registers
            .get(BP)
            .filter(|&bp| bp >= self.registers.sp() && bp % 8 == 0 && bp < 1 << 56)
    }

    /// The word that lies `below` bytes under the frame pointer, if it has been pushed yet.
    pub fn slot(&mut self, below: u64) -> Option<u64> {
        let address = self.frame_pointer()?.checked_sub(below)?;
        self.context.memory.word(Some(address).filter(|&it| it >= self.registers.sp())?)
    }

    pub fn caller_by_frame_pointer(&mut self) -> Option<FrameRegisters> {
        let mut caller = self.registers;
        caller.follow_frame_pointer(self.context.memory).map(|()| caller)
    }

    /// Whether `address` is in code, and if so whether that was generated.
    pub fn is_generated(&mut self, address: u64) -> Option<bool> {
        let site = self.context.space.site(self.context.modules, address)?;
        Some(self.context.modules.get(site).0.elf().is_none())
    }
}
