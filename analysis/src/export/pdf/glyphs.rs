//! The outlines that `build.rs` takes from DejaVu Sans.
//!
//! They are a list of little-endian 16-bit numbers. Each glyph has its character, its advance and
//! the length of its outline. An outline is a list of operations, each followed by its points as
//! steps from the point before: 0 moves, 1 draws a line, 2 a quadratic curve, and 3 closes.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use pdf_writer::Content;

pub const UNITS_PER_EM: f32 = 512.0;
/// Every glyph lies within these left, bottom, right and top edges.
pub const BOUNDS: [f32; 4] = [-128.0, -192.0, 768.0, 640.0];
/// The font asks that this goes with every copy.
pub const LICENCE: &str = include_str!(concat!(env!("OUT_DIR"), "/glyphs-licence"));
/// Bold text has the regular outlines with a border this thick.
const BOLD_BORDER: f32 = 22.0;

static GLYPHS: LazyLock<BTreeMap<u32, Glyph>> = LazyLock::new(|| {
    let (pairs, _) = include_bytes!(concat!(env!("OUT_DIR"), "/glyphs")).as_chunks();
    let numbers: Vec<i16> = pairs.iter().map(|&pair| i16::from_le_bytes(pair)).collect();
    let (mut glyphs, mut rest) = (BTreeMap::new(), &numbers[..]);
    while let [character, advance, length, tail @ ..] = rest {
        let (outline, later) = tail.split_at(*length as usize);
        glyphs.insert(
            *character as u32,
            Glyph { advance: f32::from(*advance), outline: outline.into() },
        );
        rest = later;
    }
    glyphs
});

pub struct Glyph {
    advance: f32,
    outline: Vec<i16>,
}

impl Glyph {
    pub fn of(character: char) -> Option<&'static Self> {
        GLYPHS.get(&character.into())
    }

    pub fn advance(&self, bold: bool) -> f32 {
        self.advance + if bold { BOLD_BORDER } else { 0.0 }
    }

    /// The content stream that paints it in a Type 3 font.
    pub fn procedure(&self, bold: bool) -> Vec<u8> {
        let (mut content, [left, bottom, right, top]) = (Content::new(), BOUNDS);
        content.start_shape_glyph(self.advance(bold), left, bottom, right, top);
        if bold {
            content.set_line_width(BOLD_BORDER);
        }
        let (mut numbers, mut at) = (self.outline.iter().copied(), [0.0; 2]);
        while let Some(operation) = numbers.next() {
            let start = at;
            let mut point = || {
                at = at.map(|coordinate| coordinate + f32::from(numbers.next().unwrap_or(0)));
                at
            };
            match operation {
                0 | 1 => {
                    let [x, y] = point();
                    if operation == 0 { content.move_to(x, y) } else { content.line_to(x, y) }
                }
                2 => {
                    let (control, end) = (point(), point());
                    let [first, second] = [start, end]
                        .map(|end| [0, 1].map(|axis| (end[axis] + 2.0 * control[axis]) / 3.0));
                    content.cubic_to(first[0], first[1], second[0], second[1], end[0], end[1])
                }
                _ => content.close_path(),
            };
        }
        if !self.outline.is_empty() {
            if bold {
                content.fill_nonzero_and_stroke()
            } else {
                content.fill_nonzero()
            };
        }
        content.finish().into_vec()
    }
}
