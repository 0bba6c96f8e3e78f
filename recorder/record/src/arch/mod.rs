//! What depends on the processor. Other modules reach it only through the names exported here.

mod x86_64;

pub use x86_64::*;
