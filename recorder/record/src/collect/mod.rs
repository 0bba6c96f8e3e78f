//! Consumes events, and keeps what they say until a profile is assembled.

pub mod balance;
mod calls;
pub mod collector;
pub mod counted;
pub mod heap;
mod io_log;
pub mod locks;
pub mod pauses;
mod processes;
pub mod recording;
mod resident;
pub mod rows;
mod sample_choice;
mod spans;
pub mod stacks;
#[cfg(test)]
mod tests;
pub mod thread_time;
mod threads;
