//! A picture that stands alone in a file: a title, notes and a legend over the figures.

use super::drawing::recursion_mark;
use super::shapes::straight;
use super::{CallGraph, Colour, Point, Rect, Shape, Size, Text, point};
use crate::explorer::selections::Paint;
use crate::words::plain;

pub(crate) const MARGIN: f64 = 16.0;
const LINE: f64 = 17.0;
const LEAST_WIDTH: f64 = 720.0;

pub(crate) struct ExportPage {
    pub title: String,
    pub size: Size,
    pub header: Vec<Shape>,
    /// Where the figures have their origin.
    pub origin: Point,
    /// Shapes that belong together, and the sentence that explains them.
    pub figures: Vec<(String, Vec<Shape>)>,
    /// Where the header goes on.
    pen: Point,
}

impl ExportPage {
    /// A page for figures of the size `body`.
    pub fn new(title: &str, notes: &[String], legend: &[(Paint, String)], body: Size) -> Self {
        let heading = Text::new(&plain(title), 16.0, Colour::Text).bold();
        let width = body.width.max(heading.width() + 2.0 * MARGIN).max(LEAST_WIDTH).ceil();
        let mut page = Self {
            title: title.into(),
            size: Size { width, height: body.height },
            header: vec![heading.starting(MARGIN, MARGIN + 8.0)],
            origin: point(((width - body.width) / 2.0).round(), 0.0),
            figures: Vec::new(),
            pen: point(MARGIN, 0.0),
        };
        page.go_down(MARGIN + 14.0);
        for note in notes {
            page.go_down(LINE);
            page.paragraph(note);
        }
        page.go_down(LINE + 5.0);
        for &(paint, ref meaning) in legend {
            page.key(11.0, &plain(meaning), |at| {
                let rect = Rect { x: at.x, y: at.y - 5.5, width: 11.0, height: 11.0 };
                let hatching = (paint == Paint::WAITING).then(|| Shape::hatching(rect));
                std::iter::once(Shape::filled(rect, 2.0, Colour::Paint(paint)))
                    .chain(hatching)
                    .collect()
            });
        }
        page
    }

    pub fn of(graph: &CallGraph) -> Self {
        let drawing = graph.draw();

        let mut page = Self::new(&graph.title, &graph.notes, &graph.legend, drawing.size);
        for (colour, meaning) in [
            (Colour::Shade, "Total: including what it calls"),
            (Colour::DeepShade, "Self: in its own code"),
        ] {
            page.key(18.0, meaning, |at| {
                vec![Shape::filled(
                    Rect { x: at.x, y: at.y - 1.5, width: 18.0, height: 3.0 },
                    0.0,
                    colour,
                )]
            });
        }
        if graph.edges.iter().any(|edge| !edge.hides.is_empty()) {
            page.key(20.0, "Through or to hidden functions", |at| {
                let curves = vec![straight(at, at + point(20.0, 0.0))];
                vec![Shape::Line { curves, thickness: 1.5, colour: Colour::Line, dashed: true }]
            });
        }
        if graph.nodes.iter().any(|node| node.recursive) {
            page.key(10.0, "Recursive", |at| recursion_mark(at + point(5.0, 0.0)).into());
        }
        let explanations = (graph.groups.iter().map(|group| &group.explanation))
            .chain(graph.edges.iter().map(|edge| &edge.explanation))
            .chain(graph.nodes.iter().map(|node| &node.explanation));
        let figures = drawing.groups.into_iter().chain(drawing.edges).chain(drawing.nodes);
        page.figures = explanations.cloned().zip(figures.map(|figure| figure.shapes)).collect();
        page
    }

    fn go_down(&mut self, distance: f64) {
        self.pen = point(MARGIN, self.pen.y + distance);
        let top = self.pen.y + LINE;
        self.size.height += top - std::mem::replace(&mut self.origin.y, top);
    }

    fn paragraph(&mut self, text: &str) {
        let styled = |line: &str| Text::new(line.trim_end(), 12.0, Colour::Muted);
        let mut line = String::new();
        for word in plain(text).split_inclusive(' ') {
            if styled(&(line.clone() + word)).width() > self.size.width - 2.0 * MARGIN {
                self.header.push(styled(&std::mem::take(&mut line)).starting(MARGIN, self.pen.y));
                self.go_down(LINE);
            }
            line += word;
        }
        self.header.push(styled(&line).starting(MARGIN, self.pen.y));
    }

    /// Adds to the legend a sample of some width, and its meaning.
    fn key(&mut self, width: f64, meaning: &str, sample: impl FnOnce(Point) -> Vec<Shape>) {
        let text = Text::new(meaning, 11.0, Colour::Muted);
        let length = width + 5.0 + text.width();
        if self.pen.x + length > self.size.width - MARGIN {
            self.go_down(LINE);
        }
        self.header.extend(sample(self.pen));
        self.header.push(text.starting(self.pen.x + width + 5.0, self.pen.y));
        self.pen.x += length + 16.0;
    }
}
