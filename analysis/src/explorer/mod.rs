//! What the explorer draws, cut down to what is visible. It serves the page of the same version
//! and no one else.

pub mod chart;
pub mod flame;
pub mod functions;
pub mod given;
pub mod highlighting;
pub mod inspection;
pub mod io;
pub mod link;
pub mod locks;
mod memory_strip;
pub mod outline;
pub mod overview;
pub mod pack;
pub mod processes;
pub mod queries;
pub mod requests;
pub mod search;
pub mod selections;
mod session;
pub mod source;
pub mod strip;
pub mod summary;
pub mod table_page;
#[cfg(test)]
mod tests;
pub mod timeline;
pub mod tree;

pub use session::Session;
