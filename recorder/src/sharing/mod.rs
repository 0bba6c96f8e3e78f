//! The flags and questions with which a profile leaves this machine.

pub mod disclosure;
pub mod upload;
