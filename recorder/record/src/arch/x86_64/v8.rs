//! Where V8 keeps the state of a JavaScript function.

/// How far below the frame pointer these are (`frame-constants.h`). The first is a JavaScript
/// function's context, or else twice the number of the frame's type.
pub const CONTEXT_OR_TYPE: u64 = 8;
pub const CLOSURE: u64 = 16;
pub const BYTECODE_ARRAY: u64 = 32;
/// A baseline frame has its feedback vector here or in the next slot.
pub const BYTECODE_OFFSET: u64 = 40;
pub const FEEDBACK: u64 = 48;

/// These are rdi, r9 and r12.
pub const CLOSURE_REGISTER: usize = 5;
pub const OFFSET_REGISTER: usize = 9;
pub const ARRAY_REGISTER: usize = 12;
