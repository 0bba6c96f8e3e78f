//! The registers, instructions and system calls of x86-64.

pub mod hotspot;
pub mod lookahead;
pub mod syscall_table;
pub mod tracee;
pub mod unwind;
pub mod v8;

/// The machine's name in `uname` and in perf's files.
pub const NAME: &str = "x86_64";

/// perf's number for each register, in DWARF's order.
pub const PERF_REGISTERS: [u64; 17] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8];
