//! Gives every cell its coordinates: edges as upright as their weights ask, and nothing too close.

use super::Input;
use super::grid::{GROUP_PADDING, Grid, GridCell, Kind};
use super::solver::Problem;
use crate::graph::geometry::Size;

const MARGIN: f64 = 16.0;
/// The least height between a row and the labels under it, and between those and the next row.
const GAPS: [f64; 2] = [21.0, 13.0];
/// A gap grows by this much of the widest sideways run in it, so that no edge lies flat.
const RISE: f64 = 0.07;
const MOST_RISE: f64 = 70.0;

pub(super) fn place(input: &Input, grid: &mut Grid) {
    let width = place_across(input, grid);
    grid.size = Size { width, height: place_down(input, grid) };
}

/// The clear width between two neighbours.
fn clearance(left: &GridCell, right: &GridCell) -> f64 {
    match (left.kind, right.kind) {
        (Kind::Node, Kind::Node) => 20.0,
        (Kind::Edge, Kind::Edge) => 11.0,
        _ => 15.0,
    }
}

fn place_across(input: &Input, grid: &mut Grid) -> f64 {
    let (first, last) = (grid.cells.len(), grid.cells.len() + 1);
    let mut problem = Problem::new(last + 1);
    let reach_left = |cell: &GridCell| cell.size.width / 2.0;
    let reach_right = |cell: &GridCell| cell.size.width / 2.0 + cell.extra;
    for layer in &grid.layers {
        let cells = || layer.cells.iter().map(|&cell| &grid.cells[cell]);
        for (left, right) in cells().zip(cells().skip(1)) {
            let gap = reach_right(left) + clearance(left, right) + reach_left(right);
            problem.separate(left.anchor, right.anchor, gap.ceil() as i64);
        }
        if let Some((left, right)) = cells().next().zip(cells().next_back()) {
            problem.separate(first, left.anchor, reach_left(left).ceil() as i64);
            problem.separate(right.anchor, last, reach_right(right).ceil() as i64);
        }
    }
    problem.pull(first, last, 0, 8);
    for frame in &grid.frames {
        problem.pull(frame.left, frame.right, 0, 8);
        problem.pull(frame.left, frame.heading, 0, 1);
    }
    for (edge, chain) in input.edges.iter().zip(&grid.chains) {
        let weight = i64::from(edge.strength(6));
        for pair in chain.windows(2) {
            let (upper, lower) = (pair[0], pair[1]);
            let mut attract = |slack, weight| {
                problem.pull(upper, lower, slack, weight);
                problem.pull(lower, upper, slack, weight);
            };
            match [upper, lower].into_iter().find(|&cell| grid.cells[cell].kind == Kind::Node) {
                // A bend in mid-air is uglier than one at a node.
                None => attract(0, 6 * weight),
                Some(node) => {
                    // A label sits over its callee rather than under its caller. The second pull
                    // centres a caller over its callees, where the first alone would not care.
                    attract(0, weight + i64::from(node == lower));
                    attract(grid.cells[node].size.width as i64 / 2, 2 * weight);
                }
            }
        }
    }
    let positions = problem.solve();
    for cell in &mut grid.cells {
        cell.x = [MARGIN + (positions[cell.anchor] - positions[first]) as f64; 3];
    }
    (positions[last] - positions[first]) as f64 + 2.0 * MARGIN
}

fn place_down(input: &Input, grid: &mut Grid) -> f64 {
    // Each of these is about the gap above a layer.
    let mut gaps = vec![0.0_f64; grid.layers.len() + 1];
    for (edge, chain) in input.edges.iter().zip(&grid.chains) {
        for pair in chain.windows(2) {
            let (upper, lower) = (&grid.cells[pair[0]], &grid.cells[pair[1]]);
            let has_arrow = edge.link().is_some_and(|(_, to)| pair.contains(&to));
            let least = if has_arrow { edge.arrow() + 9.0 } else { 0.0 };
            let rise = ((upper.x[1] - lower.x[1]).abs() * RISE).min(MOST_RISE);
            let gap = GAPS[upper.layer % 2].max(least) + rise;
            gaps[lower.layer] = gaps[lower.layer].max(gap.round());
        }
    }
    let mut padding = vec![0.0; gaps.len()];
    for frame in &grid.frames {
        padding[grid.cells[frame.left].layer] = GROUP_PADDING;
        padding[frame.last_layer + 1] = GROUP_PADDING;
    }
    let (mut y, count) = (MARGIN, grid.layers.len());
    for (index, layer) in grid.layers.iter_mut().enumerate() {
        let least = if (2..count - 1).contains(&index) { GAPS[1] } else { 0.0 };
        layer.top = y + gaps[index].max(least) + padding[index];
        y = layer.top + layer.height;
    }
    y + MARGIN
}
