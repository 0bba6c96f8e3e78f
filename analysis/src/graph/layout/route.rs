//! Draws each edge as a smooth curve through the room that its neighbours leave.
//!
//! Wherever an edge passes a layer, it must go through gates between the cells on either side. A
//! string pulled taut through the gates gives the corners, and curves through those round it off.
//! The edge's cells, label included, then move onto the curve, which makes room for the next edge.

use super::grid::{Grid, GridCell, Kind, LOOP_REACH};
use super::{Edge, Input, Route};
use crate::graph::geometry::{Curve, Point, Rect, along, point};

/// How near an edge may come to a node or a wall, and to another edge or its label.
const FROM_NODE: f64 = 11.0;
const FROM_EDGE: f64 = 7.0;
/// The most that an edge leans where it meets a node, in pixels across for each one down.
const STEEPEST: f64 = 1.3;
const PASSES: usize = 3;

/// At `y`, an edge must be between `left` and `right`.
#[derive(Clone, Copy)]
struct Opening {
    y: f64,
    left: f64,
    right: f64,
}

pub(super) fn route(input: &Input, grid: &mut Grid) -> Vec<Route> {
    let mut heaviest_first: Vec<usize> = (0..input.edges.len()).collect();
    heaviest_first.sort_by_key(|&edge| !input.edges[edge].strength(1000));
    heaviest_first.retain(|&edge| !grid.chains[edge].is_empty());
    let ports = ports(input, grid);
    let mut routes = vec![Route::default(); input.edges.len()];
    for _ in 0..PASSES {
        for &edge in &heaviest_first {
            routes[edge] = draw(&input.edges[edge], edge, ports[edge], grid);
        }
    }
    for (edge, route) in input.edges.iter().zip(&mut routes) {
        if let Some(node) = edge.from.filter(|_| edge.is_loop()) {
            *route = draw_loop(edge, grid.rect(node));
        }
    }
    routes
}

/// Where each edge meets its upper and its lower end. Along a node's side, edges keep their order.
fn ports(input: &Input, grid: &Grid) -> Vec<[Point; 2]> {
    let mut sides = vec![[Vec::new(), Vec::new()]; grid.cells.len()];
    for (edge, chain) in grid.chains.iter().enumerate() {
        if let ([top, second, ..], [.., last_but_one, bottom]) = (&chain[..], &chain[..]) {
            sides[*top][0].push((grid.cells[*second].x[1], edge));
            sides[*bottom][1].push((grid.cells[*last_but_one].x[1], edge));
        }
    }
    let mut ports = vec![[Point::default(); 2]; input.edges.len()];
    for (cell, sides) in sides.iter_mut().enumerate() {
        let rect = grid.rect(cell);
        let reach = match grid.cells[cell].kind {
            Kind::Node => (rect.width / 2.0 - 10.0).max(0.0),
            _ => 0.0,
        };
        for (end, edges) in sides.iter_mut().enumerate() {
            edges.sort_by(|one, other| one.0.total_cmp(&other.0));
            let wishes = edges.iter().map(|&(towards, edge)| {
                let offset = towards - rect.centre().x;
                let wish = offset * reach / (offset * offset + reach * reach + 1.0).sqrt();
                (wish, input.edges[edge].arrow() + 2.0)
            });
            let offsets = spread(&wishes.collect::<Vec<_>>(), reach);
            for (&(_, edge), offset) in edges.iter().zip(offsets) {
                ports[edge][end] = point(rect.centre().x + offset, [rect.bottom(), rect.y][end]);
            }
        }
    }
    ports
}

/// Positions within `reach` of 0 for things that each have a wished position and a width.
fn spread(wishes: &[(f64, f64)], reach: f64) -> Vec<f64> {
    let mut gaps: Vec<f64> = wishes.windows(2).map(|two| (two[0].1 + two[1].1) / 2.0).collect();
    let squeeze = (2.0 * reach / gaps.iter().sum::<f64>().max(1.0)).min(1.0);
    gaps.iter_mut().for_each(|gap| *gap *= squeeze);
    let mut pushed: [Vec<f64>; 2] = [(); 2].map(|()| wishes.iter().map(|wish| wish.0).collect());
    let rightwards = |xs: &mut [f64]| {
        xs.iter_mut().for_each(|x| *x = x.max(-reach));
        (0..gaps.len()).for_each(|gap| xs[gap + 1] = xs[gap + 1].max(xs[gap] + gaps[gap]));
    };
    let leftwards = |xs: &mut [f64]| {
        xs.iter_mut().for_each(|x| *x = x.min(reach));
        (0..gaps.len()).rev().for_each(|gap| xs[gap] = xs[gap].min(xs[gap + 1] - gaps[gap]));
    };
    // Either order of pushing fits them all; the mean of the two favours no side.
    rightwards(&mut pushed[0]);
    leftwards(&mut pushed[0]);
    leftwards(&mut pushed[1]);
    rightwards(&mut pushed[1]);
    pushed[0].iter().zip(&pushed[1]).map(|(one, other)| (one + other) / 2.0).collect()
}

