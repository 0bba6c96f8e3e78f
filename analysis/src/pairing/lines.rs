//! Pairs the lines of two versions of a source file.

use super::align::align;
use super::{Matching, Side};
use crate::model::*;

/// The lines at which a file's functions start, each in Before and in After.
pub(super) type Starts = Vec<[u32; 2]>;

pub struct LinePairing(Method);

enum Method {
    /// Both sides have the same text.
    Same,
    /// By side, each line's number on the other side, or 0.
    Text([Vec<u32>; 2]),
    /// A side lacks the text, so a line keeps its distance from the start of its function. By
    /// side, the starts in that side's order.
    Position([Starts; 2]),
}

impl LinePairing {
    /// `None` unless both have the text that was profiled.
    pub(super) fn by_text(before: &SourceFile, after: &SourceFile) -> Option<Self> {
        if [before, after].iter().any(|file| file.text.is_none() || file.changed) {
            return None;
        }
        if before.agrees_with(after) {
            return Some(Self(Method::Same));
        }
        let [old, new] =
            [before, after].map(|it| Vec::from_iter(it.lines().map(Option::unwrap_or_default)));
        let to_before = align(&old, &new);
        let mut to_after = vec![0; old.len()];
        for (&old, new) in to_before.iter().zip(1..).filter(|&(&old, _)| old != 0) {
            to_after[old as usize - 1] = new;
        }
        Some(Self(Method::Text([to_after, to_before])))
    }

    pub(super) fn by_position(starts: &[[u32; 2]]) -> Self {
        Self(Method::Position(Side::BOTH.map(|side| {
            let mut starts = [&[[0, 0]], starts].concat();
            starts
                .sort_unstable_by_key(|start| (start[side as usize], start[side.other() as usize]));
            starts
        })))
    }

    /// Whether it comes from the text. If not, an edit inside a function goes unnoticed.
    pub fn is_certain(&self) -> bool {
        !matches!(self.0, Method::Position(_))
    }

    /// The number on the other side of a line of `side`, if that has it. Line 0 stays unknown.
    pub fn partner(&self, side: Side, line: u32) -> Option<u32> {
        match &self.0 {
            _ if line == 0 => Some(0),
            Method::Same => Some(line),
            Method::Text(numbers) => {
                numbers[side as usize].get(line as usize - 1).copied().filter(|&number| number != 0)
            }
            Method::Position(starts) => {
                let shifted = |side: Side, line: u32| {
                    let starts = &starts[side as usize];
                    let start = starts[starts.partition_point(|it| it[side as usize] <= line) - 1];
                    (line - start[side as usize]).checked_add(start[side.other() as usize])
                };
                // Past the end of a function that has shrunk lies another function.
                shifted(side, line).filter(|&there| shifted(side.other(), there) == Some(line))
            }
        }
    }
}

/// The pairs of functions that are in paired files, with Before's file.
fn in_paired_files<'a>(
    [before, after]: [&'a Profile; 2],
    files: &'a Matching<FileId>,
    functions: &'a Matching<FunctionId>,
) -> impl Iterator<Item = (FileId, FunctionId, FunctionId)> {
    functions.pairs().filter_map(|(old, new)| {
        let file = before.functions[old].file?;
        (files.partner(Side::Before, file)? == after.functions[new].file?)
            .then_some((file, old, new))
    })
}

/// By Before's file, the starts of the functions that say where they are defined.
pub(super) fn declared_starts(
    sides: [&Profile; 2],
    files: &Matching<FileId>,
    functions: &Matching<FunctionId>,
) -> Table<FileId, Starts> {
    let [before, after] = sides;
    let mut starts = before.files.with(Vec::new());
    for (file, old, new) in in_paired_files(sides, files, functions) {
        let start = [before.functions[old].line, after.functions[new].line];
        if !start.contains(&0) {
            starts[file].push(start);
        }
    }
    starts
}

/// [`declared_starts`], and those that the lines with a cost show where a format declares none.
pub(super) fn all_starts(
    sides: [&Profile; 2],
    files: &Matching<FileId>,
    functions: &Matching<FunctionId>,
) -> Table<FileId, Starts> {
    let [before, after] = sides;
    let [old_lines, new_lines] = sides.map(lines_by_function);
    let mut guesses = before.files.with(Vec::new());
    for (file, old, new) in in_paired_files(sides, files, functions) {
        if before.functions[old].line == 0 || after.functions[new].line == 0 {
            guesses[file].extend(Shift::between(&old_lines[old], &new_lines[new]));
        }
    }
    let mut starts = declared_starts(sides, files, functions);
    for (starts, guesses) in starts.iter_mut().zip(guesses.iter_mut()) {
        guesses.sort_by_key(|shift| shift.lines);
        // A single line that has moved may as well be a cost that has moved to another line.
        let alike = guesses.chunk_by(|one, other| one.lines == other.lines);
        let is_shown = |all: &&[Shift]| all[0].lines == 0 || all.len() > 1 || all[0].agreeing > 1;
        starts.extend(alike.filter(is_shown).flatten().map(|shift| shift.start));
    }
    starts
}

/// How far a function has moved down its file.
#[derive(Clone)]
struct Shift {
    lines: i64,
    /// How many of its lines are then on both sides.
    agreeing: usize,
    start: [u32; 2],
}

impl Shift {
    /// Both lists are in order.
    fn between(old: &[u32], new: &[u32]) -> Option<Self> {
        let ends = |lines: &[u32]| Some([*lines.first()?, *lines.last()?].map(i64::from));
        let ([old_first, old_last], [new_first, new_last]) = (ends(old)?, ends(new)?);
        let agreeing = |shift: i64| {
            let moved = old.iter().filter_map(|&line| u32::try_from(i64::from(line) + shift).ok());
            moved.filter(|line| new.binary_search(line).is_ok()).count()
        };
        // Of equally good ones, the last is taken.
        let shifts = [new_last - old_last, new_first - old_first, 0];
        let lines = shifts.into_iter().max_by_key(|&shift| agreeing(shift))?;
        let first = old_first.min(new_first - lines).max(1).max(1 - lines);
        let start = [u32::try_from(first).ok()?, u32::try_from(first + lines).ok()?];
        Some(Self { lines, agreeing: agreeing(lines), start })
    }
}

/// The lines of its own file at which each function has a cost or a call, in order.
fn lines_by_function(profile: &Profile) -> Table<FunctionId, Vec<u32>> {
    let mut lines = profile.functions.with(Vec::new());
    let mut add = |function: FunctionId, place: Place| {
        let is_own = place.line != 0 && place.file == profile.functions[function].file;
        if is_own && lines[function].last() != Some(&place.line) {
            lines[function].push(place.line);
        }
    };
    for location in profile.locations.iter() {
        add(location.function, location.place);
    }
    if let Some(edges) = &profile.edges {
        for block in &edges.own {
            edges.places.read(&block.places, |place, _| add(block.function, place));
        }
        for call in &edges.calls {
            add(call.caller, call.site);
        }
    }
    for lines in lines.iter_mut() {
        lines.sort_unstable();
        lines.dedup();
    }
    lines
}
