//! The call graph as a one-page PDF.
//!
//! No font is embedded. Western text is in the standard fonts, and Chinese, Japanese, Korean, Greek
//! and Cyrillic in the CJK fonts that readers supply. Other characters are painted as `?`, and are
//! still found by a search and copied as themselves.

use std::collections::BTreeSet;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use pdf_writer::types::{CidFontType, FontFlags, SystemInfo};
use pdf_writer::{Content, Filter, Name, Pdf, Ref, Str, TextStr};

use crate::graph::export_page::ExportPage;
use crate::graph::{CallGraph, Colour, Curve, Options, Point, Rect, Shape, Text, font, point};
use crate::select::Selection;

/// The longest side that readers accept, in points.
const LARGEST_PAGE: f64 = 14_400.0;
const POINTS_PER_PIXEL: f64 = 0.75;
/// The colours that are seen through.
const VEILS: [Colour; 4] = [Colour::Shade, Colour::DeepShade, Colour::Track, Colour::Hatch];
/// The characters of the Western fonts' codes from 128, and the names of their glyphs.
const SIGNS: [(char, &str); 3] = [('…', "ellipsis"), ('−', "minus"), ('’', "quoteright")];

pub(super) fn write(selection: &Selection, out: &mut dyn Write) -> io::Result<()> {
    CallGraph::new(selection, &Options::default()).write_pdf(out)
}

