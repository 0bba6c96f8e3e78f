//! What the page knows of a profile without asking.

use serde::{Deserialize, Serialize};
use stackglass_analysis::model::{Profile, Unit};
use stackglass_analysis::words;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    pub name: String,
    /// The name of Before, in a comparison.
    pub baseline: Option<String>,
    pub format: String,
    pub command: String,
    /// Elapsed time in words, where it is known.
    pub duration: Option<String>,
    pub metrics: Vec<Named>,
    pub default_metric: String,
    pub has_timestamps: bool,
    /// It records calls and not stacks, so flames and trees are estimates.
    pub has_edges: bool,
    pub has_lines: bool,
    pub has_spans: bool,
    pub has_io: bool,
    /// File names of binaries that would give more names. An empty one stands for the program.
    pub missing_binaries: Vec<String>,
}

/// A name for queries and its label for people.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Named {
    pub name: String,
    pub label: String,
}

impl Outline {
    pub(super) fn of(
        profile: &Profile,
        name: String,
        baseline: Option<String>,
        missing_binaries: Vec<String>,
    ) -> Self {
        let meta = &profile.meta;
        let has_io = !profile.io_calls.is_empty();
        let io = [("io-calls", "I/O calls"), ("io-bytes", "I/O bytes"), ("io-time", "I/O time")];
        let mut metrics: Vec<Named> = (profile.metrics.iter())
            .map(|metric| Named { name: metric.name.clone(), label: words::metric_label(metric) })
            .collect();
        for (name, label) in io {
            if has_io && metrics.iter().all(|metric| metric.name != name) {
                metrics.push(Named { name: name.into(), label: label.into() });
            }
        }
        Self {
            name,
            baseline,
            format: meta.format.clone(),
            command: meta.command.join(" "),
            duration: (meta.duration > 0)
                .then(|| words::amount(meta.duration as f64, Unit::Nanoseconds)),
            default_metric: metrics
                .get(meta.default_metric)
                .map_or_else(String::new, |m| m.name.clone()),
            metrics,
            has_timestamps: profile.has_timestamps(),
            has_edges: profile.edges.is_some(),
            has_lines: !profile.files.is_empty()
                || profile.libraries.iter().any(|library| !library.code.is_empty()),
            has_spans: !profile.spans.is_empty(),
            has_io,
            missing_binaries,
        }
    }
}
