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
    for (old_anchor, new_anchor) in longest_rising(&unique_lines(before, after))
        .into_iter()
        .chain([(before.len(), after.len())])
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
    follow_moved_lines(before, after, &mut numbers);
    numbers
}

/// Pairs the blocks that changed their order, from their lines that occur once on both sides.
fn follow_moved_lines(before: &[&str], after: &[&str], numbers: &mut [u32]) {
    let mut is_taken = vec![false; before.len()];
    for &number in numbers.iter().filter(|&&number| number != 0) {
        is_taken[number as usize - 1] = true;
    }
    for (old, new) in unique_lines(before, after) {
        let mut pair = |&(old, new): &(usize, usize)| {
            let is_free =
                !is_taken[old] && numbers[new] == 0 && before[old].trim() == after[new].trim();
            if is_free {
                is_taken[old] = true;
                numbers[new] = old as u32 + 1;
            }
            is_free
        };
        let below = (old..before.len()).zip(new..after.len()).take_while(&mut pair).count();
        if below > 0 {
            (0..old).rev().zip((0..new).rev()).take_while(&mut pair).count();
        }
    }
}

/// The indices of the lines that occur once on both sides, in the order of `after`.
fn unique_lines(before: &[&str], after: &[&str]) -> Vec<(usize, usize)> {
    let (old_places, new_places) = (only_places(before), only_places(after));
    let unique = after
        .iter()
        .filter_map(|line| Some(((*old_places.get(line.trim())?)?, new_places[line.trim()]?)));
    unique.collect()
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
