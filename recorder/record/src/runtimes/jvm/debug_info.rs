//! Has HotSpot's compilers describe all the code that they generate.
//!
//! By default they do so only at calls and safepoints, and a loop may have neither. The flag
//! `DebugNonSafepoints` changes no generated instruction, and each compilation reads it once.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::structs::Structs;
use crate::procfs;
use crate::runtimes::jit::memory::ProcessMemory;

pub enum FullDebugInfo {
    WasOn,
    /// The process's memory and the flag's address. Dropping this turns the flag off again.
    TurnedOn(File, u64),
    /// The user turned it off, or the system does not let us write.
    Off,
}

impl FullDebugInfo {
    pub fn turn_on(pid: u32, structs: &Structs, memory: &ProcessMemory) -> Self {
        let Some((address, is_default)) = find_flag(structs, memory) else { return Self::Off };
        let write = || {
            let file = procfs::writable_memory(pid).ok()?;
            // If the process has begun another image since, that is what this file would change.
            memory.array::<1>(address)?;
            file.write_all_at(&[1], address).ok().map(|()| Self::TurnedOn(file, address))
        };
        match memory.array(address) {
            Some([1]) => Self::WasOn,
            Some([0]) if is_default => write().unwrap_or(Self::Off),
            _ => Self::Off,
        }
    }
}

impl Drop for FullDebugInfo {
    fn drop(&mut self) {
        if let Self::TurnedOn(memory, address) = self {
            // It fails if the process has ended.
            memory.write_all_at(&[0], *address).ok();
        }
    }
}

/// The address of the flag's value, and whether nobody has set it.
fn find_flag(structs: &Structs, memory: &ProcessMemory) -> Option<(u64, bool)> {
    const MOST_FLAGS: u64 = 10_000;
    const ORIGIN_BITS: u64 = 15;
    let flags = memory.pointer(structs.address("JVMFlag::flags")?)?;
    let count = memory.word(structs.address("JVMFlag::numFlags")?)?.min(MOST_FLAGS);
    let (size, name) = (structs.size("JVMFlag")?, structs.field("JVMFlag::_name")?);
    let flag = (0..count).map(|index| flags + index * size).find(|&flag| {
        let name = name.pointer_at(memory, flag).and_then(|it| memory.name(it));
        name.is_some_and(|name| name == "DebugNonSafepoints")
    })?;
    let origin = structs.field("JVMFlag::_flags")?.at(memory, flag)? & ORIGIN_BITS;
    Some((structs.field("JVMFlag::_addr")?.pointer_at(memory, flag)?, origin == 0))
}
