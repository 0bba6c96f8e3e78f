//! Records of Ruby stacks. Integers are in the machine's byte order.
//!
//! A stack is a `u64` that tells the process's frame tables apart, a `u64` of flags, and for each
//! frame, innermost first, its slot in that table and its line, as two `u32`s.

/// The stack of the sample that follows with the same time.
pub const SAMPLE: u32 = 24;
/// The stack of a thread that is about to call a function that may block.
pub const WAIT: u32 = 25;
/// That function returned. The time of its [`WAIT`], as a `u64`.
pub const WAIT_END: u32 = 26;
/// A stack that allocated an object.
pub const ALLOCATION: u32 = 27;
/// What a slot stands for: the table as a `u64`; the slot, the first line and the label's length
/// as `u32`s; the label; the path, which is empty for a C method. It may follow stacks that use it.
pub const FRAME: u32 = 28;
/// The tracer's records: the stack of its sample, that of a system call, and what a slot stands for.
pub const TRACED_SAMPLE: u32 = 29;
pub const TRACED_CALL: u32 = 30;
pub const TRACED_FRAME: u32 = 31;

/// Flag: the thread is collecting garbage.
pub const IN_GC: u64 = 1;
/// Flag: the outermost frames are left out.
pub const CUT: u64 = 2;
/// The flags above this bit hold how many allocations an [`ALLOCATION`] stands for.
pub const COUNT_SHIFT: u32 = 32;
