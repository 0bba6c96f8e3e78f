//! Shows profiles in a browser and shares them: the local viewer, the host and its client.

pub mod client;
pub mod html;
pub mod ledger;
pub mod link;
mod page;
mod protocol;
mod refusal;
pub mod serve;
mod server;
pub mod upload;
pub mod view;
