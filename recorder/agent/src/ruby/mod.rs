//! Ruby's own frames.

use crate::thread::Thread;

pub fn on_start() {}

pub fn on_sample(_: &Thread, _: u64) {}

pub fn after_fork() {}
