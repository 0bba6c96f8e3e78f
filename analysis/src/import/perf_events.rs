//! The metrics of a perf recording, whether it is read as `perf.data` or as `perf script` text.

use super::OpenError;
use crate::model::*;

/// Each event is a column in every row, so memory grows with their number.
const MOST_EVENTS: usize = 64;

/// Gathers samples, keeps their events apart, and weighs each by its period.
#[derive(Default)]
pub struct PerfEvents {
    events: Vec<Event>,
    rows: Vec<Row>,
}

struct Event {
    name: Vec<u8>,
    has_periods: bool,
}

struct Row {
    event: usize,
    stack: StackId,
    thread: ThreadId,
    time: Option<u64>,
    period: u64,
}

impl PerfEvents {
    /// `event` is empty if it is not known. `time` is in nanoseconds from any origin.
    pub fn add(
        &mut self,
        event: &[u8],
        period: Option<u64>,
        stack: StackId,
        thread: ThreadId,
        time: Option<u64>,
    ) -> Result<(), OpenError> {
        let index = self.events.iter().position(|known| known.name == event).unwrap_or_else(|| {
            self.events.push(Event { name: event.into(), has_periods: period.is_some() });
            self.events.len() - 1
        });
        if index >= MOST_EVENTS {
            return Err(OpenError::new(format!("there are more than {MOST_EVENTS} events"))
                .remedy("Split them with `perf script --per-event-dump`."));
        }
        self.rows.push(Row { event: index, stack, thread, time, period: period.unwrap_or(1) });
        Ok(())
    }

    pub(super) fn count(&self) -> usize {
        self.rows.len()
    }

    /// The time that [`Self::finish`] makes time 0.
    pub(super) fn first_time(&self) -> Option<u64> {
        self.rows.iter().filter_map(|row| row.time).min()
    }

    /// Adds the metrics and the samples to `builder`, which must have none.
    pub fn finish(self, builder: &mut ProfileBuilder) {
        let (mut columns, mut sums) = (Vec::new(), Vec::new());
        for event in &self.events {
            // A processor with two kinds of core has each event twice. Their sum comes first.
            let name = event.on_any_core();
            let twins = self
                .events
                .iter()
                .filter(|other| name.is_some() && other.on_any_core() == name)
                .count();
            let sum = name
                .filter(|_| twins > 1)
                .map(|name| Event { name, has_periods: event.has_periods });
            sums.push(sum.map(|sum| sum.metric(builder)));
            columns.push(event.metric(builder));
        }
        let count = builder.metric(SAMPLES, Unit::Samples);
        let clock = builder.metrics.iter().position(|metric| metric.unit == Unit::Nanoseconds);
        builder.meta.default_metric = clock.unwrap_or(0);
        let is_cycles = builder.metrics[0].name.contains("cycles");
        builder.meta.mode = (clock.is_some() || is_cycles).then_some(Mode::Cpu);
        let origin = self.first_time().unwrap_or(0);
        let mut costs = vec![0.0; builder.metrics.len()];
        for row in &self.rows {
            let weight = columns[row.event];
            costs.fill(0.0);
            costs[count] = 1.0;
            costs[weight] = row.period as f64;
            if let Some(sum) = sums[row.event] {
                costs[sum] = row.period as f64;
            }
            let time = row.time.map(|time| time - origin);
            if let Some(time) = time {
                let length = if clock == Some(weight) { row.period } else { 0 };
                builder.meta.duration = builder.meta.duration.max(time.saturating_add(length));
            }
            builder.sample(row.stack, row.thread, time, &costs);
        }
    }
}

impl Event {
    /// `cycles:P` for `cpu_core/cycles/P` or `cpu_atom/cycles:P/`, if the event is of one kind of core.
    fn on_any_core(&self) -> Option<Vec<u8>> {
        let mut parts = self.name.splitn(3, |&byte| byte == b'/');
        let (unit, name, modifiers) = (parts.next()?, parts.next()?, parts.next()?);
        let modifiers = modifiers.strip_prefix(b":").unwrap_or(modifiers);
        let is_core =
            ["cpu_", "armv", "apple_"].iter().any(|start| unit.starts_with(start.as_bytes()));
        is_core.then(|| {
            if modifiers.is_empty() { name.into() } else { [name, b":", modifiers].concat() }
        })
    }

    fn metric(&self, builder: &mut ProfileBuilder) -> usize {
        let name = match (&self.name[..], self.has_periods) {
            (b"", true) => "period".into(),
            (b"", false) => SAMPLES.into(),
            (name, _) => super::text::lossy(name),
        };
        let unit = match name.split([':', '/']).next() {
            _ if !self.has_periods => Unit::Samples,
            Some("cpu-clock" | "task-clock" | "offcpu-time") => Unit::Nanoseconds,
            _ => Unit::Count,
        };
        builder.metric(&name, unit)
    }
}
