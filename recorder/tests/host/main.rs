//! The viewer, the host, and recordings that are steered, as real processes on loopback.

mod holds;
mod nginx;
mod privacy;
mod proxies;
mod puppet;
mod replicas;
mod rig;
mod sharing;
mod standalone;
mod steering;
mod viewer;
