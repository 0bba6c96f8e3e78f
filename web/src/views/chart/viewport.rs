//! Which part of a chart is on screen.

use stackglass_analysis::explorer::chart::Window;

pub const ROW: f64 = 20.0;
/// The height of the scale above the first row.
pub const AXIS: f64 = 24.0;
/// The room left and right of the chart.
pub const INSET: f64 = 14.0;
const NARROWEST: f64 = 1e-10;

#[derive(Clone, Copy, PartialEq)]
pub struct Viewport {
    /// Fractions of the chart's width.
    pub from: f64,
    pub to: f64,
    /// The rest are CSS pixels.
    pub scroll: f64,
    pub width: f64,
    pub height: f64,
}

impl Viewport {
    pub fn pixel(&self) -> f64 {
        (self.to - self.from) / (self.width - 2.0 * INSET).max(1.0)
    }

    pub fn x(&self, position: f64) -> f64 {
        INSET + (position - self.from) / self.pixel()
    }

    pub fn position(&self, x: f64) -> f64 {
        self.from + (x - INSET) * self.pixel()
    }

    pub fn y(&self, row: u32) -> f64 {
        AXIS + f64::from(row) * ROW - self.scroll
    }

    pub fn row(&self, y: f64) -> Option<u32> {
        (y >= AXIS).then_some(((y - AXIS + self.scroll) / ROW) as u32)
    }

    pub fn show(&mut self, from: f64, to: f64) {
        let width = (to - from).clamp(NARROWEST, 1.0);
        self.from = from.clamp(0.0, 1.0 - width);
        self.to = self.from + width;
    }

    /// Magnifies by `factor`, and `position` stays where it is.
    pub fn zoom(&mut self, position: f64, factor: f64) {
        let factor = factor.min((self.to - self.from) / NARROWEST);
        self.show(
            position - (position - self.from) / factor,
            position + (self.to - position) / factor,
        );
    }

    pub fn pan(&mut self, pixels: f64) {
        self.show(self.from + pixels * self.pixel(), self.to + pixels * self.pixel());
    }

    /// Moves no further than it takes to have that box in sight, and may `zoom` in on a tiny one.
    pub fn reveal(&mut self, row: u32, from: f64, to: f64, zoom: bool) {
        let (width, middle) = (self.to - self.from, from.midpoint(to));
        if zoom && to > from && to - from < self.pixel() {
            self.show(middle - (to - from) * 20.0, middle + (to - from) * 20.0);
        } else if to <= self.from || from >= self.to {
            self.show(middle - width / 2.0, middle + width / 2.0);
        }
        let top = f64::from(row) * ROW;
        self.scroll =
            self.scroll.max(top + 3.0 * ROW + AXIS - self.height).min(top - 2.0 * ROW).max(0.0);
    }

    /// What to ask for: a little more than shows, so that a pan has something to uncover.
    pub fn window(&self) -> Window {
        let margin = (self.to - self.from) / 4.0;
        let (top, rows) = ((self.scroll / ROW) as u32, (self.height / ROW) as u32);
        Window {
            from: (self.from - margin).max(0.0),
            to: (self.to + margin).min(1.0),
            pixel: self.pixel(),
            top: top.saturating_sub(8),
            bottom: top + rows + 10,
        }
    }
}
