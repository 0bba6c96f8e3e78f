//! What the explorer draws, cut down to what is visible. It serves the page of the same version
//! and no one else.

pub mod chart;
pub mod flame;
pub mod functions;
pub mod inspection;
pub mod link;
pub mod scene;
pub mod search;
pub mod sheet;
pub mod strip;
pub mod summary;
#[cfg(test)]
mod tests;
pub mod timeline;
pub mod tree;
