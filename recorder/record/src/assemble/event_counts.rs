//! The samples of a recording that counts perf's events.

use stackglass_analysis::model::{FunctionKind, Metric, SAMPLES, Unit};

use super::ProfileAssembler;
use crate::collect::counted::CountedSamples;
use crate::collect::thread_time::NOT_SAMPLED;

impl ProfileAssembler<'_> {
    /// Adds `metrics`, which are named after the events, and their samples. Each comes with how much
    /// was counted beyond its samples.
    pub fn add_event_counts(&mut self, metrics: &[(Metric, u64)], samples: &CountedSamples) {
        for (metric, _) in metrics {
            self.builder.metric(&metric.name, metric.unit);
        }
        let count = self.builder.metric(SAMPLES, Unit::Samples);
        let mut costs = vec![0.0; count + 1];
        for (event, row) in samples.rows() {
            let column = metrics.iter().position(|(metric, _)| metric.name.as_bytes() == event);
            let (Some(column), Some(time), Some(period)) = (column, row.time, row.period) else {
                continue;
            };
            costs.fill(0.0);
            (costs[column], costs[count]) = (period as f64, 1.0);
            let (resolved, thread) = (self.resolve(row.stack, time), self.thread(row.thread));
            let time = self.time(time);
            self.builder.sample(resolved.stack, thread, Some(time), &costs);
            self.builder.meta.cut_stacks += u64::from(resolved.is_cut);
            self.missing.add(resolved.gaps, costs[0]);
        }
        let unsampled: Vec<f64> = metrics.iter().map(|&(_, count)| count as f64).collect();
        // Some of it may have happened in a pause.
        if unsampled.iter().any(|&count| count > 0.0) && !self.recording.pauses.has_ever_paused {
            let frame = self.builder.frame(NOT_SAMPLED, FunctionKind::Runtime);
            let (stack, thread) =
                (self.builder.stack(None, frame), self.builder.thread(0, 0, NOT_SAMPLED, ""));
            let end = self.builder.meta.duration.saturating_sub(1);
            self.builder.sample(stack, thread, Some(end), &unsampled);
        }
        for warning in self.missing.warnings() {
            self.builder.add_warning(warning);
        }
    }
}
