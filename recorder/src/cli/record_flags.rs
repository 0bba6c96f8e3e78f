//! The flags that say what to record.

use std::time::Duration;

use stackglass_analysis::model::Mode;
use stackglass_record::{Options, SamplerChoice};

use crate::duration::parse_duration;
use crate::embedded;

#[derive(Clone, clap::Args)]
pub struct Flags {
    /// What to measure
    #[arg(long, value_enum, default_value_t = Measure::Cpu)]
    mode: Measure,

    /// Samples a second, on each thread
    #[arg(short = 'F', long, value_name = "HZ", default_value_t = 1000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=20_000))]
    pub frequency: u32,

    /// How samples are taken
    #[arg(long, value_enum, default_value_t = Sampler::Auto)]
    sampler: Sampler,

    /// Show the kernel's functions under the stack that entered them
    #[arg(long)]
    kernel: bool,

    /// Count this of perf's events in place of time, such as cycles, cache-misses or page-faults. It
    /// may be repeated
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    event: Vec<String>,

    /// Record every process of the machine, until --duration is up or Ctrl-C
    #[arg(long, conflicts_with = "pid")]
    pub all: bool,

    /// Where perf events are refused, sample only on the kernel's tick and never stop a thread. It
    /// costs less, but misjudges work that keeps step with the tick
    #[arg(long)]
    pub tick_only: bool,

    /// Also record every file and network system call, with its target, size, duration and stack
    #[arg(long)]
    pub io: bool,

    /// Stop after this long, such as 30s or 5m. A command that was started is then sent SIGTERM
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,

    /// Record a running process and its descendants, until it ends, --duration is up or Ctrl-C. May be repeated
    #[arg(short, long, value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pub pid: Vec<u32>,

    /// With --pid, leave out the descendants, present and future
    #[arg(long, requires = "pid")]
    no_children: bool,

    /// Make a span of each plain HTTP/1 request that the program serves, named by method and path, and list its database queries
    #[arg(long)]
    pub requests: bool,

    /// With --requests, read nothing of what the program sends to databases and other services
    #[arg(long, requires = "requests")]
    no_queries: bool,

    /// Show only native frames: read nothing of Python, Ruby, Java or Node.js
    #[arg(long)]
    no_runtimes: bool,

    /// With --mode object, take the stack of every Nth Ruby allocation
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    object_interval: u32,

    /// With --mode heap, sample one allocated byte in this many. 1 records every allocation
    /// [default: it adapts to the program]
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u64).range(1..=1 << 40))]
    pub heap_interval: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Measure {
    /// Time on a core, in the program and in the kernel
    Cpu,
    /// All of every thread's time, with each wait named
    Wall,
    /// Memory from malloc and mmap: the peak, the leaks and the churn
    Heap,
    /// Every instruction and call, counted under Valgrind
    Exact,
    /// The objects that a Ruby program allocates
    Object,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Sampler {
    /// Signals, but perf's buffers in place of tracing where they show as much
    Auto,
    /// Each thread is signalled, or stopped by a tracer
    Signal,
    /// The kernel fills perf's buffers, and the program is never touched
    Perf,
}

impl Flags {
    pub fn chooses_sampler(&self) -> bool {
        self.sampler != Sampler::Auto || self.kernel || !self.event.is_empty() || self.all
    }

    pub fn mode(&self) -> Mode {
        match self.mode {
            Measure::Cpu => Mode::Cpu,
            Measure::Wall => Mode::Wall,
            Measure::Heap => Mode::Heap,
            Measure::Exact => Mode::Exact,
            Measure::Object => Mode::Object,
        }
    }

    pub fn options(&self) -> Options {
        Options {
            mode: self.mode(),
            frequency: self.frequency,
            sampler: match self.sampler {
                Sampler::Auto => SamplerChoice::Auto,
                Sampler::Signal => SamplerChoice::Signal,
                Sampler::Perf => SamplerChoice::Perf,
            },
            kernel: self.kernel,
            events: self.event.clone(),
            tick_only: self.tick_only,
            io: self.io,
            requests: self.requests,
            queries: !self.no_queries,
            children: !self.no_children,
            runtimes: !self.no_runtimes,
            object_interval: self.object_interval,
            duration: self.duration,
            heap_interval: self.heap_interval,
            agent: if self.mode == Measure::Heap { embedded::HEAP_AGENT } else { embedded::AGENT },
        }
    }
}