impl CallGraph {
    pub fn write_pdf(&self, out: &mut dyn Write) -> io::Result<()> {
        let picture = ExportPage::of(self);
        let scale =
            POINTS_PER_PIXEL.min(LARGEST_PAGE / picture.size.width.max(picture.size.height));
        let [width, height] =
            [picture.size.width, picture.size.height].map(|side| (side * scale) as f32);
        let mut painter = Painter { content: Content::new(), fonts: BTreeSet::new() };
        painter.content.transform([scale as f32, 0.0, 0.0, -scale as f32, 0.0, height]);
        picture.header.iter().for_each(|shape| painter.shape(shape));
        painter.content.transform([
            1.0,
            0.0,
            0.0,
            1.0,
            picture.origin.x as f32,
            picture.origin.y as f32,
        ]);
        picture
            .figures
            .iter()
            .flat_map(|(_, shapes)| shapes)
            .for_each(|shape| painter.shape(shape));
        let mut packed = ZlibEncoder::new(Vec::new(), Compression::default());
        packed.write_all(&painter.content.finish())?;

        let mut pdf = Pdf::new();
        let mut next = Ref::new(1);
        let [catalog, pages, page, contents, info] = [(); 5].map(|()| next.bump());
        let fonts: Vec<_> =
            painter.fonts.iter().map(|font| (font.name(), font.add(&mut pdf, &mut next))).collect();
        let veils = VEILS.map(|colour| {
            let (id, opacity) = (next.bump(), colour.opacity().unwrap_or(1.0));
            pdf.ext_graphics(id).non_stroking_alpha(opacity).stroking_alpha(opacity);
            (Name(colour.name().as_bytes()), id)
        });
        pdf.catalog(catalog).pages(pages);
        pdf.pages(pages).kids([page]).count(1);
        pdf.document_info(info).title(TextStr(&picture.title)).producer(TextStr("stackglass"));
        pdf.stream(contents, &packed.finish()?).filter(Filter::FlateDecode);
        {
            let mut page = pdf.page(page);
            page.parent(pages).contents(contents);
            page.media_box(pdf_writer::Rect::new(0.0, 0.0, width, height));
            let mut resources = page.resources();
            resources.fonts().pairs(fonts);
            resources.ext_g_states().pairs(veils);
        }
        out.write_all(&pdf.finish())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Font {
    Regular,
    Bold,
    Symbol,
    Chinese,
    Korean,
}

impl Font {
    /// The font that has `c`, and its code there.
    fn of(c: char, bold: bool) -> (Self, u16) {
        let western = if bold { Self::Bold } else { Self::Regular };
        match c {
            ' '..='~' | '\u{a0}'..='\u{ff}' => (western, c as u16),
            '≈' => (Self::Symbol, 0xbb),
            'Α'..='Ω'
            | 'α'..='ρ'
            | 'σ'..='ω'
            | 'Ё'
            | 'А'..='я'
            | 'ё'
            | '\u{3000}'..='\u{9fff}'
            | '！'..='～' => (Self::Chinese, c as u16),
            '\u{ac00}'..='\u{d7a3}' => (Self::Korean, c as u16),
            _ => match SIGNS.iter().position(|&(sign, _)| sign == c) {
                Some(index) => (western, 128 + index as u16),
                None => (western, '?' as u16),
            },
        }
    }

    fn name(self) -> Name<'static> {
        Name(match self {
            Self::Regular => b"Helvetica",
            Self::Bold => b"Helvetica-Bold",
            Self::Symbol => b"Symbol",
            Self::Chinese => b"STSong-Light",
            Self::Korean => b"HYSMyeongJo-Medium",
        })
    }

    /// For a font with two-byte codes: its encoding, and Adobe's character collection.
    fn collection(self) -> Option<(Name<'static>, SystemInfo<'static>)> {
        let (encoding, ordering, supplement): (&[u8], &[u8], _) = match self {
            Self::Chinese => (b"UniGB-UTF16-H", b"GB1", 4),
            Self::Korean => (b"UniKS-UTF16-H", b"Korea1", 2),
            _ => return None,
        };
        Some((
            Name(encoding),
            SystemInfo { registry: Str(b"Adobe"), ordering: Str(ordering), supplement },
        ))
    }

    fn add(self, pdf: &mut Pdf, next: &mut Ref) -> Ref {
        let (id, name) = (next.bump(), self.name());
        let Some((encoding, collection)) = self.collection() else {
            let mut font = pdf.type1_font(id);
            font.base_font(name);
            if self != Self::Symbol {
                let glyphs = SIGNS.map(|(_, glyph)| Name(glyph.as_bytes()));
                let mut encoding = font.encoding_custom();
                encoding
                    .base_encoding(Name(b"WinAnsiEncoding"))
                    .differences()
                    .consecutive(128, glyphs);
            }
            return id;
        };
        let (glyphs, descriptor) = (next.bump(), next.bump());
        pdf.type0_font(id).base_font(name).encoding_predefined(encoding).descendant_font(glyphs);
        pdf.cid_font(glyphs)
            .subtype(CidFontType::Type0)
            .base_font(name)
            .system_info(collection)
            .font_descriptor(descriptor)
            .default_width(1000.0);
        pdf.font_descriptor(descriptor)
            .name(name)
            .flags(FontFlags::SYMBOLIC)
            .bbox(pdf_writer::Rect::new(0.0, -200.0, 1000.0, 900.0))
            .italic_angle(0.0)
            .ascent(880.0)
            .descent(-120.0)
            .cap_height(880.0)
            .stem_v(80.0);
        id
    }
}

struct Painter {
    content: Content,
    fonts: BTreeSet<Font>,
}

impl Painter {
    fn shape(&mut self, shape: &Shape) {
        match *shape {
            Shape::Box { rect, radius, fill, outline, dashed } => {
                let border = rounded(rect, radius);
                if let Some(colour) = fill {
                    self.with(colour, |painter| painter.trace(&border).fill_nonzero());
                }
                if let Some(colour) = outline {
                    self.with(colour, |painter| {
                        painter.pen(1.0, dashed).trace(&border).close_and_stroke()
                    });
                }
            }
            Shape::Line { ref curves, thickness, colour, dashed } => {
                self.with(colour, |painter| painter.pen(thickness, dashed).trace(curves).stroke());
            }
            Shape::Triangle { corners: [a, b, c], colour } => {
                self.with(colour, |painter| {
                    painter.trace(&[[a, a, b, b], [b, b, c, c]]).fill_nonzero()
                });
            }
            Shape::Text(ref text) => self.with(text.colour, |painter| painter.text(text)),
        }
    }

