use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::import::{OpenOptions, open};
use crate::model::{FunctionKind, Profile, ProfileBuilder, SAMPLES, Unit};
use crate::query::Query;

fn select(profile: Profile) -> Selection {
    Selection::new(Arc::new(profile), &Query::default()).unwrap()
}

fn callgrind(file: &str) -> Selection {
    select(open(file.as_bytes(), &mut OpenOptions::default()).unwrap())
}

/// Stacks as `main;work 3`, apart by commas. Each unit is 100 samples.
fn stacks(stacks: &str) -> Selection {
    let mut builder = ProfileBuilder::new("test");
    builder.metric(SAMPLES, Unit::Samples);
    let thread = builder.thread(1, 1, "", "");
    for (frames, cost) in stacks.split(',').filter_map(|stack| stack.trim().split_once(' ')) {
        let stack = frames.split(';').fold(None, |caller, name| {
            let frame = builder.frame(name, FunctionKind::Code);
            Some(builder.stack(caller, frame))
        });
        builder.sample(
            stack.unwrap(),
            thread,
            None,
            &[(100.0 * cost.parse::<f64>().unwrap()).round()],
        );
    }
    select(builder.finish())
}

fn text(graph: &CallGraph) -> String {
    let name = |end: Option<usize>| end.map_or("", |node| &graph.nodes[node].name);
    let groups = graph.groups.iter().map(|group| group.heading.join(" "));
    let nodes = graph.nodes.iter().map(|node| {
        let mark = if node.recursive { " ↻" } else { "" };
        format!("{}{mark}: {}", node.name, node.figures.join(", "))
    });
    let edges = graph.edges.iter();
    let edges = edges.map(|e| format!("[{}>{}] {}", name(e.from), name(e.to), e.label.join(", ")));
    groups.chain(nodes).chain(edges).collect::<Vec<_>>().join("\n")
}

fn around(name: &str, up: u8, down: u8) -> Options {
    Options { around: Some(FunctionKey::named(name)), up, down, ..Options::default() }
}

fn from(minimum: f64) -> Options {
    Options { minimum: Some(minimum), ..Options::default() }
}

/// A ring of functions that each cost 100 and call the next, in a file that marks no recursion.
fn ring(size: usize) -> Selection {
    let mut file = format!("events: Ir\nfn=main\n1 100\ncfn=f0\ncalls=1 1\n1 {}\n", 100 * size);
    for member in 0..size {
        file += &format!("fn=f{member}\n1 100\ncfn=f{}\ncalls=5 1\n1 9000\n", (member + 1) % size);
    }
    callgrind(&file)
}

