//! File and network system calls: what they mean and what they act on.

pub mod memory;
pub mod sockets;
pub mod syscalls;
pub mod target;

use serde::{Deserialize, Serialize};

/// One finished call. `start` is `CLOCK_MONOTONIC`; the rest is as in `IoCall`.
#[derive(Serialize, Deserialize)]
pub struct Call<'a> {
    pub number: i64,
    pub target: Option<&'a str>,
    pub start: u64,
    pub duration: u64,
    pub bytes: u64,
    pub result: i64,
    /// It was still under way when its thread or the recording ended.
    pub is_unfinished: bool,
}
