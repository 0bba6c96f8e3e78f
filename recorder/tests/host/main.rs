//! The viewer, the host and the commands that talk to it, as real processes on loopback.

mod holds;
mod replicas;
mod rig;
mod sharing;
mod viewer;
