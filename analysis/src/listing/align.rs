//! Finds which lines of an edited file were there before.

use rustc_hash::FxHashMap;

/// For each line of `after`, its number in `before`, or 0 if it is new. Indentation is ignored.
///
/// Lines that occur once on both sides and stay in order are anchors, as in patience diff, and the
/// matches grow outwards from them.
pub(super) fn align(before: &[&str], after: &[&str]) -> Vec<u32> {
    let same = |old: usize, new: usize| before[old].trim() == after[new].trim();
    let mut numbers = vec![0; after.len()];
    let (mut old, mut new) = (0, 0);
    for (old_anchor, new_anchor) in
        anchors(before, after).into_iter().chain([(before.len(), after.len())])
    {
        while old < old_anchor && new < new_anchor && same(old, new) {
            numbers[new] = old as u32 + 1;
            (old, new) = (old + 1, new + 1);
        }
        let above = (old..old_anchor).rev().zip((new..new_anchor).rev());
        above
            .take_while(|&(old, new)| same(old, new))
            .for_each(|(old, new)| numbers[new] = old as u32 + 1);
        (old, new) = (old_anchor, new_anchor);
    }
    numbers
}

fn anchors(before: &[&str], after: &[&str]) -> Vec<(usize, usize)> {
    let (old_places, new_places) = (only_places(before), only_places(after));
    let unique = after
        .iter()
        .filter_map(|line| Some(((*old_places.get(line.trim())?)?, new_places[line.trim()]?)));
    longest_rising(&unique.collect::<Vec<_>>())
}

/// Where each line is, or `None` if it is in several places.
fn only_places<'a>(lines: &[&'a str]) -> FxHashMap<&'a str, Option<usize>> {
    let mut places = FxHashMap::default();
    for (index, line) in lines.iter().enumerate() {
        places.entry(line.trim()).and_modify(|place| *place = None).or_insert(Some(index));
    }
    places
}

/// The longest run of `pairs`, not necessarily adjacent, whose first parts rise.
fn longest_rising(pairs: &[(usize, usize)]) -> Vec<(usize, usize)> {
    let (mut ends, mut previous) = (Vec::<usize>::new(), Vec::new());
    for (index, pair) in pairs.iter().enumerate() {
        let length = ends.partition_point(|&end| pairs[end].0 < pair.0);
        previous.push(ends[..length].last().copied());
        match ends.get_mut(length) {
            Some(end) => *end = index,
            None => ends.push(index),
        }
    }
    let backwards = std::iter::successors(ends.last().copied(), |&index| previous[index]);
    let mut run: Vec<_> = backwards.map(|index| pairs[index]).collect();
    run.reverse();
    run
}
