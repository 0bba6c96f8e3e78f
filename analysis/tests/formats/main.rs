//! Opens and writes the stack formats. Results are compared as folded stacks.

mod fuzz;
mod json_formats;
mod round_trip;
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
