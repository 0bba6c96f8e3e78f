//! `stackglass record` as a user runs it. The workloads beside this folder grade its accuracy.

mod endings;
mod names;
mod outputs;
mod refusals;
mod rig;
mod signals;
mod truth;
