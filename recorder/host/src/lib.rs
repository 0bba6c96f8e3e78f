//! Shows profiles in a browser and shares them: the local viewer, the host and its client.

pub mod client;
pub mod files;
pub mod html;
pub mod link;
pub mod one_time_link;
mod page;
mod private_folder;
mod protocol;
mod refusal;
pub mod serve;
mod server;
pub mod upload_history;
pub mod view;

pub use page::set_page;
