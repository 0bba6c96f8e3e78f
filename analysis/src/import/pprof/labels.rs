//! The labels of pprof's samples.

use super::{Reader, proto};
use crate::import::OpenError;
use crate::model::*;

/// The export writes a sample's thread under these keys, so they need not be kept twice.
const KEYS_OF_THREADS: [&str; 4] = ["pid", "tid", "thread", "process"];

impl Reader<'_> {
    pub(super) fn thread(&mut self, labels: &[proto::Label]) -> Result<ThreadId, OpenError> {
        let (mut pid, mut tid, mut name, mut process) = (0, 0, "".into(), "".into());
        for label in labels {
            let text = self.string(label.str)?;
            let number = text.parse().unwrap_or(label.num as u32);
            match &*self.string(label.key)? {
                "pid" => pid = number,
                "tid" | "thread_id" | "thread id" => tid = number,
                "thread" if text.is_empty() => tid = number,
                "thread" | "thread_name" | "thread name" | "thread_comm" => name = text,
                "process" | "comm" => process = text,
                _ => {}
            }
        }
        Ok(self.builder.thread(pid, tid, &name, &process))
    }

    pub(super) fn label_last_sample(&mut self, labels: &[proto::Label]) -> Result<(), OpenError> {
        let sample = self.builder.samples.stack.len() as u32 - 1;
        for label in labels {
            let key = self.string(label.key)?;
            if KEYS_OF_THREADS.contains(&&*key) {
                continue;
            }
            let text = self.string(if label.str == 0 { label.num_unit } else { label.str })?;
            let (key, text) = (self.builder.string(&key), self.builder.string(&text));
            let value = match label.str {
                0 => LabelValue::Number(label.num, text),
                _ => LabelValue::Text(text),
            };
            self.builder.sample_labels.push(SampleLabel { sample, key, value });
        }
        Ok(())
    }
}

/// A text label that every sample has is a label of the whole profile too.
pub(super) fn note_common(profile: &mut Profile) {
    // More than any profiler gives a sample, and few enough to compare each with each.
    const MOST_LABELS: usize = 100;
    const LONGEST: usize = 4096;
    let mut common: Vec<_> =
        profile.labels_of_sample(0).iter().take(MOST_LABELS).copied().collect();
    for row in 1..profile.samples.stack.len() {
        let own = profile.labels_of_sample(row);
        common.retain(|it| own.iter().any(|own| (own.key, own.value) == (it.key, it.value)));
    }
    for label in common {
        if let LabelValue::Text(text) = label.value {
            let (key, text) = (&profile.strings[label.key], &profile.strings[text]);
            if key.len() + text.len() <= LONGEST {
                profile.meta.labels.insert(key.into(), text.into());
            }
        }
    }
}
