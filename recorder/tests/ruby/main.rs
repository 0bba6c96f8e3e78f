//! Ruby, spans and requests, through the real binary with real Ruby, Puma and PostgreSQL.
//!
//! `STACKGLASS_TEST_RUBY` names another Ruby for the tests that need no gems.

mod gem;
mod outside;
mod recording;
mod requests;
mod rig;
mod sdk;
mod server;
