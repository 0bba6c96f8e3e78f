//! A flame as a chart.

use super::{BEFORE, Branch, Flame, FlameKind, TRUNK};
use crate::explorer::chart::*;
use crate::explorer::selections::Paint;
use crate::select::{Category, Selection};
use crate::view::explain::{self, Figure};
use crate::words;

/// Fewer startup frames than this are not worth folding.
const FOLDED_AT_LEAST: u32 = 2;
/// How far below the window to look for the chart's last row.
const LOOK_AHEAD: u32 = 100;

impl Flame {
    /// With `fold`, each root's startup frames take one row.
    pub fn chart(&mut self, window: Window, emphasis: &Emphasis, fold: bool) -> Chart {
        let (mut tiler, mut rows) = (Tiler::new(window), 0);
        let mut pending = vec![(DrawStep::Children(TRUNK), 0)];
        while let Some((work, row)) = pending.pop() {
            match work {
                DrawStep::Children(parent) => {
                    let first = pending.len();
                    pending
                        .extend(self.visible(parent, window).into_iter().map(|work| (work, row)));
                    pending[first..].reverse();
                    continue;
                }
                DrawStep::Branch(mut branch) => {
                    let span = self.span(branch);
                    let (folded, first_shown) = self.startup(branch, fold);
                    let mut row = row;
                    if folded > 0 {
                        if let Some(tile) = tiler.add(0, span, Paint::PLAIN, Look::Plain) {
                            tiler.label(tile, &format!("{folded} startup frames"), String::new());
                        }
                        (branch, row) = (first_shown, 1);
                    }
                    self.tile(&mut tiler, branch, row, emphasis);
                    rows = rows.max(row + 1);
                    if row < window.bottom + LOOK_AHEAD {
                        pending.push((DrawStep::Children(branch), row + 1));
                    }
                }
                DrawStep::Slivers(widest, to) => {
                    let (function, paint) = (self.branches[widest].function, self.paint(widest));
                    let look =
                        if emphasis.dims(function, paint) { Look::Dimmed } else { Look::Plain };
                    tiler.add(row, (self.span(widest).0, to), paint, look);
                    rows = rows.max(row + 1);
                }
                DrawStep::SmallerCalls(span) => {
                    if let Some(tile) = tiler.add(row, span, Paint::PLAIN, Look::Dimmed) {
                        tiler.label(tile, "smaller calls", String::new());
                    }
                    rows = rows.max(row + 1);
                }
            }
        }
        let axis = Axis {
            start: 0.0,
            extent: self.branches[TRUNK].width,
            unit: self.wide_side().metric().unit,
        };
        tiler.finish(rows, Vec::new(), axis)
    }

    pub fn hit(&mut self, wanted: &HitQuery, fold: bool) -> Option<Hit> {
        let branch = match *wanted {
            HitQuery::At { row, x, .. } => self.at(row, x, fold)?,
            HitQuery::Function { ref key, path } => {
                self.locate(self.selections.find(key)?, path)?
            }
            HitQuery::First => {
                let root = self.children(TRUNK).next()?;
                self.startup(root, fold).1
            }
            HitQuery::Beside { row, x, direction } => {
                let from = self.at(row, x, fold)?;
                let parent = self.branches[from].parent;
                let siblings = self.children(parent);
                let next = match direction {
                    Direction::Up => self.at(row.checked_sub(1)?, x, fold),
                    Direction::Down => self.at(row + 1, self.span(from).0, fold),
                    Direction::Left => Some(from - 1).filter(|left| siblings.contains(left)),
                    Direction::Right => Some(from + 1).filter(|right| siblings.contains(right)),
                };
                next.filter(|&next| self.branches[next].width > 0.0)?
            }
        };
        let root = self.ancestry(branch).last()?;
        let (folded, first_shown) = self.startup(root, fold);
        let ((from, to), Branch { function, depth, path, .. }) =
            (self.span(branch), &self.branches[branch]);
        if *depth <= folded {
            let above = self.ancestry(first_shown).skip(1).take(12);
            let mut names: Vec<_> = above
                .map(|at| words::short_name(self.selections.name(self.branches[at].function), 50))
                .collect();
            names.reverse();
            let text = format!(
                "{folded} startup frames\n{}\nEach only calls the next. Click to show them.",
                names.join(" › ")
            );
            return Some(Hit { row: 0, from, to, text, target: Target::Fold });
        }
        let row = depth - folded.max(1);
        let path = matches!(self.shape, FlameKind::Plain | FlameKind::Inverted).then_some(*path);
        let target = Target::Function { key: self.selections.key(*function), path };
        Some(Hit { row, from, to, text: self.describe(branch), target })
    }

    /// Explains a branch's total or self cost.
    pub(in crate::explorer) fn explain(&self, branch: usize, figure: Figure) -> String {
        let Branch { function, total, own, depth, .. } = self.branches[branch];
        let (name, costs) =
            (self.selections.name(function), if figure == Figure::Own { own } else { total });
        let figure =
            if depth == 1 && self.shape == FlameKind::Inverted { Figure::Own } else { figure };
        let mut text = match self.selections.comparison().zip(self.change(costs)) {
            Some((comparison, change)) => comparison.explain(&words::short_name(name, 60), change),
            None => explain::cost(&self.selections.after, name, figure, costs[0], None),
        };
        if depth > 1 {
            text = match self.is_upward() {
                true => format!("Counting only what led from here to the first row: {text}"),
                false => format!("On this call path, {text}"),
            };
        }
        if self.wide_side().tree_is_estimate() {
            text = format!("{text} {}", explain::ESTIMATE);
        }
        text
    }

