//! Records a program.
//!
//! The `sources` produce typed events, and the collector in `collect` consumes them: it unwinds each
//! stack, has the `runtimes` add their frames, and accounts for every thread's time. `assemble` names
//! the result and makes a profile of it. [`Session`] runs it all.

mod arch;
mod assemble;
pub mod changed_sources;
mod collect;
mod event;
mod io;
mod memory_file;
mod options;
pub mod procfs;
pub mod program;
pub mod rights;
mod runtimes;
mod session;
pub mod source_text;
mod sources;
mod symbols;
mod unwind;
mod volumes;
mod wait_state;

pub use options::{Options, SamplerChoice};
pub use procfs::is_running;
pub use session::{Finished, Session, Target};
pub use sources::agent::library::agent_library;
pub use sources::perf_file;
pub use sources::ptrace::tracer::serve_if_asked as serve_as_tracer_if_asked;
pub use symbols::{debuginfod, map_file};

/// `CLOCK_MONOTONIC`, in nanoseconds.
fn now() -> u64 {
    nanoseconds(nix::time::ClockId::CLOCK_MONOTONIC)
}

/// The calling thread's, in nanoseconds.
fn thread_cpu_time() -> u64 {
    nanoseconds(nix::time::ClockId::CLOCK_THREAD_CPUTIME_ID)
}

fn nanoseconds(clock: nix::time::ClockId) -> u64 {
    clock.now().map_or(0, |time| std::time::Duration::from(time).as_nanos() as u64)
}
