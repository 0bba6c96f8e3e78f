//! What the build puts into the binary, so that users get one file.

/// The agent, as a shared library.
pub static AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.so"));
/// The same with wrappers for `malloc`, for heap mode.
pub static HEAP_AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent-heap.so"));

// It defines `FILES`: the path and the gzipped bytes of each of the page's files.
include!(concat!(env!("OUT_DIR"), "/page.rs"));
