//! Cuts source files down to their sampled functions.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use super::credentials::mask_source_line;
use super::source_code::has_source_ending;
use crate::listing::FunctionFinder;
use crate::model::*;

/// A longer line is generated, and may be a whole minified program.
const LONGEST_LINE: usize = 1000;
/// How interpreters begin their names for the code outside all functions.
const TOP_LEVELS: [&str; 7] =
    ["<main", "<top", "<module", "{main", "(anonymous", "require", "include"];

/// For each function, the numbers of its lines in one file that have a cost or make a call.
type SampledLines = BTreeMap<FunctionId, BTreeSet<u32>>;

/// Leaves out every line that is not in a sampled function. Where a function's bounds are not
/// found, as for the top level of a script, only its sampled lines stay.
pub(super) fn keep_sampled_functions(profile: &mut Profile) {
    if profile.files.iter().all(|file| file.text.is_none()) {
        return;
    }
    let sampled = sampled_lines(profile);
    for id in profile.files.ids() {
        let file = &profile.files[id];
        if file.text.is_none() {
            continue;
        }
        let kept = kept_lines(profile, id, &sampled[id]);
        let lines = file.lines().zip(1..).map(|(line, number)| {
            line.filter(|line| kept.contains(&number) && line.len() <= LONGEST_LINE)
        });
        let lines: Vec<Option<String>> = lines.map(|line| line.map(mask_source_line)).collect();
        profile.files[id].set_lines(lines);
    }
}

fn kept_lines(profile: &Profile, id: FileId, sampled: &SampledLines) -> FxHashSet<u32> {
    let (file, path) = (&profile.files[id], profile.file_path(id));
    let mut kept = FxHashSet::default();
    // An interpreter's frames can name a template, such as `database.yml`. Scripts and the C++
    // library's headers may have no ending.
    if base_name(path).contains('.') && !has_source_ending(path) {
        return kept;
    }
    let lines: Vec<&str> = file.lines().map(Option::unwrap_or_default).collect();
    let finder = FunctionFinder::new(path, &lines);
    for (&function, numbers) in sampled {
        let Function { file: home, line: first, .. } = profile.functions[function];
        let first = (home == Some(id) && first != 0).then_some(first);
        let inside = numbers.iter().copied().chain(first).collect();
        let name = profile.name(function);
        kept.extend(finder.bounds(name, &inside).into_iter().flatten());
        // In an edited file, any line may have moved to a sampled line's number. Some profilers
        // say that a script's top level is all on its first line.
        let is_top_level = TOP_LEVELS.iter().any(|start| name.starts_with(start));
        let is_reliable = |&&number: &&u32| !(file.changed || number == 1 && is_top_level);
        kept.extend(numbers.iter().filter(is_reliable));
    }
    kept
}

fn sampled_lines(profile: &Profile) -> Table<FileId, SampledLines> {
    let mut sampled = profile.files.with(SampledLines::new());
    let mut note = |function: FunctionId, place: Place| {
        if let Some(home) = profile.functions[function].file {
            sampled[home].entry(function).or_default();
        }
        if let Some(file) =
            place.file.filter(|&it| place.line != 0 && profile.files[it].text.is_some())
        {
            sampled[file].entry(function).or_default().insert(place.line);
        }
    };
    for location in profile.locations.iter() {
        note(location.function, location.place);
    }
    if let Some(edges) = &profile.edges {
        for block in &edges.own {
            note(block.function, Place::default());
            edges.places.read(&block.places, |place, _| note(block.function, place));
        }
        for call in &edges.calls {
            note(call.caller, call.site);
        }
    }
    sampled
}

#[cfg(test)]
mod tests;
