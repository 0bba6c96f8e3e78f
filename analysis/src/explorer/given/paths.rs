//! Tells by its path what a given file is, and which of a profile's source files.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::model::{FileId, Profile, base_name};

const PROFILE_STARTS: [&str; 5] =
    ["callgrind.out", "cachegrind.out", "gmon.out", "perf.script", "stackprof-"];
const PROFILE_ENDINGS: [&str; 10] = [
    ".glass",
    ".folded",
    ".collapsed",
    ".callgrind",
    ".cpuprofile",
    ".pb.gz",
    ".pprof",
    ".prof",
    ".jfr",
    ".speedscope.json",
];

/// Picks the profiles out of a dropped folder that has other things in it too.
pub fn is_named_like_a_profile(path: &str) -> bool {
    let name = base_name(path).to_lowercase();
    PROFILE_STARTS.iter().any(|start| name.starts_with(start))
        || PROFILE_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// How many of their last parts two paths have in common.
pub(super) fn common_parts(one: &str, other: &str) -> usize {
    one.rsplit(['/', '\\']).zip(other.rsplit(['/', '\\'])).take_while(|(a, b)| a == b).count()
}

#[derive(Default)]
pub(super) struct Fits {
    /// Each of the profile's files that one of the given ones is.
    pub pairs: Vec<(FileId, usize)>,
    /// The given ones that have the name of some, and whose folders do not say which.
    pub ambiguous: Vec<usize>,
}

/// A given file stands for the one source file whose path ends most like its own.
pub(super) fn fit<'a>(profile: &Profile, given: impl Iterator<Item = (usize, &'a str)>) -> Fits {
    let mut named = FxHashMap::<&str, Vec<FileId>>::default();
    for file in profile.files.ids() {
        named.entry(base_name(profile.file_path(file))).or_default().push(file);
    }
    let (mut best, mut fits) = (profile.files.with(None), Fits::default());
    for (index, path) in given {
        let Some(namesakes) = named.get(base_name(path)) else { continue };
        let likeness = |file: FileId| common_parts(profile.file_path(file), path);
        let most = namesakes.iter().map(|&file| likeness(file)).max().unwrap_or(0);
        let closest: Vec<_> =
            namesakes.iter().copied().filter(|&file| likeness(file) == most).collect();
        let wanted = profile.file_path(closest[0]);
        // The dropped folder may have been renamed, but not a folder inside it.
        let has_folder =
            !["", "./", "../"].contains(&&wanted[..wanted.len() - base_name(wanted).len()]);
        let is_elsewhere = most == 1 && has_folder && path.matches('/').count() > 1;
        if closest.len() > 1 {
            fits.ambiguous.push(index);
        } else if !is_elsewhere {
            best[closest[0]] =
                best[closest[0]].max(Some((most, Reverse(path.matches('/').count()), index)));
        }
    }
    fits.pairs = best.entries().filter_map(|(file, best)| Some((file, best.as_ref()?.2))).collect();
    fits
}
