//! The three sources that follow processes, and the hand-over between them.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use crate::collect::collector::Collector;
use crate::procfs::is_running;
use crate::sources::agent::ring_reader::RingReader;
use crate::sources::perf::PerfSampler;
use crate::sources::ptrace::client::TracerClient;

pub struct Samplers {
    pub agents: RingReader,
    pub tracer: TracerClient,
    pub perf: Option<PerfSampler>,
    /// The tracer has taken over from the perf sampler.
    has_handed_over: bool,
}

impl Samplers {
    pub fn new(agents: RingReader, tracer: TracerClient, perf: Option<PerfSampler>) -> Self {
        Self { agents, tracer, perf, has_handed_over: false }
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.agents.pids().chain(self.pids_without_agent())
    }

    fn pids_without_agent(&self) -> impl Iterator<Item = u32> {
        self.tracer.pids().chain(self.perf.iter().flat_map(PerfSampler::pids))
    }

    /// Whether a recorded process still runs, or is about to.
    pub fn has_survivors(&self) -> bool {
        // Read in this order, since a child takes its slot before it counts itself born.
        let is_forking = self.agents.shared.header().forking.load(Acquire) != 0;
        let published = self.agents.shared.published().map(|(_, slot)| slot.pid.load(Relaxed));
        is_forking || published.chain(self.pids_without_agent()).any(is_running)
    }

    pub fn drain(&mut self, collector: &mut Collector) {
        self.agents.drain(collector);
        self.agents.answer_requests(collector, &mut self.tracer);
        self.drain_perf(collector);
        self.tracer.drain(collector);
    }

    /// Where the perf sampler has met what only the tracer can record, that takes over.
    fn drain_perf(&mut self, collector: &mut Collector) {
        let Some(perf) = &mut self.perf else { return };
        let is_paused = collector.recording.is_paused;
        perf.drain(is_paused, collector);
        if perf.wants_tracer() && self.tracer.take_over(perf.pids(), collector) {
            perf.finish(is_paused, collector);
            (self.perf, self.has_handed_over) = (None, true);
        }
    }

    pub fn finish(&mut self, collector: &mut Collector) {
        self.agents.finish(collector);
        self.tracer.finish(collector);
        if let Some(perf) = &mut self.perf {
            perf.finish(collector.recording.is_paused, collector);
        }
    }

    /// Which sampler took the samples, in words. With a `period` of 0 the signal sampler takes none.
    pub fn name(&self, period: u64) -> Option<&'static str> {
        match self.perf {
            Some(_) => Some("the perf sampler"),
            None if self.has_handed_over => Some(
                "the perf sampler, and then the signal sampler for stacks that it could not give",
            ),
            None => (period != 0).then_some("the signal sampler"),
        }
    }
}
