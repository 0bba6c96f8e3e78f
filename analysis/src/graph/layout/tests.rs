use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::solver::Problem;
use super::*;
use crate::graph::geometry::along;

const NODE: Size = Size { width: 120.0, height: 40.0 };
const LABEL: Size = Size { width: 50.0, height: 16.0 };

fn link(from: usize, to: usize, weight: f64) -> Edge {
    Edge { from: Some(from), to: Some(to), weight, thickness: 1.0 + 4.0 * weight, label: LABEL }
}

fn graph(nodes: usize, edges: impl IntoIterator<Item = Edge>) -> Input {
    let nodes = (0..nodes).map(|_| Node { size: NODE, group: None }).collect();
    Input { nodes, edges: edges.into_iter().collect(), groups: Vec::new() }
}

fn points(route: &Route) -> Vec<Point> {
    let steps = || (0..=24).map(|step| f64::from(step) / 24.0);
    route.curves.iter().flat_map(|curve| steps().map(|t| along(curve, t))).collect()
}

fn holds(rect: &Rect, at: Point) -> bool {
    (rect.x + 0.5..rect.right() - 0.5).contains(&at.x)
        && (rect.y + 0.5..rect.bottom() - 0.5).contains(&at.y)
}

fn overlap(one: &Rect, other: &Rect) -> bool {
    one.x.max(other.x) < one.right().min(other.right())
        && one.y.max(other.y) < one.bottom().min(other.bottom())
}

fn crossings(layout: &Layout) -> usize {
    let turn = |a: Point, b: Point, c: Point| (b.x - a.x) * (c.y - a.y) > (b.y - a.y) * (c.x - a.x);
    let cross = |p: &[Point], q: &[Point]| {
        turn(p[0], p[1], q[0]) != turn(p[0], p[1], q[1])
            && turn(q[0], q[1], p[0]) != turn(q[0], q[1], p[1])
    };
    let lines: Vec<_> = layout.edges.iter().map(points).collect();
    let pairs = (0..lines.len()).flat_map(|one| (0..one).map(move |other| (one, other)));
    pairs
        .filter(|&(one, other)| {
            lines[one].windows(2).any(|p| lines[other].windows(2).any(|q| cross(p, q)))
        })
        .count()
}

