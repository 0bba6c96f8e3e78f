//! The recorder's side of the agent, which samples the programs that glibc's loader starts.

mod adoption;
mod call_tables;
pub mod library;
mod mirror;
pub mod perf_clocks;
pub mod ring_file;
pub mod ring_reader;
pub mod slot_table;
mod thread_ring;
pub mod untracked;
