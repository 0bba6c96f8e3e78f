//! Records a program.
//!
//! Agents and the tracer deliver registers and stack memory. [`Recording`] unwinds them, a ledger
//! for each thread weighs them, and [`Naming`] makes a profile. [`Session`] runs it all.

mod agents;
mod arming;
mod calls;
mod census;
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
mod stat;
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
use stacks::Node;
use stat::is_running;

/// `CLOCK_MONOTONIC`, in nanoseconds.
fn now() -> u64 {
    let time = nix::time::ClockId::CLOCK_MONOTONIC.now();
    time.map_or(0, |time| std::time::Duration::from(time).as_nanos() as u64)
}
