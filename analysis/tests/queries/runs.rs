use stackglass_analysis::view::diff::Comparison;
use stackglass_analysis::view::runs::{Runs, Verdict};

use super::*;

fn compare<T>(before: Vec<Profile>, after: Vec<Profile>, ask: impl FnOnce(&Runs) -> T) -> T {
    let sides = [before, after];
    let runs =
        sides.each_ref().map(|side| Vec::from_iter(side.iter().map(|it| transformed(it, &[]))));
    let [before, after] = sides.map(|side| transformed(&Profile::merge(side).unwrap(), &[]));
    let sums = Comparison::new(&before, &after, false).unwrap();
    ask(&Runs::new(&sums, runs.each_ref().map(|side| side.iter().collect()), false))
}

fn lasting(times: &[u32]) -> Vec<Profile> {
    times.iter().map(|time| timed(&format!("main;work {time}")).finish()).collect()
}

/// Normal values, from SplitMix64 by Box and Muller's method.
fn normal(state: &mut u64) -> f64 {
    let [radius, angle] = [(); 2].map(|()| {
        *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (*state ^ *state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) as f64 / u64::MAX as f64
    });
    (-2.0 * radius.ln()).sqrt() * (std::f64::consts::TAU * angle).cos()
}

/// `--nocapture` shows the counts.
#[test]
fn the_gate_seldom_fails_equal_code_and_catches_most_regressions_of_a_tenth() {
    let mut seed = 1;
    let mut alarms = |growth: f64| {
        let trial = |_: &u32| {
            let [before, after] = [1.0, growth].map(|factor| {
                lasting(&[(); 5].map(|()| (1e4 * factor * (1.0 + 0.03 * normal(&mut seed))) as u32))
            });
            compare(before, after, |runs| runs.verdict(Some(0.03))) == Some(Verdict::Slower)
        };
        (0..1000).filter(trial).count()
    };
    let (false_alarms, caught) = (alarms(1.0), alarms(1.1));
    println!("Of 1,000 trials each: {false_alarms} false alarms, {caught} regressions caught.");
    assert!(false_alarms <= 10 && caught >= 900, "{false_alarms}, {caught}");
}

#[test]
fn sides_of_unequal_length_are_compared_by_their_means() {
    let (total, verdict) = compare(lasting(&[99, 100, 101, 100]), lasting(&[120]), |runs| {
        (runs.total(), [None, Some(0.25)].map(|limit| runs.verdict(limit)))
    });
    assert_eq!((total.before, total.after), (100e6, 120e6));
    assert_eq!(verdict, [Some(Verdict::Slower), Some(Verdict::Same)]);
}

#[test]
fn a_function_is_judged_by_its_own_spread() {
    let side = |steady: [u32; 3], erratic: [u32; 3]| {
        let run =
            |(steady, erratic)| timed(&format!("steady {steady}\nerratic {erratic}")).finish();
        steady.into_iter().zip(erratic).map(run).collect()
    };
    let (before, after) =
        (side([100, 101, 99], [10, 500, 90]), side([120, 121, 119], [700, 20, 180]));
    let found = compare(before, after, |runs| {
        let named = runs.functions().into_iter().map(|change| {
            let (profile, function) = runs.sums.function_of(&change);
            (profile.name(function).to_owned(), change.own.difference(), change.own.is_noise)
        });
        named.collect::<Vec<_>>()
    });
    assert_eq!(found, [("erratic".into(), 100e6, true), ("steady".into(), 20e6, false)]);
}

#[test]
fn a_function_that_the_highest_peak_lacks_counts_in_the_other_runs() {
    let run = |blocks: &[(&str, u64)], start: u64| {
        let mut heap = super::heap::Heap::new();
        let allocate = |&(name, size)| heap.allocate(name, size, Weight::sampled(size, 1));
        for block in Vec::from_iter(blocks.iter().map(allocate)) {
            heap.free(block, 1000);
        }
        let mut profile = heap.finish(MS);
        profile.meta.started = Some(start * MS);
        profile
    };
    let usual = [("extra", 60), ("base", 100)];
    let before = vec![run(&usual, 0), run(&usual, 2), run(&[("base", 200)], 4)];
    let after = vec![run(&usual, 6), run(&usual, 8), run(&usual, 10)];
    let extra =
        compare(before, after, |runs| runs.functions().into_iter().find(|it| it.own.after == 60.0));
    assert_eq!(extra.map(|it| (it.own.before, it.mark())), Some((40.0, "")));
}

#[test]
fn any_failure_that_before_did_not_have_is_new() {
    let is_new = |exits: [Option<Exit>; 2]| {
        let [before, after] = exits.map(|exit| {
            let mut runs = lasting(&[100]);
            runs[0].meta.run.exit = exit;
            runs
        });
        compare(before, after, |runs| runs.new_failure().is_some())
    };
    let [one, two, killed] = [Exit::Status(1), Exit::Status(2), Exit::Signal(9)].map(Some);
    assert!([[None, one], [None, killed], [one, two], [one, killed]].into_iter().all(is_new));
    assert!(![[one, one], [one, None], [None, None]].into_iter().any(is_new));
}

#[test]
fn a_failed_run_is_never_faster() {
    let verdict = |before: [u8; 3], after: [u8; 3], time: u32| {
        let side = |statuses: [u8; 3], time: u32| {
            let mut runs = lasting(&[time - 1, time, time + 1]);
            for (run, status) in runs.iter_mut().zip(statuses) {
                run.meta.run.exit = Some(Exit::Status(status));
            }
            runs
        };
        compare(side(before, 100), side(after, time), |runs| runs.verdict(None))
    };
    assert_eq!(verdict([0; 3], [0; 3], 50), Some(Verdict::Faster));
    assert_eq!(verdict([0; 3], [0, 1, 0], 50), None);
    assert_eq!(verdict([1; 3], [1; 3], 50), None);
    assert_eq!(verdict([1, 0, 0], [0; 3], 200), None);
    assert_eq!(verdict([1; 3], [1; 3], 200), Some(Verdict::Slower));
}

#[test]
fn lines_are_followed_through_an_edit() {
    let side = |costs: &str, source: &str| {
        let mut profile = timed(costs).finish();
        profile.files[FileId::at(0)].text = Some(source.into());
        vec![profile; 2]
    };
    let before = side("f@2 50\nf@3 70", "f() {\nold();\nkept();\n}\n");
    let after = side("f@3 90\nf@4 70", "// New.\nf() {\nnew();\nkept();\n}\n");
    let found = compare(before, after, |runs| {
        Vec::from_iter(runs.lines().iter().map(|it| (it.line, it.is_gone, it.own.difference())))
    });
    assert_eq!(found, [(3, false, 90e6), (2, true, -50e6), (4, false, 0.0)]);
}
