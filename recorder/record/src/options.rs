//! What to record.

use std::time::Duration;

use stackglass_analysis::model::Mode;

#[derive(Clone)]
pub struct Options {
    pub mode: Mode,
    /// Samples a second, on each thread.
    pub frequency: u32,
    pub sampler: SamplerChoice,
    /// The kernel's functions stand under the user's.
    pub kernel: bool,
    /// perf's names for the events that are counted in place of time.
    pub events: Vec<String>,
    /// Where perf events are refused, the tracer does not choose the moments of samples.
    pub tick_only: bool,
    /// Every file and network system call is recorded too.
    pub io: bool,
    /// Each plain HTTP/1 request that the program serves becomes a span.
    pub requests: bool,
    /// With `requests`, so are its statements to databases, and its waits for other services.
    pub queries: bool,
    /// The descendants of a running process are recorded with it.
    pub children: bool,
    /// Interpreters and virtual machines show their own functions.
    pub runtimes: bool,
    /// In object mode, the stack of every so many Ruby allocations is taken.
    pub object_interval: u32,
    /// In heap mode, the mean number of bytes between samples. Without it, that adapts.
    pub heap_interval: Option<u64>,
    pub duration: Option<Duration>,
    /// The agent, as a shared library.
    pub agent: &'static [u8],
}

#[derive(Clone, Copy, PartialEq)]
pub enum SamplerChoice {
    /// The signal sampler, but perf's buffers in place of the tracer where they show as much.
    Auto,
    Signal,
    Perf,
}

impl Options {
    /// Nanoseconds between samples, or 0 if time is not sampled. It is 1.3% longer than asked, so
    /// that it does not keep step with work that repeats at a round rate.
    pub(crate) fn period(&self) -> u64 {
        match self.mode {
            _ if !self.events.is_empty() => 0,
            Mode::Cpu | Mode::Wall => 1_013_000_000 / u64::from(self.frequency),
            Mode::Exact | Mode::Object | Mode::Heap => 0,
        }
    }
}
