//! Where each version keeps the fields that we read. python_layout.c prints these numbers from a
//! version's headers. From 3.13 on the interpreter states its own, at the start of `_PyRuntime`.

use super::Interpreter;
use crate::Memory;

#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub minor: u8,
    pub is_free_threaded: bool,
    /// In `_PyRuntime`.
    pub first_interpreter: u64,
    /// Up to 3.11 the GIL is in `_PyRuntime`. Later each interpreter points to one.
    pub gil: u64,

    pub next_interpreter: u64,
    pub first_thread: u64,
    pub is_collecting: u64,

    pub next_thread: u64,
    pub thread_interpreter: u64,
    pub pthread: u64,
    /// The innermost frame, in the thread's state. In 3.11 and 3.12 it is in the C frame.
    pub current_frame: u64,
    /// From 3.10 to 3.12, each call of the evaluation loop has a C frame on the native stack.
    pub c_frame: u64,
    pub previous_c_frame: u64,

    pub previous_frame: u64,
    pub frame_code: u64,
    pub instruction: u64,
    /// In 3.11 this is `is_entry`.
    pub frame_owner: u64,
    pub bytecode_copy: u64,

    pub name: u64,
    pub file: u64,
    pub first_line: u64,
    pub line_table: u64,
    pub bytecode: u64,
    pub bytecode_copies: u64,

    /// The size of what every object starts with. It ends with the object's type.
    pub object_head: u64,
    /// The size of an ASCII string's head, and that of any other string.
    pub string_heads: [u64; 2],
}

impl Layout {
    pub fn of(interpreter: Interpreter, memory: &mut impl Memory) -> Option<Self> {
        let minor = interpreter.minor;
        let common = Self {
            minor,
            next_thread: 8,
            thread_interpreter: 16,
            object_head: 16,
            string_heads: [48, 72],
            ..Self::default()
        };
        let before_11 = Self {
            first_interpreter: 32,
            gil: 352,
            first_thread: 8,
            is_collecting: 816,
            pthread: 176,
            current_frame: 24,
            previous_frame: 24,
            frame_code: 32,
            name: 112,
            file: 104,
            first_line: 40,
            line_table: 120,
            ..common
        };
        let from_11 = Self {
            first_interpreter: 40,
            c_frame: 56,
            instruction: 56,
            name: 128,
            file: 112,
            line_table: 136,
            ..common
        };
        Some(match minor {
            9 => Self { instruction: 104, ..before_11 },
            10 => Self { instruction: 96, c_frame: 48, previous_c_frame: 8, ..before_11 },
            11 => Self {
                gil: 360,
                first_thread: 16,
                is_collecting: 848,
                pthread: 152,
                current_frame: 8,
                previous_c_frame: 16,
                previous_frame: 48,
                frame_code: 32,
                frame_owner: 68,
                first_line: 72,
                bytecode: 184,
                ..from_11
            },
            12 => Self {
                gil: 384,
                first_thread: 72,
                is_collecting: 312,
                pthread: 136,
                current_frame: 0,
                previous_c_frame: 8,
                previous_frame: 8,
                frame_code: 0,
                frame_owner: 70,
                first_line: 68,
                bytecode: 192,
                string_heads: [40, 56],
                ..from_11
            },
            _ => return Self::stated(interpreter, memory),
        })
    }

    /// Reads `_Py_DebugOffsets`.
    fn stated(
        Interpreter { runtime, minor }: Interpreter,
        memory: &mut impl Memory,
    ) -> Option<Self> {
        let table = memory.array::<664>(runtime, 0)?;
        let words = table.as_chunks::<8>().0;
        // Each field has its place in the table of 3.13, and in that of 3.14.
        let at = |old: usize, new: usize| {
            u64::from_ne_bytes(words[if minor == 13 { old } else { new } / 8])
        };
        if words[0] != *b"xdebugpy" || at(8, 8) >> 16 != 0x300 | u64::from(minor) {
            return None;
        }
        let is_free_threaded = at(16, 16) != 0;
        let has_copies = is_free_threaded && minor >= 14;
        Some(Self {
            minor,
            is_free_threaded,
            first_interpreter: at(40, 40),
            gil: at(112, 120),
            next_interpreter: at(64, 64),
            first_thread: at(72, 72),
            is_collecting: at(80, 88).checked_add(at(576, 656))?,
            next_thread: at(168, 192),
            thread_interpreter: at(176, 200),
            pthread: at(192, 216),
            current_frame: at(184, 208),
            c_frame: 0,
            previous_c_frame: 0,
            previous_frame: at(232, 256),
            frame_code: at(240, 264),
            instruction: at(248, 272),
            frame_owner: at(264, 288),
            bytecode_copy: if has_copies { at(0, 304) } else { 0 },
            name: at(296, 336),
            file: at(280, 320),
            first_line: at(312, 352),
            line_table: at(304, 344),
            bytecode: at(344, 384),
            bytecode_copies: if has_copies { at(0, 392) } else { 0 },
            object_head: u64::from(u8::try_from(at(360, 408)).ok()?) + 8,
            string_heads: [0, 16].map(|more| at(560, 640).wrapping_add(more)),
        })
    }

    /// The bits of a string's state that give its kind, whether it is compact, and whether it is ASCII.
    pub fn string_state(&self, state: u32) -> (u32, bool, bool) {
        let bits = state >> if self.is_free_threaded && self.minor >= 14 { 8 } else { 2 };
        (bits & 7, bits & 8 != 0, bits & 16 != 0)
    }

    /// Where the GIL keeps its last holder. Whether it is locked follows.
    pub fn gil_holder(&self) -> u64 {
        if self.is_free_threaded { 16 } else { 8 }
    }
}
