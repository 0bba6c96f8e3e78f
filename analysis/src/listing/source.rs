//! Sets line costs beside their text, and folds what is cold.

use std::collections::{BTreeMap, BTreeSet};

use super::baseline::{Baseline, BaselineFile};
use super::highlight::{Highlighter, Style};
use super::places::{CostsByPlace, LineKey, PlaceCost};
use super::{Cost, File, Line, ListingRow, Options, Text};
use crate::model::{FileId, Function, FunctionId, Part, RECORDING, SourceFile};

/// Lines shown on each side of one that has a cost.
const CONTEXT: u32 = 3;
/// A fold takes a row itself, and breaks up the code.
const SHORTEST_FOLD: u32 = 6;
/// Past this many in a file, the cheapest lines are folded too.
const MOST_COSTED_LINES: usize = 1500;

pub(super) fn list(
    mut places: CostsByPlace<LineKey>,
    function: FunctionId,
    baseline: Option<&Baseline>,
    options: &Options,
) -> Vec<File> {
    let function = places.selection.profile().functions[function];
    let mut costs = BTreeMap::from_iter(function.file.map(|file| (file, f64::INFINITY)));
    for (&(file, _), place_cost) in &places.found {
        file.into_iter().for_each(|file| *costs.entry(file).or_default() += place_cost.total);
    }
    for file in baseline.into_iter().flat_map(Baseline::files) {
        costs.entry(file).or_default();
    }
    let mut files = Vec::from_iter(costs);
    files.sort_by(|a, b| b.1.total_cmp(&a.1));
    let listed = files.into_iter().map(|(file, _)| {
        let heading = if Some(file) == function.file { function.line } else { 0 };
        FileListing::new(&mut places, file, baseline, options).list(heading)
    });
    listed.filter(|file| file.lines().next().is_some()).collect()
}

/// One file being listed.
struct FileListing<'a, 'places> {
    places: &'a mut CostsByPlace<'places, LineKey>,
    file: FileId,
    path: &'a str,
    source: &'a SourceFile,
    text: Option<Vec<&'a str>>,
    changed: bool,
    earlier: Option<BaselineFile<'a>>,
    options: &'a Options,
}

impl<'a, 'places> FileListing<'a, 'places> {
    fn new(
        places: &'a mut CostsByPlace<'places, LineKey>,
        file: FileId,
        baseline: Option<&'a Baseline>,
        options: &'a Options,
    ) -> Self {
        let profile = places.selection.profile();
        let (path, source) = (profile.file_path(file), &profile.files[file]);

        let text = source.text.as_deref().map(lines_of);
        let earlier = baseline.map(|baseline| BaselineFile::new(baseline, file));
        Self { places, file, path, source, text, changed: source.changed, earlier, options }
    }

    fn list(mut self, heading: u32) -> File {
        let shown = self.shown(heading);
        let mut highlighter = Highlighter::new(self.path);
        // Templates and `eval` put cost on any line, and the recorder knows when a script changed.
        let profile = self.places.selection.profile();
        let is_script = |it: &Function| it.file == Some(self.file) && it.library.is_none();
        let judges_lines =
            profile.meta.format != RECORDING || !profile.functions.iter().any(is_script);
        let (mut rows, mut next) = (Vec::new(), 1);
        rows.extend(self.removed_after(0));
        for &number in &shown {
            rows.extend(self.gap(next, number - 1));
            let text = self.text.as_deref().unwrap_or_default();
            let skipped = text.iter().take(number as usize - 1).skip(next as usize - 1);
            skipped.for_each(|line| highlighter.skip(line));
            let code = text
                .get(number as usize - 1)
                .map(|line| highlighter.line(line))
                .unwrap_or_default();
            let cost = self.places.take(&(Some(self.file), number));
            // Nothing runs on a blank line or a comment. Scripts are said to start on line 1.
            let is_code = |(style, piece): &(Style, String)| {
                (*style != Style::Comment || piece.contains("#{")) && !piece.trim().is_empty()
            };
            let is_left_out = self.source.is_left_out(number);
            self.changed |= judges_lines
                && number > 1
                && cost.own() > 0.0
                && !is_left_out
                && !code.iter().any(is_code);
            let before =
                self.earlier.as_ref().map(|earlier| earlier.before(earlier.number(number), &cost));
            rows.push(ListingRow::Line(Line { number, code, is_left_out, cost, before }));
            rows.extend(self.removed_after(number));
            next = number.saturating_add(1);
        }
        rows.extend(self.gap(next, u32::MAX));
        let text = match self.text {
            None if self.places.selection.profile().meta.withheld.contains(&Part::Source) => {
                Text::Withheld
            }
            None => Text::Missing,
            Some(_) if self.changed => Text::Changed,
            Some(_) => Text::Present,
        };
        let is_pairing_guessed = self.earlier.as_ref().is_some_and(BaselineFile::is_guessed);
        File { path: self.path.into(), text, rows, is_pairing_guessed }
    }

    fn between(&self, first: u32, last: u32) -> impl Iterator<Item = (u32, &PlaceCost)> {
        let range = (Some(self.file), first)..=(Some(self.file), last);
        self.places.found.range(range).map(|(&(_, line), place_cost)| (line, place_cost))
    }

    /// The numbers of the lines that are not folded.
    fn shown(&self, heading: u32) -> BTreeSet<u32> {
        let mut costed: Vec<_> =
            self.between(1, u32::MAX).map(|(line, place_cost)| (line, place_cost.total)).collect();
        costed.extend(self.earlier.iter().flat_map(BaselineFile::costed));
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
            shown.extend((first..=last).filter(|&line| !self.source.is_left_out(line)));
            next = next.max(last + 1);
        }
        shown
    }

    /// The rows for lines that are not shown: folds, and what the sender left out.
    fn gap(&self, first: u32, last: u32) -> Vec<ListingRow> {
        let last = last.min(self.text.as_ref().map_or(0, |text| text.len() as u32));
        let (mut rows, mut next) = (Vec::new(), first);
        let left_out = &self.source.left_out;
        let later = &left_out[left_out.partition_point(|lines| *lines.end() < first)..];
        for lines in later.iter().take_while(|lines| *lines.start() <= last) {
            let (start, end) = (next.max(*lines.start()), last.min(*lines.end()));
            if start <= end {
                rows.extend(self.fold(next, start - 1));
                rows.push(ListingRow::LeftOut { first: start, last: end });
                next = end + 1;
            }
        }
        rows.extend(self.fold(next, last));
        rows
    }

    fn fold(&self, first: u32, last: u32) -> Option<ListingRow> {
        (first <= last).then(|| ListingRow::Fold {
            first,
            last,
            own: self
                .between(first, last)
                .fold(0.0, |sum, (_, place_cost)| sum + place_cost.own[0]),
        })
    }

    fn removed_after(&self, number: u32) -> Vec<ListingRow> {
        let Some(earlier) = &self.earlier else { return Vec::new() };
        let removed = earlier.removed.get(&number).into_iter().flatten().map(|&old| {
            let text = earlier.text.get(old as usize - 1).unwrap_or(&"");
            let before = earlier.before(old, &Cost::default());
            let code = Highlighter::new(self.path).line(text);
            ListingRow::Line(Line {
                number: 0,
                code,
                is_left_out: false,
                cost: Cost::default(),
                before: Some(before),
            })
        });
        removed.collect()
    }
}

pub(super) fn lines_of(text: &str) -> Vec<&str> {
    text.trim_start_matches('\u{feff}').lines().collect()
}
