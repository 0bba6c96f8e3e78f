//! Records a program.
//!
//! Agents and the tracer deliver registers and stack memory. [`Recording`] unwinds them, a ledger
//! for each thread weighs them, and [`Naming`] makes a profile. [`Session`] runs it all.

mod agents;
mod arming;
mod calls;
mod code;
pub mod control;
mod ending;
mod guests;
mod interrupts;
mod io;
mod launch;
mod ledger;
mod library;
mod mirror;
mod naming;
mod options;
mod recording;
pub mod replay;
mod rows;
mod ruby;
mod session;
mod shared;
mod space;
mod spans;
mod stacks;
mod traced;
pub mod tracer;
mod unwind;
mod wall;

use guests::Guests;
use naming::Naming;
pub use options::Options;
use recording::{Recording, Source, ThreadKey};
pub use session::{Finished, Session, Target};
pub use shared::AGENT;
use stacks::{Frame, Node};

/// `CLOCK_MONOTONIC`, in nanoseconds.
fn now() -> u64 {
    let time = nix::time::ClockId::CLOCK_MONOTONIC.now();
    time.map_or(0, |time| std::time::Duration::from(time).as_nanos() as u64)
}

/// Whether a process exists, and has a thread that has not exited.
fn is_running(pid: u32) -> bool {
    /// The place of the number of threads among the fields that follow the name.
    const THREADS: usize = 17;
    let line = std::fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    let fields = line.rsplit(|&byte| byte == b')').next().unwrap_or_default().trim_ascii_start();
    let is_alone = || {
        fields
            .split(|&byte| byte == b' ')
            .nth(THREADS)
            .is_none_or(|count| count.len() == 1 && count[0] <= b'1')
    };
    fields.first().is_some_and(|state| !b"ZX".contains(state) || !is_alone())
}
