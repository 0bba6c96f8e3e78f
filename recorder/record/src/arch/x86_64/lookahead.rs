//! Follows interrupted code for a few instructions, to see what it does with the stack.
//!
//! A JIT compiler describes only whole frames. Code that is building or leaving its frame soon
//! comes to a point where the caller is plain to see. Every path keeps the stack in order, so
//! conditional jumps are taken to fall through.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, Register,
};

use super::unwind::{BP, FrameRegisters, IP, SP};
use crate::unwind::Memory;

/// The state of a thread a little later.
pub struct Lookahead {
    pub stop: Stop,
    pub registers: FrameRegisters,
    /// What it has written to the stack by then. `None` is a value that is not known.
    stores: Vec<(u64, Option<u64>)>,
}

/// The instruction that ended the look, which is not executed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    Return,
    /// `mov rbp, rsp`, with the caller's frame pointer and the return address on the stack.
    NewFrame,
    /// An indirect jump, with its target if that is known.
    Jump(Option<u64>),
    Other,
}

impl Lookahead {
    /// `read_code` fills a buffer from an address, and says how much of it that was.
    pub fn new(
        registers: FrameRegisters,
        stack: &mut dyn Memory,
        read_code: impl Fn(u64, &mut [u8]) -> usize,
    ) -> Self {
        const MOST_INSTRUCTIONS: usize = 48;
        const LONGEST_INSTRUCTION: usize = 15;
        let mut ahead = Self { stop: Stop::Other, registers, stores: Vec::new() };
        let (mut code, mut start, mut length) = ([0; 256], 0, 0);
        let mut factory = InstructionInfoFactory::new();
        for _ in 0..MOST_INSTRUCTIONS {
            let ip = ahead.registers.ip();
            if ip.wrapping_sub(start)
                >= length.max(LONGEST_INSTRUCTION) as u64 - LONGEST_INSTRUCTION as u64
            {
                (start, length) = (ip, read_code(ip, &mut code));
            }
            let bytes = &code[(ip - start) as usize..length];
            let instruction = Decoder::with_ip(64, bytes, ip, DecoderOptions::NONE).decode();
            let before = ahead.registers;
            let stop = ahead.execute(&instruction, stack, &mut factory);
            if stop.is_some() || ahead.registers.get(SP).is_none() {
                (ahead.stop, ahead.registers) = (stop.unwrap_or(Stop::Other), before);
                break;
            }
        }
        ahead
    }

    /// A word of the stack as it will be.
    pub fn word(&self, address: u64, stack: &mut dyn Memory) -> Option<u64> {
        let stored = self.stores.iter().rfind(|store| store.0 == address);
        stored.map_or_else(|| stack.word(address), |store| store.1)
    }

    /// The caller, if the return address will lie above a frame of `size` bytes whose first push is
    /// the caller's frame pointer. With a size of 0, that is still in its register.
    pub fn caller_above(&self, size: u64, stack: &mut dyn Memory) -> Option<FrameRegisters> {
        let slot = self.registers.sp().checked_add(size)?;
        let mut caller = FrameRegisters::at(self.word(slot, stack)?, slot.checked_add(8)?);
        caller.set(BP, if size == 0 { self.registers.get(BP) } else { self.word(slot - 8, stack) });
        Some(caller)
    }

    /// The caller, if the code is about to return or to begin its frame.
    pub fn caller(&self, stack: &mut dyn Memory) -> Option<FrameRegisters> {
        match self.stop {
            Stop::Return => self.caller_above(0, stack),
            Stop::NewFrame => self.caller_above(8, stack),
            Stop::Jump(_) | Stop::Other => None,
        }
    }

    fn execute(
        &mut self,
        instruction: &Instruction,
        stack: &mut dyn Memory,
        factory: &mut InstructionInfoFactory,
    ) -> Option<Stop> {
        let (sp, target) = (self.registers.sp(), whole_register(instruction, 0));
        self.registers.set(IP, Some(instruction.next_ip()));
        match instruction.flow_control() {
            FlowControl::Next | FlowControl::ConditionalBranch => {}
            FlowControl::UnconditionalBranch => {
                self.registers.set(IP, Some(instruction.near_branch_target()));
            }
            FlowControl::IndirectBranch => {
                return Some(Stop::Jump(self.operand(instruction, 0, stack)));
            }
            FlowControl::Return => return Some(Stop::Return),
            _ => return Some(Stop::Other),
        }
        match (instruction.mnemonic(), target) {
            (Mnemonic::Mov, Some(BP)) if whole_register(instruction, 1) == Some(SP) => {
                return Some(Stop::NewFrame);
            }
            (Mnemonic::Push, _) => {
                let value = self.operand(instruction, 0, stack);
                self.stores.push((sp.wrapping_sub(8), value));
                self.registers.set(SP, sp.checked_sub(8));
            }
            (Mnemonic::Pop, _) => self.pop(Some(sp), target, stack),
            (Mnemonic::Leave, _) => self.pop(self.registers.get(BP), Some(BP), stack),
            (Mnemonic::Mov, Some(target)) => {
                let value = self.operand(instruction, 1, stack);
                self.registers.set(target, value);
            }
            (Mnemonic::Mov, None) if instruction.op0_kind() == OpKind::Memory => {
                if let Some(address) = self.stack_address(instruction) {
                    let value = self.operand(instruction, 1, stack);
                    self.stores.push((address, value));
                }
            }
            (Mnemonic::Lea, Some(target)) => self.registers.set(target, self.address(instruction)),
            (mnemonic @ (Mnemonic::Add | Mnemonic::Sub | Mnemonic::And), Some(target)) => {
                let operands = self.registers.get(target).zip(self.operand(instruction, 1, stack));
                let result = operands.map(|(left, right)| match mnemonic {
                    Mnemonic::Add => left.wrapping_add(right),
                    Mnemonic::Sub => left.wrapping_sub(right),
                    _ => left & right,
                });
                self.registers.set(target, result);
            }
            _ => {
                for used in factory.info(instruction).used_registers() {
                    let is_read = matches!(used.access(), OpAccess::Read | OpAccess::CondRead);
                    if let Some(written) =
                        number(used.register().full_register()).filter(|_| !is_read)
                    {
                        self.registers.set(written, None);
                    }
                }
            }
        }
        None
    }

