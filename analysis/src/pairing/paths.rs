//! Pairs source files, or libraries. Two builds are seldom in one folder.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::{Matching, Side};
use crate::model::{Id, Table, base_name};

/// Paths that differ are compared by at most so many of their last parts.
const MOST_PARTS: usize = 8;
/// A project has many files of each of these names, so the name says nothing.
const GENERIC_NAMES: [&str; 5] = ["mod.rs", "lib.rs", "index.js", "index.ts", "__init__.py"];

/// `shared` has a pair of paths for each function that both sides have.
pub(super) fn pair<I: Id + Hash + Eq>(
    paths: [Table<I, &str>; 2],
    shared: impl Iterator<Item = (I, I)>,
) -> Matching<I> {
    let path = |side: Side, id: I| paths[side as usize][id];
    let mut votes = FxHashMap::<(I, I), u32>::default();
    for pair in shared {
        *votes.entry(pair).or_default() += 1;
    }
    let mut matching = Matching::new(paths.each_ref().map(|paths| paths.len()));
    matching.join_unique(|side, id| Some(path(side, id)));
    join_by_votes(&mut matching, &votes, |old, new| {
        base_name(path(Side::Before, old)) == base_name(path(Side::After, new))
    });
    let is_generic = |path: &str| GENERIC_NAMES.contains(&base_name(path));
    for parts in (2..=MOST_PARTS).rev() {
        matching.join_unique(|side, id| {
            let path = path(side, id);
            let tail: Vec<_> = path.rsplit(['/', '\\']).take(parts).collect();
            (tail.len() == parts && !(is_generic(path) && tail[parts - 1] == "src")).then_some(tail)
        });
    }
    // What is left with the same functions has been renamed.
    join_by_votes(&mut matching, &votes, |_, _| true);
    matching.join_unique(|side, id| Some(base_name(path(side, id))).filter(|it| !is_generic(it)));
    matching
}

/// Pairs the unpaired paths that have more functions in common with each other than with any other.
fn join_by_votes<I: Id + Hash + Eq>(
    matching: &mut Matching<I>,
    votes: &FxHashMap<(I, I), u32>,
    may_pair: impl Fn(I, I) -> bool,
) {
    let is_open = |&(&(old, new), _): &(&(I, I), &u32)| {
        matching.partner(Side::Before, old).is_none()
            && matching.partner(Side::After, new).is_none()
            && may_pair(old, new)
    };
    let open: Vec<_> = votes.iter().filter(is_open).collect();
    // For each path, its highest count and how many paths of the other side reach that.
    let mut best = FxHashMap::<(Side, I), (u32, u32)>::default();
    for &(&(old, new), &count) in &open {
        for path in [(Side::Before, old), (Side::After, new)] {
            let (highest, ties) = best.entry(path).or_default();
            if count > *highest {
                (*highest, *ties) = (count, 0);
            }
            *ties += u32::from(count == *highest);
        }
    }
    for (&(old, new), &count) in open {
        if best[&(Side::Before, old)] == (count, 1) && best[&(Side::After, new)] == (count, 1) {
            matching.join(old, new);
        }
    }
}