fn draw(edge: &Edge, index: usize, ports: [Point; 2], grid: &mut Grid) -> Route {
    let chain = grid.chains[index].clone();
    let inner = &chain[1..chain.len() - 1];
    let mut gates = Vec::new();
    gates.extend(gate_past(grid, chain[0], 2));
    for &cell in inner {
        gates.extend(gates_at(grid, cell, edge.thickness));
    }
    gates.extend(gate_past(grid, chain[chain.len() - 1], 0));
    gates.dedup_by(|later, earlier| later.y - earlier.y < 0.5);

    let mut knots = ports.to_vec();
    while add_knot(&mut knots, &gates, straight_x) {}
    let tip = edge.link().map(|(_, to)| usize::from(to != chain[0]));
    let (mut curves, mut arrow);
    loop {
        (curves, arrow) = smooth(&knots, tip, edge.arrow());
        if !add_knot(&mut knots, &gates, |_, y| curve_x(&curves, y)) {
            break;
        }
    }
    for &cell in inner {
        let levels = grid.layers[grid.cells[cell].layer].levels();
        grid.cells[cell].x = levels.map(|y| curve_x(&curves, y));
    }
    if tip == Some(0) {
        curves.reverse();
        curves.iter_mut().for_each(|curve| curve.reverse());
    }
    let label = Rect::around(grid.rect(grid.labels[index]).centre(), edge.label);
    Route { curves, arrow, label }
}

/// Keeps an edge off the taller neighbours of the cell at its end, until the layer's `level`.
fn gate_past(grid: &Grid, end: usize, level: usize) -> Option<Opening> {
    let (rect, layer) = (grid.rect(end), &grid.layers[grid.cells[end].layer]);
    let gate = Opening { y: layer.levels()[level], left: rect.x, right: rect.right() };
    (layer.height > rect.height + 1.0).then_some(gate)
}

/// The gates at the top, centre and bottom of the cell's layer.
fn gates_at(grid: &Grid, cell: usize, thickness: f64) -> [Opening; 3] {
    let cell = &grid.cells[cell];
    let layer = &grid.layers[cell.layer];
    let neighbour = |place: usize| layer.cells.get(place).map(|&other| &grid.cells[other]);
    let limits = |other: Option<&GridCell>, towards: f64, border: f64| {
        [0, 1, 2].map(|level| other.map_or(border, |other| towards * extent(other, level, towards)))
    };
    let left = limits(neighbour(cell.place.wrapping_sub(1)), 1.0, FROM_NODE);
    let right = limits(neighbour(cell.place + 1), -1.0, grid.size.width - FROM_NODE);
    [0, 1, 2].map(|level| {
        let (left, right) = if level == 1 && cell.size.height > 0.0 {
            // The label is as tall as the layer, and goes where the edge's centre does.
            let half = cell.size.width / 2.0;
            (left[0].max(left[1]).max(left[2]) + half, right[0].min(right[1]).min(right[2]) - half)
        } else {
            (left[level] + thickness / 2.0, right[level] - thickness / 2.0)
        };
        let now = cell.x[level];
        Opening { y: layer.levels()[level], left: left.min(now), right: right.max(now) }
    })
}

/// How far the cell and its clearance reach in the direction `towards`, measured that way.
fn extent(cell: &GridCell, level: usize, towards: f64) -> f64 {
    let half = cell.size.width / 2.0;
    let (here, centre) = (towards * cell.x[level], towards * cell.x[1]);
    match cell.kind {
        Kind::Edge if cell.size.height > 0.0 => (centre + half).max(here + 3.0) + FROM_EDGE,
        Kind::Edge => here + half + FROM_EDGE,
        _ => here + half + FROM_NODE + if towards > 0.0 { cell.extra } else { 0.0 },
    }
}

