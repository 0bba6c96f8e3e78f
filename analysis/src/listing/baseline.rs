//! The lines of the profile that a listing is compared against.

use std::collections::BTreeMap;

use super::align::align;
use super::source::lines_of;
use super::spots::{LineKey, Scope, Spot, Spots};
use super::{Before, Cost, Options, closest_path};
use crate::model::{FileId, FunctionId, Id, Profile, SourceFile};
use crate::view::diff::{Change, Comparison};

/// What Before has for the function or file that is listed.
pub(super) struct Baseline<'a> {
    comparison: &'a Comparison<'a>,
    spots: BTreeMap<LineKey, Spot>,
    pub function_total: Change,
}

impl<'a> Baseline<'a> {
    pub fn new(comparison: &'a Comparison, function: FunctionId, options: &Options) -> Self {
        let Comparison { before, after, .. } = *comparison;
        let old = comparison.matches.ids().find(|&old| comparison.matches[old] == Some(function));
        let scope = match Scope::new(after, function, options.whole_file) {
            Scope::File(file) => {
                same_file(before.profile(), after.profile().file_path(file)).map(Scope::File)
            }
            _ => old.map(Scope::Function),
        };
        let old_total = old.map_or(0.0, |old| before.functions()[old].total);
        Self {
            comparison,
            spots: scope.map(|scope| Spots::by_line(before, scope).found).unwrap_or_default(),
            function_total: comparison.change(old_total, after.functions()[function].total),
        }
    }
}

/// The file as the baseline has it.
pub(super) struct Earlier<'a> {
    baseline: &'a Baseline<'a>,
    file: Option<FileId>,
    pub text: Vec<&'a str>,
    /// Each line's number in the baseline, or 0. `None` if the numbers are the same.
    numbers: Option<Vec<u32>>,
    /// The baseline's costed lines that are gone, by the line that they came after.
    pub removed: BTreeMap<u32, Vec<u32>>,
}

impl<'a> Earlier<'a> {
    pub fn new(baseline: &'a Baseline, path: &str, now: &SourceFile) -> Self {
        let profile = baseline.comparison.before.profile();
        let file = same_file(profile, path);
        // Text that was read after an edit is not what the baseline's lines count in.
        let source = file.map(|file| &profile.files[file]).filter(|source| !source.changed);
        let text =
            source.and_then(|source| source.text.as_deref()).map(lines_of).unwrap_or_default();
        let is_edited = !text.is_empty() && source.is_some_and(|source| !source.agrees_with(now));
        let numbers =
            now.text.as_deref().filter(|_| is_edited).map(|it| align(&text, &lines_of(it)));
        let mut earlier = Self { baseline, file, text, numbers, removed: BTreeMap::new() };
        let kept = earlier.kept();
        for (old, _) in
            earlier.spots().filter(|(old, _)| earlier.numbers.is_some() && !kept.contains_key(old))
        {
            let after = kept.range(..old).next_back().map_or(0, |(_, &new)| new);
            earlier.removed.entry(after).or_default().push(old);
        }
        earlier
    }

    fn spots(&self) -> impl Iterator<Item = (u32, &'a Spot)> + use<'a> {
        let lines = self.baseline.spots.range((self.file, 1)..=(self.file, u32::MAX));
        lines.map(|(&(_, line), spot)| (line, spot))
    }

    /// Today's number for each of the baseline's lines that an edited file still has.
    fn kept(&self) -> BTreeMap<u32, u32> {
        let pairs = self.numbers.iter().flatten().copied().zip(1..);
        pairs.filter(|&(old, _)| old != 0).collect()
    }

    /// The baseline's totals, by today's line at or above each.
    pub fn costed(&self) -> Vec<(u32, f64)> {
        let kept = self.kept();
        let today = |old| match self.numbers {
            Some(_) => kept.range(..=old).next_back().map_or(1, |(_, &new)| new),
            None => old,
        };
        self.spots().map(|(old, spot)| (today(old), spot.total)).collect()
    }

    pub fn number(&self, today: u32) -> u32 {
        self.numbers
            .as_ref()
            .map_or(today, |numbers| numbers.get(today as usize - 1).copied().unwrap_or(0))
    }

    pub fn before(&self, number: u32, now: &Cost) -> Before {
        let spot = self.baseline.spots.get(&(self.file, number)).filter(|_| number != 0);
        let (own, total) = spot.map_or((0.0, 0.0), |spot| (spot.own[0], spot.total));
        let comparison = self.baseline.comparison;
        Before {
            number,
            own: comparison.change(own, now.own()),
            total: comparison.change(total, now.total),
        }
    }
}

fn same_file(profile: &Profile, path: &str) -> Option<FileId> {
    closest_path(path, profile.files.ids().map(|file| profile.file_path(file))).map(FileId::at)
}
