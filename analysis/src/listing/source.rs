//! Sets line costs beside their text, and folds what is cold.

use std::collections::{BTreeMap, BTreeSet};

use super::align::align;
use super::highlight::{Highlighter, Style};
use super::spots::{LineKey, Scope, Spot, Spots};
use super::{Before, Cost, File, Line, Options, Row, Text, sample_cost};
use crate::model::{FileId, FunctionId, Profile, base_name};
use crate::query::FunctionKey;
use crate::select::Selection;

/// Lines shown on each side of one that has a cost.
const CONTEXT: u32 = 3;
/// A fold takes a row itself, and breaks up the code.
const SHORTEST_FOLD: u32 = 6;
/// Past this many in a file, the cheapest lines are folded too.
const MOST_COSTED_LINES: usize = 1500;

/// The same function in the profile that is compared against.
pub(super) struct Baseline<'a> {
    selection: &'a Selection,
    spots: BTreeMap<LineKey, Spot>,
    pub function_costs: (f64, f64),
}

impl<'a> Baseline<'a> {
    pub fn new(
        selection: &'a Selection,
        after: &Selection,
        function: FunctionId,
        options: &Options,
    ) -> Self {
        let profile = selection.profile();
        // An edit moves a function's line, and a build in another folder its path.
        let key = FunctionKey { line: None, ..FunctionKey::of(after.profile(), function) };
        let anywhere = FunctionKey { file: None, ..key.clone() };
        let by_name = FunctionKey::named(&*key.name);
        let function = [&key, &anywhere, &by_name].into_iter().find_map(|key| key.find(profile));
        let whole_file =
            key.file.filter(|_| options.whole_file).and_then(|path| same_file(profile, &path));
        let scope = whole_file.map(Scope::File).or(function.map(Scope::Function));
        let costs = function.map(|function| selection.functions()[function]).unwrap_or_default();
        Self {
            selection,
            spots: scope.map(|scope| Spots::by_line(selection, scope).found).unwrap_or_default(),
            function_costs: (costs.own, costs.total),
        }
    }
}

/// The file whose path ends most like `path`.
fn same_file(profile: &Profile, path: &str) -> Option<FileId> {
    let alike = |file| {
        profile
            .file_path(file)
            .rsplit('/')
            .zip(path.rsplit('/'))
            .take_while(|(a, b)| a == b)
            .count()
    };
    let named =
        profile.files.ids().filter(|&file| base_name(profile.file_path(file)) == base_name(path));
    named.max_by_key(|&file| (profile.file_path(file) == path, alike(file)))
}

pub(super) fn list(
    mut spots: Spots<LineKey>,
    function: FunctionId,
    baseline: Option<&Baseline>,
    options: &Options,
) -> Vec<File> {
    let function = spots.selection.profile().functions[function];
    let mut costs = BTreeMap::from_iter(function.file.map(|file| (file, f64::INFINITY)));
    for (&(file, _), spot) in &spots.found {
        file.into_iter().for_each(|file| *costs.entry(file).or_default() += spot.total);
    }
    let mut files = Vec::from_iter(costs);
    files.sort_by(|a, b| b.1.total_cmp(&a.1));
    let listed = files.into_iter().map(|(file, _)| {
        let heading = if Some(file) == function.file { function.line } else { 0 };
        Sheet::new(&mut spots, file, baseline, options).list(heading)
    });
    listed.filter(|file| file.lines().next().is_some()).collect()
}

/// One file being listed.
struct Sheet<'a, 'spots> {
    spots: &'a mut Spots<'spots, LineKey>,
    file: FileId,
    path: &'a str,
    text: Option<Vec<&'a str>>,
    changed: bool,
    earlier: Option<Earlier<'a>>,
    options: &'a Options,
}

/// The file as the baseline has it.
struct Earlier<'a> {
    baseline: &'a Baseline<'a>,
    file: Option<FileId>,
    text: Vec<&'a str>,
    /// Each line's number in the baseline, or 0. `None` if the numbers are the same.
    numbers: Option<Vec<u32>>,
    /// The baseline's costed lines that are gone, by the line that they came after.
    removed: BTreeMap<u32, Vec<u32>>,
}

impl<'a, 'spots> Sheet<'a, 'spots> {
    fn new(
        spots: &'a mut Spots<'spots, LineKey>,
        file: FileId,
        baseline: Option<&'a Baseline>,
        options: &'a Options,
    ) -> Self {
        let profile = spots.selection.profile();
        let (path, source) = (profile.file_path(file), &profile.files[file]);
        let given = options.texts.iter().find(|(given, _)| given == path).map(|(_, text)| text);
        let text = given.or(source.text.as_ref()).map(|text| lines_of(text));
        let earlier = baseline.map(|baseline| Earlier::new(baseline, path, text.as_deref()));
        Self {
            spots,
            file,
            path,
            text,
            changed: source.changed && given.is_none(),
            earlier,
            options,
        }
    }

