//! The Callgrind format.
