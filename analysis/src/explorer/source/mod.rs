//! The Source view: a listing as rows that are ready to draw.

mod tabulate;

use std::rc::Rc;

use crate::explorer::Session;
use crate::explorer::selections::DisplayOptions;
use crate::listing::{self, Arrow, Listing, Options, Style, Text};
use crate::model::FunctionId;
use crate::pairing::{Pairing, Side};
use crate::query::FunctionKey;
use crate::select::{QueryError, Selection};
use crate::share::{self, Part, Shared};
use crate::view::diff::Comparison;
use crate::view::explain;
use crate::words::metric_label;
use serde::{Deserialize, Serialize};

use tabulate::Tabulator;

/// Of Callgrind's dozen events, those that most often explain a slow line.
const TELLING_EVENTS: [&str; 3] = ["D1mr", "DLmr", "Bcm"];
const FUNCTIONS_OFFERED: usize = 20;

/// A path and a line.
pub type Position = (String, u32);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SourceQuestion {
    pub function: Option<FunctionKey>,
    pub assembly: bool,
    pub whole_file: bool,
    pub columns: Option<Vec<String>>,
    pub unfolded: Vec<(String, u32, u32)>,
    pub as_shares: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SourceText {
    pub question: SourceQuestion,
    /// Also the lines outside the sampled functions, as the page shows them.
    pub as_shown: bool,
}

#[derive(Serialize, Deserialize)]
pub struct SourceViewModel {
    pub function: FunctionKey,
    pub whole_file: bool,
    /// The function's own hottest line, where the table has other functions' lines too.
    pub hottest: Option<Position>,
    /// The functions with the most self cost, and that cost.
    pub costliest: Vec<(FunctionKey, String)>,
    /// Those beside the query's.
    pub metrics: Vec<OtherMetric>,
    pub notes: Vec<String>,
    pub source: Rc<SourceTable>,
    pub assembly: Option<Rc<SourceTable>>,
}

#[derive(Serialize, Deserialize)]
pub struct OtherMetric {
    pub name: String,
    pub label: String,
    pub shown: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct SourceTable {
    /// The titles of the columns of figures.
    pub heads: Vec<SourceCell>,
    pub rows: Vec<SourceRow>,
    pub paths: Vec<String>,
    /// The rows worth a visit, the hottest first.
    pub hot: Vec<usize>,
    /// Between rows.
    pub arrows: Vec<Arrow>,
    /// In characters.
    pub longest_label: usize,
    pub longest_origin: usize,
    pub longest_code: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub struct SourceRow {
    pub kind: RowKind,
    /// Empty, or one for each head.
    pub cells: Vec<SourceCell>,
    /// A line number or an address.
    pub label: String,
    /// An instruction's source, where that differs from the one above.
    pub origin: String,
    pub code: Vec<(Style, String)>,
    /// Dim text after the code.
    pub remark: String,
    /// In characters, for what stands under a line.
    pub indent: usize,
    /// An index into the paths, and a line. A jump has its target's, and a fold its first.
    pub at: Option<(usize, u32)>,
    /// From 0 to 1. In a comparison it is the change, and below 0 for less.
    pub heat: f32,
}

#[derive(Default, Serialize, Deserialize)]
pub enum RowKind {
    Heading(Option<Text>),
    #[default]
    Line,
    /// A line that only Before has.
    Removed,
    Call(FunctionKey),
    Jump,
    Fold {
        last: u32,
    },
    /// Lines that the profile's sender left out.
    LeftOut,

    Instruction,
}

#[derive(Default, Serialize, Deserialize)]
pub struct SourceCell {
    pub amount: String,
    pub share: String,
    /// How much of the cell its bar fills.
    pub bar: f32,
    pub explanation: String,
    /// CSS classes.
    pub class: String,
}

/// A table is never edited, so comparing its rows would only cost time.
impl PartialEq for SourceTable {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl SourceTable {
    pub fn position(&self, entry: &SourceRow) -> Option<Position> {
        entry.at.map(|(path, line)| (self.paths[path].clone(), line))
    }

    pub fn is_at(&self, entry: &SourceRow, (path, line): &Position) -> bool {
        entry.at.is_some_and(|at| at.1 == *line && self.paths[at.0] == *path)
    }

    pub fn row_of(&self, position: &Position) -> Option<usize> {
        self.rows
            .iter()
            .position(|entry| matches!(entry.kind, RowKind::Line) && self.is_at(entry, position))
    }
}

impl SourceQuestion {
    /// `None` if there is nothing to list.
    pub fn answer(self, session: &mut Session) -> Result<Option<Rc<SourceViewModel>>, String> {
        let selections =
            session.selections(DisplayOptions { as_shares: self.as_shares, by_library: false })?;
        let (selection, comparison) = (&selections.after, selections.comparison());
        let profile = selection.profile();
        let has_places = !profile.files.is_empty()
            || profile.libraries.iter().any(|library| !library.code.is_empty());
        let listing = self
            .listing(selection, comparison.as_ref())
            .filter(|listing| has_places && listing.total != 0.0 || !listing.files.is_empty());
        Ok(listing.map(|listing| self.model(selection, &listing, comparison.as_ref()).into()))
    }

    /// `None` if neither side has the function.
    fn listing(&self, selection: &Selection, comparison: Option<&Comparison>) -> Option<Listing> {
        let function = match &self.function {
            Some(key) => selection.find(key),
            None => listing::first_function(selection),
        };
        let has_lines =
            |function: FunctionId| selection.profile().functions[function].file.is_some();
        let options = Options {
            // Without lines, instructions are all that there is to list.
            assembly: self.assembly || function.is_some_and(|function| !has_lines(function)),
            whole_file: self.whole_file,
            unfolded: self.unfolded.clone(),
        };
        Some(match (function, comparison) {
            (Some(function), Some(comparison)) => Listing::compared(comparison, function, &options),
            (None, Some(comparison)) => Listing::gone(
                comparison,
                comparison.before.find(self.function.as_ref()?)?,
                &options,
            ),
            (function, None) => Listing::new(selection, function?, &options),
        })
    }

    fn model(
        &self,
        selection: &Selection,
        listing: &Listing,
        comparison: Option<&Comparison>,
    ) -> SourceViewModel {
        let others = &listing.columns[1..];
        let has_room = listing.assembly.is_none() && comparison.is_none();
        let metrics: Vec<_> = (others.iter().map(|column| &column.metric))
            .map(|metric| OtherMetric {
                shown: match &self.columns {
                    Some(chosen) => chosen.contains(&metric.name),
                    None => {
                        has_room
                            && (others.len() <= TELLING_EVENTS.len()
                                || TELLING_EVENTS.contains(&&*metric.name))
                    }
                },
                name: metric.name.clone(),
                label: metric_label(metric),
            })
            .collect();
        let untransformed = listing::untransformed(selection);
        let tabulator = Tabulator {
            selection: untransformed.as_ref().unwrap_or(selection),
            comparison,
            listing,
            columns: (1..)
                .zip(&metrics)
                .filter(|(_, metric)| metric.shown)
                .map(|(column, _)| column)
                .collect(),
        };
        SourceViewModel {
            function: listing.function.clone(),
            whole_file: self.whole_file,
            hottest: self.whole_file.then(|| hottest_line(selection, &listing.function)).flatten(),
            costliest: costliest(selection),
            notes: self.notes(listing, comparison),
            source: tabulator.source().into(),
            assembly: listing.assembly.as_ref().map(|assembly| tabulator.assembly(assembly).into()),
            metrics,
        }
    }

    fn notes(&self, listing: &Listing, comparison: Option<&Comparison>) -> Vec<String> {
        let has = |text| listing.files.iter().any(|file| file.text == text);
        // Code that was inlined from a library has no text, and its heading says so.
        let own_is = |text| listing.files.first().is_some_and(|file| file.text == text);
        let assembly = listing.assembly.as_ref();
        let binary = listing.function.library.as_deref().unwrap_or("the program");
        let is_gone = comparison.is_some_and(|it| it.after.find(&listing.function).is_none());
        let is_guessed = listing.files.iter().any(|file| file.is_pairing_guessed);
        let notes = [
            (is_gone, "This function is gone in After. These are its lines in Before.".into()),
            (is_guessed, "Without the source of both runs, lines are paired by their distance from the start of their function, and an edit inside it goes unnoticed. The Compare menu gives Before its source.".into()),
            (comparison.is_some() && assembly.is_some(), "The instructions and their costs are After's.".into()),
            (has(Text::Changed), "The source has changed, or was saved again, since it was profiled, so costs may stand beside the wrong lines. Drop the version that was built.".into()),
            (own_is(Text::Missing), "Source is missing. Drop its file or your project's folder here: it stays on this computer.".into()),
            (own_is(Text::Withheld), "The sender left the source out. If you have it, drop its file or the project's folder here: it stays on this computer.".into()),
            (listing.files.is_empty(), "The profile has no line numbers for this function. Native code has them only with debug information (-g), and some profilers keep none.".into()),
            (listing.untransformed, "This file records calls, not stacks, so lines are shown without the transforms.".into()),
            (self.assembly && assembly.is_none() && !is_gone, "This function has no instruction addresses. A recording has them for code in a binary, not for scripts or generated code. Callgrind has them with --dump-instr=yes.".into()),
            (assembly.is_some_and(|assembly| !assembly.has_code), format!("Drop {binary} here to see its instructions.")),
            (assembly.is_some_and(|assembly| assembly.other_build), format!("These instructions are from another build of {binary}. Drop the one that was profiled.")),
        ];
        notes
            .into_iter()
            .filter_map(|(applies, note): (bool, String)| applies.then_some(note))
            .collect()
    }
}

fn hottest_line(selection: &Selection, function: &FunctionKey) -> Option<Position> {
    let listing = Listing::new(selection, selection.find(function)?, &Options::default());
    listing.hottest().map(|(file, line)| (listing.files[file].path.clone(), line.number))
}

fn costliest(selection: &Selection) -> Vec<(FunctionKey, String)> {
    let mut costs: Vec<_> =
        selection.functions().entries().filter(|(_, cost)| cost.own > 0.0).collect();
    costs.sort_by(|(_, a), (_, b)| b.own.total_cmp(&a.own));
    let named = costs.iter().map(|&(id, cost)| {
        (FunctionKey::of(selection.profile(), id), explain::marked_amount(selection, cost.own))
    });
    named.take(FUNCTIONS_OFFERED).collect()
}

impl SourceText {
    pub fn answer(self, session: &mut Session) -> Result<Vec<u8>, String> {
        let Self { mut question, as_shown } = self;
        let (mut after, mut before) = (session.selection(), session.baseline());
        if !as_shown {
            let (omitted, keys) = (&[Part::UnsampledSource], question.function.as_mut_slice());
            let selected = |found: Result<Selection, QueryError>| {
                found.map(Rc::new).map_err(|error| error.to_string())
            };
            (after, before) = match before {
                Some(before) => {
                    let (baseline, Shared { profile, query }) =
                        share::without_in_both(&before, &after, omitted, keys)
                            .map_err(|error| error.to_string())?;
                    let pairing = Pairing::new(baseline.into(), profile.into());
                    let side = |side| selected(pairing.select(side, &query));
                    (side(Side::After)?, Some(side(Side::Before)?))
                }
                None => {
                    let Shared { profile, query } =
                        share::without(&after, omitted, keys).map_err(|error| error.to_string())?;
                    (selected(Selection::new(profile.into(), &query))?, None)
                }
            };
        }
        let comparison =
            before.as_ref().map(|before| Comparison::new(before, &after, question.as_shares));
        let comparison = comparison.transpose().map_err(|error| error.to_string())?;
        let listing = question.listing(&after, comparison.as_ref());
        Ok(listing.map(|listing| listing.to_string().into()).unwrap_or_default())
    }
}
