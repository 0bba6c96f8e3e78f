//! Several files that are opened together.

use stackglass_analysis::import::{self, FileSet, OpenOptions};
use stackglass_analysis::model::Profile;
use stackglass_analysis::view::diff::Comparison;

use crate::samples::{CALLGRIND, CPUPROFILE, FOLDED, TRACE};
use crate::{open, select, stacks, warns};

fn merged(files: &[(&str, &str)]) -> Result<Profile, String> {
    let mut set = FileSet::default();
    for (name, text) in files {
        let mut options = OpenOptions::default();
        options.name = (*name).into();
        set.add(import::open(text.as_bytes(), &mut options), &mut options).unwrap();
    }
    set.merge().map_err(|error| error.to_string())
}

fn threads(profile: &Profile) -> Vec<String> {
    profile.threads.ids().map(|id| profile.thread_label(id)).collect()
}

#[test]
fn the_files_of_strace_are_threads_side_by_side() {
    let profile = merged(&[
        ("t.10", "23:59:59.000000 execve(\"/bin/app\", [], 0) = 0 <0.1>\n23:59:59.500000 clone3({flags=CLONE_THREAD}, 88) = 11 <0.1>\n"),
        ("t.11", "00:00:05.000000 rseq(0x7f, 0x20, 0, 0x53) = 0 <0.1>\n"),
        ("t.12", "00:00:06.000000 +++ exited with 0 +++\n"),
        ("t.13", ""),
    ]).unwrap();
    assert_eq!(threads(&profile), ["app (10)", "app (11)"]);
    assert!(profile.threads.iter().all(|thread| thread.pid == 10));
    assert_eq!(profile.samples.time, [0, 500_000_000, 6_000_000_000]);
    assert_eq!(
        (profile.metrics.len(), profile.meta.started, profile.meta.warnings),
        (2, None, vec![])
    );
}

#[test]
fn the_workers_of_node_are_threads_side_by_side() {
    let at = |start: &str| CPUPROFILE.replace("\"startTime\":0", &format!("\"startTime\":{start}"));
    let profile = merged(&[
        ("CPU.20250310.120000.41.0.001.cpuprofile", &at("7000")),
        ("CPU.20250310.120000.41.1.002.cpuprofile", &at("7050")),
    ])
    .unwrap();
    assert_eq!(threads(&profile), ["main (41)", "worker 1 (41)"]);
    assert_eq!([0, 6].map(|row| profile.samples.time[row]), [0, 50_000]);
}

#[test]
fn equal_ids_are_one_thread_only_where_a_file_continues_another() {
    let perf = |seconds: [u32; 2]| {
        seconds.map(|at| format!("app 7/7 {at}.000000: 5 cycles: 401136 f (/app)\n")).concat()
    };
    for (second, expected) in [([510, 520], 1), ([505, 515], 2), ([900, 910], 2)] {
        let profile = merged(&[("a", &perf([500, 510])), ("b", &perf(second))]).unwrap();
        assert_eq!(threads(&profile), ["app (7)", "app [run 2] (7)"][..expected]);
    }
    assert_eq!(
        threads(&merged(&[("a", TRACE), ("b", TRACE)]).unwrap()),
        ["worker (7)", "worker [run 2] (7)"]
    );
    assert_eq!(threads(&merged(&[("a", FOLDED), ("b", FOLDED)]).unwrap()), ["thread"]);
    let dump = |part| format!("creator: callgrind-3\npid: 7\ncmd: app\npart: {part}\n{CALLGRIND}");
    assert_eq!(merged(&[("a", &dump(1)), ("b", &dump(2))]).unwrap().threads.len(), 1);
    assert_eq!(merged(&[("a", &dump(1)), ("b", &dump(1))]).unwrap().threads.len(), 2);
}

#[test]
fn a_series_of_ours_keeps_its_threads_even_with_a_file_missing() {
    let part = |milliseconds: u64| {
        let mut profile = open(TRACE);
        profile.meta.format = "stackglass".into();
        (profile.meta.started, profile.meta.duration) =
            (Some(milliseconds * 1_000_000), 10_000_000_000);
        profile
    };
    for (second, expected) in [(10_000, 1), (20_010, 1), (10_300, 2), (4000, 2)] {
        assert_eq!(
            Profile::merge(vec![part(second), part(0)]).unwrap().threads.len(),
            expected,
            "{second}"
        );
    }
}

#[test]
fn an_empty_file_is_left_out_of_a_set() {
    let parent = merged(&[("callgrind.out.7", ""), ("callgrind.out.7-01", CALLGRIND)]).unwrap();
    assert_eq!((select(&parent, None).total(), parent.meta.warnings), (110.0, vec![]));
    assert!(warns(&merged(&[("runs/a", FOLDED), ("runs/b", "")]).unwrap(), "b was left out"));
    assert!(merged(&[("a", ""), ("b", "")]).unwrap_err().starts_with("a: the file is empty"));
}

#[test]
fn the_file_that_is_unlike_the_rest_is_named() {
    let error = merged(&[("odd", CALLGRIND), ("a", FOLDED), ("b", FOLDED)]).unwrap_err();
    assert!(error.starts_with("odd and a differ in whether they hold stacks"), "{error}");
}

#[test]
fn whole_and_fractional_counts_measure_the_same() {
    let [whole, fractional] = ["main;f 3\n", "main;f 1.5\n"];
    assert_eq!(stacks(&merged(&[("a", whole), ("b", fractional)]).unwrap()), ["main;f 4.5"]);
    let [before, after] = [whole, fractional].map(|text| select(&open(text), None));
    assert_eq!(Comparison::new(&before, &after, false).unwrap().total().difference(), -1.5);
}
