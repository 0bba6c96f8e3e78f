//! Opens and writes the stack formats. Results are compared as folded stacks.

mod detection;
mod file_sets;
mod fuzz;
mod heap_files;
mod json_formats;
mod producers;
mod round_trip;
mod runtime_files;
mod samples;
mod text_formats;
mod wrapping;

use std::sync::Arc;

use stackglass_analysis::export::{self, Format};
use stackglass_analysis::import::{self, OpenError, OpenOptions};
use stackglass_analysis::model::Profile;
use stackglass_analysis::query::Query;
use stackglass_analysis::select::Selection;

fn try_open(bytes: impl AsRef<[u8]>) -> Result<Profile, OpenError> {
    import::open(bytes.as_ref(), &mut OpenOptions::default())
}

fn open_named(name: &str, bytes: impl AsRef<[u8]>) -> Profile {
    let mut options = OpenOptions::default();
    options.name = name.into();
    import::open(bytes.as_ref(), &mut options).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn open(bytes: impl AsRef<[u8]>) -> Profile {
    let profile = try_open(bytes).unwrap_or_else(|error| panic!("{error}"));
    profile.validate().unwrap();
    profile
}

#[track_caller]
fn refusal(bytes: impl AsRef<[u8]>) -> String {
    try_open(bytes).expect_err("it opened").to_string()
}

fn select(profile: &Profile, metric: Option<&str>) -> Selection {
    let query = Query { metric: metric.map(Into::into), ..Query::default() };
    Selection::new(Arc::new(profile.clone()), &query).unwrap()
}

fn exported(format: Format, selection: &Selection) -> Vec<u8> {
    let mut bytes = Vec::new();
    export::write(format, selection, &mut bytes).unwrap();
    bytes
}

/// The lines of the folded export, sorted.
fn stacks_in(profile: &Profile, metric: Option<&str>) -> Vec<String> {
    let text = String::from_utf8(exported(Format::Folded, &select(profile, metric))).unwrap();
    let mut lines: Vec<_> = text.lines().map(String::from).collect();
    lines.sort();
    lines
}

fn stacks(profile: &Profile) -> Vec<String> {
    stacks_in(profile, None)
}

fn warns(profile: &Profile, words: &str) -> bool {
    profile.meta.warnings.iter().any(|warning| warning.text.contains(words))
}

/// `NAME FILE:LINE COST` for each line that has a self cost, sorted.
fn lines(profile: &Profile) -> Vec<String> {
    let mut costs = std::collections::BTreeMap::<_, f64>::new();
    let column = &profile.samples.costs.columns[profile.meta.default_metric];
    for (&stack, cost) in profile.samples.stack.iter().zip(column).filter(|(_, cost)| **cost != 0.0)
    {
        let location = profile.locations[profile.stacks[stack].location];
        let file =
            profile.functions[location.function].file.map_or("", |file| profile.file_path(file));
        *costs
            .entry(format!("{} {file}:{}", profile.name(location.function), location.place.line))
            .or_default() += cost;
    }
    costs.into_iter().map(|(place, cost)| format!("{place} {cost}")).collect()
}

/// `NAME FILE SELF` for each function that has a self cost, sorted.
fn functions(profile: &Profile) -> Vec<String> {
    let selection = select(profile, None);
    let rows =
        selection.functions().entries().filter(|(_, cost)| cost.own != 0.0).map(|(id, cost)| {
            let file = profile.functions[id].file.map_or("", |file| profile.file_path(file));
            format!("{} {file} {}", profile.name(id), cost.own)
        });
    let mut rows: Vec<_> = rows.collect();
    rows.sort();
    rows
}
