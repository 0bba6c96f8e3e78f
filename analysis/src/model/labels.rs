//! Labels that single samples carry, as those of pprof's files do.

use super::{Profile, StrId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SampleLabel {
    /// A row of [`Profile::samples`].
    pub sample: u32,
    pub key: StrId,
    pub value: LabelValue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LabelValue {
    Text(StrId),
    /// With its unit, which may be empty.
    Number(i64, StrId),
}

impl Profile {
    pub fn labels_of_sample(&self, row: usize) -> &[SampleLabel] {
        let first = self.sample_labels.partition_point(|label| (label.sample as usize) < row);
        let rest = &self.sample_labels[first..];
        &rest[..rest.partition_point(|label| label.sample as usize == row)]
    }

    /// Follows the samples to their new rows. `order` has the old row of each.
    pub(super) fn move_sample_labels(&mut self, order: &[u32]) {
        if self.sample_labels.is_empty() {
            return;
        }
        let moved = (0..).zip(order).flat_map(|(sample, &old)| {
            self.labels_of_sample(old as usize).iter().map(move |&it| SampleLabel { sample, ..it })
        });
        self.sample_labels = moved.collect();
    }
}
