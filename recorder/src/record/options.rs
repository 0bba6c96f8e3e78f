//! The flags that say what to record.

use std::time::Duration;

use stackglass_analysis::model::Mode;

#[derive(Clone, clap::Args)]
pub struct Options {
    /// What to measure
    #[arg(long, value_enum, default_value_t = Measure::Cpu)]
    mode: Measure,

    /// Samples a second, on each thread
    #[arg(short = 'F', long, value_name = "HZ", default_value_t = 1000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=20_000))]
    pub frequency: u32,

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

    /// Record a running process, until it ends, --duration is up or Ctrl-C
    #[arg(short, long, value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pub pid: Option<u32>,

    #[command(flatten)]
    pub spans: super::spans::Args,

    #[command(flatten)]
    pub(super) ruby: super::ruby::Args,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Measure {
    /// Time on a core, in the program and in the kernel
    Cpu,
    /// All of every thread's time, with each wait named
    Wall,
    /// Every instruction and call, counted under Valgrind
    Exact,
    /// The objects that a Ruby program allocates
    Object,
}

impl Options {
    pub fn mode(&self) -> Mode {
        match self.mode {
            Measure::Cpu => Mode::Cpu,
            Measure::Wall => Mode::Wall,
            Measure::Exact => Mode::Exact,
            Measure::Object => Mode::Object,
        }
    }

    /// Nanoseconds between samples, or 0 if time is not sampled. It is 1.3% longer than asked, so
    /// that it does not keep step with work that repeats at a round rate.
    pub(super) fn period(&self) -> u64 {
        match self.mode() {
            Mode::Cpu | Mode::Wall => 1_013_000_000 / u64::from(self.frequency),
            Mode::Exact | Mode::Object | Mode::Heap => 0,
        }
    }
}

/// A time with units, or a number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds.or_else(|| humantime::parse_duration(text).ok());
    duration
        .filter(|it| !it.is_zero())
        .ok_or_else(|| "give a time above zero, such as 500ms, 30s or 5m".into())
}
