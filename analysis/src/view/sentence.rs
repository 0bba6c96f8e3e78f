//! Sentences whose phrases link to their evidence.

use std::cell::OnceCell;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::io_callers::is_outside_libc;
use super::tally::{heaviest, sums};
use crate::model::*;
use crate::select::{Category, Selection};
use crate::words::short_name;

const NAME_WIDTH: usize = 48;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sentence(pub Vec<Phrase>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Phrase {
    pub text: String,
    pub tone: Tone,
    pub link: Option<Link>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tone {
    Plain,
    Strong,
    Code,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Link {
    Function(FunctionId),
    Line {
        function: FunctionId,
        file: FileId,
        line: u32,
    },
    Timeline,
    Flame,
    Functions,
    Requests,
    /// The Requests view, at the route of the requests of this name.
    Route(StrId),
    Io,
    Locks,
    /// The sentence is of this metric, and so are its other links.
    Metric(HeapMetric),
}

impl Sentence {
    pub(super) fn text(self, text: impl Into<String>) -> Self {
        self.phrase(text, Tone::Plain, None)
    }

    pub(super) fn strong(self, text: impl Into<String>, link: Link) -> Self {
        self.phrase(text, Tone::Strong, Some(link))
    }

    pub(super) fn code(self, text: &str, link: Link) -> Self {
        self.phrase(short_name(text, NAME_WIDTH), Tone::Code, Some(link))
    }

    pub(super) fn command(self, text: &str) -> Self {
        self.phrase(text, Tone::Code, None)
    }

    pub(super) fn function(self, profile: &Profile, function: FunctionId) -> Self {
        self.code(profile.name(function), Link::Function(function))
    }

    /// `cart.rs:140 in load_items`, or the function alone without a line.
    pub(super) fn site(self, profile: &Profile, site: Site) -> Self {
        let Site { function, file, line } = site;
        let Some(file) = file.filter(|_| line != 0) else {
            return self.function(profile, function);
        };
        let place = format!("{}:{line}", base_name(profile.file_path(file)));
        self.strong(place, Link::Line { function, file, line })
            .text(" in ")
            .function(profile, function)
    }

    fn phrase(mut self, text: impl Into<String>, tone: Tone, link: Option<Link>) -> Self {
        self.0.push(Phrase { text: text.into(), tone, link });
        self
    }
}

impl fmt::Display for Sentence {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|phrase| out.write_str(&phrase.text))
    }
}

/// A line of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Site {
    pub function: FunctionId,
    pub file: Option<FileId>,
    pub line: u32,
}

impl Site {
    pub fn at(function: FunctionId, place: Place) -> Self {
        Self { function, file: place.file, line: place.line }
    }

    /// What identifies its line. Several functions can share one, as a template's instantiations
    /// or a closure and its parent do. Without a line, the function stands for it.
    pub(super) fn key(self) -> (Option<FunctionId>, Option<FileId>, u32) {
        let has_line = self.file.is_some() && self.line != 0;
        ((!has_line).then_some(self.function), self.file, self.line)
    }

    /// The line with the highest sum, as a site of the function that has most of it.
    pub(super) fn heaviest(costs: impl IntoIterator<Item = (Self, f64)>) -> Option<(Self, f64)> {
        let sites = sums(costs);
        let (line, cost) = heaviest(sites.iter().map(|(site, &cost)| (site.key(), cost)))?;
        let (site, _) = heaviest(sites.into_iter().filter(|(site, _)| site.key() == line))?;
        Some((site, cost))
    }
}

/// Finds the user's nearest line for a stack: blaming `malloc` would help nobody.
pub(super) struct Blame<'s> {
    selection: &'s Selection,
    /// For each stack, itself if it is the user's, or else the frame that the user's code called.
    boundaries: OnceCell<Table<StackId, Option<StackId>>>,
}

impl<'s> Blame<'s> {
    pub fn new(selection: &'s Selection) -> Self {
        Self { selection, boundaries: OnceCell::new() }
    }

    /// The innermost frame of the user's, and the function that it called.
    fn nearest(&self, stack: StackId) -> Option<(StackId, Option<FunctionId>)> {
        let (selection, profile) = (self.selection, &**self.selection.profile());
        let is_mine = |stack| selection.category(profile.leaf(stack)) == Category::Mine;
        let boundaries = self.boundaries.get_or_init(|| {
            let mut boundaries = profile.stacks.with(None);
            for stack in profile.stacks.ids() {
                boundaries[stack] = match selection.caller(stack) {
                    _ if is_mine(stack) => Some(stack),
                    Some(caller) if is_mine(caller) => Some(stack),
                    caller => caller.and_then(|caller| boundaries[caller]),
                };
            }
            boundaries
        });
        match boundaries[stack]? {
            mine if is_mine(mine) => Some((mine, None)),
            called => Some((selection.caller(called)?, Some(profile.leaf(called)))),
        }
    }

    /// The user's line that a recorded stack ran under, and the function that this line called.
    pub fn mine(&self, stack: StackId) -> Option<(Site, Option<FunctionId>)> {
        let (mine, called) = self.nearest(self.selection.transformed(stack)?)?;
        Some((self.site_of(mine), called))
    }

    /// If a library called the stack's user code back: the user's line that called it, and what.
    pub fn called_back(&self, stack: StackId) -> Option<(Site, FunctionId)> {
        let (mine, _) = self.nearest(self.selection.transformed(stack)?)?;
        let (outer, called) = self.nearest(self.selection.caller(mine)?)?;
        Some((self.site_of(outer), called?))
    }

    /// The user's line or, without one, the innermost frame outside libc and the loader.
    pub fn site(&self, stack: StackId) -> Option<Site> {
        const NEARBY: usize = 16;
        let profile = self.selection.profile();
        let is_caller = |&frame: &StackId| is_outside_libc(profile, profile.leaf(frame));
        let frames = std::iter::successors(self.selection.transformed(stack), |&frame| {
            self.selection.caller(frame)
        });
        self.mine(stack)
            .map(|(site, _)| site)
            .or_else(|| frames.take(NEARBY).find(is_caller).map(|frame| self.site_of(frame)))
    }

    fn site_of(&self, frame: StackId) -> Site {
        let profile = self.selection.profile();
        let location = profile.locations[profile.stacks[frame].location];
        Site::at(location.function, location.place)
    }
}
