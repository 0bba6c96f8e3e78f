//! Turns a call graph into shapes.

use std::f64::consts::TAU;

use serde::{Deserialize, Serialize};

use super::geometry::{Point, Rect, Size, point};
use super::layout::{self, Outline, Route};
use super::shapes::{Colour, Shape, Text};
use super::{CallGraph, Edge, Group, Node};
use crate::explorer::selections::Paint;

/// The size of all text but names. The page never shows it smaller by itself.
const SMALL: f64 = 11.0;
const LINE: f64 = 14.0;
const PADDING: f64 = 9.0;
const RADIUS: f64 = 5.0;
/// The room that the mark of recursion takes after a name.
const MARK: f64 = 16.0;

/// A figure for each group, edge and node of a [`CallGraph`], to be painted in that order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drawing {
    pub size: Size,
    pub groups: Vec<Figure>,
    pub edges: Vec<Figure>,
    pub nodes: Vec<Figure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    /// Of a node, an edge's label or a group's heading.
    pub rect: Rect,
    pub shapes: Vec<Shape>,
}

impl CallGraph {
    pub fn draw(&self) -> Drawing {
        let node = |node: &Node| layout::Node { size: node_size(node), group: node.group };
        let edge = |edge: &Edge| layout::Edge {
            from: edge.from,
            to: edge.to,
            weight: if edge.is_stub() { 0.0 } else { edge.weight },
            thickness: edge.thickness(),
            label: label_size(edge),
        };
        let layout = layout::lay_out(&layout::Input {
            nodes: self.nodes.iter().map(node).collect(),
            edges: self.edges.iter().map(edge).collect(),
            groups: self.groups.iter().map(|group| block(&heading(group), 0.0, 0.0)).collect(),
        });
        let nodes = self.nodes.iter().zip(layout.nodes).enumerate();
        let edges = self.edges.iter().zip(layout.edges);
        Drawing {
            size: layout.size,
            nodes: nodes
                .map(|(at, (node, rect))| draw_node(node, rect, self.centre == Some(at)))
                .collect(),
            edges: edges.map(|(edge, route)| draw_edge(edge, route, &layout.groups)).collect(),
            groups: self.groups.iter().zip(&layout.groups).map(draw_group).collect(),
        }
    }
}

impl Node {
    /// The more self cost, the larger the name: that is where the work is done.
    pub(crate) fn name_size(&self) -> f64 {
        (12.0 + 6.0 * self.own.sqrt()).round()
    }
}

fn small(lines: &[String], colour: Colour) -> Vec<Text> {
    lines.iter().map(|line| Text::new(line, SMALL, colour)).collect()
}

/// The size of lines of small text, with so much room on each side.
fn block(lines: &[Text], beside: f64, above: f64) -> Size {
    let width = lines.iter().map(Text::width).fold(0.0, f64::max);
    let height = LINE * lines.len() as f64;
    Size { width: (width / 2.0 + beside).ceil() * 2.0, height: height + 2.0 * above }
}

fn stacked(lines: Vec<Text>, centre: Point) -> impl Iterator<Item = Shape> {
    let top = centre.y - LINE * (lines.len() as f64 - 1.0) / 2.0;
    lines
        .into_iter()
        .zip(0..)
        .map(move |(line, row)| line.around(centre.x, top + LINE * f64::from(row)))
}

fn name(node: &Node) -> Text {
    Text::new(&node.name, node.name_size(), Colour::Text).bold()
}

fn node_size(node: &Node) -> Size {
    let figures = block(&small(&node.figures, Colour::Text), PADDING, 0.0);
    let name = name(node).width() + if node.recursive { MARK } else { 0.0 };
    let width = figures.width.max((name / 2.0 + PADDING).ceil() * 2.0);
    Size { width, height: figures.height + node.name_size() + 18.0 }
}

