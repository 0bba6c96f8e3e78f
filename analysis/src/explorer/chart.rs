//! Rows of boxes: what a flame graph and a timeline both come down to.
//!
//! Across, a position is a fraction of the whole chart's width.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::search::Matches;
use super::selections::Paint;
use crate::model::{FunctionId, Unit};
use crate::query::{CodeGroup, FunctionKey, SpanFilter};
use crate::words;

/// Neighbours narrower than this many pixels become one tile if they look alike.
const SLIVER: f64 = 3.0;
/// No label fits in fewer pixels, even after some zooming.
const LABELLED: f64 = 12.0;

/// The part of a chart that is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub from: f64,
    pub to: f64,
    /// The width of one pixel.
    pub pixel: f64,
    pub top: u32,
    /// The row after the last.
    pub bottom: u32,
}

/// What stands out.
pub struct Emphasis<'a> {
    pub function: Option<FunctionId>,
    pub path: Option<u64>,
    pub group: Option<&'a CodeGroup>,
    pub search: &'a Matches,
    /// The paint that was picked in the legend.
    pub paint: Option<Paint>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Chart {
    /// Those of one fill are together, which makes them quick to paint.
    pub tiles: Vec<Tile>,
    pub labels: Vec<Label>,
    /// How many rows there are, as far as is known from this window.
    pub rows: u32,
    pub headings: Vec<Heading>,
    /// A flame's widest boxes, even those above the window, to keep in sight when it scrolls.
    pub ancestors: Vec<Ancestor>,
    pub axis: Option<Axis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tile {
    pub row: u32,
    pub from: f64,
    pub to: f64,
    pub label: Option<u32>,
    pub paint: Paint,
    pub look: Look,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Look {
    Plain,
    Dimmed,
    /// The selected function, on another path than the selected one.
    Related,
    Selected,
    /// A thin line under its row.
    Band,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub name: String,
    /// A figure to put after the name where there is room.
    pub note: String,
}

/// The first row of a thread's lane.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heading {
    pub row: u32,
    pub label: Label,
    pub open: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ancestor {
    pub row: u32,
    pub from: f64,
    pub to: f64,
    pub name: String,
}

/// What the whole width stands for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Axis {
    /// The value at the left end.
    pub start: f64,
    pub extent: f64,
    pub unit: Unit,
}

/// Which box is meant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum HitQuery {
    At {
        row: u32,
        x: f64,
        pixel: f64,
    },
    /// The box on that path, or else the function's widest one.
    Function {
        key: FunctionKey,
        path: Option<u64>,
    },
    /// A neighbour of the box at that place.
    Beside {
        row: u32,
        x: f64,
        direction: Direction,
    },
    First,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Direction {
    Up,
    Down,
    Left,
    Right,
}

/// One box, described.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hit {
    pub row: u32,
    pub from: f64,
    pub to: f64,
    /// Its name, and on further lines what it stands for.
    pub text: String,
    pub target: Target,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Target {
    Function {
        key: FunctionKey,
        path: Option<u64>,
    },
    /// The row of startup frames.
    Fold,
    /// A thread's heading, by its label.
    Lane(String),
    Span(SpanFilter),
    Nothing,
}

impl Emphasis<'_> {
    /// `path` is `None` where boxes are not told apart by path.
    pub(super) fn look(&self, function: FunctionId, path: Option<u64>, paint: Paint) -> Look {
        match self.function == Some(function) {
            true if self.path.zip(path).is_some_and(|(wanted, own)| wanted != own) => Look::Related,
            true => Look::Selected,
            false if self.dims(function, paint) => Look::Dimmed,
            false => Look::Plain,
        }
    }

    pub(super) fn dims(&self, function: FunctionId, paint: Paint) -> bool {
        self.search.dims(function) || self.paint.is_some_and(|picked| picked != paint)
    }
}

