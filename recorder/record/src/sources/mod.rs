//! Where events come from. A source knows the collector only as an
//! [`EventSink`](crate::event::EventSink).

pub mod agent;
pub mod blocked;
pub mod perf;
pub mod perf_file;
pub mod ptrace;
pub mod resident;
