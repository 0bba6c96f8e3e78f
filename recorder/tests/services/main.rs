//! Queries, event loops and attaching, through the real binary with real servers and databases.
//!
//! `STACKGLASS_TEST_NODE` names another Node.js.

mod attaching;
mod databases;
mod event_loops;
mod queries;
#[path = "../ruby/rig.rs"]
#[expect(dead_code, reason = "the tests of Ruby use the rest")]
mod rig;
mod slow_requests;
mod web;
