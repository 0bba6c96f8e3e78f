//! Records a program.
//!
//! Agents and the tracer deliver registers and stack memory. [`Recording`] unwinds them, a ledger
//! for each thread weighs them, and [`ProfileAssembler`] makes a profile. [`Session`] runs it all.

mod agents;
mod arming;
mod assemble;
mod balance;
mod calls;
mod census;
mod code;
mod command;
pub mod control;
mod ending;
mod guests;
mod inherited;
mod invitations;
mod io;
mod launch;
mod ledger;
mod library;
mod mirror;
mod options;
mod pauses;
mod procfs;
mod recording;
mod remapped_text;
pub mod replay;
mod rows;
mod ruby;
mod sample_choice;
mod sampling_warnings;
mod session;
mod shared;
mod signals;
mod slot_table;
mod source_rights;
mod space;
mod spans;
mod stacks;
mod traced;
pub mod tracer;
mod unwind;
mod wall;

use assemble::ProfileAssembler;
pub use command::{Exit, RunningCommand};
use guests::Guests;
pub use options::Options;
use procfs::is_running;
use recording::{Recording, Source, ThreadKey};
pub use session::{Finished, Session, Target};
pub use shared::AGENT;
use stacks::Node;

/// `CLOCK_MONOTONIC`, in nanoseconds.
fn now() -> u64 {
    let time = nix::time::ClockId::CLOCK_MONOTONIC.now();
    time.map_or(0, |time| std::time::Duration::from(time).as_nanos() as u64)
}
