//! A layered drawing of a directed graph. It knows boxes and weights, and nothing of profiles.
//!
//! [`rank`] puts each node in a row, [`order`] arranges the rows so that few edges cross, [`grid`]
//! adds a row of edge labels between each two, [`place`] gives everything coordinates, and
//! [`route`] draws each edge through the room that is left. The result depends on the input alone.

mod grid;
mod order;
mod place;
mod rank;
mod route;
mod solver;
#[cfg(test)]
mod tests;

use super::geometry::{Curve, Point, Rect, Size};

#[derive(Debug, Default)]
pub(crate) struct Input {
    /// Of nodes in a cycle that nothing else leads to, the earliest is drawn on top.
    pub nodes: Vec<Node>,
    /// At most one from a node to itself.
    pub edges: Vec<Edge>,
    /// The size of each group's heading. Every group has a member.
    pub groups: Vec<Size>,
}

#[derive(Debug)]
pub(crate) struct Node {
    pub size: Size,
    /// The members of a group get an outline that holds no other node.
    pub group: Option<usize>,
}

/// An edge that lacks one of its nodes is a stub, which has its label there.
#[derive(Debug)]
pub(crate) struct Edge {
    pub from: Option<usize>,
    pub to: Option<usize>,
    /// From 0 to 1. A heavier edge is kept shorter, straighter and less crossed.
    pub weight: f64,
    pub thickness: f64,
    pub label: Size,
}

impl Edge {
    /// Its nodes, unless it is a stub or a loop.
    fn link(&self) -> Option<(usize, usize)> {
        self.from.zip(self.to).filter(|(from, to)| from != to)
    }

    fn is_loop(&self) -> bool {
        self.from == self.to
    }

    /// The weight as a whole number from 1 to `most`.
    fn strength(&self, most: u32) -> u32 {
        1 + (self.weight.sqrt() * f64::from(most - 1)).round() as u32
    }

    /// The length of the arrowhead, and a little more than its width.
    fn arrow(&self) -> f64 {
        6.5 + 1.3 * self.thickness
    }
}

/// In the order of the input.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Layout {
    pub size: Size,
    pub nodes: Vec<Rect>,
    pub edges: Vec<Route>,
    pub groups: Vec<Outline>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Route {
    /// From the edge's start to the base of its arrowhead.
    pub curves: Vec<Curve>,
    /// The tip first. Stubs have none.
    pub arrow: Option<[Point; 3]>,
    /// On the edge, and clear of everything else.
    pub label: Rect,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Outline {
    pub frame: Rect,
    pub heading: Rect,
}

pub(crate) fn lay_out(input: &Input) -> Layout {
    if input.nodes.is_empty() {
        return Layout::default();
    }
    let ranks = rank::rank(input);
    let rows = order::Rows::arranged(input, &ranks);
    let mut grid = grid::Grid::new(input, &rows);
    place::place(input, &mut grid);
    let edges = route::route(input, &mut grid);
    Layout {
        size: grid.size,
        nodes: (0..input.nodes.len()).map(|node| grid.rect(node)).collect(),
        edges,
        groups: grid.frames.iter().map(|frame| grid.outline(frame)).collect(),
    }
}