#[test]
fn what_is_hidden_is_a_stub_or_a_dashed_edge() {
    let selection = stacks("main 20, main;a;hot 4, main;b;hot 4, main;c;d;hot 5, main;e 2, hot 65");
    insta::assert_snapshot!(text(&CallGraph::new(&selection, &from(0.1))), @"
    hot: total 7,800 · self 7,800
    main: total 3,500 · self 2,000
    [main>hot] 1,300, via 2 hidden
    ");
}

#[test]
fn a_long_chain_makes_way_for_the_work() {
    let chain: String = (0..60).map(|frame| format!("frame{frame};")).collect();
    let leaves: Vec<_> = (0..10).map(|leaf| format!("{chain}leaf{leaf} 1")).collect();
    let graph = CallGraph::new(&stacks(&leaves.join(",")), &Options::default());
    assert_eq!(graph.nodes.iter().filter(|node| node.name.starts_with("leaf")).count(), 10);
    assert!(graph.nodes.len() <= 13, "{}", text(&graph));
}

#[test]
fn a_sub_graph_stops_at_its_depths_and_says_what_lies_beyond() {
    let selection = stacks("main;a;x;y;z 6, main;b;x 3, main;b;other 1");
    insta::assert_snapshot!(text(&CallGraph::new(&selection, &around("x", 1, 1))), @"
    x: total 900 · self 300
    a: total 600 · self 0
    y: total 600 · self 0
    b: total 400 · self 0
    [a>x] 600
    [x>y] 600
    [b>x] 300
    [>a] +1 caller, 60.0%
    [y>] +1 more, 60.0%
    [>b] +1 caller, 40.0%
    [b>] +1 more, 10.0%
    ");
}

#[test]
fn a_stub_counts_a_sample_once_under_recursion() {
    let graph = CallGraph::new(&stacks("f;a;f;b;f;c 9, f 1"), &around("f", 0, 0));
    insta::assert_snapshot!(text(&graph), @"
    f ↻: total 1,000 · self 100
    [>f] +2 callers, 90.0%
    [f>] +3 more, 90.0%
    ");
}

#[test]
fn a_cycle_is_a_group_whose_inner_edges_have_no_cost() {
    insta::assert_snapshot!(text(&CallGraph::new(&ring(2), &Options::default())), @"
    Recursive group (a cycle): f0, f1 total 200 · self 200
    main: total 300 · self 100
    f0 ↻: total at least 100 · self 100
    f1 ↻: total at least 100 · self 100
    [main>f0] 200 · 1 call
    [f0>f1] 5 calls
    [f1>f0] 5 calls
    ");
}

#[test]
fn without_stacks_a_hidden_path_is_exact_only_where_it_cannot_divide() {
    let calls = |caller: &str, own: u32, callees: &[(&str, u32)]| {
        let calls = callees.iter().map(|(name, cost)| format!("cfn={name}\ncalls=1 1\n1 {cost}\n"));
        format!("fn={caller}\n1 {own}\n{}", calls.collect::<String>())
    };
    let file = [
        "events: Ir\n".into(),
        calls("a", 300, &[("shared", 30), ("door", 20)]),
        calls("b", 300, &[("shared", 10)]),
        calls("shared", 0, &[("x", 40)]),
        calls("door", 0, &[("y", 20)]),
        calls("x", 40, &[]),
        calls("y", 20, &[]),
    ];
    let options = Options { also: ["x", "y"].map(FunctionKey::named).into(), ..from(0.1) };
    insta::assert_snapshot!(text(&CallGraph::new(&callgrind(&file.concat()), &options)), @"
    a: total 350 · self 300
    b: total 310 · self 300
    x: total 40 · self 40
    y: total 20 · self 20
    [a>x] ≈30, via 1 hidden
    [a>y] 20, via 1 hidden
    ");
}

#[test]
fn a_large_cycle_expands_on_demand() {
    let selection = ring(1200);
    let graph = CallGraph::new(&selection, &Options::default());
    insta::assert_snapshot!(text(&graph), @"
    Recursive group (a cycle): f0, f1, f2, f3 and 1,196 more total 120,000 · self 120,000
    main: total 120,100 · self 100
    f1199 ↻: total at least 100 · self 100
    1,199 more members: self 119,900
    [main>1,199 more members] 120,000 · 1 call
    [1,199 more members>f1199] 5 calls
    [f1199>1,199 more members] 5 calls
    ");
    let also = graph.nodes.into_iter().flat_map(|node| node.hides).collect();
    let expanded = text(&CallGraph::new(&selection, &Options { also, ..Options::default() }));
    assert!(expanded.contains("1,191 more members: self 119,100"), "{expanded}");
}

#[test]
fn a_comparison_shows_what_changed_from_either_side() {
    let before = stacks("main;slow 50, main;same 40, main;gone 10");
    let after = stacks("main;slow 0.1, main;same 40.2, main;new 9");
    let selections =
        ComparedSelections::new(after.into(), Some(before.into()), Default::default()).unwrap();
    let graph = CallGraph::of_selections(&selections, false, &Options::default());
    insta::assert_snapshot!(text(&graph), @"
    main: total 4,930 (−5,070), self 0
    same: total 4,020, self 4,020
    new: total 900 (+900), self 900 (+900), new in After
    slow: total ≈10 (−4,990), self ≈10 (−4,990)
    [main>same] 4,020
    [main>new] 900 (+900)
    [main>slow] ≈10 (−4,990)
    ");
    let paints: Vec<_> = graph.nodes.iter().map(|node| node.paint).collect();
    assert_eq!(paints, [Paint::LESS, Paint::SAME, Paint::MORE, Paint::LESS]);
    assert!(graph.notes[1].ends_with("Only in Before: gone."));
    let flipped = text(&CallGraph::of_selections(&selections, true, &Options::default()));
    assert!(flipped.contains("gone: total 1,000 (−1,000)"), "{flipped}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_cut_changes_a_figure(
        samples in prop::collection::vec((prop::collection::vec(0..30_u8, 1..7), 1..99_u8), 1..25),
        (minimum, up, down) in (0.0..0.4, 0..3_u8, 0..3_u8),
    ) {
        let stack = |(frames, cost): &(Vec<u8>, u8)| {
            let frames: Vec<_> = frames.iter().map(|frame| format!("f{frame}")).collect();
            format!("{} {cost}", frames.join(";"))
        };
        let selection = stacks(&samples.iter().map(stack).collect::<Vec<_>>().join(","));
        let profile = selection.profile();
        let also = profile.functions.ids().map(|id| FunctionKey::of(profile, id)).collect();
        let all = CallGraph::new(&selection, &Options { also, ..Options::default() });
        let centre = around(&format!("f{}", samples[0].0[0]), up, down);
        for options in [Options::default(), from(minimum), centre] {
            let graph = CallGraph::new(&selection, &options);
            prop_assert!(graph.nodes.iter().all(|node| all.nodes.contains(node)));
            prop_assert_eq!(graph.draw().nodes.len(), graph.nodes.len());
        }
    }
}

#[test]
fn a_shared_iterator_joins_no_paths_and_a_files_body_shows_its_file() {
    let mut builder = ProfileBuilder::new("test");
    builder.metric(SAMPLES, Unit::Samples);
    let thread = builder.thread(1, 1, "", "");
    for (caller, block, cost) in [("orders", "price", 900.0), ("users", "greet", 600.0)] {
        let frames = ["<top (required)>", caller, "Array#each", block];
        let stack = frames.into_iter().fold(None, |caller, name| {
            let frame = match name {
                "Array#each" => builder.frame(name, FunctionKind::Runtime),
                _ => builder.script_frame(name, "/shop/boot.rb", 1, 2),
            };
            Some(builder.stack(caller, frame))
        });
        builder.sample(stack.unwrap(), thread, None, &[cost]);
    }
    let selection = select(builder.finish());
    let whole = text(&CallGraph::new(&selection, &Options::default()));
    assert!(whole.contains("[orders>price] 900") && whole.contains("[users>greet] 600"), "{whole}");
    assert!(
        !whole.contains("Array#each") && whole.contains("<top (required)>: boot.rb"),
        "{whole}"
    );
    let part = text(&CallGraph::new(&selection, &around("orders", 2, 2)));
    assert!(part.contains("[orders>price]") && !part.contains("greet"), "{part}");
    let asked_for = text(&CallGraph::new(&selection, &around("Array#each", 1, 1)));
    assert!(asked_for.contains("[users>Array#each]"), "{asked_for}");
}

#[test]
fn an_iterator_that_only_runs_its_callers_block_has_no_box() {
    let mut builder = ProfileBuilder::new("test");
    builder.metric(SAMPLES, Unit::Samples);
    let thread = builder.thread(1, 1, "", "");
    let stack = ["total", "Array#sum", "total", "price"].into_iter().fold(None, |caller, name| {
        let frame = match name {
            "Array#sum" => builder.frame(name, FunctionKind::Runtime),
            _ => builder.script_frame(name, "/shop/cart.rb", 1, 2),
        };
        Some(builder.stack(caller, frame))
    });
    builder.sample(stack.unwrap(), thread, None, &[900.0]);
    let whole = text(&CallGraph::new(&select(builder.finish()), &Options::default()));
    assert!(whole.contains("[total>price] 900") && !whole.contains("Array#sum"), "{whole}");
}
