use stackglass_analysis::query::{FunctionKey, MyCode, TimeRange};
use stackglass_analysis::view::diff::Comparison;
use stackglass_analysis::view::explain::{self, Figure};
use stackglass_analysis::view::{calls, threads};

use super::*;

fn key(name: &str) -> FunctionKey {
    FunctionKey::named(name)
}

fn program() -> Profile {
    timed(
        "main;a@1;lib_sort;lib_merge;b@7 4
         main;a@1;lib_sort;lib_merge 2
         main;b@8 3
         main;a@2;lib_read;[read] /data 1",
    )
    .finish()
}

#[test]
fn each_transform_moves_the_cost_it_says() {
    let after = |transform| functions(&transformed(&program(), &[transform]));
    assert_eq!(after(Transform::Focus(key("lib_merge"))), "b 4/4, lib_merge 2/6");
    assert_eq!(after(Transform::FocusPath(vec![key("main"), key("b")])), "b 3/3");
    assert_eq!(after(Transform::Exclude(key("a"))), "b 3/3, main 0/3");
    assert_eq!(after(Transform::Collapse(key("a"))), "a 7/7, b 3/3, main 0/10");
    let without_library = "[read] /data 1/1, a 2/7, b 7/7, main 0/10";
    assert_eq!(after(Transform::HideLibrary("libx.so".into())), without_library);
    assert_eq!(after(Transform::MyCode(MyCode::default())), without_library);
    assert!(
        after(Transform::CollapseLibrary("libx.so".into()))
            .contains("lib_read 0/1, lib_sort 2/6, main")
    );
}

#[test]
fn my_code_charges_the_calling_line() {
    let mine = transformed(&program(), &[Transform::MyCode(MyCode::default())]);
    assert!(figures(&mine, Grouping::Line).contains("app.c:1 2/6"));
}

#[test]
fn recursion_counts_once_in_functions_calls_and_libraries() {
    let profile = timed("main;f;g;f;g;h 3\nmain;f 1").finish();
    let whole = transformed(&profile, &[]);
    assert_eq!(functions(&whole), "f 1/4, g 0/3, h 3/3, main 0/4");
    assert_eq!(figures(&whole, Grouping::Library), "app 4/4");
    assert!(whole.calls().iter().all(|call| call.cost <= Some(whole.total())));
    let flat = transformed(&profile, &[Transform::CollapseRecursion]);
    assert_eq!(flat.tree().nodes.iter().map(|node| node.depth).max(), Some(3));
}

#[test]
fn a_range_cuts_the_samples_that_cross_its_ends() {
    let range = Some(TimeRange { start: 5 * MS, end: 8 * MS });
    let part = select(&program(), Query { range, ..Query::default() });
    assert_eq!(functions(&part), "a 0/1, b 2/2, lib_merge 1/1, lib_sort 0/1, main 0/3");
    assert_eq!(part.samples(), Some(3.0));
}

#[test]
fn idle_threads_are_left_out_only_beside_busy_ones() {
    let idle = "2>w;[futex] 50\n3>w;[futex] 50\n4>w;[futex] 50";
    let profile = timed(&format!("main 50\n{idle}")).finish();
    assert_eq!(functions(&select(&profile, threads::opening_query(&profile))), "main 50/50");
    assert_eq!(threads::opening_query(&timed(idle).finish()), Query::default());
}

#[test]
fn a_runtimes_helpers_are_idle_and_contending_workers_are_not() {
    let seldom: String = (2..5).map(|id| format!("{id}>w 1\n{id}>w;[futex] 199\n")).collect();
    assert_eq!(threads::idle_count(&timed(&format!("main 200\n{seldom}")).finish()), 3);
    assert_eq!(threads::idle_count(&timed(&seldom).finish()), 0);
}

#[test]
fn the_deepest_allowed_stack_needs_no_recursion() {
    let frames = vec!["f;g"; MAX_DEPTH / 2].join(";");
    let profile = timed(&format!("{frames} 1")).finish();
    assert_eq!(functions(&transformed(&profile, &[Transform::CollapseRecursion])), "f 0/1, g 1/1");
    assert_eq!(timed(&format!("main;{frames} 1")).finish().validate(), Err(Invalid::TooDeep));
}

#[test]
fn runs_of_samples_are_not_called_calls() {
    let profile = timed("main;f 2\n2>w 1\nmain;f;g 3\nmain 1\nmain;f 1").finish();
    let runs = calls::of(&transformed(&profile, &[]), key("f").find(&profile).unwrap()).unwrap();
    assert_eq!((runs.exact, runs.costs.count, runs.costs.max), (false, 2, 5e6));
    assert_eq!(runs.slowest.unwrap().1, TimeRange { start: 0, end: 5 * MS });
}

#[test]
fn a_figure_explains_itself_with_its_error() {
    let profile = timed("main;load 301\nmain 111").finish();
    let text = explain::function(
        &transformed(&profile, &[]),
        key("load").find(&profile).unwrap(),
        Figure::Total,
    );
    let expected = "load was on the stack in 301 of 412 samples: about 301 ms, 73.1% of the profile. Sampling error: ±4.4 points.";
    assert_eq!(text, expected);
}

#[test]
fn a_comparison_tells_change_from_noise() {
    let before =
        transformed(&timed("main;sort(int) 800\nmain;load 400\nmain;old 90").finish(), &[]);
    let after = transformed(&timed("main;sort(long) 100\nmain;load 420").finish(), &[]);
    let comparison = Comparison::new(&before, &after, false).unwrap();
    assert_eq!(comparison.headline(), "1.29 s → 520 ms, 59.7% less");
    let changes = comparison.functions().into_iter().map(|change| {
        let (profile, function) = comparison.function_of(&change);
        (profile.name(function), change.own.difference() / 1e6, change.own.is_noise)
    });
    let expected = [("sort(long)", -700.0, false), ("old", -90.0, false), ("load", 20.0, true)];
    assert_eq!(Vec::from_iter(changes.take(3)), expected);
}

#[test]
fn a_series_merges_at_its_own_times() {
    let part = |started| {
        let mut builder = timed("main;f 2");
        builder.meta.started = Some(started);
        builder.finish()
    };
    let merged = Profile::merge(vec![part(110 * MS), part(100 * MS)]).unwrap();
    assert_eq!((&merged.samples.time[..], merged.meta.duration), (&[0, 10 * MS][..], 12 * MS));
    assert_eq!(functions(&transformed(&merged, &[])), "f 4/4, main 0/4");
    let mut cpu = part(0);
    cpu.meta.mode = Some(Mode::Cpu);
    let refusal = MergeError::Differ { how: "their mode", odd: 0, usual: 1 };
    assert_eq!(Profile::merge(vec![cpu, part(0), part(0)]), Err(refusal));
}
