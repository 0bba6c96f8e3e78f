//! A flame graph as SVG: roots on top, the heaviest on the left, figures in tooltips.

use std::io::{self, Write};

use super::svg::write_page;
use crate::explorer::selections::Paint;
use crate::graph::export_page::{ExportPage, MARGIN};
use crate::graph::{self, Colour, Rect, Shape, Size, Text, font};
use crate::model::NodeId;
use crate::select::{Category, Selection};
use crate::view::explain::ESTIMATE;
use crate::words::{counted, plain, quantity, share, short_name};

const WIDTH: f64 = 1400.0;
const ROW: f64 = 18.0;
const TEXT: f64 = 11.0;
/// Narrower boxes are left out, and their width stays empty under their caller.
const NARROWEST: f64 = 0.25;
/// Viewers give up on much taller pictures.
const MOST_ROWS: u32 = 1000;

pub(super) fn write(selection: &Selection, out: &mut dyn Write) -> io::Result<()> {
    let tree = selection.tree();
    let boxes = boxes(selection);
    let mut notes = vec![graph::measured(selection)];
    notes.push("Width is cost, including what a function calls. Callers are above.".into());
    if selection.tree_is_estimate() {
        notes.push(ESTIMATE.into());
    }
    let goes_deeper = |&(node, _): &(NodeId, Rect)| {
        tree.nodes[node].depth + 1 == MOST_ROWS && tree.total[node] > tree.own[node]
    };
    if boxes.iter().any(goes_deeper) {
        notes.push(format!("Stacks are cut after {}.", counted(MOST_ROWS.into(), "frame")));
    }
    let height = boxes.iter().map(|(_, rect)| rect.bottom()).fold(0.0, f64::max) + MARGIN;
    let paint =
        |&(node, _): &(NodeId, Rect)| Paint::from(selection.category(tree.nodes[node].function));
    let legend: Vec<_> =
        graph::categories().filter(|entry| boxes.iter().any(|it| paint(it) == entry.0)).collect();
    let title = graph::title("Flame graph", selection);
    let mut page = ExportPage::new(&title, &notes, &legend, Size { width: WIDTH, height });
    page.figures = boxes.into_iter().map(|(node, rect)| figure(selection, node, rect)).collect();
    write_page(&page, out)
}

fn boxes(selection: &Selection) -> Vec<(NodeId, Rect)> {
    let tree = selection.tree();
    let name = |node: NodeId| selection.profile().name(tree.nodes[node].function);
    let mut boxes = Vec::new();
    let mut pending = vec![(None, MARGIN, WIDTH - 2.0 * MARGIN)];
    while let Some((parent, mut x, room)) = pending.pop() {
        let mut children: Vec<_> =
            tree.children(parent).filter(|&id| tree.total[id] > 0.0).collect();
        // Beside negative costs, such as memory freed, the positive ones outweigh their caller.
        let sum: f64 = children.iter().map(|&child| tree.total[child]).sum();
        let scale = room / parent.map_or(sum, |parent| tree.total[parent].max(sum));
        children.retain(|&child| tree.total[child] * scale >= NARROWEST);
        children
            .sort_by(|&a, &b| tree.total[b].total_cmp(&tree.total[a]).then(name(a).cmp(name(b))));
        for child in children {
            let (width, depth) = (tree.total[child] * scale, tree.nodes[child].depth);
            let gap = (width / 3.0).min(1.0);
            boxes.push((
                child,
                Rect { x, y: ROW * f64::from(depth), width: width - gap, height: ROW - 1.0 },
            ));
            if depth + 1 < MOST_ROWS {
                pending.push((Some(child), x, width));
            }
            x += width;
        }
    }
    boxes
}

fn figure(selection: &Selection, node: NodeId, rect: Rect) -> (String, Vec<Shape>) {
    let tree = selection.tree();
    let function = tree.nodes[node].function;
    let name = short_name(selection.profile().name(function), 500);
    let (name, category) = (plain(&name), selection.category(function));
    let mut shapes = vec![Shape::filled(rect, 2.0, Colour::Paint(category.into()))];
    if category == Category::Waiting && rect.width > 4.0 {
        shapes.push(Shape::hatching(rect));
    }
    let room = rect.width - 6.0;
    // No character is narrower than 2 pixels.
    let longest = name.chars().count().min((room / 2.0) as usize);
    let mut labels = (name.chars().count().min(4)..=longest).rev().map(|n| short_name(&name, n));
    if let Some(label) = labels.find(|label| font::width(label, TEXT, false) <= room) {
        shapes.push(Text::new(&label, TEXT, Colour::Text).starting(rect.x + 3.0, rect.centre().y));
    }
    let about = if selection.tree_is_estimate() { "≈ " } else { "" };
    let [total, own] = [tree.total[node], tree.own[node]].map(|cost| {
        format!("{about}{}, {}", quantity(cost, selection.metric()), share(cost, selection.whole()))
    });
    (format!("{name}\nTotal {total}\nSelf {own}"), shapes)
}
