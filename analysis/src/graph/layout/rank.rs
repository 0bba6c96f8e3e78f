//! Gives each node a row, so that edges point down and are as short as their weights ask.

use super::Input;
use super::solver::Problem;

/// A row with more nodes than this passes every other leaf down to the next.
const CROWDED: usize = 7;
/// How many nodes without edges share a row.
const ALONE_IN_A_ROW: usize = 4;

pub(super) fn rank(input: &Input) -> Vec<usize> {
    let turn = walk_order(input);
    let mut problem = Problem::new(input.nodes.len() + 2 * input.groups.len());
    let top_and_bottom = |group: usize| [0, 1].map(|end| input.nodes.len() + 2 * group + end);
    for (node, group) in
        input.nodes.iter().enumerate().filter_map(|(at, node)| Some((at, node.group?)))
    {
        let [top, bottom] = top_and_bottom(group);
        problem.separate(top, node, 0);
        problem.separate(node, bottom, 0);
    }
    let mut is_leaf = vec![true; input.nodes.len()];
    let mut is_alone = vec![true; input.nodes.len()];
    let mut parents = vec![Vec::new(); input.nodes.len()];
    for edge in &input.edges {
        let Some((from, to)) = edge.link() else { continue };
        let (upper, lower) = if turn[from] < turn[to] { (from, to) } else { (to, from) };
        problem.separate(upper, lower, 1);
        problem.pull(upper, lower, 0, i64::from(edge.strength(4)));
        // What calls into a group goes above all of it, or its edges would have to cross the members.
        let [above, below] = [upper, lower].map(|node| input.nodes[node].group.map(top_and_bottom));
        if above != below {
            let (above, below) =
                (above.map_or(upper, |[_, bottom]| bottom), below.map_or(lower, |[top, _]| top));
            problem.pull(below, above, -1, 100);
        }
        is_alone[upper] = false;
        is_alone[lower] = false;
        is_leaf[upper] = false;
        parents[lower].push(upper);
    }
    let mut ranks: Vec<usize> =
        problem.solve().into_iter().take(input.nodes.len()).map(|rank| rank as usize).collect();
    // A group's top or bottom may have a row that no node has.
    let mut used = ranks.clone();
    used.sort_unstable();
    used.dedup();
    ranks.iter_mut().for_each(|rank| *rank = used.partition_point(|used| used < rank));
    let alone =
        (0..ranks.len()).filter(|&node| is_alone[node] && input.nodes[node].group.is_none());
    for (index, node) in alone.enumerate() {
        ranks[node] = index / ALONE_IN_A_ROW;
    }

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
