//! The call graph: which functions to show, what to write on them, and where it all goes.
//!
//! [`CallGraph::new`] prunes a selection and words its figures; [`CallGraph::draw`] lays that out as
//! shapes, which the page, SVG and PDF paint alike.

mod call_index;
mod caption;
mod drawing;
pub(crate) mod export_page;
pub(crate) mod font;
mod geometry;
mod indirect_calls;
mod iterators;
mod layout;
mod links;
mod other_side;
mod prune;
mod shapes;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use crate::explorer::selections::{ComparedSelections, Paint};
use crate::query::FunctionKey;
use crate::select::Selection;
pub(crate) use caption::{categories, measured, title};
pub use drawing::{Drawing, Figure};
pub(crate) use geometry::point;
pub use geometry::{Curve, Point, Rect, Size};
use other_side::OtherSide;
pub use shapes::{Colour, Shape, Text, path_data};

/// Which part of the graph to show. None of it changes a figure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// The least share of the whole, from 0 to 1, that a function must cost. Without it, the share
    /// is what leaves about 25 functions.
    pub minimum: Option<f64>,
    /// Shows only this function, its callers and its callees.
    pub around: Option<FunctionKey>,
    /// How many levels of callers and of callees to show around it.
    pub up: u8,
    pub down: u8,
    /// Functions to show whatever they cost.
    pub also: Vec<FunctionKey>,
    /// Writes shares in place of amounts.
    pub percent: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { minimum: None, around: None, up: 2, down: 2, also: Vec::new(), percent: false }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallGraph {
    pub title: String,
    /// Sentences on what was measured and what is left out.
    pub notes: Vec<String>,
    /// The costliest first.
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    pub groups: Vec<Group>,
    /// What the paints of the nodes mean.
    pub legend: Vec<(Paint, String)>,
    /// The share that took the place of [`Options::minimum`].
    pub minimum: f64,
    /// The node of [`Options::around`], if the selection has that function.
    pub centre: Option<usize>,
    /// How many functions the selection has.
    pub functions: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub function: FunctionKey,
    /// Shortened, and free of control characters.
    pub name: String,
    /// The lines under the name.
    pub figures: Vec<String>,
    pub explanation: String,
    pub paint: Paint,
    pub recursive: bool,
    pub group: Option<usize>,
    /// If it stands for the hidden members of its group, the costliest of them.
    pub hides: Vec<FunctionKey>,
    /// Shares of the whole, from 0 to 1.
    pub own: f64,
    pub total: f64,
}

/// An edge that lacks one of its nodes is a stub: it stands for callers or callees not shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    pub from: Option<usize>,
    pub to: Option<usize>,
    pub label: Vec<String>,
    pub explanation: String,
    /// From 0 to 1, where 1 is the costliest edge drawn.
    pub weight: f64,
    pub colour: Colour,
    /// The functions that it skips or stands for, or the costliest of them. Empty for a plain call.
    pub hides: Vec<FunctionKey>,
}

impl Edge {
    pub fn is_stub(&self) -> bool {
        self.from.is_none() || self.to.is_none()
    }

    pub(crate) fn thickness(&self) -> f64 {
        if self.is_stub() { 1.0 } else { 1.0 + 4.0 * self.weight.powf(0.7) }
    }
}

/// Functions that call each other in a file that cannot tell their totals apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub heading: Vec<String>,
    pub explanation: String,
}

impl CallGraph {
    pub fn new(selection: &Selection, options: &Options) -> Self {
        Self::build(selection, None, None, options)
    }

    /// In the paints of `selections`. A comparison shows After, or Before if `flipped`, and what changed.
    pub fn of_selections(
        selections: &ComparedSelections,
        flipped: bool,
        options: &Options,
    ) -> Self {
        match selections.comparison() {
            Some(comparison) => {
                let other_side = OtherSide::new(&comparison, flipped);
                Self::build(other_side.drawn, None, Some(&other_side), options)
            }
            None => Self::build(&selections.after, Some(selections), None, options),
        }
    }

    fn build(
        selection: &Selection,
        selections: Option<&ComparedSelections>,
        other_side: Option<&OtherSide>,
        options: &Options,
    ) -> Self {
        let call_index = call_index::CallIndex::of(selection);
        let past_iterators = call_index.past_iterators(options);
        let mut choice =
            prune::choose(past_iterators.as_ref().unwrap_or(&call_index), other_side, options);
        let call_index = call_index.joined(std::mem::take(&mut choice.rests));
        let links = links::between(&call_index, &choice);
        let captions = caption::Captions {
            call_index: &call_index,
            selections,
            other_side,
            percent: options.percent,
        };
        captions.graph(&choice, &links)
    }
}
