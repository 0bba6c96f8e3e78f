//! Finds which lines of an edited file were there before.

use imara_diff::{Algorithm, Diff, InternedInput};
use rustc_hash::FxHashMap;

/// For each line of `after`, its number in `before`, or 0 if it is new. Indentation is ignored.
pub(super) fn align(before: &[&str], after: &[&str]) -> Vec<u32> {
    let mut lines = InternedInput::default();
    lines.update_before(before.iter().map(|line| line.trim()));
    lines.update_after(after.iter().map(|line| line.trim()));
    let diff = Diff::compute(Algorithm::Histogram, &lines);
    let mut kept = (0..before.len() as u32).filter(|&line| !diff.is_removed(line));
    let number = |line| if diff.is_added(line) { 0 } else { kept.next().map_or(0, |old| old + 1) };
    let mut numbers: Vec<u32> = (0..after.len() as u32).map(number).collect();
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
