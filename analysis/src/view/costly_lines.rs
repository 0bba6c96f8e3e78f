//! The costly lines of a file without stacks. It can have millions of lines, and few of them matter.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::sentence::Site;
use super::tally::{Map, sums};
use crate::model::*;
use crate::select::{Category, Selection};

const BUCKETS: usize = 1 << 12;

/// The self costs of some of the user's lines, among them all that cost more than `least`. What a
/// line called is left out, since the file cannot say how much of that came back into the user's code.
pub(super) fn costlier_than(selection: &Selection, least: f64) -> Map<Site, f64> {
    let mut lines = sums([]);
    let edges = selection.profile().edges.as_ref().filter(|_| !selection.is_estimate());
    let Some((edges, metric)) = edges.zip(selection.metric_index()) else { return lines };
    let blocks = edges.own.iter().zip(&edges.own_costs.columns[metric]).filter(|(block, _)| {
        selection.category(block.function) == Category::Mine && selection.keeps_thread(block.thread)
    });
    let bucket = |place: Place| FxBuildHasher.hash_one((place.file, place.line)) as usize % BUCKETS;
    let cost = |costs: &[i64]| costs.get(metric).map_or(0.0, |&cost| cost as f64);
    // The blocks under this cost have at most half of `least` between them. So a costly line has
    // over half of it in the other blocks, and so has the bucket that it shares with other lines.
    let small = least / 2.0 / edges.own.len() as f64;
    let mut buckets = vec![0.0; BUCKETS];
    for (block, _) in blocks.clone().filter(|&(_, &cost)| cost >= small) {
        edges
            .places
            .read(&block.places, |place, costs| buckets[bucket(place)] += cost(costs).abs());
    }
    let is_costly: Vec<_> = buckets.iter().map(|&sum| sum > least / 2.0).collect();
    if is_costly.contains(&true) {
        for (block, _) in blocks {
            edges.places.read(&block.places, |place, costs| {
                if is_costly[bucket(place)] {
                    *lines.entry(Site::at(block.function, place)).or_default() += cost(costs);
                }
            });
        }
    }
    lines
}