    fn with(&mut self, colour: Colour, paint: impl FnOnce(&mut Self) -> &mut Content) {
        let [_, red, green, blue] = colour.rgb().to_be_bytes().map(|part| f32::from(part) / 255.0);
        self.content.save_state().set_fill_rgb(red, green, blue).set_stroke_rgb(red, green, blue);
        if VEILS.contains(&colour) {
            self.content.set_parameters(Name(colour.name().as_bytes()));
        }
        paint(self).restore_state();
    }

    fn pen(&mut self, thickness: f64, dashed: bool) -> &mut Self {
        self.content.set_line_width(thickness as f32);
        if dashed {
            self.content
                .set_dash_pattern(Shape::dashes(thickness).map(|length| length as f32), 0.0);
        }
        self
    }

    fn trace(&mut self, curves: &[Curve]) -> &mut Content {
        let mut pen = None;
        for curve in curves {
            let [start, a, b, end] = curve.map(|at| (at.x as f32, at.y as f32));
            if pen.replace(end) != Some(start) {
                self.content.move_to(start.0, start.1);
            }
            self.content.cubic_to(a.0, a.1, b.0, b.1, end.0, end.1);
        }
        &mut self.content
    }

    fn text(&mut self, text: &Text) -> &mut Content {
        let needs_spelling = !text.text.is_ascii();
        if needs_spelling {
            let mut span = self.content.begin_marked_content_with_properties(Name(b"Span"));
            span.properties().actual_text(TextStr(&text.text));
        }
        self.content.begin_text();
        let mut x = text.at.x - if text.centred { text.width() / 2.0 } else { 0.0 };
        let characters: Vec<char> = text.text.chars().collect();
        // Only the width of ASCII is exactly known, so any other character is placed by itself.
        for run in characters.chunk_by(|one, other| one.is_ascii() && other.is_ascii()) {
            let (font, _) = Font::of(run[0], text.bold);
            let skipped = usize::from(font.collection().is_none());
            let codes = run.iter().map(|&c| Font::of(c, text.bold).1.to_be_bytes());
            let codes: Vec<u8> = codes.flat_map(|code| code.into_iter().skip(skipped)).collect();
            self.fonts.insert(font);
            self.content.set_font(font.name(), text.size as f32);
            self.content.set_text_matrix([1.0, 0.0, 0.0, -1.0, x as f32, text.at.y as f32]);
            self.content.show(Str(&codes));
            x += font::width(&String::from_iter(run), text.size, text.bold);
        }
        self.content.end_text();
        if needs_spelling {
            self.content.end_marked_content();
        }
        &mut self.content
    }
}

/// The border of `rect`, clockwise.
fn rounded(rect: Rect, radius: f64) -> Vec<Curve> {
    let radius = radius.min(rect.width / 2.0).min(rect.height / 2.0);
    let (left, top, right, bottom) = (rect.x, rect.y, rect.right(), rect.bottom());
    let corners = [point(right, top), point(right, bottom), point(left, bottom), point(left, top)];
    let headings = [point(1.0, 0.0), point(0.0, 1.0), point(-1.0, 0.0), point(0.0, -1.0)];
    let mut pen: Point = corners[3] + headings[0] * radius;
    let mut border = Vec::new();
    for (side, corner) in corners.into_iter().enumerate() {
        let (before, after) = (headings[side] * radius, headings[(side + 1) % 4] * radius);
        let (start, end) = (corner - before, corner + after);
        border.push([pen, pen, start, start]);
        border.push([start, corner - before * 0.448, corner + after * 0.448, end]);
        pen = end;
    }
    border
}
