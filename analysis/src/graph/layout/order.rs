//! Arranges each row so that few edges cross, and heavy ones least.
//!
//! From several starting orders, rows are sorted by where their neighbours are, sweeping down and
//! up, and then each item is moved to its best place in its row. The best result is kept.

use std::ops::RangeInclusive;

use super::Input;

/// Roughly how many pairs of items may be compared. It bounds the time without a clock.
const EFFORT: usize = 1_200_000;
const MOST_STARTS: usize = 64;
const MOST_SWEEPS: usize = 12;

const UP: usize = 0;
const DOWN: usize = 1;

/// A node, or a point where an edge passes a row.
pub(super) struct Item {
    pub row: usize,
    pub group: Option<usize>,
    /// The joined items in the rows above and below, each with the weight of its edge.
    joined: [Vec<(usize, u32)>; 2],
}

pub(super) struct Rows {
    /// The nodes come first.
    pub items: Vec<Item>,
    pub rows: Vec<Vec<usize>>,
    /// Where each item is in its row.
    pub place: Vec<usize>,
    /// The items of each edge, from the top. Empty for stubs and loops.
    pub chains: Vec<Vec<usize>>,
    /// The rows of each group.
    pub spans: Vec<RangeInclusive<usize>>,
    effort: usize,
}

