//! What depends on the processor. Other modules reach it only through the names exported here.

mod x86_64;
mod x86_64_faults;

pub use x86_64::*;
pub use x86_64_faults::*;
