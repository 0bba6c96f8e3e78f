//! `stackglass record` as a user runs it. The workloads beside this folder grade its accuracy.

mod beat;
mod endings;
mod failures;
mod generated;
mod guest;
mod heap;
mod locks;
mod names;
mod outputs;
mod perf_sampler;
mod plugins;
mod refusals;
mod rig;
mod sandboxes;
mod scenarios;
mod series;
mod signals;
mod statements;
mod transparency;
mod truth;
