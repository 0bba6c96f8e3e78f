//! Reads an interpreter's stack from memory, inside its process or from outside.
//!
//! The agent runs this in its signal handler, so it allocates nothing. The tracer and the recorder run
//! it on a thread that stands still. No pointer that it finds is trusted.

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

pub mod python;

/// The memory of the interpreter's process.
pub trait Memory {
    /// Fills all of `buffer`, or fails.
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Option<()>;

    #[inline]
    fn array<const N: usize>(&mut self, base: u64, offset: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read(base.checked_add(offset)?, &mut bytes).map(|()| bytes)
    }

    #[inline]
    fn word(&mut self, base: u64, offset: u64) -> Option<u64> {
        self.array(base, offset).map(u64::from_ne_bytes)
    }

    #[inline]
    fn int(&mut self, base: u64, offset: u64) -> Option<i32> {
        self.array(base, offset).map(i32::from_ne_bytes)
    }

    #[inline]
    fn byte(&mut self, base: u64, offset: u64) -> Option<u8> {
        self.array(base, offset).map(u8::from_ne_bytes)
    }
}

/// Takes the bytes of one record.
pub trait Output {
    /// Fails if there is no room.
    fn push(&mut self, bytes: &[u8]) -> Option<()>;
}

/// How a thread is known.
#[derive(Clone, Copy)]
pub enum ThreadId {
    /// Its `pthread_t`.
    Pthread(u64),
    /// The kernel's id, in the thread's own pid namespace.
    Kernel(u32),
}

impl ThreadId {
    fn is(self, pthread: u64, memory: &mut impl Memory) -> bool {
        /// Where glibc and musl keep the kernel's id in a thread's descriptor.
        const ID_OFFSETS: [u64; 2] = [720, 48];
        match self {
            Self::Pthread(own) => own == pthread,
            Self::Kernel(tid) => {
                ID_OFFSETS.into_iter().any(|at| memory.int(pthread, at) == Some(tid as i32))
            }
        }
    }
}