    fn pop(&mut self, from: Option<u64>, into: Option<usize>, stack: &mut dyn Memory) {
        let value = from.and_then(|from| self.word(from, stack));
        self.registers.set(SP, from.and_then(|from| from.checked_add(8)));
        if let Some(into) = into {
            self.registers.set(into, value);
        }
    }

    fn operand(
        &self,
        instruction: &Instruction,
        index: u32,
        stack: &mut dyn Memory,
    ) -> Option<u64> {
        match instruction.op_kind(index) {
            OpKind::Register => self.registers.get(whole_register(instruction, index)?),
            OpKind::Memory => self.word(self.stack_address(instruction)?, stack),
            _ => instruction.try_immediate(index).ok(),
        }
    }

    fn stack_address(&self, instruction: &Instruction) -> Option<u64> {
        matches!(instruction.memory_base(), Register::RSP | Register::RBP)
            .then(|| self.address(instruction))?
    }

    fn address(&self, instruction: &Instruction) -> Option<u64> {
        let value = |register| match register {
            Register::None | Register::RIP => Some(0),
            _ => self.registers.get(number(register)?),
        };
        let index = value(instruction.memory_index())?;
        let scaled = index.wrapping_mul(instruction.memory_index_scale().into());
        let base = value(instruction.memory_base())?;
        Some(base.wrapping_add(scaled).wrapping_add(instruction.memory_displacement64()))
    }
}

/// DWARF's number for an operand that is a whole general register.
fn whole_register(instruction: &Instruction, index: u32) -> Option<usize> {
    (instruction.op_kind(index) == OpKind::Register)
        .then(|| number(instruction.op_register(index)))?
}

fn number(register: Register) -> Option<usize> {
    const OF_DWARF: [usize; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    OF_DWARF.get((register as usize).checked_sub(Register::RAX as usize)?).copied()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::unwind::Copied;

    /// The stop, and the caller's ip, sp and bp. The stack holds 100, 101 and so on from 0x1000.
    fn look(code: &[u8], frame: Option<u64>) -> (Stop, Option<(u64, u64, Option<u64>)>) {
        let words: Vec<u8> = (100..116u64).flat_map(u64::to_ne_bytes).collect();
        let (stack, mut registers) = (&mut Copied(0x1000, &words), FrameRegisters::at(64, 0x1000));
        registers.set(BP, Some(0x1020));
        let ahead = Lookahead::new(registers, stack, |address, buffer| {
            let rest = code.get(address as usize - 64..).unwrap_or_default();
            buffer[..rest.len()].copy_from_slice(rest);
            rest.len()
        });
        let caller = match frame {
            Some(size) => ahead.caller_above(size, stack),
            None => ahead.caller(stack),
        };
        (ahead.stop, caller.map(|it| (it.ip(), it.sp(), it.get(BP))))
    }

    #[test]
    fn an_epilogue_leads_to_the_caller() {
        // add rsp, 16; pop rbp; ja +9; ret
        let code = [0x48, 0x83, 0xc4, 16, 0x5d, 0x77, 9, 0xc3];
        assert_eq!(look(&code, None), (Stop::Return, Some((103, 0x1020, Some(102)))));
        // leave; pop r10; add rsp, 8; push r10; ret
        let code = [0xc9, 0x41, 0x5a, 0x48, 0x83, 0xc4, 8, 0x41, 0x52, 0xc3];
        assert_eq!(look(&code, None), (Stop::Return, Some((105, 0x1038, Some(104)))));
    }

    #[test]
    fn a_prologue_leads_to_the_caller() {
        let caller = Some((100, 0x1008, Some(0x1020)));
        // jmp +1; int3; push rbp; mov rbp, rsp
        assert_eq!(look(&[0xeb, 1, 0xcc, 0x55, 0x48, 0x89, 0xe5], None), (Stop::NewFrame, caller));
        // sub rsp, 24; mov [rsp + 16], rbp; xor ebp, ebp; call rax
        let code = [0x48, 0x83, 0xec, 24, 0x48, 0x89, 0x6c, 0x24, 16, 0x31, 0xed, 0xff, 0xd0];
        assert_eq!(look(&code, Some(24)), (Stop::Other, caller));
    }

    #[test]
    fn an_unknown_stack_pointer_ends_the_look() {
        // mov rsp, rax; ret
        assert_eq!(look(&[0x48, 0x89, 0xc4, 0xc3], None), (Stop::Other, None));
    }
}
