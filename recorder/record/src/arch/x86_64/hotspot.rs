//! Where HotSpot's interpreter keeps its state.

/// How far below an interpreted frame's pointer these are (`frame_x86.hpp`).
pub const CALLER_SP: u64 = 8;
pub const METHOD: u64 = 24;
pub const BYTECODE: u64 = 64;

/// In the interpreter, r13 points at the current bytecode.
pub const BYTECODE_REGISTER: usize = 13;
/// During a call, until the callee has its frame, r13 holds the caller's stack pointer.
pub const CALLER_SP_REGISTER: usize = 13;
