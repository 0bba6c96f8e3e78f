//! The C header and the Rust crate.

use crate::rig::*;

#[test]
fn the_header_times_spans_exactly_and_needs_no_recorder() {
    for (compiler, language) in [("gcc", ["-xc", "-std=c99"]), ("g++", ["-xc++", "-std=c++11"])] {
        let rig = Rig::new();
        let mut build = rig.command(compiler);
        build.args(language).args([
            "-O2",
            "-Wall",
            "-Wextra",
            "-Wpedantic",
            "-Werror",
            "-o",
            "spans",
        ]);
        run(build.args(["-I", &source("sdk/c"), &program("spans.c")]));
        run(&mut rig.command(rig.path("spans")));

        let said = run(&mut rig.record(&[], &["./spans"]));
        let [inside, outside]: [f64; 2] = serde_json::from_str(&said).unwrap();
        let report = rig.report(&["out.glass", "--by", "span"]);
        assert_eq!(
            report.span_counts(),
            "inner ×3, never ended (cut) ×1, outer ×1, while paused (cut) ×1"
        );
        assert!((inside..=outside).contains(&report.span("outer")["max"].as_f64().unwrap()));
        assert!(report.span("inner")["min"].as_f64().unwrap() >= 5e6);
    }
}

/// Run alone it shows that the crate needs no recorder. The test below records it.
#[test]
fn a_span_returns_its_value_and_survives_a_panic() {
    let value = stackglass_sdk::span("outer", || {
        std::panic::catch_unwind(|| stackglass_sdk::span("inner", || panic!("on purpose"))).is_err()
    });
    assert!(value);
}

#[test]
fn the_crate_reaches_a_recorder() {
    let rig = Rig::new();
    let tests = std::env::current_exe().unwrap();
    run(&mut rig.record(&[], &[tests.to_str().unwrap(), "a_span_returns_its_value"]));
    assert_eq!(rig.report(&["out.glass", "--by", "span"]).span_counts(), "inner ×1, outer ×1");
    assert!(!stackglass_sdk::resume());
}
