//! When the perf sampler is used, and when it leaves a recording to the tracer.

use anyhow::{Result, ensure};
use stackglass_analysis::model::Mode;

use super::PerfSampler;
use super::open::LARGEST_STACK;
use crate::event::EventSink;
use crate::options::{Options, SamplerChoice};
use crate::procfs;

fn is_possible(options: &Options) -> bool {
    options.mode == Mode::Cpu && !options.io && !options.requests
}

/// The sampler, if the options can be met by no other.
pub fn if_required(options: &Options, is_whole_machine: bool) -> Result<Option<PerfSampler>> {
    let reasons = [
        (is_whole_machine, "--all"),
        (options.kernel, "--kernel"),
        (!options.events.is_empty(), "--event"),
        (options.sampler == SamplerChoice::Perf, "--sampler perf"),
    ];
    let Some((_, flag)) = reasons.into_iter().find(|&(applies, _)| applies) else {
        return Ok(None);
    };
    ensure!(
        options.sampler != SamplerChoice::Signal,
        "{flag} needs the perf sampler: leave out --sampler signal"
    );
    ensure!(
        is_possible(options),
        "{flag} samples only threads that run, from outside them. Leave out --mode, --io and --requests"
    );
    ensure!(
        procfs::is_ours(),
        "{flag} needs a /proc of this pid namespace. Mount one, as `unshare --mount-proc` does"
    );
    PerfSampler::new(options, is_whole_machine).map(Some)
}

/// The sampler, if it may replace the tracer and would see as much.
pub fn instead_of_tracer(options: &Options) -> Option<PerfSampler> {
    // Under Yama, the tracer could not take over from it later.
    let may_attach = nix::unistd::geteuid().is_root()
        || procfs::kernel_setting("yama/ptrace_scope").is_none_or(|scope| scope == 0);
    let is_allowed = options.sampler == SamplerChoice::Auto && is_possible(options) && may_attach;
    let mut sampler = is_allowed.then(|| PerfSampler::new(options, false))?.ok()?;
    sampler.may_hand_over = true;
    (!sampler.is_kernel_hidden && sampler.room_for_stack == LARGEST_STACK).then_some(sampler)
}

/// The same for running processes, which are then being sampled.
pub fn attach_instead_of_tracer(
    options: &Options,
    pids: &[u32],
    sink: &mut dyn EventSink,
) -> Option<PerfSampler> {
    let mut sampler = instead_of_tracer(options)?;
    sampler.attach(pids, sink).ok()?;
    (!sampler.wants_tracer()).then_some(sampler)
}

impl PerfSampler {
    /// True once, when it has been chosen in place of the tracer and meets what only that can record.
    pub fn wants_tracer(&mut self) -> bool {
        /// A stack that leads astray now and then would be cut under the tracer too.
        const FEW_CUTS: u64 = 5;
        /// An inherited event starts with a whole period, so a shorter thread is never sampled.
        const FEW_PERIODS: u64 = 10;
        let periods_too_short = self.tasks.too_short / self.tasks.settings.period.max(1);
        let stacks = &self.tasks.stacks;
        let falls_short = stacks.too_long > 0
            || stacks.elsewhere > FEW_CUTS.max(stacks.all / 200)
            || periods_too_short > FEW_PERIODS.max(stacks.all / 50)
            || self.tasks.runtime.is_some();
        falls_short && std::mem::take(&mut self.may_hand_over)
    }
}
