//! The viewer, the host, and recordings that are steered, as real processes on loopback.

mod holds;
mod puppet;
mod replicas;
mod rig;
mod sharing;
mod standalone;
mod steering;
mod viewer;
