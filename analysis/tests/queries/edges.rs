use stackglass_analysis::export::{self, Format};
use stackglass_analysis::import;
use stackglass_analysis::query::FunctionKey;

use super::*;

/// Lines are `FUNCTION COST` or `CALLER>CALLEE COST`; `>>` marks a nested call.
pub fn graph(text: &str) -> Profile {
    let mut builder = ProfileBuilder::new("test");
    builder.metric("Ir", Unit::Count);
    let thread = builder.thread(0, 0, "", "");
    let mut edges =
        Edges { counts_calls: true, marks_recursion: text.contains(">>"), ..Edges::default() };
    let mut function = |name: &str| {
        let name = builder.string(name);
        builder.function(Function::named(name))
    };
    for (what, cost) in text.split(',').filter_map(|entry| entry.trim().split_once(' ')) {
        let cost: f64 = cost.parse().unwrap();
        if let Some((caller, callee)) = what.split_once('>') {
            let nested = callee.starts_with('>');
            let (caller, callee) = (function(caller), function(callee.trim_start_matches('>')));
            edges.calls.push(Call {
                caller,
                callee,
                thread,
                site: Place::default(),
                count: 1,
                nested,
                enters_recursion: false,
            });
            edges.call_costs.push(&[cost]);
        } else {
            edges.places.push(Place { file: None, line: 3, address: 0x1000 }, &[cost as i64]);
            edges.own.push(OwnBlock {
                function: function(what),
                thread,
                places: edges.places.end_block(),
            });
            edges.own_costs.push(&[cost]);
        }
    }
    builder.edges = Some(edges);
    builder.finish()
}

#[test]
fn a_cycle_has_an_exact_total_and_its_members_a_lower_bound() {
    let profile = graph(
        "main 1, even 20, odd 30, log 5, main>even 55, even>odd 900, odd>even 800, odd>log 5",
    );
    let selection = transformed(&profile, &[]);
    assert_eq!(functions(&selection), "even 20/≥20, log 5/5, main 1/56, odd 30/≥35");
    assert_eq!((selection.cycles()[0].total, selection.whole()), (55.0, 56.0));
    assert_eq!(selection.calls().iter().filter(|call| call.cost.is_none()).count(), 2);
}

#[test]
fn a_root_of_one_file_that_another_calls_keeps_both_totals() {
    let parts = vec![graph("f 10, g 90, f>g 90"), graph("main 1, f 5, main>f 5")];
    let sum = Profile::merge(parts).unwrap();
    assert_eq!(functions(&transformed(&sum, &[])), "f 15/105, g 90/90, main 1/6");
    let under_main = transformed(&sum, &[Transform::Focus(FunctionKey::named("main"))]);
    assert_eq!(under_main.total().round(), 6.0);

    let mut exported = Vec::new();
    export::write(Format::Callgrind, &transformed(&sum, &[]), &mut exported).unwrap();
    let again = import::open(&exported[..], &mut Default::default()).unwrap();
    assert!(functions(&transformed(&again, &[])).contains("f 15/105, g 90/90, main 1/6"));
}

#[test]
fn marked_recursion_gives_exact_totals() {
    let profile =
        graph("main 1, even 20, odd 30, main>even 50, even>odd 48, odd>>even 800, even>>odd 700");
    assert_eq!(functions(&transformed(&profile, &[])), "even 20/50, main 1/51, odd 30/48");
}

#[test]
fn transforms_on_calls_divide_cost_by_proportion_and_say_so() {
    let profile = graph("main 0, a 10, b 10, c 40, main>a 40, main>b 20, a>c 30, b>c 10");
    let after = |transform: fn(FunctionKey) -> Transform, name: &str| {
        let selection = transformed(&profile, &[transform(FunctionKey::named(name))]);
        assert!(selection.is_estimate());
        functions(&selection)
    };
    assert_eq!(after(Transform::Focus, "a"), "a 10/40, c 30/30");
    assert_eq!(after(Transform::Exclude, "a"), "b 10/20, c 10/10, main 0/20");
    assert_eq!(after(Transform::Collapse, "a"), "a 40/40, b 10/20, c 10/10, main 0/60");
    assert_eq!(after(Transform::Hide, "c"), "a 40/40, b 20/20, main 0/60");
    assert_eq!(after(Transform::Hide, "a"), "b 10/20, c 40/40, main 10/60");
}

#[test]
fn a_graph_with_exponentially_many_paths_gets_a_bounded_tree() {
    let rung = |n: u32| {
        ["a", "b"]
            .map(|from| format!("{from}{n} 1, {from}{n}>a{0} 1, {from}{n}>b{0} 1", n + 1))
            .join(",")
    };
    let selection = transformed(&graph(&Vec::from_iter((0..200).map(rung)).join(",")), &[]);
    let tree = selection.tree();
    assert!(tree.nodes.len() < 500_000);
    assert!((tree.children(None).map(|root| tree.total[root]).sum::<f64>() - 400.0).abs() < 1e-6);
}

#[test]
fn the_costliest_line_counts_its_part_in_every_small_function() {
    let findings = |large: u32| {
        let mut text = format!("events: Ir\nfl=app.c\nfn=large\n7 {large}\n");
        text.extend((100..200).map(|line| format!("{line} 90\n")));
        text.extend((0..200).map(|n| format!("fn=small{n}\n7 1\n")));
        let profile = import::open(text.as_bytes(), &mut Default::default()).unwrap();
        let selection = Selection::new(profile.into(), &Query::default()).unwrap();
        let findings = stackglass_analysis::view::overview::findings(&selection);
        findings.iter().map(ToString::to_string).collect::<Vec<_>>()
    };
    let found = "Your costliest line is app.c:7 in large: 500 instructions executed (5.26%), not counting what it calls.";
    assert_eq!(findings(300), [found]);
    assert!(findings(260).is_empty());
}
