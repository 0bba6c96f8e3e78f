//! What the activity strip shows of memory: the heap over time, and the resident size.

use super::selections::{ComparedSelections, Paint};
use super::strip::Strip;
use crate::model::*;
use crate::select::Selection;
use crate::view::memory::resident_sums;

/// The highest resident size in each stretch, in bytes. It is empty where that is not known.
pub(super) fn resident(selection: &Selection, extent: u64, bins: usize) -> Vec<f32> {
    let sums = resident_sums(selection);
    let steps =
        sums.iter().map(|&(time, bytes)| (time, Level { bytes: bytes as f64, variance: 0.0 }));
    if sums.is_empty() { Vec::new() } else { highest(steps, extent, bins) }
}

/// The ground is the whole heap. The layers are the blocks that the query counts, each for as long
/// as it was held, and `inside` tells those of the selected function.
pub(super) fn of_heap(
    selections: &ComparedSelections,
    (extent, bins): (u64, usize),
    inside: Option<Table<NodeId, bool>>,
) -> Strip {
    let selection = &selections.after;
    let (profile, tree) = (selection.profile(), selection.tree());
    let heap = highest(levels(profile.allocations.iter()).into_iter(), extent, bins);
    let (mut layers, mut shade) = (vec![Held::default(); Paint::COUNT], Held::default());
    for row in selection.rows().filter(|row| row.cost > 0.0) {
        let Allocation { from, until, weight, .. } = profile.allocations[row.index];
        let times = [from, until].map(|time| time as f64 / extent as f64 * bins as f64);
        let paint = selections.paint(tree.nodes[row.node].function);
        layers[usize::from(paint.0)].add(times, weight.bytes, bins);
        if inside.as_ref().is_some_and(|inside| inside[row.node]) {
            shade.add(times, weight.bytes, bins);
        }
    }
    let layers: Vec<_> = (0..).map(Paint).zip(layers.iter().map(Held::means)).collect();
    let stacked = (0..bins).map(|bin| layers.iter().filter_map(|(_, means)| means.get(bin)).sum());
    let resident = resident(selection, extent, bins);
    let top = heap.iter().chain(&resident).copied().chain(stacked).fold(1.0, f32::max);
    let scaled = |bytes: &[f32]| bytes.iter().map(|bytes| bytes / top).collect::<Vec<_>>();
    let layers = layers.iter().filter(|(_, means)| !means.is_empty());
    let is_peak = selection.heap_metric() == Some(HeapMetric::Peak);
    Strip {
        extent,
        ground: scaled(&heap),
        layers: layers.map(|(paint, means)| (*paint, scaled(means))).collect(),
        shade: scaled(&shade.means()),
        cores: Vec::new(),
        resident,
        top_bytes: Some(top),
        peak: selection.filter().peak_time(profile).filter(|_| is_peak),
    }
}

/// In each stretch, the highest of the levels that last into it, chosen as the peak is.
fn highest(steps: impl Iterator<Item = (u64, Level)>, extent: u64, bins: usize) -> Vec<f32> {
    let bin_of = |time: u64| (u128::from(time) * bins as u128 / u128::from(extent)) as usize;
    let (mut found, mut level) = (Vec::<Level>::new(), Level::default());
    for (time, next) in steps.filter(|&(time, _)| time < extent) {
        found.resize(found.len().max(bin_of(time) + 1), level);
        level = next;
        if let Some(best) = found.last_mut().filter(|it| level.lower_bound() > it.lower_bound()) {
            *best = level;
        }
    }
    found.resize(bins, level);
    found.iter().map(|level| level.bytes.max(0.0) as f32).collect()
}

/// How the mean of the bytes held changes from each stretch to the next.
#[derive(Clone, Default)]
struct Held(Vec<f64>);

impl Held {
    /// The times count in stretches.
    fn add(&mut self, [from, until]: [f64; 2], bytes: f64, bins: usize) {
        self.0.resize(bins + 2, 0.0);
        for (time, change) in [(from, bytes), (until, -bytes)] {
            let time = time.min(bins as f64);
            self.0[time as usize] += change * (1.0 - time.fract());
            self.0[time as usize + 1] += change * time.fract();
        }
    }

    fn means(&self) -> Vec<f32> {
        let changes = &self.0[..self.0.len().saturating_sub(2)];
        let mut sum = 0.0;
        let mean = |change: &f64| {
            sum += change;
            // What is left of rounding is no block.
            if sum < 0.5 { 0.0 } else { sum as f32 }
        };
        changes.iter().map(mean).collect()
    }
}
