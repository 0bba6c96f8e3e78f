//! JFR and cProfile files. The two files are real ones, whose totals recorder/tests/import.rs checks.

use std::io::Read;

use crate::{open, refusal, select, stacks, try_open, warns};

const PSTATS: &[u8] = include_bytes!("../../../recorder/tests/profiles/files/app.pstats");

/// It is two copies of one chunk.
fn jfr() -> Vec<u8> {
    let (packed, mut bytes) =
        (include_bytes!("../../../recorder/tests/profiles/files/app.jfr.xz"), Vec::new());
    lzma_rust2::XzReader::new(&packed[..], true).read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn a_jfr_stack_has_lines_and_parameters_and_no_lambda_class() {
    let profile = open(jfr());
    let stack = "App.main(String[]);App.lambda$main$0();App.stir(int) ";
    assert!(stacks(&profile).iter().any(|it| it.starts_with(stack)), "{:?}", stacks(&profile));
    let lines = crate::lines(&profile);
    assert!(lines.iter().any(|it| it.starts_with("App.stir(int) App.java:6 ")), "{lines:?}");
}

#[test]
fn execution_samples_do_not_count_as_the_samples_of_allocations() {
    let profile = open(jfr());
    let allocated = profile.metrics.iter().position(|it| it.name == "allocated").unwrap();
    assert_eq!(profile.sample_count_metric(allocated), None);
}

#[test]
fn a_cut_jfr_file_keeps_its_whole_chunks() {
    let bytes = jfr();
    let (first, cut) = (open(&bytes[..bytes.len() / 2]), open(&bytes[..bytes.len() / 2 + 100]));
    assert_eq!(stacks(&cut), stacks(&first));
    assert!(warns(&cut, "cut off") && !warns(&first, "cut off"));
    assert!(refusal(&bytes[..100]).contains("cut off"));
}

#[test]
fn cprofile_gives_call_counts_and_totals() {
    let profile = open(PSTATS);
    let selection = select(&profile, None);
    let cost = |name| {
        selection.functions()[profile.functions.ids().find(|&it| profile.name(it) == name).unwrap()]
    };
    let (work, square, sum) =
        (cost("work"), cost("square"), cost("<built-in method builtins.sum>"));
    assert_eq!((work.calls, square.calls), (Some(1), sum.calls));
    let parts = square.own + sum.total + cost("<listcomp>").total;
    assert!((square.total - parts).abs() <= 3.0, "{} and {parts}", square.total);
    assert!(refusal([PSTATS, PSTATS].concat()).contains("a second profile"));
    assert!(warns(&open(&PSTATS[..PSTATS.len() - 9]), "cut off"));
}

#[test]
fn a_changed_byte_gives_an_error_or_a_valid_profile() {
    let jfr = jfr();
    for (bytes, stride) in [(PSTATS, 1), (&jfr[..jfr.len() / 2], 1499)] {
        let mut refused = 0;
        for at in (0..72).step_by(stride.min(4)).chain((72..bytes.len()).step_by(stride)) {
            let mut changed = bytes.to_vec();
            changed[at] ^= 0xff;
            match try_open(changed) {
                Ok(profile) => profile.validate().unwrap(),
                Err(_) => refused += 1,
            }
        }
        assert!(refused > 0);
    }
}
