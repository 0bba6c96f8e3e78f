//! What the explorer draws, cut down to what is visible. It serves the page of the same version
//! and no one else.

pub mod link;
pub mod summary;
