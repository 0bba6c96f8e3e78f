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

    #[inline]
    pub fn measurement(self, profile: &Profile, index: usize) -> Option<Measurement> {
        let samples = &profile.samples;
        let cost = match self {
            Self::Column(column) => samples.costs.columns[column][index],
            // A file may hold several events, each with samples of its own.
            Self::SamplesOf { column, .. } if samples.costs.columns[column][index] == 0.0 => 0.0,
            Self::SamplesOf { counts, .. } => samples.costs.columns[counts][index],
            Self::IoCalls => 1.0,
            Self::IoBytes => profile.io_calls[index].bytes as f64,
            Self::IoTime => profile.io_calls[index].duration as f64,
        };
        if self.is_io() {
            let IoCall { thread, stack, start, duration, .. } = profile.io_calls[index];
            return Some(Measurement {
                index,
                thread,
                time: start,
                length: duration,
                stack: stack?,
                cost,
            });
        }
        let (time, length) = match samples.time.get(index) {
            Some(&time) => (time, profile.sample_length(index)),
            None => (0, 0),
        };
        let (thread, stack) = (samples.thread[index], samples.stack[index]);
        Some(Measurement { index, thread, time, length, stack, cost })
    }
}