    fn describe(&self, branch: usize) -> String {
        let Branch { function, own, .. } = self.branches[branch];
        let name = words::short_name(self.selections.name(function), 140);
        let mut text = format!("{name}\n{}", self.explain(branch, Figure::Total));
        if !self.is_upward() && self.selections.before().is_none() {
            let after = &self.selections.after;
            let (amount, share) =
                (explain::marked_amount(after, own[0]), words::share(own[0], after.whole()));
            text += &format!("\nSelf, in its own code: {amount} ({share})");
        }
        format!("{text}\n{}", self.selections.origin(function)).trim_end().into()
    }

    fn tile(&self, tiler: &mut Tiler, branch: usize, row: u32, emphasis: &Emphasis) {
        let Branch { function, path, total, .. } = self.branches[branch];
        let paint = self.paint(branch);
        let path = matches!(self.shape, FlameKind::Plain | FlameKind::Inverted).then_some(path);
        let look = emphasis.look(function, path, paint);
        tiler.ancestor(row, self.span(branch), self.selections.name(function));
        let Some(tile) = tiler.add(row, self.span(branch), paint, look) else { return };
        let after = &self.selections.after;
        let note = match self.change(total) {
            Some(_) if paint == Paint::SAME => String::new(),
            Some(change) if change.before == 0.0 => {
                format!("new, {}", change.signed(after.metric().unit))
            }
            Some(change) => change.signed(after.metric().unit),
            None if after.tree_is_estimate() => {
                format!("≈{}", words::amount(total[0], after.metric().unit))
            }
            None => explain::marked_amount(after, total[0]),
        };
        tiler.label(tile, self.selections.name(function), note);
    }

    pub(in crate::explorer) fn paint(&self, branch: usize) -> Paint {
        let Branch { function, total, .. } = self.branches[branch];
        self.change(total).map_or_else(|| self.selections.paint(function), Paint::of_change)
    }

    fn wide_side(&self) -> &Selection {
        self.selections.before().filter(|_| self.wide == BEFORE).unwrap_or(&self.selections.after)
    }

    fn span(&self, branch: usize) -> (f64, f64) {
        let Branch { start, width, .. } = self.branches[branch];
        let whole = self.branches[TRUNK].width.max(f64::MIN_POSITIVE);
        (start / whole, (start + width) / whole)
    }

    /// What to draw in the row under `parent`, from left to right.
    fn visible(&mut self, parent: usize, window: Window) -> Vec<DrawStep> {
        let children = self.children(parent);
        let (from, to) = self.span(parent);
        let end = children.clone().last().map_or(from, |last| self.span(last).1);
        let mut work = Vec::new();
        for child in children {
            let (from, to) = self.span(child);
            if from > window.to || to == from {
                break;
            } else if to - from < window.pixel {
                work.push(DrawStep::Slivers(child, end));
                break;
            } else if to >= window.from {
                work.push(DrawStep::Branch(child));
            }
        }
        if parent != TRUNK && !self.is_upward() && self.wide_side().tree_is_estimate() {
            let to = to - self.branches[parent].own[self.wide] / self.branches[TRUNK].width;
            work.extend((to - end > window.pixel).then_some(DrawStep::SmallerCalls((end, to))));
        }
        work
    }

    /// For a root: how many frames do nothing but lead to the program, and the first that does more.
    fn startup(&mut self, root: usize, fold: bool) -> (u32, usize) {
        if !fold || self.shape != FlameKind::Plain || self.branches[root].depth != 1 {
            return (0, root);
        }
        let mut at = root;
        loop {
            let (children, Branch { function, width, .. }) =
                (self.children(at), &self.branches[at]);
            let is_program = self.selections.category(*function) == Category::Mine
                && !self.selections.name(*function).starts_with('_');
            if is_program || children.len() != 1 || self.branches[children.start].width != *width {
                break;
            }
            // A stack that never branches is all there is to see.
            if self.selections.name(*function) == "main" || !self.has_children(children.start) {
                break;
            }
            at = children.start;
        }
        let folded = self.branches[at].depth - 1;
        if folded >= FOLDED_AT_LEAST { (folded, at) } else { (0, root) }
    }

    fn at(&mut self, row: u32, x: f64, fold: bool) -> Option<usize> {
        let mut branch = TRUNK;
        for row in 0..=row {
            let (folded, first_shown) = self.startup(branch, fold && row == 1);
            branch = match folded {
                0 => self.children(branch).find(|&child| x < self.span(child).1)?,
                _ => first_shown,
            };
        }
        Some(branch)
    }
}

enum DrawStep {
    Children(usize),
    Branch(usize),
    /// Children under a pixel each: the first of them, and where the last ends.
    Slivers(usize, f64),
    /// What an estimate leaves out.
    SmallerCalls((f64, f64)),
}
