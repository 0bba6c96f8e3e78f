//! Extracts the glyphs that a PDF may embed from DejaVu Sans. The whole font would more than double
//! the page's download.

use std::error::Error;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use ttf_parser::{Face, OutlineBuilder, name_id};

/// Latin, Greek, Cyrillic, and the signs that figures use.
const CHARACTERS: [RangeInclusive<char>; 9] = [
    ' '..='~',
    '\u{a0}'..='\u{17f}',
    'Ά'..='ώ',
    'Ѐ'..='џ',
    '–'..='…',
    '→'..='→',
    '↻'..='↻',
    '−'..='−',
    '≈'..='≈',
];

/// An outline in the encoding that `src/export/pdf/glyphs.rs` describes.
#[derive(Default)]
struct Outline {
    numbers: Vec<i16>,
    last: [i16; 2],
}

impl Outline {
    fn add(&mut self, operation: i16, points: &[[f32; 2]]) {
        self.numbers.push(operation);
        for point in points {
            let point = point.map(|coordinate| (coordinate / 4.0).round() as i16);
            self.numbers.extend([point[0] - self.last[0], point[1] - self.last[1]]);
            self.last = point;
        }
    }
}

impl OutlineBuilder for Outline {
    fn move_to(&mut self, x: f32, y: f32) {
        self.add(0, &[[x, y]]);
    }

    fn line_to(&mut self, x: f32, y: f32) {
        self.add(1, &[[x, y]]);
    }

    fn quad_to(&mut self, control_x: f32, control_y: f32, x: f32, y: f32) {
        self.add(2, &[[control_x, control_y], [x, y]]);
    }

    fn curve_to(&mut self, _: f32, _: f32, _: f32, _: f32, _: f32, _: f32) {
        unreachable!("a TrueType outline has no cubic curves");
    }

    fn close(&mut self) {
        self.add(3, &[]);
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let face = Face::parse(dejavu::sans::regular(), 0)?;
    assert_eq!(face.units_per_em(), 2048);
    let mut numbers = Vec::new();
    for character in CHARACTERS.into_iter().flatten().chain(['≥']) {
        let Some(glyph) = face.glyph_index(character) else { continue };
        let mut outline = Outline::default();
        face.outline_glyph(glyph, &mut outline);
        let advance = face.glyph_hor_advance(glyph).unwrap_or(0) / 4;
        numbers.extend([character as i16, advance as i16, outline.numbers.len() as i16]);
        numbers.extend(outline.numbers);
    }
    let licence = face.names().into_iter().filter(|name| name.name_id == name_id::LICENSE);
    let licence = licence.filter_map(|name| name.to_string()).next().ok_or("no licence")?;
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(
        out.join("glyphs"),
        Vec::from_iter(numbers.into_iter().flat_map(i16::to_le_bytes)),
    )?;
    Ok(std::fs::write(out.join("glyphs-licence"), licence)?)
}
