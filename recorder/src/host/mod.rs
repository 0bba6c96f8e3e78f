//! Shows profiles in a browser and shares them: the local viewer, the host and its client.

pub mod client;
pub mod html;
pub mod ledger;
mod page;
mod protocol;
mod refusal;
pub mod serve;
mod server;
pub mod view;
