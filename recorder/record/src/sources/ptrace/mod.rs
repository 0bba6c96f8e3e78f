//! Sampling under ptrace. The `tracer` is a process of its own, and `client` talks to it.

pub mod client;
pub mod tracer;
