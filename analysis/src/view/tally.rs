//! Sums by key, in the order that the keys first came.

use std::hash::Hash;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

pub(super) type Map<K, V> = IndexMap<K, V, FxBuildHasher>;

pub(super) fn sums<K: Hash + Eq>(costs: impl IntoIterator<Item = (K, f64)>) -> Map<K, f64> {
    let mut sums = Map::default();
    costs.into_iter().for_each(|(key, cost)| *sums.entry(key).or_default() += cost);
    sums
}

/// The key with the highest sum; the earliest of equals.
pub(super) fn heaviest<K: Hash + Eq>(
    costs: impl IntoIterator<Item = (K, f64)>,
) -> Option<(K, f64)> {
    sums(costs).into_iter().rev().max_by(|a, b| a.1.total_cmp(&b.1))
}
