//! The files of heap profilers. Their metrics have the names of heap mode's where they mean the same.

pub(super) mod dhat;
pub(super) mod dump;
pub(super) mod heaptrack;
pub(super) mod massif;
mod valgrind_frames;

use crate::model::*;

/// The first metric is the default.
fn builder(format: &str, metrics: &[HeapMetric]) -> ProfileBuilder {
    let mut builder = ProfileBuilder::new(format);
    builder.meta.mode = Some(Mode::Heap);
    builder.metrics = metrics.iter().map(|metric| metric.metric()).collect();
    builder
}

/// These tools join a command's words with spaces, so an argument that has some is split.
fn set_command(builder: &mut ProfileBuilder, command: &str) {
    builder.meta.command = command.split_ascii_whitespace().map(String::from).collect();
    builder.meta.title = builder.meta.command.first().map_or("", |it| base_name(it)).into();
}

/// The stack of an allocation for which the file has no frames.
fn no_stack(builder: &mut ProfileBuilder) -> StackId {
    let frame = builder.frame(NO_STACK, FunctionKind::Runtime);
    builder.stack(None, frame)
}

fn finish(mut builder: ProfileBuilder) -> Profile {
    builder.leave_out_allocator_frames();
    builder.finish()
}
