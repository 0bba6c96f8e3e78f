//! Source files that are given beside a profile.

use stackglass_analysis::explorer::given::{GivenFile, GivenFiles, Role};

use super::*;

const WRITTEN: f64 = 1000.0;

fn naming(paths: &[&str]) -> Profile {
    let mut builder = timed("main 1");
    paths.iter().for_each(|path| _ = builder.file(path));
    builder.finish()
}

fn new_source(path: &str) -> GivenFile {
    GivenFile {
        path: path.into(),
        size: 9,
        modified: WRITTEN - 1.0,
        role: Role::Source,
        is_new: true,
    }
}

/// Each file's text is its own path. Returns the reasons for those that were not used.
fn attach(files: &[GivenFile], after: &mut Profile, before: Option<&mut Profile>) -> Vec<String> {
    let read = |index: usize| Some(files[index].path.clone().into_bytes());
    let given = GivenFiles::new(files, &read);
    given.attach((after, WRITTEN), before.map(|before| (before, WRITTEN)));
    given.usage().reasons
}

/// Without the file that `timed` adds.
fn texts(profile: &Profile) -> Vec<Option<&str>> {
    profile.files.iter().skip(1).map(|file| file.text.as_deref()).collect()
}

#[test]
fn a_file_never_stands_in_for_its_namesake_in_another_folder() {
    let fresh = || naming(&["/ci/src/net/util.cpp", "/ci/src/disk/util.cpp"]);
    let mut profile = fresh();
    let reasons =
        attach(&["shop/src/net/util.cpp", "shop/README.c"].map(new_source), &mut profile, None);
    assert_eq!((texts(&profile), reasons), (vec![Some("shop/src/net/util.cpp"), None], vec![]));

    let mut profile = fresh();
    let reasons =
        attach(&["util.cpp", "other.cpp", "docs/a.c"].map(new_source), &mut profile, None);
    assert_eq!(texts(&profile), [None, None]);
    let starts = [
        "util.cpp: its path does not tell which",
        "other.cpp: the profile has no source",
        "docs: nothing in this folder",
    ];
    assert!(
        reasons.len() == 3 && reasons.iter().zip(starts).all(|(it, start)| it.starts_with(start)),
        "{reasons:?}"
    );
}

#[test]
fn source_that_is_newer_than_the_profile_is_marked() {
    let mut profile = naming(&["/ci/a.c", "/ci/b.c"]);
    attach(
        &[new_source("a.c"), GivenFile { modified: WRITTEN + 1.0, ..new_source("b.c") }],
        &mut profile,
        None,
    );
    assert_eq!(
        Vec::from_iter(profile.files.iter().skip(1).map(|file| file.changed)),
        [false, true]
    );
}

#[test]
fn each_side_of_a_comparison_gets_its_own_source() {
    let (mut before, mut after) = (naming(&["/v1/a.c"]), naming(&["/v2/a.c"]));
    attach(&[new_source("a.c")], &mut after, Some(&mut before));
    assert_eq!((texts(&before), texts(&after)), (vec![None], vec![Some("a.c")]));
    attach(
        &[GivenFile { role: Role::BaselineSource, ..new_source("old/a.c") }],
        &mut after,
        Some(&mut before),
    );
    assert_eq!(texts(&before), [Some("old/a.c")]);

    let (mut before, mut after) = (naming(&["/v1/a.c"]), naming(&["/v2/a.c"]));
    attach(&["v1/a.c", "v2/a.c"].map(new_source), &mut after, Some(&mut before));
    assert_eq!((texts(&before), texts(&after)), (vec![Some("v1/a.c")], vec![Some("v2/a.c")]));
}
