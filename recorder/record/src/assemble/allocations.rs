//! The rows of heap mode.

use stackglass_analysis::model::{Lifetimes, LiveBlock, Profile};

use super::{Gaps, ProfileAssembler, Resolved};
use crate::collect::heap::Origin;

impl ProfileAssembler<'_> {
    /// Adds the blocks that have ended, and those that are `held` when the profile ends at `end`.
    pub fn add_allocations(
        &mut self,
        lifetimes: Lifetimes<Origin>,
        held: impl Iterator<Item = LiveBlock<Origin>>,
        end: u64,
    ) {
        let (mut found, mut threads) = (Vec::new(), rustc_hash::FxHashMap::default());
        let rows = lifetimes.finish(held, end, |(node, thread), time| {
            let resolved = self.resolve(node, time);
            found.push(resolved);
            (resolved.stack, *threads.entry(thread).or_insert_with(|| self.thread(thread)))
        });
        self.builder.allocations = rows;
        self.builder.leave_out_allocator_frames();
        let Profile { allocations, meta, .. } = &mut *self.builder;
        for (row, Resolved { stack, is_cut, gaps, .. }) in allocations.iter().zip(found) {
            meta.cut_stacks += u64::from(is_cut) * row.weight.samples;
            // Names that an allocator lacks do not matter, since its frames are left out.
            let gaps = if row.stack == stack { gaps } else { Gaps::default() };
            self.missing.add(gaps, row.weight.samples as f64);
        }
        for warning in self.missing.warnings() {
            self.builder.warn(warning.text, warning.remedy);
        }
    }
}
