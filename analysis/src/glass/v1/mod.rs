//! Format version 1.

mod columns;
mod memory;
mod read;
mod requests;
mod wire;
mod write;

pub use read::{read, read_summary};
pub use write::write;
