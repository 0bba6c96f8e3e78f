//! A flame graph as SVG: roots on top, the heaviest on the left, figures in tooltips.

use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::svg::write_page;
use crate::explorer::selections::Paint;
use crate::graph::export_page::{ExportPage, MARGIN};
use crate::graph::{self, Colour, Rect, Shape, Size, Text, font};
use crate::model::{FunctionId, NodeId};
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

/// A box of the picture.
struct Frame {
    function: FunctionId,
    /// An inverted picture has only `own` in its first row, and only `total` below.
    total: Option<f64>,
    own: Option<f64>,
    rect: Rect,
    /// It is in the last row, and its stacks go on.
    is_cut: bool,
}

pub(super) fn write(selection: &Selection, out: &mut dyn Write) -> io::Result<()> {
    write_flame_graph(selection, &FlameOptions::default(), out)
}

#[derive(Default)]
pub struct FlameOptions {
    /// It starts from the self costs, with their callers below.
    pub inverted: bool,
    /// A sentence to put under the title.
    pub note: Option<String>,
}

pub fn write_flame_graph(
    selection: &Selection,
    options: &FlameOptions,
    out: &mut dyn Write,
) -> io::Result<()> {
    let frames = if options.inverted { inverted_frames(selection) } else { frames(selection) };
    let mut notes = vec![graph::measured(selection)];
    notes.extend(options.note.clone());
    notes.push(match options.inverted {
        true => "The first row is self cost. Below each function are its callers.".into(),
        false => "Width is cost, including what a function calls. Callers are above.".into(),
    });
    if selection.tree_is_estimate() {
        notes.push(ESTIMATE.into());
    }
    if frames.iter().any(|frame| frame.is_cut) {
        notes.push(format!("Stacks are cut after {}.", counted(MOST_ROWS.into(), "frame")));
    }
    let height = frames.iter().map(|frame| frame.rect.bottom()).fold(0.0, f64::max) + MARGIN;
    let paint = |frame: &Frame| Paint::from(selection.category(frame.function));
    let legend: Vec<_> =
        graph::categories().filter(|entry| frames.iter().any(|it| paint(it) == entry.0)).collect();
    let title = graph::title(
        if options.inverted { "Inverted flame graph" } else { "Flame graph" },
        selection,
    );
    let mut page = ExportPage::new(&title, &notes, &legend, Size { width: WIDTH, height });
    page.figures = frames.iter().map(|frame| figure(selection, frame)).collect();
    write_page(&page, out)
}

fn frames(selection: &Selection) -> Vec<Frame> {
    let tree = selection.tree();
    let name = |node: NodeId| selection.profile().name(tree.nodes[node].function);
    let mut frames = Vec::new();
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
            let (total, own) = (tree.total[child], tree.own[child]);
            frames.push(Frame {
                function: tree.nodes[child].function,
                total: Some(total),
                own: Some(own),
                rect: rect(x, width, depth),
                is_cut: depth + 1 == MOST_ROWS && total > own,
            });
            if depth + 1 < MOST_ROWS {
                pending.push((Some(child), x, width));
            }
            x += width;
        }
    }
    frames
}

fn inverted_frames(selection: &Selection) -> Vec<Frame> {
    let tree = selection.tree();
    let leaves: Vec<(NodeId, f64)> =
        tree.own.entries().map(|(node, &own)| (node, own)).filter(|it| it.1 > 0.0).collect();
    let sum = |members: &[(NodeId, f64)]| members.iter().map(|member| member.1).sum::<f64>();
    let scale = (WIDTH - 2.0 * MARGIN) / sum(&leaves);
    let (mut frames, mut pending) = (Vec::new(), vec![(leaves, MARGIN, 0)]);
    while let Some((members, mut x, depth)) = pending.pop() {
        let mut by_function = FxHashMap::<FunctionId, Vec<_>>::default();
        for member in members {
            by_function.entry(tree.nodes[member.0].function).or_default().push(member);
        }
        let mut row: Vec<_> = by_function
            .into_iter()
            .map(|(function, members)| (sum(&members), function, members))
            .collect();
        row.retain(|(total, ..)| total * scale >= NARROWEST);
        row.sort_by(|one, other| other.0.total_cmp(&one.0).then(one.1.cmp(&other.1)));
        for (total, function, members) in row {
            let callers: Vec<_> = members
                .into_iter()
                .filter_map(|(node, cost)| Some((tree.nodes[node].parent?, cost)))
                .collect();
            let is_cut = depth + 1 == MOST_ROWS && !callers.is_empty();
            frames.push(Frame {
                function,
                total: (depth > 0).then_some(total),
                own: (depth == 0).then_some(total),
                rect: rect(x, total * scale, depth),
                is_cut,
            });
            if !is_cut {
                pending.push((callers, x, depth + 1));
            }
            x += total * scale;
        }
    }
    frames
}

fn rect(x: f64, width: f64, depth: u32) -> Rect {
    let gap = (width / 3.0).min(1.0);
    Rect { x, y: ROW * f64::from(depth), width: width - gap, height: ROW - 1.0 }
}

fn figure(
    selection: &Selection,
    &Frame { function, total, own, rect, .. }: &Frame,
) -> (String, Vec<Shape>) {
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
    let words = |cost| {
        format!("{about}{}, {}", quantity(cost, selection.metric()), share(cost, selection.whole()))
    };
    let costs = [("Total", total), ("Self", own)].map(|(label, cost)| {
        cost.map(|cost| format!("\n{label} {}", words(cost))).unwrap_or_default()
    });
    (format!("{name}{}", costs.concat()), shapes)
}