fn draw_node(node: &Node, rect: Rect, is_centre: bool) -> Figure {
    let outline =
        Some(if is_centre || !node.hides.is_empty() { Colour::Text } else { Colour::Shade });
    let mut shapes = vec![Shape::Box {
        rect,
        radius: RADIUS,
        fill: Some(Colour::Paint(node.paint)),
        outline,
        dashed: !node.hides.is_empty(),
    }];
    if node.paint == Paint::WAITING {
        let inner = Size { width: rect.width - 4.0, height: rect.height - 4.0 };
        shapes.push(Shape::hatching(Rect::around(rect.centre(), inner)));
    }
    let name = name(node);
    let (x, y) = (rect.centre().x, rect.y + 6.0 + name.size / 2.0);
    let figures = point(x, y + name.size / 2.0 + 2.0 + LINE * node.figures.len() as f64 / 2.0);
    if node.recursive {
        shapes.extend(recursion_mark(point(x + name.width() / 2.0 + 2.0, y + 0.5)));
    }
    shapes.push(name.around(if node.recursive { x - MARK / 2.0 } else { x }, y));
    shapes.extend(stacked(small(&node.figures, Colour::Text), figures));
    for (share, colour) in
        [(1.0, Colour::Track), (node.total, Colour::Shade), (node.own, Colour::DeepShade)]
    {
        let width = share * (rect.width - 2.0 * PADDING);
        if width >= 0.5 {
            let bar = Rect { x: rect.x + PADDING, y: rect.bottom() - 7.5, width, height: 3.0 };
            shapes.push(Shape::filled(bar, 0.0, colour));
        }
    }
    Figure { rect, shapes }
}

/// An arrow that runs clockwise round `centre`.
pub(super) fn recursion_mark(centre: Point) -> [Shape; 2] {
    // Three quarters of a circle, from the right by way of the bottom to the top.
    let spokes = [point(1.0, 0.0), point(0.0, 1.0), point(-1.0, 0.0), point(0.0, -1.0)];
    let (radius, arm) = (4.0, 4.0 * 4.0 / 3.0 * (TAU / 16.0).tan());
    let quarters = spokes.windows(2).map(|two| {
        let (start, end) = (centre + two[0] * radius, centre + two[1] * radius);
        [start, start + two[1] * arm, end + two[0] * arm, end]
    });
    let top = centre - point(0.0, radius);
    let corners = [point(4.0, 0.4), point(-0.4, -2.7), point(-0.4, 2.9)].map(|corner| top + corner);
    [
        Shape::Line {
            curves: quarters.collect(),
            thickness: 1.4,
            colour: Colour::Text,
            dashed: false,
        },
        Shape::Triangle { corners, colour: Colour::Text },
    ]
}

fn label(edge: &Edge) -> Vec<Text> {
    let mut lines = small(&edge.label, Colour::Muted);
    if let Some(first) = lines.first_mut().filter(|_| !edge.is_stub()) {
        first.colour = Colour::Text;
    }
    lines
}

fn label_size(edge: &Edge) -> Size {
    match (edge.label.is_empty(), edge.is_stub()) {
        (true, _) => Size::default(),
        (false, true) => block(&label(edge), 8.0, 3.0),
        (false, false) => block(&label(edge), 3.0, 1.0),
    }
}

fn draw_edge(edge: &Edge, route: Route, groups: &[Outline]) -> Figure {
    let (rect, colour) = (route.label, edge.colour);
    let dashed = !edge.hides.is_empty();
    let mut shapes =
        vec![Shape::Line { curves: route.curves, thickness: edge.thickness(), colour, dashed }];
    shapes.extend(route.arrow.map(|corners| Shape::Triangle { corners, colour }));
    if !edge.label.is_empty() {
        let in_a_group = groups.iter().any(|group| group.frame.holds(rect.centre()));
        let fill = Some(if in_a_group { Colour::Tint } else { Colour::Paper });
        let (radius, outline) = if edge.is_stub() { (10.0, Some(colour)) } else { (4.0, None) };
        shapes.push(Shape::Box { rect, radius, fill, outline, dashed: false });
        shapes.extend(stacked(label(edge), rect.centre()));
    }
    Figure { rect, shapes }
}

fn heading(group: &Group) -> Vec<Text> {
    let mut lines = small(&group.heading, Colour::Text);
    lines[0].bold = true;
    lines
}

fn draw_group((group, outline): (&Group, &Outline)) -> Figure {
    let (fill, rect) = (Some(Colour::Tint), outline.heading);
    let frame = Shape::Box {
        rect: outline.frame,
        radius: 10.0,
        fill,
        outline: Some(Colour::Line),
        dashed: true,
    };
    let lines = heading(group).into_iter().zip(0..);
    let lines =
        lines.map(|(line, row)| line.starting(rect.x, rect.y + LINE * (f64::from(row) + 0.5)));
    Figure { rect, shapes: std::iter::once(frame).chain(lines).collect() }
}
