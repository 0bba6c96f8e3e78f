//! Programs built with `-finstrument-functions` get exact call counts.

use std::fmt::Write;

use stackglass_analysis::model::Distribution;

use super::*;

fn calls_of<'a>(profile: &'a Profile, function: &str) -> &'a Distribution {
    let mut all =
        profile.call_stats.iter().filter(|stats| profile.name(stats.function) == function);
    let found = all.next().unwrap_or_else(|| panic!("no calls of {function}"));
    assert!(all.next().is_none(), "{function} is counted twice");
    &found.costs
}

#[test]
fn every_call_is_counted_once() {
    let folder = Folder::new();
    folder.build("counted.cpp", &["-finstrument-functions"]);
    for (ending, status) in [("exit", 0), ("kill", 137)] {
        let ran = folder.recorder(&[]).args(["--", "./program", ending]).output().unwrap();
        assert_eq!(ran.status.code(), Some(status));
        let profile = folder.profile();
        let expected = [
            ("main", 1),
            ("worker", 4),
            ("leaf", 1_000_000),
            ("inlined", 1_000_000),
            ("fibonacci", 21_891),
            ("jumper", 150_000),
            ("thrower", 400),
            ("nap", 2),
            ("finish", 1),
        ];
        assert_eq!(expected.map(|(name, _)| (name, calls_of(&profile, name).count)), expected);

        let naps = calls_of(&profile, "nap");
        assert!(naps.min >= 10e6 && naps.max >= 30e6, "{naps:?}");
        assert!((naps.mean - (naps.min + naps.max) / 2.0).abs() < 1.0, "{naps:?}");
        assert!((naps.stdev() - (naps.max - naps.min) / 2.0).abs() < 1.0, "{naps:?}");
        assert_eq!(naps.buckets.iter().sum::<u64>(), 2);
        assert!(calls_of(&profile, "main").min > naps.min + naps.max);
    }
}

#[test]
fn more_functions_than_one_table_holds() {
    const FUNCTIONS: usize = 9000;
    let (mut source, mut calls) = (String::new(), String::new());
    for number in 0..FUNCTIONS {
        writeln!(source, "void f{number}(void) {{}}").unwrap();
        writeln!(calls, "f{number}();").unwrap();
    }
    write!(source, "int main(void) {{ for (int i = 0; i < 3; i++) {{ {calls} }} }}").unwrap();
    let folder = Folder::new();
    std::fs::write(folder.path("many.c"), source).unwrap();
    folder.shell("gcc -finstrument-functions many.c -o program");
    let profile = folder.record(&[], &["./program"]);
    assert_eq!(profile.call_stats.iter().filter(|stats| stats.costs.count == 3).count(), FUNCTIONS);
    assert_eq!(calls_of(&profile, "main").count, 1);
}
