//! Gives each node a row, so that edges point down and are as short as their weights ask.

use super::Input;
use super::solver::Problem;

/// A row with more nodes than this passes every other leaf down to the next.
const CROWDED: usize = 7;

pub(super) fn rank(input: &Input) -> Vec<usize> {
    let turn = walk_order(input);
    let mut problem = Problem::new(input.nodes.len());
    let mut is_leaf = vec![true; input.nodes.len()];
    let mut parents = vec![Vec::new(); input.nodes.len()];
    for edge in &input.edges {
        let Some((from, to)) = edge.link() else { continue };
        let (upper, lower) = if turn[from] < turn[to] { (from, to) } else { (to, from) };
        let group = input.nodes[from].group;
        let together = if group.is_some() && group == input.nodes[to].group { 4 } else { 1 };
        problem.separate(upper, lower, 1);
        problem.pull(upper, lower, 0, i64::from(edge.strength(4) * together));
        is_leaf[upper] = false;
        parents[lower].push(upper);
    }
    let mut ranks: Vec<usize> = problem.solve().into_iter().map(|rank| rank as usize).collect();

    // An edge needs less width than a node, so staggered leaves make a wide fan narrower.
    let solved = ranks.clone();
    for row in 0..=solved.iter().copied().max().unwrap_or(0) {
        let mut nodes: Vec<usize> = (0..ranks.len()).filter(|&node| ranks[node] == row).collect();
        let excess = nodes.len().saturating_sub(CROWDED).min(nodes.len() / 2);
        nodes.retain(|&node| is_leaf[node] && solved[node] == row && parents[node].len() == 1);
        for &node in nodes.iter().rev().take(excess) {
            ranks[node] += 1;
        }
    }
    ranks
}

/// Numbers the nodes in the reverse of the order in which a depth-first walk leaves them. Only
/// edges that close a cycle then lead to a lower number, and a cycle's entry comes first in it.
fn walk_order(input: &Input) -> Vec<usize> {
    let count = input.nodes.len();
    let mut lightest_first: Vec<_> = input.edges.iter().rev().collect();
    lightest_first.sort_by_key(|edge| edge.strength(1000));
    let mut untried = vec![Vec::new(); count];
    let mut is_root = vec![true; count];
    for (from, to) in lightest_first.iter().filter_map(|edge| edge.link()) {
        untried[from].push(to);
        is_root[to] = false;
    }

    let mut seen = vec![false; count];
    let mut turn = vec![0; count];
    let mut unnumbered = count;
    for start in (0..count).filter(|&node| is_root[node]).chain(0..count) {
        if std::mem::replace(&mut seen[start], true) {
            continue;
        }
        let mut path = vec![start];
        while let Some(&node) = path.last() {
            match untried[node].pop() {
                Some(next) if !std::mem::replace(&mut seen[next], true) => path.push(next),
                Some(_) => {}
                None => {
                    unnumbered -= 1;
                    turn[node] = unnumbered;
                    path.pop();
                }
            }
        }
    }
    turn
}
