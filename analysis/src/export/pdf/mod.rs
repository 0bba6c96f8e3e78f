//! The call graph as a one-page PDF.
//!
//! A character that no font has is painted as `?`, and is still found by a search and copied as
//! itself.

mod fonts;
mod glyphs;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use pdf_writer::{Content, Filter, Name, Pdf, Ref, Str, TextStr};

use crate::graph::export_page::ExportPage;
use crate::graph::{CallGraph, Colour, Curve, Options, Point, Rect, Shape, Text, point};
use crate::select::Selection;
use fonts::Font;

/// The longest side that readers accept, in points.
const LARGEST_PAGE: f64 = 14_400.0;
const POINTS_PER_PIXEL: f64 = 0.75;
/// The colours that are seen through.
const TRANSLUCENT: [Colour; 4] = [Colour::Shade, Colour::DeepShade, Colour::Track, Colour::Hatch];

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
        let mut painter = Painter { content: Content::new(), fonts: BTreeMap::new() };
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

        let mut pdf = Pdf::new();
        let mut next = Ref::new(1);
        let [catalog, pages, page, info] = [(); 4].map(|()| next.bump());
        let contents = add_stream(&painter.content.finish(), &mut pdf, &mut next)?;
        let licence = add_stream(glyphs::LICENCE.as_bytes(), &mut pdf, &mut next)?;
        let mut fonts = Vec::new();
        for (font, used) in &painter.fonts {
            fonts.push((font.name(), font.add(used, licence, &mut pdf, &mut next)?));
        }
        let opacities = TRANSLUCENT.map(|colour| {
            let (id, opacity) = (next.bump(), colour.opacity().unwrap_or(1.0));
            pdf.ext_graphics(id).non_stroking_alpha(opacity).stroking_alpha(opacity);
            (Name(colour.name().as_bytes()), id)
        });
        pdf.catalog(catalog).pages(pages);
        pdf.pages(pages).kids([page]).count(1);
        pdf.document_info(info).title(TextStr(&picture.title)).producer(TextStr("stackglass"));
        {
            let mut page = pdf.page(page);
            page.parent(pages).contents(contents);
            page.media_box(pdf_writer::Rect::new(0.0, 0.0, width, height));
            let mut resources = page.resources();
            resources.fonts().pairs(fonts.iter().map(|(name, id)| (Name(name.as_bytes()), *id)));
            resources.ext_g_states().pairs(opacities);
        }
        out.write_all(&pdf.finish())
    }
}

fn add_stream(bytes: &[u8], pdf: &mut Pdf, next: &mut Ref) -> io::Result<Ref> {
    let (id, mut packed) = (next.bump(), ZlibEncoder::new(Vec::new(), Compression::default()));
    packed.write_all(bytes)?;
    pdf.stream(id, &packed.finish()?).filter(Filter::FlateDecode);
    Ok(id)
}

struct Painter {
    content: Content,
    /// The characters that have been shown in each.
    fonts: BTreeMap<Font, BTreeSet<char>>,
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
        if TRANSLUCENT.contains(&colour) {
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
        let characters: Vec<_> = text.text.chars().map(|it| Font::of(it, text.bold)).collect();
        let width = |run: &[(Font, char)]| -> f64 {
            run.iter().map(|&(font, character)| font.advance(character) * text.size).sum()
        };
        // The layout has made room for a narrower font.
        let narrowing = (text.width() / width(&characters)).min(1.0);
        let mut x =
            text.at.x - if text.centred { width(&characters) * narrowing / 2.0 } else { 0.0 };
        for run in characters.chunk_by(|one, other| one.0 == other.0) {
            let font = run[0].0;
            self.fonts.entry(font).or_default().extend(run.iter().map(|it| it.1));
            self.content.set_font(Name(font.name().as_bytes()), text.size as f32);
            self.content
                .set_text_matrix([narrowing, 0.0, 0.0, -1.0, x, text.at.y].map(|it| it as f32));
            self.content.show(Str(&Vec::from_iter(run.iter().flat_map(|it| font.encode(it.1)))));
            x += width(run) * narrowing;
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
