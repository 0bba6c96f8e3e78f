//! The places of fields in Ruby's structures, from each version's `vm_core.h`, `method.h` and
//! `internal/class.h`. The constants hold for all of them.

pub const VERSIONS: &str = "3.1 to 4.0";

/// `rb_execution_context_t`, which a fiber has one of.
pub mod context {
    pub const STACK: u64 = 0;
    pub const STACK_WORDS: u64 = 8;
    pub const FRAME: u64 = 16;
    /// The innermost place to jump to for an exception, which lies on the native stack.
    pub const TAG: u64 = 24;
    pub const THREAD: u64 = 48;
    pub const THREAD_VM: u64 = 32;
}

/// `rb_control_frame_t`.
pub mod frame {
    pub const PC: u64 = 0;
    pub const ISEQ: u64 = 16;
    pub const ENVIRONMENT: u64 = 32;
    /// Flags of an environment.
    pub const IS_LOCAL: u64 = 2;
    pub const IS_NATIVE: u64 = 0x80;
}

/// `rb_iseq_t`, and its body.
pub mod iseq {
    pub const BODY: u64 = 16;
    pub const SIZE: u64 = 4;
    pub const INSTRUCTIONS: u64 = 8;
    pub const PATH: u64 = 64;
    pub const LABEL: u64 = 80;
    pub const FIRST_LINE: u64 = 88;
    pub const LINE_ENTRY_SIZE: u64 = 12;
}

/// `rb_callable_method_entry_t`, and its definition.
pub mod method {
    pub const CLASS: u64 = 8;
    pub const DEFINITION: u64 = 16;
    pub const ISEQ: u64 = 8;
    pub const NAME: u64 = 32;
    /// Types of a definition.
    pub const IN_RUBY: u8 = 0;
    pub const IN_C: u8 = 1;
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub version: (u32, u32),
    pub frame_size: u64,
    /// `insns_info`, in the body of an instruction sequence.
    pub lines: u64,
    pub singleton_flag: u64,
    pub class_fields: ClassFields,
}

/// Where a class has its name, and a singleton class the object that it belongs to.
#[derive(Clone, Copy)]
pub enum ClassFields {
    /// Among its instance variables, in a hash table.
    InTable,
    /// Among its instance variables, which its shape lists.
    ByShape,
    At {
        path: u64,
        attached: u64,
    },
}

impl Layout {
    pub fn of(version: (u32, u32)) -> Option<Self> {
        let at = |attached| ClassFields::At { path: 152, attached };
        let (frame_size, lines, singleton_flag, class_fields) = match version {
            (3, 1) => (64, 120, 0x1000, ClassFields::InTable),
            (3, 2) => (64, 112, 0x1000, ClassFields::ByShape),
            (3, 3) => (56, 112, 0x1000, at(128)),
            (3, 4) => (56, 112, 0x2000, at(128)),
            (4, 0) => (56, 112, 0x2000, at(136)),
            _ => return None,
        };
        Some(Self { version, frame_size, lines, singleton_flag, class_fields })
    }
}
