//! What depends on the processor. Other modules reach it only through the names exported here.

mod x86_64;
mod x86_64_faults;
#[cfg(feature = "heap")]
mod x86_64_heap;

pub use x86_64::*;
pub use x86_64_faults::*;
#[cfg(feature = "heap")]
pub use x86_64_heap::*;
