//! The program as a process: starting it, passing signals on to it, and noticing its end.

pub(crate) mod command;
mod inherited;
pub(crate) mod launch;
pub mod signals;
pub(crate) mod stop_condition;

pub use command::{Exit, RunningCommand};
pub use launch::find;
