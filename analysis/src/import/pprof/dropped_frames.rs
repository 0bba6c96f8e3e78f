//! A file's `drop_frames` and `keep_frames`: patterns for functions, such as an allocator's, whose
//! cost is to go to their callers.

use regex_lite::{Regex, RegexBuilder};

use crate::model::{Id, LocationId, Profile};

/// Far more than the longest patterns in use take, and little enough to match quickly.
const LARGEST_PATTERN: usize = 1 << 18;

pub(super) struct DroppedFrames(Vec<bool>);

impl DroppedFrames {
    /// Matches the functions that `profile` has so far. `None` if a pattern cannot be read.
    pub fn new(profile: &Profile, drop: &str, keep: &str) -> Option<Self> {
        let whole = |pattern: &str| -> Option<Regex> {
            RegexBuilder::new(&format!("^(?:{pattern})$")).size_limit(LARGEST_PATTERN).build().ok()
        };
        let (drop, keep) = (whole(drop)?, whole(keep)?);
        let is_dropped = |function| {
            let name = without_parameters(profile.name(function));
            drop.is_match(name) && !keep.is_match(name)
        };
        Some(Self(profile.functions.ids().map(is_dropped).collect()))
    }

    /// Ends `frames`, which are outermost first, before the first that is dropped. As in pprof,
    /// those that a stack starts with stay, so that no stack is lost.
    pub fn apply(&self, profile: &Profile, frames: &mut Vec<LocationId>) {
        let is_dropped = |&frame: &LocationId| {
            self.0.get(profile.locations[frame].function.index()) == Some(&true)
        };
        let first_kept = frames.iter().take_while(|frame| is_dropped(frame)).count();
        let kept = frames[first_kept..].iter().take_while(|frame| !is_dropped(frame)).count();
        frames.truncate(first_kept + kept);
    }
}

fn without_parameters(name: &str) -> &str {
    // On PowerPC a function's symbol starts with a dot.
    let name = name.strip_prefix('.').unwrap_or(name);
    let starts_parameters = |&at: &usize| {
        !(name[at..].starts_with("(anonymous namespace)")
            || name[..at].ends_with("operator") && name[at..].starts_with("()"))
    };
    &name[..name.match_indices('(').map(|(at, _)| at).find(starts_parameters).unwrap_or(name.len())]
}
