//! Reads, queries and writes profiles. Bytes in, values out: no files, clock, network or DOM.

#![forbid(unsafe_code)]

pub mod export;
pub mod glass;
pub mod graph;
pub mod import;
pub mod listing;
pub mod model;
pub mod picture;
pub mod query;
pub mod share;
pub mod select;
pub mod view;
pub mod words;
