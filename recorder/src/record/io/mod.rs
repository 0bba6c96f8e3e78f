//! File and network system calls: what they mean and what they act on.

pub mod memory;
mod names;
mod sockets;
pub mod syscalls;
pub mod target;
