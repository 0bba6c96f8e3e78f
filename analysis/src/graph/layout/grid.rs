//! Everything that takes room, in layers: the rows of nodes, and around each a layer for labels.

use super::order::{Rows, sorted};
use super::{Input, Outline};
use crate::graph::geometry::{Rect, Size, point};

/// How far a loop reaches from its node.
pub(super) const LOOP_REACH: f64 = 26.0;
/// Between a group's outline and the top or bottom of its nodes.
pub(super) const GROUP_PADDING: f64 = 12.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// A node or a group's heading.
    Node,
    /// A point of an edge, with the edge's label if it has a height.
    Edge,
    /// One side of a group's outline.
    Wall,
}

pub(super) struct GridCell {
    pub kind: Kind,
    pub layer: usize,
    /// Where it is in its layer.
    pub place: usize,
    pub size: Size,
    /// Room on the right, for a loop and its label.
    pub extra: f64,
    /// The cell whose x it shares: itself, but for the lower parts of a wall.
    pub anchor: usize,
    /// Its middle at the layer's top, centre and bottom. These differ where an edge slants.
    pub x: [f64; 3],
    group: Option<usize>,
}

#[derive(Clone, Default)]
pub(super) struct Layer {
    pub cells: Vec<usize>,
    pub top: f64,
    pub height: f64,
}

impl Layer {
    /// The y of its top, centre and bottom.
    pub fn levels(&self) -> [f64; 3] {
        [self.top, self.top + self.height / 2.0, self.top + self.height]
    }
}

/// The cells that make a group's outline.
pub(super) struct GroupCells {
    pub left: usize,
    pub right: usize,
    pub heading: usize,
    pub last_layer: usize,
}

pub(super) struct Grid {
    /// The nodes come first.
    pub cells: Vec<GridCell>,
    /// Row `n` is layer `2n + 1`.
    pub layers: Vec<Layer>,
    /// The cells of each edge, from the top. Empty for loops.
    pub chains: Vec<Vec<usize>>,
    /// The cell that holds each edge's label.
    pub labels: Vec<usize>,
    pub frames: Vec<GroupCells>,
    pub size: Size,
}

/// A cell between two rows, and the places of the items that it joins there.
#[derive(Clone, Copy)]
struct Between {
    cell: usize,
    key: f64,
    ends: [Option<usize>; 2],
    /// Its edge goes on past one of the rows.
    is_long: bool,
}

impl Grid {
    pub fn new(input: &Input, rows: &Rows) -> Self {
        let mut grid = Self {
            cells: Vec::new(),
            layers: vec![Layer::default(); 2 * rows.rows.len() + 1],
            chains: vec![Vec::new(); input.edges.len()],
            labels: vec![0; input.edges.len()],
            frames: Vec::new(),
            size: Size::default(),
        };
        for (index, item) in rows.items.iter().enumerate() {
            let (kind, size) = match input.nodes.get(index) {
                Some(node) => (Kind::Node, node.size),
                None => (Kind::Edge, Size::default()),
            };
            grid.add(kind, 2 * item.row + 1, size, item.group);
        }
        for (row, items) in rows.rows.iter().enumerate() {
            grid.layers[2 * row + 1].cells.clone_from(items);
        }
        let mut between = vec![Vec::new(); rows.rows.len() + 1];
        grid.add_links(input, rows, &mut between);
        grid.add_stubs_and_loops(input, rows, &mut between);
        for (gap, cells) in between.iter().enumerate() {
            grid.fill_gap(rows, gap, cells);
        }
        for (group, span) in rows.spans.iter().enumerate() {
            grid.add_frame(group, input.groups[group], 2 * span.start() + 1, 2 * span.end() + 1);
        }
        for layer in &mut grid.layers {
            for (place, &cell) in layer.cells.iter().enumerate() {
                grid.cells[cell].place = place;
                layer.height = layer.height.max(grid.cells[cell].size.height);
            }
        }
        grid
    }

    pub fn rect(&self, cell: usize) -> Rect {
        let cell = &self.cells[cell];
        Rect::around(point(cell.x[1], self.layers[cell.layer].levels()[1]), cell.size)
    }

    pub fn outline(&self, frame: &GroupCells) -> Outline {
        let (x, right) = (self.cells[frame.left].x[1], self.cells[frame.right].x[1]);
        let y = self.layers[self.cells[frame.left].layer].top - GROUP_PADDING;
        let bottom = self.layers[frame.last_layer].levels()[2] + GROUP_PADDING;
        let heading = self.rect(frame.heading);
        Outline { frame: Rect { x, y, width: right - x, height: bottom - y }, heading }
    }

    fn add(&mut self, kind: Kind, layer: usize, size: Size, group: Option<usize>) -> usize {
        let anchor = self.cells.len();
        self.cells.push(GridCell {
            kind,
            layer,
            place: 0,
            size,
            extra: 0.0,
            anchor,
            x: [0.0; 3],
            group,
        });
        anchor
    }

