//! What pictures are made of.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

use super::font;
use super::geometry::{Curve, Point, Rect, point};
use crate::explorer::selections::Paint;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    Box {
        rect: Rect,
        radius: f64,
        fill: Option<Colour>,
        outline: Option<Colour>,
        dashed: bool,
    },
    /// A curve that does not start where the one before ends starts a new stroke.
    Line {
        curves: Vec<Curve>,
        thickness: f64,
        colour: Colour,
        dashed: bool,
    },
    Triangle {
        corners: [Point; 3],
        colour: Colour,
    },
    Text(Text),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Text {
    pub text: String,
    /// The start of the baseline, or its middle if `centred`.
    pub at: Point,
    pub centred: bool,
    pub size: f64,
    pub bold: bool,
    pub colour: Colour,
}

impl Text {
    /// The width to fit it into, so that it stays in its box in whichever font stands in for
    /// Helvetica. `None` if the layout had to guess the width, and left room to spare.
    pub fn fitted_width(&self) -> Option<f64> {
        font::is_measured(&self.text).then(|| self.width())
    }

    pub(crate) fn new(text: &str, size: f64, colour: Colour) -> Self {
        Self { text: text.into(), at: Point::default(), centred: false, size, bold: false, colour }
    }

    pub(crate) fn bold(self) -> Self {
        Self { bold: true, ..self }
    }

    pub(crate) fn width(&self) -> f64 {
        font::width(&self.text, self.size, self.bold)
    }

    /// With the left end of its capitals' middle height at `(x, y)`.
    pub(crate) fn starting(self, x: f64, y: f64) -> Shape {
        Shape::Text(Self { at: point(x, y + 0.35 * self.size), ..self })
    }

    pub(crate) fn around(self, x: f64, y: f64) -> Shape {
        Self { centred: true, ..self }.starting(x, y)
    }
}

impl Shape {
    /// The length of a dash and of the gap after it, for a line of this thickness.
    pub fn dashes(thickness: f64) -> [f64; 2] {
        [3.0 + thickness, 2.5 + thickness / 2.0]
    }

    pub(crate) fn filled(rect: Rect, radius: f64, fill: Colour) -> Self {
        Self::Box { rect, radius, fill: Some(fill), outline: None, dashed: false }
    }

    /// Diagonal lines across `rect`, which mark waiting without resting on colour.
    pub(crate) fn hatching(rect: Rect) -> Self {
        let Rect { x, y, width, height } = rect;
        let stripes = (1..((width + height) / 7.0).ceil() as u32).map(|stripe| {
            let along = 7.0 * f64::from(stripe);
            let start = point(x + along.min(width), y + (along - width).max(0.0));
            straight(start, point(x + (along - height).max(0.0), y + along.min(height)))
        });
        Self::Line {
            curves: stripes.collect(),
            thickness: 1.5,
            colour: Colour::Hatch,
            dashed: false,
        }
    }
}

pub(crate) fn straight(start: Point, end: Point) -> Curve {
    [start, start, end, end]
}

/// The `d` attribute of an SVG path.
pub fn path_data(curves: &[Curve]) -> String {
    let (mut data, mut pen) = (String::new(), None);
    for &[start, a, b, end] in curves {
        if pen.replace(end) != Some(start) {
            let _ = write!(data, "M{:.1} {:.1}", start.x, start.y);
        }
        let _ =
            write!(data, "C{:.1} {:.1} {:.1} {:.1} {:.1} {:.1}", a.x, a.y, b.x, b.y, end.x, end.y);
    }
    data
}

/// The categories, the eight costliest libraries, and more, same and less.
const PAINTS: [u32; Paint::COUNT] = [
    0xf5cd6b, 0x8fbdf0, 0xd9dce1, 0xd9826b, 0x8f7cc9, 0x5fae9e, 0xf5cd6b, 0x8fbdf0, 0xa3d18b,
    0xe9a3c6, 0xf0a058, 0xb9a9ea, 0x86d5d8, 0xc9b191, 0xf0a058, 0xe4e6ea, 0x7fb2ee,
];

/// A colour by its meaning. The page has a light and a dark one for each; files use the light.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Colour {
    /// A category, a library, or the direction of a change.
    Paint(Paint),
    /// Of edges in a comparison.
    MoreLine,
    LessLine,
    Paper,
    Text,
    Muted,
    Line,
    /// Inside a recursive group's outline.
    Tint,
    /// These are seen through: over a node's fill, they make its border, its bars and its hatching.
    Shade,
    DeepShade,
    Track,
    Hatch,
}

impl Colour {
    /// A word for style sheets.
    pub fn name(self) -> &'static str {
        self.look().0
    }

    /// As `0xRRGGBB`.
    pub(crate) fn rgb(self) -> u32 {
        self.look().1
    }

    pub(crate) fn opacity(self) -> Option<f32> {
        match self {
            Self::Shade => Some(0.3),
            Self::DeepShade => Some(0.75),
            Self::Track => Some(0.45),
            Self::Hatch => Some(0.25),
            _ => None,
        }
    }

    fn look(self) -> (&'static str, u32) {
        match self {
            Self::Paint(paint) => ("paint", PAINTS[usize::from(paint.0)]),
            Self::MoreLine => ("more-line", 0xb85c0c),
            Self::LessLine => ("less-line", 0x2b66ad),
            Self::Paper => ("paper", 0xffffff),
            Self::Text => ("text", 0x1b1f24),
            Self::Muted => ("muted", 0x555e6b),
            Self::Line => ("line", 0x79828f),
            Self::Tint => ("tint", 0xf3f4f7),
            Self::Shade => ("shade", 0x1b1f24),
            Self::DeepShade => ("deep-shade", 0x1b1f24),
            Self::Track => ("track", 0xffffff),
            Self::Hatch => ("hatch", 0xffffff),
        }
    }
}
