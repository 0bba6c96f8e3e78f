//! Which figure of which rows a query weighs.

use super::QueryError;
use crate::model::*;

/// The metrics of a profile that has I/O calls, beside its own.
pub const IO_METRICS: [&str; 3] = ["io-calls", "io-bytes", "io-time"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Column(usize),
    /// The sample counts of the rows that have a cost in `column`.
    SamplesOf {
        column: usize,
        counts: usize,
    },
    IoCalls,
    IoBytes,
    IoTime,
}

#[derive(Clone, Copy)]
pub struct Measurement {
    pub index: usize,
    pub thread: ThreadId,
    pub time: u64,
    pub length: u64,
    pub stack: StackId,
    pub cost: f64,
}

/// Every metric that a query on `profile` may name.
pub fn metrics(profile: &Profile) -> Vec<Metric> {
    sources(profile).map(|(metric, _)| metric).collect()
}

fn sources(profile: &Profile) -> impl Iterator<Item = (Metric, Source)> {
    let own = profile.metrics.iter().cloned().zip((0..).map(Source::Column));
    let io = [
        (Unit::Count, Source::IoCalls),
        (Unit::Bytes, Source::IoBytes),
        (Unit::Nanoseconds, Source::IoTime),
    ];
    let io = IO_METRICS.into_iter().zip(io).filter(|_| !profile.io_calls.is_empty());
    own.chain(io.map(|(name, (unit, source))| (Metric { name: name.into(), unit }, source)))
}

pub fn choose(profile: &Profile, name: Option<&str>) -> Result<(Metric, Source), QueryError> {
    let found = match name {
        None => sources(profile).nth(profile.meta.default_metric),
        Some(name) => sources(profile).find(|(metric, _)| metric.name == name).or_else(|| {
            sources(profile).find(|(metric, _)| metric.name.eq_ignore_ascii_case(name))
        }),
    };
    found.ok_or_else(|| QueryError::NoMetric {
        name: name.unwrap_or_default().into(),
        known: metrics(profile).into_iter().map(|metric| metric.name).collect(),
    })
}

impl Source {
    pub fn is_io(self) -> bool {
        matches!(self, Self::IoCalls | Self::IoBytes | Self::IoTime)
    }

    /// The level of the heap that it is, if the profile has the allocations to read that from.
    pub fn level(self, profile: &Profile) -> Option<HeapMetric> {
        let Self::Column(column) = self else { return None };
        let metric = HeapMetric::of(&profile.metrics[column]);
        metric.filter(|metric| metric.is_level() && !profile.allocations.is_empty())
    }

    pub fn rows(self, profile: &Profile) -> usize {
        if self.is_io() { profile.io_calls.len() } else { profile.samples.stack.len() }
    }

    pub fn unit(self, profile: &Profile) -> Unit {
        match self {
            Self::Column(column) => profile.metrics[column].unit,
            Self::SamplesOf { .. } => Unit::Samples,
            Self::IoCalls => Unit::Count,
            Self::IoBytes => Unit::Bytes,
            Self::IoTime => Unit::Nanoseconds,
        }
    }

    pub fn reader(self, profile: &Profile) -> CostReader<'_> {
        let column = |metric: usize| &profile.samples.costs.columns[metric][..];
        let (costs, counted) = match self {
            Self::Column(metric) => (column(metric), None),
            Self::SamplesOf { column: metric, counts } => (column(counts), Some(column(metric))),
            _ => (&[][..], None),
        };
        CostReader { source: self, profile, costs, counted, lengths: profile.sample_lengths() }
    }
}

/// A source with its columns looked up.
pub struct CostReader<'p> {
    source: Source,
    profile: &'p Profile,
    costs: &'p [f64],
    /// A file may hold several events, each with samples of its own: only rows with this one count.
    counted: Option<&'p [f64]>,
    lengths: SampleLengths<'p>,
}

impl CostReader<'_> {
    /// Always inlined, so that what a loop does not use is not read.
    #[inline(always)]
    pub fn measurement(&self, index: usize) -> Option<Measurement> {
        if self.source.is_io() {
            let IoCall { thread, stack, start: time, duration: length, bytes, .. } =
                self.profile.io_calls[index];
            let cost = match self.source {
                Source::IoBytes => bytes as f64,
                Source::IoTime => length as f64,
                _ => 1.0,
            };
            return Some(Measurement { index, thread, time, length, stack: stack?, cost });
        }
        let samples = &self.profile.samples;
        let is_other = self.counted.is_some_and(|counted| counted[index] == 0.0);
        let cost = if is_other { 0.0 } else { self.costs[index] };
        let (time, length) =
            samples.time.get(index).map_or((0, 0), |&time| (time, self.lengths.of(index)));
        let (thread, stack) = (samples.thread[index], samples.stack[index]);
        Some(Measurement { index, thread, time, length, stack, cost })
    }
}
