//! The explorer, as two programs: the page draws, and the worker holds the profile and computes.
//!
//! A view keeps its component beside its [`protocol::Question`]s. Each program links only the half
//! that it uses, so the page carries no analysis and the worker no user interface.

#![forbid(unsafe_code)]

pub mod app;
pub mod browser;
pub mod live;
pub mod protocol;
mod read_ahead;
pub mod share;
pub mod shell;
pub mod ui;
pub mod views;
pub mod worker;