    fn add_links(&mut self, input: &Input, rows: &Rows, between: &mut [Vec<Between>]) {
        for (index, items) in rows.chains.iter().enumerate().filter(|(_, items)| !items.is_empty())
        {
            let edge = &input.edges[index];
            let mut chain = vec![items[0]];
            for pair in items.windows(2) {
                let (upper, lower) = (pair[0], pair[1]);
                let gap = rows.items[lower].row;
                let group = group_in_gap(rows, upper, gap).or(group_in_gap(rows, lower, gap));
                let cell = self.add(Kind::Edge, 2 * gap, Size::default(), group);
                // Any key that grows with both places adds no crossing.
                let key = (across(rows, upper) + across(rows, lower)) / 2.0;
                let ends = [Some(rows.place[upper]), Some(rows.place[lower])];
                between[gap].push(Between { cell, key, ends, is_long: items.len() > 2 });
                chain.extend([cell, lower]);
            }
            for &cell in &chain[1..chain.len() - 1] {
                self.cells[cell].size.width = edge.thickness;
            }
            self.chains[index] = chain;
        }
        // Short edges have no choice of layer. Longer ones take the emptiest near their middle.
        let mut widths = vec![0.0; self.layers.len()];
        let mut by_length: Vec<usize> = (0..self.chains.len()).collect();
        by_length.sort_by_key(|&edge| self.chains[edge].len());
        for edge in by_length {
            let chain = &self.chains[edge];
            let crowding = |&step: &usize| {
                widths[self.cells[chain[step]].layer] as usize + 30 * step.abs_diff(chain.len() / 2)
            };
            if let Some(step) = (1..chain.len()).step_by(2).min_by_key(crowding) {
                let cell = &mut self.cells[chain[step]];
                let label = input.edges[edge].label;
                cell.size = Size { width: label.width.max(cell.size.width), ..label };
                widths[cell.layer] += label.width;
                self.labels[edge] = chain[step];
            }
        }
    }

    fn add_stubs_and_loops(&mut self, input: &Input, rows: &Rows, between: &mut [Vec<Between>]) {
        for (index, edge) in input.edges.iter().enumerate() {
            let (node, side) = match (edge.from, edge.to) {
                (Some(node), None) => (node, 0),
                (None, Some(node)) => (node, 1),
                (Some(node), _) if edge.is_loop() => {
                    self.cells[node].extra = LOOP_REACH + edge.label.width + edge.thickness;
                    continue;
                }
                _ => continue,
            };
            let gap = rows.items[node].row + 1 - side;
            let cell = self.add(Kind::Edge, 2 * gap, edge.label, group_in_gap(rows, node, gap));
            let cells = &mut between[gap];
            cells.sort_by(|one, other| one.key.total_cmp(&other.key));
            let slot = least_crossed_slot(cells, side, rows.place[node]);
            let key = slot.checked_sub(1).map_or(0.0, |before| cells[before].key);
            let mut ends = [None; 2];
            ends[side] = Some(rows.place[node]);
            cells.insert(slot, Between { cell, key, ends, is_long: false });
            self.chains[index] = if side == 0 { vec![node, cell] } else { vec![cell, node] };
            self.labels[index] = cell;
        }
    }

    fn fill_gap(&mut self, rows: &Rows, gap: usize, cells: &[Between]) {
        let mut keyed: Vec<_> = cells.iter().map(|between| (between.key, between.cell)).collect();
        for &item in rows.rows.get(gap).into_iter().flatten() {
            let group = group_in_gap(rows, item, gap);
            if group.is_some() && !keyed.iter().any(|&(_, cell)| self.cells[cell].group == group) {
                let filler = self.add(Kind::Edge, 2 * gap, Size::default(), group);
                keyed.push((across(rows, item), filler));
            }
        }
        self.layers[2 * gap].cells = sorted(keyed, |cell| self.cells[cell].group);
    }

    fn add_frame(&mut self, group: usize, heading: Size, first_layer: usize, last_layer: usize) {
        let heading = self.add(Kind::Node, first_layer, heading, None);
        let (left, right) = (heading + 1, heading + 2);
        for layer in first_layer..=last_layer {
            let walls = [left, right].map(|anchor| {
                let wall = self.add(Kind::Wall, layer, Size::default(), None);
                self.cells[wall].anchor = anchor;
                wall
            });
            let cells = &mut self.layers[layer].cells;
            let is_member = |&cell: &usize| self.cells[cell].group == Some(group);
            let start = cells.iter().position(is_member).unwrap_or(0);
            let end = cells.iter().rposition(is_member).map_or(0, |last| last + 1);
            cells.insert(end, walls[1]);
            if layer == first_layer {
                cells.insert(start, heading);
            }
            cells.insert(start, walls[0]);
        }
        self.frames.push(GroupCells { left, right, heading, last_layer });
    }
}

/// How far across its row an item is, between 0 and 1.
fn across(rows: &Rows, item: usize) -> f64 {
    (rows.place[item] as f64 + 0.5) / rows.rows[rows.items[item].row].len() as f64
}

/// The item's group, if that has rows on both sides of the gap above row `gap`.
fn group_in_gap(rows: &Rows, item: usize, gap: usize) -> Option<usize> {
    let spans_gap =
        |&group: &usize| (rows.spans[group].start() + 1..=*rows.spans[group].end()).contains(&gap);
    rows.items[item].group.filter(spans_gap)
}

/// Where among `cells` a stub from `place` in the row on `side` crosses fewest. Of equal slots it
/// takes the last, but not one beyond a long edge, which would have to bend round the stub.
fn least_crossed_slot(cells: &[Between], side: usize, place: usize) -> usize {
    let (mut best, mut least, mut crossings) = (0, 0, 0);
    for (index, between) in cells.iter().enumerate() {
        crossings += between.ends[side].map_or(0, |other| other.cmp(&place) as i32);
        if crossings < least || crossings == least && !between.is_long {
            (best, least) = (index + 1, crossings);
        }
    }
    best
}