fn graphs() -> impl Strategy<Value = Input> {
    let node = (40.0..260.0, 36.0..60.0, 0..8_usize);
    let edge = (0..1000_usize, 0..1000_usize, 0.0..1.0, 30.0..120.0, 0..10_u8);
    (prop::collection::vec(node, 2..18), prop::collection::vec(edge, 0..36), 0..3_usize).prop_map(
        |(nodes, edges, groups)| {
            let mut input = Input { groups: vec![NODE; groups], ..Input::default() };
            for (index, (width, height, group)) in nodes.into_iter().enumerate() {
                let group = [index, group].into_iter().find(|&group| group < groups);
                input.nodes.push(Node { size: Size { width, height }, group });
            }
            for (from, to, weight, width, kind) in edges {
                let mut edge = link(from % input.nodes.len(), to % input.nodes.len(), weight);
                edge.label.width = width;
                edge.from = edge.from.filter(|_| kind != 0);
                edge.to = edge.to.filter(|_| kind != 1);
                if input.edges.iter().all(|other| (other.from, other.to) != (edge.from, edge.to)) {
                    input.edges.push(edge);
                }
            }
            input
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn nothing_collides(input in graphs()) {
        let layout = lay_out(&input);
        let labels = layout.edges.iter().map(|route| &route.label);
        let headings = layout.groups.iter().map(|group| &group.heading);
        let boxes: Vec<_> = labels.chain(&layout.nodes).chain(headings).collect();
        for (index, rect) in boxes.iter().enumerate() {
            prop_assert!(rect.x >= 0.0 && rect.right() <= layout.size.width);
            prop_assert!(rect.y >= 0.0 && rect.bottom() <= layout.size.height);
            prop_assert!(boxes[..index].iter().all(|other| !overlap(rect, other)), "{rect:?}");
            for (edge, route) in layout.edges.iter().enumerate().filter(|&(edge, _)| edge != index) {
                let inside = points(route).into_iter().find(|&at| holds(rect, at));
                prop_assert_eq!(inside, None, "edge {} in box {}: {:?}", edge, index, rect);
            }
        }
    }

    #[test]
    fn an_outline_holds_its_members_and_no_other_node(input in graphs()) {
        let layout = lay_out(&input);
        for (group, outline) in layout.groups.iter().enumerate() {
            for (node, rect) in input.nodes.iter().zip(&layout.nodes) {
                prop_assert_eq!(overlap(&outline.frame, rect), node.group == Some(group));
            }
            let mut others = layout.groups[..group].iter();
            prop_assert!(others.all(|other| !overlap(&other.frame, &outline.frame)));
        }
    }

    #[test]
    fn an_edge_runs_from_its_caller_to_an_arrow_at_its_callee(input in graphs()) {
        let layout = lay_out(&input);
        let touches = |node: usize, at: Point| {
            let rect = &layout.nodes[node];
            let around = Size { width: rect.width + 2.0, height: rect.height + 2.0 };
            !holds(rect, at) && holds(&Rect::around(rect.centre(), around), at)
        };
        for (edge, route) in input.edges.iter().zip(&layout.edges) {
            let Some((from, to)) = edge.from.zip(edge.to) else { continue };
            prop_assert!(touches(from, route.curves[0][0]));
            prop_assert!(route.arrow.is_some_and(|[tip, ..]| touches(to, tip)));
            prop_assert!(route.curves.windows(2).all(|two| two[0][3] == two[1][0]));
        }
    }

    #[test]
    fn the_solver_does_as_well_as_trying_everything(
        gaps in prop::collection::vec((0..4_usize, 0..4_usize, 0..3_i64), 0..5),
        pulls in prop::collection::vec((0..4_usize, 0..4_usize, 0..2_i64, 1..9_i64), 0..8),
    ) {
        let gaps: Vec<_> = gaps.into_iter().filter(|gap| gap.0 < gap.1).collect();
        let cost = |at: &[i64]| {
            let stretch = pulls.iter().map(|&(a, b, slack, weight)| weight * (at[b] - at[a] - slack).max(0));
            gaps.iter().all(|&(a, b, gap)| at[b] - at[a] >= gap).then(|| stretch.sum::<i64>())
        };
        let mut problem = Problem::new(4);
        gaps.iter().for_each(|&(a, b, gap)| problem.separate(a, b, gap));
        pulls.iter().for_each(|&(a, b, slack, weight)| problem.pull(a, b, slack, weight));
        let best = (0..7 * 7 * 7 * 7).filter_map(|n| cost(&[n % 7, n / 7 % 7, n / 49 % 7, n / 343])).min();
        prop_assert_eq!(cost(&problem.solve()), best);
    }
}

#[test]
fn a_tree_has_no_crossing_and_its_hot_path_is_straight() {
    let is_hot = |node: usize| [2, 8, 26].contains(&node);
    let edges =
        (1..40).map(|node| link((node - 1) / 3, node, if is_hot(node) { 1.0 } else { 0.01 }));
    let layout = lay_out(&graph(40, edges));
    assert_eq!(crossings(&layout), 0);
    assert_eq!(layout.nodes[8].x, layout.nodes[26].x);
}

#[test]
fn shared_callees_are_untangled() {
    let callees = [(1, 5), (1, 8), (2, 6), (2, 7), (3, 8), (3, 6), (4, 5)];
    let edges = (1..5).map(|caller| (0, caller)).chain(callees);
    assert_eq!(crossings(&lay_out(&graph(9, edges.map(|(from, to)| link(from, to, 0.1))))), 0);
}

#[test]
fn a_cycle_is_entered_from_above() {
    let edges = [(3, 2), (2, 1), (1, 0), (0, 2)].map(|(from, to)| link(from, to, 0.5));
    let layout = lay_out(&graph(4, edges));
    assert!(layout.nodes.windows(2).all(|two| two[1].bottom() < two[0].y));
}