/// Pins the line to the gate that it misses most. Returns false if it misses none.
fn add_knot(
    knots: &mut Vec<Point>,
    gates: &[Opening],
    x_at: impl Fn(&[Point], f64) -> f64,
) -> bool {
    let (mut worst, mut most) = (None, 0.75);
    for gate in gates.iter().filter(|gate| knots.iter().all(|knot| knot.y != gate.y)) {
        let x = x_at(knots, gate.y);
        let allowed = x.max(gate.left).min(gate.right);
        if (x - allowed).abs() > most {
            (worst, most) = (Some(point(allowed, gate.y)), (x - allowed).abs());
        }
    }
    if let Some(knot) = worst {
        knots.insert(knots.partition_point(|other| other.y < knot.y), knot);
    }
    worst.is_some()
}

fn straight_x(knots: &[Point], y: f64) -> f64 {
    let next = knots.partition_point(|knot| knot.y < y).clamp(1, knots.len() - 1);
    knots[next - 1].x + (y - knots[next - 1].y) * lean(knots[next - 1], knots[next])
}

fn curve_x(curves: &[Curve], y: f64) -> f64 {
    let curve = &curves[curves.partition_point(|curve| curve[3].y < y).min(curves.len() - 1)];
    let (mut t, mut step) = (0.5, 0.25);
    for _ in 0..14 {
        t += if along(curve, t).y < y { step } else { -step };
        step /= 2.0;
    }
    along(curve, t).x
}

/// Pixels across for each one down.
fn lean(upper: Point, lower: Point) -> f64 {
    (lower.x - upper.x) / (lower.y - upper.y).max(0.01)
}

/// Curves through the knots that never turn upwards, and an arrowhead at the end numbered `tip`.
fn smooth(knots: &[Point], tip: Option<usize>, arrow: f64) -> (Vec<Curve>, Option<[Point; 3]>) {
    let mut knots = knots.to_vec();
    let last = knots.len() - 1;
    let chords: Vec<Point> = knots.windows(2).map(|two| two[1] - two[0]).collect();
    let mut headings = vec![point(0.0, 1.0); knots.len()];
    for knot in 1..last {
        // The shorter chord has less room to bend in, so it has more say. Where the edge turns
        // back, or runs beside something, it is upright.
        let (before, after) = (chords[knot - 1], chords[knot]);
        if before.x * after.x > 0.0 && before.x.abs().min(after.x.abs()) > 0.5 {
            let (one, other) = (before.x / before.y, after.x / after.y);
            let mean = before.unit() * after.length() + after.unit() * before.length();
            let most = 2.5 * one.abs().min(other.abs());
            headings[knot] = point((mean.x / mean.y).clamp(-most, most), 1.0).unit();
        }
    }
    for (end, chord) in [(0, chords[0]), (last, chords[last - 1])] {
        let lean = 0.6 * chord.x / chord.y.max(0.01);
        headings[end] = point(lean / (1.0 + (lean / STEEPEST).powi(2)).sqrt(), 1.0).unit();
    }
    let head = tip.map(|tip| {
        let (end, chord, inwards) = [(0, chords[0], 1.0), (last, chords[last - 1], -1.0)][tip];
        let point = knots[end];
        knots[end] = point + headings[end] * (inwards * arrow.min(0.7 * chord.y));
        arrowhead(knots[end], point, arrow)
    });
    let curves = (0..last).map(|knot| {
        let (start, end) = (knots[knot], knots[knot + 1]);
        let chord = end - start;
        let arm = |heading: Point| heading * (0.38 * chord.length()).min(0.6 * chord.y / heading.y);
        [start, start + arm(headings[knot]), end - arm(headings[knot + 1]), end]
    });
    (curves.collect(), head)
}

fn arrowhead(base: Point, tip: Point, size: f64) -> [Point; 3] {
    let heading = (tip - base).unit();
    let wing = point(-heading.y, heading.x) * (0.45 * size);
    // It overlaps the line a little, or a seam would show.
    let base = base - heading * 0.5;
    [tip, base + wing, base - wing]
}

fn draw_loop(edge: &Edge, node: Rect) -> Route {
    let (side, middle, half) = (node.right(), node.centre().y, node.height / 4.0);
    let far = point(side + LOOP_REACH - 2.0, middle);
    let (start, tip) = (point(side, middle - half), point(side, middle + half));
    let base = tip + point(edge.arrow(), 1.0);
    let curves = vec![
        [start, start + point(12.0, -4.0), far - point(0.0, half + 3.0), far],
        [far, far + point(0.0, half * 0.7), base + point(6.0, 0.5), base],
    ];
    let label = point(far.x + 2.0 + edge.thickness + edge.label.width / 2.0, middle);
    let arrow = Some(arrowhead(base, tip, edge.arrow()));
    Route { curves, arrow, label: Rect::around(label, edge.label) }
}