    fn list(mut self, heading: u32) -> File {
        let shown = self.shown(heading);
        let mut highlighter = Highlighter::new(self.path);
        let (mut rows, mut next) = (Vec::new(), 1);
        rows.extend(self.removed_after(0));
        for &number in &shown {
            rows.extend(self.fold(next, number - 1));
            let text = self.text.as_deref().unwrap_or_default();
            let skipped = text.iter().take(number as usize - 1).skip(next as usize - 1);
            skipped.for_each(|line| highlighter.skip(line));
            let code = text
                .get(number as usize - 1)
                .map(|line| highlighter.line(line))
                .unwrap_or_default();
            let cost = self.spots.take(&(Some(self.file), number));
            // Nothing runs on a blank line or a comment. Scripts are said to start on line 1.
            let is_code = |(style, piece): &(Style, String)| {
                *style != Style::Comment && !piece.trim().is_empty()
            };
            self.changed |= number > 1 && cost.own() > 0.0 && !code.iter().any(is_code);
            let before = self
                .earlier
                .as_ref()
                .map(|earlier| earlier.before(earlier.number(number), &cost, self.spots.selection));
            rows.push(Row::Line(Line { number, code, cost, before }));
            rows.extend(self.removed_after(number));
            next = number.saturating_add(1);
        }
        rows.extend(self.fold(next, u32::MAX));
        let text = match self.text {
            None => Text::Missing,
            Some(_) if self.changed => Text::Changed,
            Some(_) => Text::Present,
        };
        File { path: self.path.into(), text, rows }
    }

    fn between(&self, first: u32, last: u32) -> impl Iterator<Item = (u32, &Spot)> {
        let range = (Some(self.file), first)..=(Some(self.file), last);
        self.spots.found.range(range).map(|(&(_, line), spot)| (line, spot))
    }

    /// The numbers of the lines that are not folded.
    fn shown(&self, heading: u32) -> BTreeSet<u32> {
        let mut costed: Vec<_> =
            self.between(1, u32::MAX).map(|(line, spot)| (line, spot.total)).collect();
        costed.extend(self.earlier.iter().flat_map(Earlier::costed));
        let Some(text) = &self.text else {
            return costed.into_iter().map(|(line, _)| line).collect();
        };
        costed.sort_by(|a, b| b.1.total_cmp(&a.1));
        costed.truncate(MOST_COSTED_LINES);
        let length = text.len() as u32;
        let anchors = costed.iter().map(|&(line, _)| line).chain((heading > 0).then_some(heading));
        let around =
            anchors.map(|line| (line.saturating_sub(CONTEXT), line.saturating_add(CONTEXT)));
        let asked = self.options.unfolded.iter().filter(|(path, ..)| path == self.path);
        let mut stretches: Vec<_> =
            around.chain(asked.map(|&(_, first, last)| (first, last))).collect();
        stretches.sort_unstable();
        // Costs past the end of the text are still shown.
        let mut shown: BTreeSet<_> = costed.iter().map(|&(line, _)| line).collect();
        let mut next = 1u32;
        for (first, last) in stretches {
            let first = if first < next.saturating_add(SHORTEST_FOLD) { next } else { first };
            let last = if last.saturating_add(SHORTEST_FOLD) > length { length } else { last };
            shown.extend(first..=last);
            next = next.max(last + 1);
        }
        shown
    }

    fn fold(&self, first: u32, last: u32) -> Option<Row> {
        let last = last.min(self.text.as_ref()?.len() as u32);
        (first <= last).then(|| Row::Fold {
            first,
            last,
            own: self.between(first, last).fold(0.0, |sum, (_, spot)| sum + spot.own[0]),
        })
    }

    fn removed_after(&self, number: u32) -> Vec<Row> {
        let Some(earlier) = &self.earlier else { return Vec::new() };
        let removed = earlier.removed.get(&number).into_iter().flatten().map(|&old| {
            let text = earlier.text.get(old as usize - 1).unwrap_or(&"");
            let before = earlier.before(old, &Cost::default(), self.spots.selection);
            let code = Highlighter::new(self.path).line(text);
            Row::Line(Line { number: 0, code, cost: Cost::default(), before: Some(before) })
        });
        removed.collect()
    }
}

impl<'a> Earlier<'a> {
    fn new(baseline: &'a Baseline, path: &str, now: Option<&[&str]>) -> Self {
        let profile = baseline.selection.profile();
        let file = same_file(profile, path);
        // Text that was read after an edit is not what the baseline's lines count in.
        let source = file.map(|file| &profile.files[file]).filter(|source| !source.changed);
        let text =
            source.and_then(|source| source.text.as_deref()).map(lines_of).unwrap_or_default();
        let numbers =
            now.filter(|now| !text.is_empty() && **now != text).map(|now| align(&text, now));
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
    fn costed(&self) -> Vec<(u32, f64)> {
        let kept = self.kept();
        let today = |old| match self.numbers {
            Some(_) => kept.range(..=old).next_back().map_or(1, |(_, &new)| new),
            None => old,
        };
        self.spots().map(|(old, spot)| (today(old), spot.total)).collect()
    }

    fn number(&self, today: u32) -> u32 {
        self.numbers
            .as_ref()
            .map_or(today, |numbers| numbers.get(today as usize - 1).copied().unwrap_or(0))
    }

    fn before(&self, number: u32, now: &Cost, selection: &Selection) -> Before {
        let spot = self.baseline.spots.get(&(self.file, number)).filter(|_| number != 0);
        let (own, total) = spot.map_or((0.0, 0.0), |spot| (spot.own[0], spot.total));
        // A count of samples varies by its square root. Two such errors cover 95% of chance.
        let variance = |cost: f64, selection| cost.abs() * sample_cost(selection).unwrap_or(0.0);
        let noise = 2.0
            * (variance(total, self.baseline.selection) + variance(now.total, selection)).sqrt();
        Before { number, own, total, within_noise: (now.total - total).abs() <= noise }
    }
}

fn lines_of(text: &str) -> Vec<&str> {
    text.trim_start_matches('\u{feff}').lines().collect()
}
