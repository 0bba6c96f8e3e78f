//! The call graph as SVG, with no script and no style sheet. Explanations are tooltips.

use std::fmt;
use std::io::{self, Write};

use crate::graph::export_page::ExportPage;
use crate::graph::{CallGraph, Colour, Options, Rect, Shape, Size, Text, font, path_data};
use crate::select::Selection;
use crate::words::plain;

pub(super) fn write(selection: &Selection, out: &mut dyn Write) -> io::Result<()> {
    CallGraph::new(selection, &Options::default()).write_svg(out)
}

impl CallGraph {
    pub fn write_svg(&self, out: &mut dyn Write) -> io::Result<()> {
        write_page(&ExportPage::of(self), out)
    }
}

pub(super) fn write_page(page: &ExportPage, out: &mut dyn Write) -> io::Result<()> {
    let Size { width, height } = page.size;
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    write!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" "#)?;
    writeln!(out, r#"viewBox="0 0 {width} {height}" font-family="{}">"#, font::FAMILY)?;
    writeln!(out, "<title>{}</title>", Escaped(&page.title))?;
    writeln!(out, r#"<rect width="100%" height="100%"{}/>"#, Paint("fill", Some(Colour::Paper)))?;
    page.header.iter().try_for_each(|shape| write_shape(shape, out))?;
    writeln!(out, r#"<g transform="translate({} {})">"#, page.origin.x, page.origin.y)?;
    for (explanation, shapes) in &page.figures {
        writeln!(out, "<g><title>{}</title>", Escaped(explanation))?;
        shapes.iter().try_for_each(|shape| write_shape(shape, out))?;
        writeln!(out, "</g>")?;
    }
    writeln!(out, "</g>\n</svg>")
}

fn write_shape(shape: &Shape, out: &mut dyn Write) -> io::Result<()> {
    let dashes = |dashed: bool, thickness| {
        let [dash, gap] = Shape::dashes(thickness);
        if dashed { format!(r#" stroke-dasharray="{dash:.1} {gap:.1}""#) } else { String::new() }
    };
    match *shape {
        Shape::Box { rect: Rect { x, y, width, height }, radius, fill, outline, dashed } => {
            write!(out, r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}""#)?;
            write!(out, r#" rx="{radius}"{}"#, Paint("fill", fill))?;
            if outline.is_some() {
                write!(out, "{}{}", Paint("stroke", outline), dashes(dashed, 1.0))?;
            }
            writeln!(out, "/>")
        }
        Shape::Line { ref curves, thickness, colour, dashed } => {
            write!(
                out,
                r#"<path d="{}" fill="none"{}"#,
                path_data(curves),
                Paint("stroke", Some(colour))
            )?;
            writeln!(out, r#" stroke-width="{thickness:.1}"{}/>"#, dashes(dashed, thickness))
        }
        Shape::Triangle { corners, colour } => {
            let points = corners.map(|corner| format!("{:.1},{:.1}", corner.x, corner.y));
            writeln!(
                out,
                r#"<polygon points="{}"{}/>"#,
                points.join(" "),
                Paint("fill", Some(colour))
            )
        }
        Shape::Text(ref line @ Text { ref text, at, centred, size, bold, colour }) => {
            let anchor = if centred { r#" text-anchor="middle""# } else { "" };
            let weight = if bold { r#" font-weight="bold""# } else { "" };
            write!(
                out,
                r#"<text x="{:.1}" y="{:.1}" font-size="{size}"{anchor}{weight}"#,
                at.x, at.y
            )?;
            if let Some(width) = line.fitted_width() {
                write!(out, r#" textLength="{width:.1}" lengthAdjust="spacingAndGlyphs""#)?;
            }
            writeln!(out, "{}>{}</text>", Paint("fill", Some(colour)), Escaped(text))
        }
    }
}

/// The attributes that give a fill or a stroke its colour.
struct Paint(&'static str, Option<Colour>);

impl fmt::Display for Paint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self(what, Some(colour)) = self else { return write!(f, r#" {}="none""#, self.0) };
        write!(f, r##" {what}="#{:06x}""##, colour.rgb())?;
        colour.opacity().map_or(Ok(()), |opacity| write!(f, r#" {what}-opacity="{opacity}""#))
    }
}

/// Text between tags. XML has no way to write control characters, U+FFFE or U+FFFF.
struct Escaped<'t>(&'t str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let lines: Vec<_> = self.0.split('\n').map(plain).collect();
        let text = lines.join("\n").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
        f.write_str(&html_escape::encode_text(&text))
    }
}