impl Axis {
    /// Round positions between `from` and `to`, at least `gap` apart, each with its label.
    pub fn ticks(&self, from: f64, to: f64, gap: f64) -> Vec<(f64, String)> {
        let least = (gap * self.extent).max(1.0);
        let power = 10f64.powf(least.log10().floor());
        let steps = [1.0, 2.0, 5.0, 10.0].map(|times| times * power);
        let Some(step) = steps.into_iter().find(|&step| step >= least && step.is_finite()) else {
            return Vec::new();
        };
        let units: &[(f64, &str)] = match self.unit {
            Unit::Nanoseconds => &[(1e9, " s"), (1e6, " ms"), (1e3, " µs"), (1.0, " ns")],
            Unit::Bytes => &[(1e9, " GB"), (1e6, " MB"), (1e3, " kB"), (1.0, " B")],
            Unit::Count | Unit::Samples => &[(1e9, " G"), (1e6, " M"), (1.0, "")],
        };
        let (size, suffix) =
            units.iter().find(|unit| unit.0 <= self.start + to * self.extent).unwrap_or(&(1.0, ""));
        let digits = (size / step).log10().ceil().max(0.0) as usize;
        let first = ((self.start + from * self.extent) / step).ceil().max(0.0) as u64;
        let values = (first..).map(|index| index as f64 * step);
        let label = |value: f64| match value / size {
            0.0 => "0".into(),
            scaled if digits == 0 => format!("{}{suffix}", words::count(scaled)),
            scaled => format!("{scaled:.digits$}{suffix}"),
        };
        let shown = values.take_while(|&value| value <= self.start + to.min(1.0) * self.extent);
        shown.map(|value| ((value - self.start) / self.extent, label(value))).collect()
    }
}

/// Collects the tiles of a window. Those of one row must come from left to right.
pub(super) struct Tiler {
    pub window: Window,
    chart: Chart,
    /// For each row of the window, its last tile if that is slivers.
    slivers: Vec<Option<usize>>,
    names: FxHashMap<FunctionId, u32>,
}

impl Tiler {
    pub fn new(window: Window) -> Self {
        let slivers = vec![None; window.bottom.saturating_sub(window.top) as usize];
        Self { window, chart: Chart::default(), slivers, names: FxHashMap::default() }
    }

    pub fn shows(&self, row: u32) -> bool {
        (self.window.top..self.window.bottom).contains(&row)
    }

    /// Returns the tile's index if it is wide enough for a label.
    pub fn add(
        &mut self,
        row: u32,
        (from, to): (f64, f64),
        paint: Paint,
        look: Look,
    ) -> Option<usize> {
        let Window { pixel, top, .. } = self.window;
        if !self.shows(row) || to < self.window.from || from > self.window.to {
            return None;
        }
        let (tiles, slivers) = (&mut self.chart.tiles, &mut self.slivers[(row - top) as usize]);
        let is_sliver = to - from < SLIVER * pixel;
        if let Some(last) = slivers.filter(|_| is_sliver).map(|index| &mut tiles[index])
            && (last.paint, last.look) == (paint, look)
            && from - last.to < pixel
        {
            last.to = last.to.max(to);
            return None;
        }
        *slivers = is_sliver.then_some(tiles.len());
        tiles.push(Tile { row, from, to, label: None, paint, look });
        (to - from >= LABELLED * pixel).then_some(tiles.len() - 1)
    }

    pub fn label(&mut self, tile: usize, name: &str, note: String) {
        self.chart.tiles[tile].label = Some(self.chart.labels.len() as u32);
        self.chart.labels.push(Label { name: words::short_name(name, 56).into(), note });
    }

    /// Like [`Tiler::label`], with one label for all the boxes of a function.
    pub fn name(&mut self, tile: usize, function: FunctionId, name: &str) {
        match self.names.get(&function) {
            Some(&label) => self.chart.tiles[tile].label = Some(label),
            None => {
                self.names.insert(function, self.chart.labels.len() as u32);
                self.label(tile, name, String::new());
            }
        }
    }

    pub fn ancestor(&mut self, row: u32, (from, to): (f64, f64), name: &str) {
        let window = self.window;
        if row < window.bottom && to - from >= (window.to - window.from) / 2.0 {
            let name = words::short_name(name, 32).into();
            self.chart.ancestors.push(Ancestor { row, from, to, name });
        }
    }

    pub fn finish(mut self, rows: u32, headings: Vec<Heading>, axis: Axis) -> Chart {
        self.chart.tiles.sort_by_key(|tile| (tile.look == Look::Dimmed, tile.paint));
        Chart { rows, headings, axis: Some(axis), ..self.chart }
    }
}
