//! Follows the conversations of a recorded server, from the bytes that it reads and writes.
//!
//! This code runs inside that server. So it allocates nothing, takes its input in pieces of any
//! size, never panics, and reports nothing that may be a value.

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

pub mod database;
pub mod http;
pub mod sql;

#[cfg(test)]
mod random;
