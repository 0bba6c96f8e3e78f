//! The activity strip: how busy the program was, or how much it held, over the whole recording.

use serde::{Deserialize, Serialize};

use super::memory_strip;
use super::selections::{ComparedSelections, Paint};
use crate::model::{FunctionId, NodeId, Profile, StackId, Table};
use crate::select::{Category, Selection};

/// Heights are fractions of the strip's, one for each of its equal stretches of time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Strip {
    /// Nanoseconds from its left end to its right.
    pub extent: u64,
    /// What ran, whatever the query.
    pub ground: Vec<f32>,
    /// What the query keeps, to be stacked in this order.
    pub layers: Vec<(Paint, Vec<f32>)>,
    /// What had the selected function on its stack. Empty if none is selected.
    pub shade: Vec<f32>,
    /// How many cores were busy. It is empty where the strip shows the heap.
    pub cores: Vec<f32>,
    /// The resident size in bytes. It is empty where that is not known.
    pub resident: Vec<f32>,
    /// Where it shows the heap, the bytes that its full height stands for.
    pub top_bytes: Option<f32>,
    /// The moment whose heap the query shows.
    pub peak: Option<u64>,
}

impl Strip {
    pub fn new(selections: &ComparedSelections, bins: usize, selected: Option<FunctionId>) -> Self {
        let (selection, bins) = (&selections.after, bins.max(1));
        let (profile, tree) = (selection.profile(), selection.tree());
        let extent = extent(profile);
        let inside = selected.map(|function| under(selection, function));
        if !profile.allocations.is_empty() && selection.heap_metric().is_some() {
            return memory_strip::of_heap(selections, (extent, bins), inside);
        }
        let (bins_per_nanosecond, lengths) =
            (bins as f64 / extent as f64, profile.sample_lengths());
        let add = |sums: &mut Vec<f32>, start: u64, length: u64| {
            if sums.is_empty() {
                sums.resize(bins, 0.0);
            }
            // A sample of unknown length still counts for something.
            let [from, length] =
                [start, length.max(1)].map(|time| time as i64 as f64 * bins_per_nanosecond);
            cover(sums, from, length);
        };

        let mut cores = vec![0.0; bins];
        let runs = profile
            .stacks
            .ids()
            .map(|id| selection.category(profile.leaf(id)) != Category::Waiting);
        let runs: Table<StackId, bool> = runs.collect();
        for (row, (&stack, &time)) in
            profile.samples.stack.iter().zip(&profile.samples.time).enumerate()
        {
            if runs[stack] {
                add(&mut cores, time, lengths.of(row));
            }
        }
        let (mut layers, mut shade) = (vec![Vec::new(); Paint::COUNT], Vec::new());
        let paints: Table<FunctionId, _> =
            profile.functions.ids().map(|id| selections.paint(id)).collect();
        let paints = tree.nodes.map(|node| paints[node.function]);
        let (first, last) =
            selection.query().range.map_or((0, u64::MAX), |range| (range.start, range.end));
        for row in selection.rows() {
            if row.cost == 0.0 {
                continue;
            }
            let start = row.time.max(first);
            let length = row.time.saturating_add(row.length).min(last).saturating_sub(start);
            add(&mut layers[usize::from(paints[row.node].0)], start, length);
            if inside.as_ref().is_some_and(|inside| inside[row.node]) {
                add(&mut shade, start, length);
            }
        }

        // Idle threads would dwarf the work, so waiting only fills what running leaves.
        let waits = !layers[usize::from(Paint::WAITING.0)].is_empty();
        let tallest = full_height(&cores).max(if waits { 1.0 } else { f32::MIN_POSITIVE });
        let scaled =
            |sums: &[f32]| sums.iter().map(|sum| (sum / tallest).min(1.0)).collect::<Vec<_>>();
        let layers = (0..).map(Paint).zip(&layers);
        let mut layers: Vec<_> = layers
            .filter(|(_, sums)| !sums.is_empty())
            .map(|(paint, sums)| (paint, scaled(sums)))
            .collect();
        layers.sort_by_key(|(paint, _)| *paint == Paint::WAITING);
        Self {
            extent,
            ground: scaled(&cores),
            layers,
            shade: scaled(&shade),
            cores,
            resident: memory_strip::resident(selection, extent, bins),
            top_bytes: None,
            peak: None,
        }
    }
}

/// What the strip's height stands for: the tallest bin, unless a short spike would flatten the rest.
fn full_height(bins: &[f32]) -> f32 {
    let mut busy: Vec<_> = bins.iter().copied().filter(|&sum| sum > 0.0).collect();
    busy.sort_unstable_by(|one, other| other.total_cmp(one));
    busy.first().map_or(0.0, |tallest| tallest.min(1.25 * busy[busy.len() / 50]))
}

/// Adds to each bin how much of it a stretch covers. Both numbers count in bins.
#[inline]
fn cover(sums: &mut [f32], from: f64, length: f64) {
    let mut bin = from as u32;
    let (mut room, mut left) = (f64::from(bin) + 1.0 - from, length);
    while let Some(sum) = sums.get_mut(bin as usize) {
        if left <= room {
            return *sum += left as f32;
        }
        *sum += room as f32;
        (bin, room, left) = (bin + 1, 1.0, left - room);
    }
}

/// When the last sample ended, or the recording did.
fn extent(profile: &Profile) -> u64 {
    let (times, lengths) = (profile.samples.time.iter().enumerate(), profile.sample_lengths());
    let ends = times.map(|(row, time)| time.saturating_add(lengths.of(row)));
    ends.fold(profile.meta.duration.max(1), u64::max)
}

/// For each node of the tree, whether `function` is on its stack.
fn under(selection: &Selection, function: FunctionId) -> Table<NodeId, bool> {
    let mut until = 0;
    let nodes = selection.tree().nodes.iter().zip(0..).map(|(node, index)| {
        if node.function == function {
            until = node.end.max(until);
        }
        index < until
    });
    nodes.collect()
}
