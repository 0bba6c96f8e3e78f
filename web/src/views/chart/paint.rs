//! Paints a chart's tiles, labels and scale.

use std::borrow::Cow;

use stackglass_analysis::explorer::chart::{Chart, Heading, Hit, Label, Look, Tile};
use stackglass_analysis::words::short_name;
use web_sys::CanvasRenderingContext2d as Pen;

use super::viewport::{AXIS, INSET, ROW, Viewport};
use crate::browser::css_value;
use crate::ui::canvas::Colours;

const PADDING: f64 = 5.0;
const DIMMED: f64 = 0.25;
const FEWEST_CHARACTERS: usize = 4;
const BAND: f64 = 3.0;

pub struct Painter {
    colours: Colours,
    family: String,
    /// Of each ASCII character. Measuring every label in every frame would take too long.
    widths: [f64; 128],
}

impl Painter {
    pub fn new(pen: &Pen) -> Self {
        let family = css_value("--sans");
        pen.set_font(&format!("12px {family}"));
        let measure = |code| pen.measure_text(&char::from(code as u8).to_string());
        // Measuring a control character would have the browser search every font for it.
        let widths = std::array::from_fn(|code| match code {
            0x20..0x7f => measure(code).map_or(7.0, |size| size.width()),
            _ => 7.0,
        });
        Self { colours: Colours::of_theme(), family, widths }
    }

    pub fn paint(&self, pen: &Pen, chart: &Chart, view: &Viewport, hovered: Option<&Hit>) {
        let gap = 110.0 * view.pixel();
        let ticks = chart.axis.map(|axis| axis.ticks(view.from, view.to, gap)).unwrap_or_default();
        pen.set_fill_style_str(&self.colours.background);
        pen.fill_rect(0.0, 0.0, view.width, view.height);
        pen.set_fill_style_str(&self.colours.line);
        ticks.iter().for_each(|(at, _)| pen.fill_rect(view.x(*at).floor(), AXIS, 1.0, view.height));
        pen.set_text_baseline("middle");
        pen.set_font(&format!("12px {}", self.family));

        chart
            .headings
            .iter()
            .for_each(|heading| self.heading(pen, view, heading, view.y(heading.row)));
        let visible: Vec<_> = (chart.tiles.iter())
            .filter_map(|tile| Some((tile, bounds(view, tile.row, tile.from, tile.to)?)))
            .collect();
        self.fill(pen, &visible);
        for (dimmed, colour) in [(false, &self.colours.text), (true, &self.colours.dim)] {
            pen.set_fill_style_str(colour);
            for (tile, bounds) in
                visible.iter().filter(|(tile, _)| (tile.look == Look::Dimmed) == dimmed)
            {
                tile.label
                    .into_iter()
                    .for_each(|label| self.label(pen, &chart.labels[label as usize], bounds));
            }
        }
        pen.set_stroke_style_str(&self.colours.text);
        for (tile, bounds) in &visible {
            match tile.look {
                Look::Selected if bounds.width >= 8.0 => outline(pen, bounds, 2.0),
                Look::Selected => outline(pen, bounds, 1.0),
                Look::Related if bounds.width >= 4.0 => outline(pen, bounds, 0.5),
                _ => {}
            }
        }
        if let Some(bounds) = hovered.and_then(|hit| bounds(view, hit.row, hit.from, hit.to)) {
            pen.set_stroke_style_str(&self.colours.dim);
            outline(pen, &bounds, 1.0);
        }
        self.pinned(pen, chart, view);
        self.scale(pen, view, &ticks);
    }

    fn fill(&self, pen: &Pen, tiles: &[(&Tile, Bounds)]) {
        let fill = |tile: &Tile| (tile.paint, tile.look == Look::Dimmed);
        for alike in tiles.chunk_by(|one, other| fill(one.0) == fill(other.0)) {
            let (paint, dimmed) = fill(alike[0].0);
            self.colours.fill_with(pen, paint);
            pen.set_global_alpha(if dimmed { DIMMED } else { 1.0 });
            for (tile, Bounds { x, y, width }) in alike {
                let height = if tile.look == Look::Band { BAND } else { ROW - 1.0 };
                pen.fill_rect(*x, y + ROW - 1.0 - height, *width, height);
            }
        }
        pen.set_global_alpha(1.0);
    }

    fn label(&self, pen: &Pen, Label { name, note }: &Label, bounds: &Bounds) {
        let room = bounds.width - 2.0 * PADDING + 2.0;
        let Some(text) = self.fitted(name, room) else { return };
        let middle = bounds.y + ROW / 2.0;
        let _ = pen.fill_text(&text, bounds.x + PADDING, middle);
        let note_width = self.width(note);
        if !note.is_empty() && self.width(&text) + note_width + 16.0 < room {
            let _ = pen.fill_text(note, bounds.x + bounds.width - PADDING - note_width, middle);
        }
    }

