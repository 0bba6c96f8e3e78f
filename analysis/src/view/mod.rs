//! Tables and sentences, ready to print or draw. Each is a function of a selection.

pub mod call_tree;
pub mod calls;
mod costly_lines;
pub mod diff;
pub mod explain;
pub mod histogram;
pub mod io;
mod io_callers;
pub mod locks;
pub mod memory;
pub mod neighbours;
pub mod overview;
pub mod processes;
pub mod queries;
pub mod ranking;
pub mod recording;
mod request_sentences;
pub mod resource;
pub mod runs;
pub mod sentence;
pub mod spans;
mod split;
pub mod table;
mod tally;
pub mod threads;
pub mod warnings;
pub mod waste;
