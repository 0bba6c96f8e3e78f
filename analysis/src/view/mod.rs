//! Tables and sentences, ready to print or draw. Each is a function of a selection.

pub mod diff;
pub mod explain;
pub mod neighbours;
pub mod table;
pub mod threads;
pub mod warnings;