    fn fitted<'n>(&self, name: &'n str, room: f64) -> Option<Cow<'n, str>> {
        let (width, length) = (self.width(name), name.chars().count());
        if width <= room {
            return Some(name.into());
        }
        let likely = (length as f64 * room / width) as usize;
        let attempts = (FEWEST_CHARACTERS..=likely).rev().map(|length| short_name(name, length));
        attempts.into_iter().find(|short| self.width(short) <= room)
    }

    fn width(&self, text: &str) -> f64 {
        text.chars().map(|character| self.widths.get(character as usize).unwrap_or(&12.0)).sum()
    }

    fn heading(&self, pen: &Pen, view: &Viewport, heading: &Heading, y: f64) {
        pen.set_fill_style_str(&self.colours.panel);
        pen.fill_rect(0.0, y, view.width, ROW - 1.0);
        pen.set_fill_style_str(&self.colours.dim);
        let (x, y) = (INSET + 4.0, y + 8.5);
        let corners = match heading.open {
            true => [(-4.0, -2.5), (4.0, -2.5), (0.0, 2.5)],
            false => [(-2.5, -4.0), (-2.5, 4.0), (2.5, 0.0)],
        };
        pen.begin_path();
        corners.into_iter().for_each(|(right, down)| pen.line_to(x + right, y + down));
        pen.fill();
        let Label { name, note } = &heading.label;
        let _ = pen.fill_text(note, x + 22.0 + self.width(name), y + 0.5);
        pen.set_fill_style_str(&self.colours.text);
        let _ = pen.fill_text(name, x + 10.0, y + 0.5);
    }

    /// Keeps in sight what has scrolled away above: the lane's heading, or the common callers.
    fn pinned(&self, pen: &Pen, chart: &Chart, view: &Viewport) {
        if let Some(heading) = chart.headings.iter().rfind(|heading| view.y(heading.row) < AXIS) {
            if chart.headings.iter().all(|next| !(AXIS..AXIS + ROW).contains(&view.y(next.row))) {
                self.heading(pen, view, heading, AXIS);
            }
            return;
        }
        let slack = 0.1 * (view.to - view.from);
        let above = chart.ancestors.iter().filter(|above| {
            view.y(above.row) < AXIS + ROW / 2.0
                && above.from <= view.from + slack
                && above.to >= view.to - slack
        });
        let names: Vec<&str> = above.map(|above| &*above.name).collect();
        if view.scroll < ROW / 2.0 || names.is_empty() {
            return;
        }
        let trail = |count: usize| names[names.len() - count..].join(" › ");
        let fits = |count: &usize| self.width(&trail(*count)) < view.width - 4.0 * INSET;
        let count = (1..=names.len()).take_while(fits).last().unwrap_or(1);
        pen.set_fill_style_str(&self.colours.panel);
        pen.fill_rect(0.0, AXIS, view.width, ROW);
        pen.set_fill_style_str(&self.colours.text);
        let text = format!("{}{}", if count < names.len() { "… › " } else { "" }, trail(count));
        let _ = pen.fill_text(&text, INSET + PADDING, AXIS + ROW / 2.0);
    }

    fn scale(&self, pen: &Pen, view: &Viewport, ticks: &[(f64, String)]) {
        pen.set_fill_style_str(&self.colours.background);
        pen.fill_rect(0.0, 0.0, view.width, AXIS);
        pen.set_fill_style_str(&self.colours.line);
        ticks.iter().for_each(|(at, _)| pen.fill_rect(view.x(*at).floor(), 8.0, 1.0, AXIS - 8.0));
        pen.set_fill_style_str(&self.colours.dim);
        pen.set_font(&format!("11px {}", self.family));
        for (at, label) in
            ticks.iter().filter(|(at, label)| view.x(*at) + self.width(label) < view.width)
        {
            let _ = pen.fill_text(label, view.x(*at) + 4.0, AXIS / 2.0 + 2.0);
        }
    }
}

struct Bounds {
    x: f64,
    y: f64,
    width: f64,
}

/// Cut to the viewport, which also keeps a label at its left edge.
fn bounds(view: &Viewport, row: u32, from: f64, to: f64) -> Option<Bounds> {
    let y = view.y(row).round();
    if to < view.from || from >= view.to || y < AXIS - ROW || y > view.height {
        return None;
    }
    let (left, right) = (view.x(from.max(view.from)).round(), view.x(to.min(view.to)).round());
    let width = if right - left > 3.0 { right - left - 1.0 } else { (right - left).max(1.0) };
    Some(Bounds { x: left, y, width })
}

fn outline(pen: &Pen, &Bounds { x, y, width }: &Bounds, line: f64) {
    pen.set_line_width(line);
    pen.stroke_rect(x + line / 2.0, y + line / 2.0, (width - line).max(0.0), ROW - 1.0 - line);
}
