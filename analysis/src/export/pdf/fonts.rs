//! The fonts of a PDF.
//!
//! Latin, Greek and Cyrillic glyphs are embedded, as Type 3 fonts. A font for Chinese, Japanese and
//! Korean would be many times the size of the page, so those use the fonts that readers supply.

use std::collections::BTreeSet;
use std::io;

use pdf_writer::types::{CidFontType, FontFlags, SystemInfo, UnicodeCmap};
use pdf_writer::{Name, Pdf, Rect, Ref, Str};

use super::add_stream;
use super::glyphs::{BOUNDS, Glyph, UNITS_PER_EM};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Font {
    /// The characters whose code points have this high byte. Each one's code is its low byte.
    Embedded {
        high_byte: u8,
        bold: bool,
    },
    Chinese,
    Korean,
}

impl Font {
    /// The font that has `character`, and the character. One that no font has becomes `?`.
    pub fn of(character: char, bold: bool) -> (Self, char) {
        match character {
            '\u{3000}'..='\u{9fff}' | '！'..='～' => (Self::Chinese, character),
            '\u{ac00}'..='\u{d7a3}' => (Self::Korean, character),
            _ if Glyph::of(character).is_none() => Self::of('?', bold),
            _ => (Self::Embedded { high_byte: (u32::from(character) >> 8) as u8, bold }, character),
        }
    }

    /// What the page's resources call it.
    pub fn name(self) -> String {
        match self {
            Self::Embedded { high_byte, bold } => {
                format!("Sans{}-{high_byte:02x}", if bold { "Bold" } else { "" })
            }
            Self::Chinese => "STSong-Light".into(),
            Self::Korean => "HYSMyeongJo-Medium".into(),
        }
    }

    pub fn encode(self, character: char) -> impl Iterator<Item = u8> {
        let skipped = usize::from(matches!(self, Self::Embedded { .. }));
        (character as u16).to_be_bytes().into_iter().skip(skipped)
    }

    /// As a multiple of the font's size.
    pub fn advance(self, character: char) -> f64 {
        match (self, Glyph::of(character)) {
            (Self::Embedded { bold, .. }, Some(glyph)) => {
                (glyph.advance(bold) / UNITS_PER_EM).into()
            }
            _ => 1.0,
        }
    }

    /// Writes the font, with the glyphs of the characters that are `used`.
    pub fn add(
        self,
        used: &BTreeSet<char>,
        licence: Ref,
        pdf: &mut Pdf,
        next: &mut Ref,
    ) -> io::Result<Ref> {
        let (id, name) = (next.bump(), self.name());
        let name = Name(name.as_bytes());
        match self {
            Self::Embedded { bold, .. } => {
                add_embedded((id, name), used, bold, licence, pdf, next)?
            }
            Self::Chinese => {
                add_supplied((id, name), b"UniGB-UTF16-H", adobe(b"GB1", 4), pdf, next)
            }
            Self::Korean => {
                add_supplied((id, name), b"UniKS-UTF16-H", adobe(b"Korea1", 2), pdf, next)
            }
        }
        Ok(id)
    }
}

/// One of Adobe's character collections.
fn adobe(ordering: &[u8], supplement: i32) -> SystemInfo<'_> {
    SystemInfo { registry: Str(b"Adobe"), ordering: Str(ordering), supplement }
}

fn add_embedded(
    (id, name): (Ref, Name),
    used: &BTreeSet<char>,
    bold: bool,
    licence: Ref,
    pdf: &mut Pdf,
    next: &mut Ref,
) -> io::Result<()> {
    let mut meanings = UnicodeCmap::<u8>::new(Name(b"Custom"), adobe(b"UCS", 0));
    let (mut widths, mut glyphs) = ([0.0; 256], Vec::new());
    for (character, glyph) in used.iter().filter_map(|&it| Some((it, Glyph::of(it)?))) {
        let code = character as u8;
        meanings.pair(code, character);
        widths[usize::from(code)] = glyph.advance(bold);
        let procedure = add_stream(&glyph.procedure(bold), pdf, next)?;
        glyphs.push((code, format!("uni{:04X}", u32::from(character)), procedure));
    }
    let meanings = add_stream(&meanings.finish(), pdf, next)?;
    let (mut font, scale, [left, bottom, right, top]) =
        (pdf.type3_font(id), 1.0 / UNITS_PER_EM, BOUNDS);
    font.name(name)
        .bbox(Rect::new(left, bottom, right, top))
        .matrix([scale, 0.0, 0.0, scale, 0.0, 0.0]);
    font.first_char(0).last_char(u8::MAX).widths(widths).to_unicode(meanings);
    font.pair(Name(b"Licence"), licence);
    font.char_procs().pairs(glyphs.iter().map(|(_, name, id)| (Name(name.as_bytes()), *id)));
    let mut encoding = font.encoding_custom();
    let mut differences = encoding.differences();
    for (code, name, _) in &glyphs {
        differences.consecutive(*code, [Name(name.as_bytes())]);
    }
    Ok(())
}

fn add_supplied(
    (id, name): (Ref, Name),
    encoding: &[u8],
    collection: SystemInfo,
    pdf: &mut Pdf,
    next: &mut Ref,
) {
    let (glyphs, descriptor) = (next.bump(), next.bump());
    pdf.type0_font(id).base_font(name).encoding_predefined(Name(encoding)).descendant_font(glyphs);
    pdf.cid_font(glyphs)
        .subtype(CidFontType::Type0)
        .base_font(name)
        .system_info(collection)
        .font_descriptor(descriptor)
        .default_width(1000.0);
    pdf.font_descriptor(descriptor)
        .name(name)
        .flags(FontFlags::SYMBOLIC)
        .bbox(Rect::new(0.0, -200.0, 1000.0, 900.0))
        .italic_angle(0.0)
        .ascent(880.0)
        .descent(-120.0)
        .cap_height(880.0)
        .stem_v(80.0);
}
