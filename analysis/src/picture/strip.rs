//! The activity strip: how busy the program was over the whole recording.

use serde::{Deserialize, Serialize};

use super::scene::{Paint, Scene};
use crate::model::{FunctionId, NodeId, Profile, Table};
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
    /// How many cores were busy.
    pub cores: Vec<f32>,
}

impl Strip {
    pub fn new(scene: &Scene, bins: usize, selected: Option<FunctionId>) -> Self {
        let (selection, bins) = (&scene.after, bins.max(1));
        let (profile, tree) = (selection.profile(), selection.tree());
        let extent = extent(profile);
        let width = extent as f64 / bins as f64;
        let add = |sums: &mut Vec<f32>, start: u64, length: u64| {
            sums.resize(bins, 0.0);
            // A sample of unknown length still counts for something.
            let (from, to) =
                (start as f64 / width, start.saturating_add(length.max(1)) as f64 / width);
            for (bin, sum) in sums.iter_mut().enumerate().take(to as usize + 1).skip(from as usize)
            {
                *sum += (to.min(bin as f64 + 1.0) - from.max(bin as f64)) as f32;
            }
        };

        let mut cores = vec![0.0; bins];
        for (row, (&stack, &time)) in
            profile.samples.stack.iter().zip(&profile.samples.time).enumerate()
        {
            if selection.category(profile.leaf(stack)) != Category::Waiting {
                add(&mut cores, time, profile.sample_length(row));
            }
        }
        let inside = selected.map(|function| under(selection, function));
        let (mut layers, mut shade) = (vec![Vec::new(); Paint::COUNT], Vec::new());
        let paints =
            profile.functions.ids().map(|id| scene.paint(id)).collect::<Table<FunctionId, _>>();
        let (first, last) =
            selection.query().range.map_or((0, u64::MAX), |range| (range.start, range.end));
        for row in selection.rows().filter(|row| row.cost != 0.0) {
            let start = row.time.max(first);
            let length = row.time.saturating_add(row.length).min(last).saturating_sub(start);
            add(&mut layers[usize::from(paints[tree.nodes[row.node].function].0)], start, length);
            if inside.as_ref().is_some_and(|inside| inside[row.node]) {
                add(&mut shade, start, length);
            }
        }

        // Idle threads would dwarf the work, so waiting only fills what running leaves.
        let waits = !layers[usize::from(Paint::WAITING.0)].is_empty();
        let tallest = cores
            .iter()
            .fold(if waits { 1.0 } else { f32::MIN_POSITIVE }, |most, &sum| sum.max(most));
        let scaled =
            |sums: &[f32]| sums.iter().map(|sum| (sum / tallest).min(1.0)).collect::<Vec<_>>();
        let layers = (0..).map(Paint).zip(&layers);
        let mut layers: Vec<_> = layers
            .filter(|(_, sums)| !sums.is_empty())
            .map(|(paint, sums)| (paint, scaled(sums)))
            .collect();
        layers.sort_by_key(|(paint, _)| *paint == Paint::WAITING);
        Self { extent, ground: scaled(&cores), layers, shade: scaled(&shade), cores }
    }
}

/// When the last sample ended, or the recording did.
fn extent(profile: &Profile) -> u64 {
    let ends = profile
        .samples
        .time
        .iter()
        .enumerate()
        .map(|(row, time)| time.saturating_add(profile.sample_length(row)));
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