impl Rows {
    pub fn arranged(input: &Input, ranks: &[usize]) -> Self {
        let mut rows = Self::new(input, ranks);
        let mut best = (u64::MAX, Vec::new());
        'starts: for start in 0..MOST_STARTS {
            rows.start(start);
            let (mut least, mut stale) = (u64::MAX, 0);
            for sweep in 0..MOST_SWEEPS {
                let crossings = rows.crossings();
                if crossings < best.0 {
                    best = (crossings, rows.rows.clone());
                }
                if crossings == 0 || (rows.effort > EFFORT && sweep > 1) {
                    break 'starts;
                }
                (least, stale) =
                    if crossings < least { (crossings, 0) } else { (least, stale + 1) };
                if stale == 3 {
                    break;
                }
                rows.sweep(if (start + sweep) % 2 == 0 { UP } else { DOWN });
            }
        }
        rows.rows = best.1;
        (0..rows.rows.len()).for_each(|row| rows.renumber(row));
        rows
    }

    fn new(input: &Input, ranks: &[usize]) -> Self {
        let item = |row, group| Item { row, group, joined: Default::default() };
        let nodes = input.nodes.iter().zip(ranks);
        let mut items: Vec<Item> = nodes.map(|(node, &row)| item(row, node.group)).collect();
        let span = |group| {
            let rows = items.iter().filter(|item| item.group == Some(group)).map(|item| item.row);
            rows.clone().min().unwrap_or(0)..=rows.max().unwrap_or(0)
        };
        let spans: Vec<_> = (0..input.groups.len()).map(span).collect();

        let mut chains = vec![Vec::new(); input.edges.len()];
        for (edge, chain) in input.edges.iter().zip(&mut chains) {
            let Some((from, to)) = edge.link() else { continue };
            let (upper, lower) = if ranks[from] < ranks[to] { (from, to) } else { (to, from) };
            chain.push(upper);
            for row in ranks[upper] + 1..ranks[lower] {
                // An edge stays inside a group while it can, and so crosses the top or the bottom.
                let mut groups = [upper, lower].into_iter().filter_map(|end| items[end].group);
                let group = groups.find(|&group| spans[group].contains(&row));
                chain.push(items.len());
                items.push(item(row, group));
            }
            chain.push(lower);
            for pair in chain.windows(2) {
                items[pair[0]].joined[DOWN].push((pair[1], edge.strength(3)));
                items[pair[1]].joined[UP].push((pair[0], edge.strength(3)));
            }
        }
        // A group keeps its place in the rows where it has nothing.
        for (group, span) in spans.iter().enumerate() {
            for row in span.clone() {
                if !items.iter().any(|item| item.row == row && item.group == Some(group)) {
                    items.push(item(row, Some(group)));
                }
            }
        }
        let rows = vec![Vec::new(); ranks.iter().max().map_or(0, |last| last + 1)];
        Self { place: vec![0; items.len()], items, rows, chains, spans, effort: 0 }
    }

    /// Fills the rows in the order of a depth-first walk, in which a tree has no crossing. The
    /// first walk takes heavy edges first; later ones are shuffled, and every other one goes up.
    fn start(&mut self, attempt: usize) {
        let shuffle = |item: usize| match attempt {
            0 => item as u32,
            _ => ((item + 1) as u32).wrapping_mul(0x9e37_79b9_u32.wrapping_pow(attempt as u32)),
        };
        let (behind, ahead) = if attempt.is_multiple_of(2) { (UP, DOWN) } else { (DOWN, UP) };
        let mut pending: Vec<usize> = (0..self.items.len()).collect();
        pending.retain(|&item| self.items[item].joined[behind].is_empty());
        pending.sort_by_key(|&item| !shuffle(item));
        let mut seen = vec![false; self.items.len()];
        self.rows.iter_mut().for_each(Vec::clear);
        while let Some(item) = pending.pop() {
            if std::mem::replace(&mut seen[item], true) {
                continue;
            }
            self.rows[self.items[item].row].push(item);
            let first = pending.len();
            pending.extend(self.items[item].joined[ahead].iter().rev().map(|&(next, _)| next));
            if attempt > 0 {
                pending[first..].sort_by_key(|&item| !shuffle(item));
            }
        }
        for row in 0..self.rows.len() {
            let keyed = self.rows[row].iter().zip(0..).map(|(&item, key)| (f64::from(key), item));
            self.sort(row, keyed.collect());
        }
    }

    /// Sorts each row by the mean place of its neighbours on one `side`, then sifts the rows.
    fn sweep(&mut self, side: usize) {
        let count = self.rows.len();
        let in_turn = |step| if side == UP { step } else { count - 1 - step };
        for row in (1..count).map(in_turn) {
            let mut key = -1.0;
            let keyed = self.rows[row].iter().map(|&item| {
                let (mut sum, mut weights) = (0.0, 0.0);
                for &(other, weight) in &self.items[item].joined[side] {
                    sum += self.place[other] as f64 * f64::from(weight);
                    weights += f64::from(weight);
                }
                // An item with no neighbour there stays beside the one before it.
                if weights > 0.0 {
                    key = sum / weights;
                }
                (key, item)
            });
            self.sort(row, keyed.collect());
        }
        for row in (0..count).rev().chain(1..count).map(in_turn) {
            self.sift(row);
        }
    }

    fn sort(&mut self, row: usize, keyed: Vec<(f64, usize)>) {
        self.rows[row] = sorted(keyed, |item| self.items[item].group);
        self.renumber(row);
    }

    fn renumber(&mut self, row: usize) {
        for (place, &item) in self.rows[row].iter().enumerate() {
            self.place[item] = place;
        }
    }

    /// Moves each item in turn to where it crosses least, without entering or leaving a group.
    fn sift(&mut self, row: usize) {
        let mut order = std::mem::take(&mut self.rows[row]);
        let count = order.len();
        self.effort += count * count;
        let gains = self.gains(&order);
        for item in order.clone() {
            let gain = &gains[self.place[item] * count..][..count];
            let group = self.items[item].group;
            let group_at = |place: usize| order.get(place).and_then(|&at| self.items[at].group);
            let from = order.iter().position(|&other| other == item).unwrap_or(0);
            let (mut best, mut most) = (from, 0);
            for step in [-1, 1] {
                let (mut place, mut gained) = (from.wrapping_add_signed(step), 0);
                while place < count && (group.is_none() || group_at(place) == group) {
                    let change = gain[self.place[order[place]]] * step as i32;
                    gained += change;
                    let beyond = place.wrapping_add_signed(step);
                    let splits_a_group =
                        || group_at(place) != group && group_at(place) == group_at(beyond);
                    if gained > most && !splits_a_group() {
                        (best, most) = (place, gained);
                    }
                    place = beyond;
                }
            }
            order.remove(from);
            order.insert(best, item);
        }
        self.rows[row] = order;
        self.renumber(row);
    }

    /// For each two items of a row, how many crossings go if the first passes the second rightwards.
    fn gains(&self, row: &[usize]) -> Vec<i32> {
        let mut gains = vec![0; row.len() * row.len()];
        let mut ends: Vec<(usize, usize, i32)> = Vec::new();
        for side in [UP, DOWN] {
            ends.clear();
            for (place, &item) in row.iter().enumerate() {
                let earlier = ends.len();
                for &(other, weight) in &self.items[item].joined[side] {
                    let (far, weight) = (self.place[other], weight as i32);
                    for &(left, left_far, left_weight) in &ends[..earlier] {
                        let gain = left_far.cmp(&far) as i32 * left_weight * weight;
                        gains[left * row.len() + place] += gain;
                        gains[place * row.len() + left] -= gain;
                    }
                    ends.push((place, far, weight));
                }
            }
        }
        gains
    }

    /// Each crossing counts as the product of its edges' weights.
    fn crossings(&self) -> u64 {
        let mut crossings = 0;
        for pair in self.rows.windows(2) {
            // The weight of the edges so far that end to the right of each place.
            let mut beyond = vec![0; pair[1].len()];
            for &item in &pair[0] {
                let edges = &self.items[item].joined[DOWN];
                for &(other, weight) in edges {
                    crossings += u64::from(beyond[self.place[other]] * weight);
                }
                for &(other, weight) in edges {
                    beyond[..self.place[other]].iter_mut().for_each(|sum| *sum += weight);
                }
            }
        }
        crossings
    }
}

/// Items by their keys, with each group's members together at their mean key. Groups keep the order
/// of their numbers in every row, so that their outlines can be rectangles.
pub(super) fn sorted(
    mut keyed: Vec<(f64, usize)>,
    group_of: impl Fn(usize) -> Option<usize> + Copy,
) -> Vec<usize> {
    keyed.sort_by(|one, other| one.0.total_cmp(&other.0));
    let mut groups: Vec<usize> = keyed.iter().filter_map(|&(_, item)| group_of(item)).collect();
    groups.sort_unstable();
    groups.dedup();
    let members = |group| keyed.iter().filter(move |&&(_, item)| group_of(item) == group);
    let mut order = Vec::with_capacity(keyed.len());
    let mut loose = members(None).peekable();
    for group in groups.into_iter().map(Some) {
        let mean = members(group).map(|(key, _)| key).sum::<f64>() / members(group).count() as f64;
        while let Some(&(_, item)) = loose.next_if(|(key, _)| *key < mean) {
            order.push(item);
        }
        order.extend(members(group).map(|&(_, item)| item));
    }
    order.extend(loose.map(|&(_, item)| item));
    order
}
