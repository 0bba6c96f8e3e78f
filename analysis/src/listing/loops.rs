//! Tells from a function's machine code whether one of its instructions can run again and again.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};

use super::assembly::block_at;
use crate::model::{Architecture, Location, Profile};

/// Whether the function can come back to this place without returning. `None` if the profile lacks
/// its code, or a computed jump leaves that open.
pub(crate) fn is_in_loop(profile: &Profile, location: Location) -> Option<bool> {
    let library = &profile.libraries[profile.functions[location.function].library?];
    let code = (library.architecture == Architecture::X86_64).then_some(&library.code)?;
    let block = &code[block_at(code, location.place.address)?];
    let decoder = Decoder::with_ip(64, &block.bytes, block.address, DecoderOptions::NONE);
    let instructions: Vec<Instruction> = decoder.into_iter().collect();
    let index_of = |address: u64| {
        let index = instructions.partition_point(|it| it.ip() <= address).checked_sub(1)?;
        (address < instructions[index].next_ip()).then_some(index)
    };
    let start = index_of(location.place.address)?;
    let (mut is_seen, mut pending) = (vec![false; instructions.len()], vec![start]);
    let mut is_certain = true;
    while let Some(index) = pending.pop() {
        let instruction = &instructions[index];
        let (next, target) = (instruction.next_ip(), instruction.near_branch_target());
        let successors = match instruction.flow_control() {
            FlowControl::Return | FlowControl::Exception => [None, None],
            FlowControl::IndirectBranch => {
                is_certain = false;
                [None, None]
            }
            FlowControl::UnconditionalBranch => [Some(target), None],
            FlowControl::ConditionalBranch => [Some(target), Some(next)],
            _ => [Some(next), None],
        };
        for successor in successors.into_iter().flatten().filter_map(index_of) {
            if successor == start {
                return Some(true);
            }
            if !std::mem::replace(&mut is_seen[successor], true) {
                pending.push(successor);
            }
        }
    }
    is_certain.then_some(false)
}
