//! The lines of the profile that a listing is compared against.

use std::collections::BTreeMap;

use super::places::{CostsByPlace, LineKey, PlaceCost, Scope};
use super::source::lines_of;
use super::{Before, Cost, Options};
use crate::model::{FileId, FunctionId};
use crate::pairing::{LinePairing, Side};
use crate::view::diff::{Change, Comparison};

/// How far above a removed line a line is looked for that is still there.
const FARTHEST: u32 = 1000;

/// What Before has for the function or file that is listed.
pub(super) struct Baseline<'a> {
    comparison: &'a Comparison<'a>,
    places: BTreeMap<LineKey, PlaceCost>,
    pub function_total: Change,
}

impl<'a> Baseline<'a> {
    pub fn new(comparison: &'a Comparison, function: FunctionId, options: &Options) -> Self {
        let Comparison { before, after, pairing, .. } = comparison;
        let old = pairing.functions.partner(Side::After, function);
        let scope = match Scope::new(after, function, options.whole_file) {
            Scope::File(file) => pairing.files.partner(Side::After, file).map(Scope::File),
            _ => old.map(Scope::Function),
        };
        let old_total = old.map_or(0.0, |old| before.functions()[old].total);
        Self {
            comparison,
            places: scope
                .map(|scope| CostsByPlace::by_line(before, scope).found)
                .unwrap_or_default(),
            function_total: comparison.change(old_total, after.functions()[function].total),
        }
    }

    /// After's files for those in which Before has a cost here.
    pub fn files(&self) -> impl Iterator<Item = FileId> {
        let files = &self.comparison.pairing.files;
        self.places.keys().filter_map(|&(file, _)| files.partner(Side::Before, file?))
    }
}

/// One of After's files, as the baseline has it.
pub(super) struct BaselineFile<'a> {
    baseline: &'a Baseline<'a>,
    /// `None` for a file that is new.
    partner: Option<(FileId, &'a LinePairing)>,
    pub text: Vec<&'a str>,
    /// The baseline's costed lines that are gone, by the line that they came after.
    pub removed: BTreeMap<u32, Vec<u32>>,
}

impl<'a> BaselineFile<'a> {
    pub fn new(baseline: &'a Baseline, file: FileId) -> Self {
        let Comparison { before, pairing, .. } = baseline.comparison;
        let partner =
            pairing.files.partner(Side::After, file).zip(pairing.lines(Side::After, file));
        // Text that was read after an edit is not what the baseline's lines count in.
        let source =
            partner.map(|(file, _)| &before.profile().files[file]).filter(|it| !it.changed);
        let text =
            source.and_then(|source| source.text.as_deref()).map(lines_of).unwrap_or_default();
        let mut earlier = Self { baseline, partner, text, removed: BTreeMap::new() };
        for (old, _) in earlier.places() {
            if earlier.today(old).is_none() {
                earlier.removed.entry(earlier.today_or_above(old)).or_default().push(old);
            }
        }
        earlier
    }

    /// The lines were paired without the text of both sides.
    pub fn is_guessed(&self) -> bool {
        self.partner.is_some_and(|(_, lines)| !lines.is_certain()) && self.places().next().is_some()
    }

    fn places(&self) -> impl Iterator<Item = (u32, &'a PlaceCost)> + use<'a> {
        let places = &self.baseline.places;
        let file = self.partner.map(|(file, _)| Some(file));
        let lines = file.into_iter().flat_map(|file| places.range((file, 1)..=(file, u32::MAX)));
        lines.map(|(&(_, line), place_cost)| (line, place_cost))
    }

    fn today(&self, old: u32) -> Option<u32> {
        self.partner?.1.partner(Side::Before, old)
    }

    /// Today's number of the nearest line at or above `old` that is still there, or 0.
    fn today_or_above(&self, old: u32) -> u32 {
        (old.saturating_sub(FARTHEST)..=old).rev().find_map(|line| self.today(line)).unwrap_or(0)
    }

    /// The baseline's totals, by today's line at or above each.
    pub fn costed(&self) -> Vec<(u32, f64)> {
        self.places()
            .map(|(old, place_cost)| (self.today_or_above(old).max(1), place_cost.total))
            .collect()
    }

    /// The baseline's number for one of today's lines, or 0 if it is new.
    pub fn number(&self, today: u32) -> u32 {
        self.partner.and_then(|(_, lines)| lines.partner(Side::After, today)).unwrap_or(0)
    }

    pub fn before(&self, number: u32, now: &Cost) -> Before {
        let file = self.partner.filter(|_| number != 0).map(|(file, _)| file);
        let place_cost = file.and_then(|file| self.baseline.places.get(&(Some(file), number)));
        let (own, total) =
            place_cost.map_or((0.0, 0.0), |place_cost| (place_cost.own[0], place_cost.total));
        let comparison = self.baseline.comparison;
        Before {
            number,
            own: comparison.change(own, now.own()),
            total: comparison.change(total, now.total),
            at_least: place_cost.is_some_and(|place_cost| place_cost.at_least),
        }
    }
}
