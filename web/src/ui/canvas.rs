//! A canvas that is sharp on any screen, and the theme's colours to paint it with.

use gloo::utils::{document, window};
use stackglass_analysis::explorer::selections::Paint;
use wasm_bindgen::JsCast;
use web_sys::{CanvasPattern, CanvasRenderingContext2d, HtmlCanvasElement};

use crate::browser::css_value;

/// The CSS variable of each [`Paint`].
const FILLS: [&str; Paint::COUNT] = [
    "mine",
    "library",
    "runtime",
    "kernel",
    "memory",
    "waiting",
    "library-1",
    "library-2",
    "library-3",
    "library-4",
    "library-5",
    "library-6",
    "library-7",
    "library-8",
    "more",
    "same",
    "less",
];

/// Clears `canvas`, and gives a pen that works in CSS pixels.
pub fn pen(
    canvas: &HtmlCanvasElement,
    (width, height): (f64, f64),
) -> Option<CanvasRenderingContext2d> {
    let scale = window().device_pixel_ratio();
    let pixels = ((width * scale).round() as u32, (height * scale).round() as u32);
    if (canvas.width(), canvas.height()) != pixels {
        canvas.set_width(pixels.0);
        canvas.set_height(pixels.1);
    }
    let pen: CanvasRenderingContext2d = canvas.get_context("2d").ok()??.unchecked_into();
    pen.set_transform(scale, 0.0, 0.0, scale, 0.0, 0.0).ok()?;
    pen.clear_rect(0.0, 0.0, width, height);
    Some(pen)
}

pub struct Colours {
    pub text: String,
    pub dim: String,
    pub background: String,
    pub panel: String,
    pub line: String,
    pub accent: String,
    fills: [String; Paint::COUNT],
    hatching: Option<CanvasPattern>,
}

impl Colours {
    pub fn of_theme() -> Self {
        let colour = |name: &str| css_value(&format!("--{name}"));
        Self {
            text: colour("text"),
            dim: colour("dim"),
            background: colour("background"),
            panel: colour("panel"),
            line: colour("line"),
            accent: colour("accent"),
            fills: FILLS.map(colour),
            hatching: hatching(&colour("waiting"), &colour("hatch")),
        }
    }

    pub fn fill_with(&self, pen: &CanvasRenderingContext2d, paint: Paint) {
        match self.hatching.as_ref().filter(|_| paint == Paint::WAITING) {
            Some(hatching) => pen.set_fill_style_canvas_pattern(hatching),
            None => pen.set_fill_style_str(&self.fills[usize::from(paint.0)]),
        }
    }
}

fn hatching(ground: &str, stripe: &str) -> Option<CanvasPattern> {
    const SIDE: f64 = 8.0;
    let tile: HtmlCanvasElement = document().create_element("canvas").ok()?.unchecked_into();
    tile.set_width(SIDE as u32);
    tile.set_height(SIDE as u32);
    let pen: CanvasRenderingContext2d = tile.get_context("2d").ok()??.unchecked_into();
    pen.set_fill_style_str(ground);
    pen.fill_rect(0.0, 0.0, SIDE, SIDE);
    pen.set_stroke_style_str(stripe);
    pen.set_line_width(1.5);
    for shift in [-SIDE, 0.0, SIDE] {
        pen.move_to(shift - 1.0, SIDE + 1.0);
        pen.line_to(shift + SIDE + 1.0, -1.0);
    }
    pen.stroke();
    pen.create_pattern_with_html_canvas_element(&tile, "repeat").ok()?
}
