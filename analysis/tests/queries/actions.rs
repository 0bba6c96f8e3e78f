//! An action does what was clicked.

use stackglass_analysis::explorer::Session;
use stackglass_analysis::explorer::chart::HitQuery;
use stackglass_analysis::explorer::flame::FlameKind;
use stackglass_analysis::explorer::functions::TableLayout;
use stackglass_analysis::explorer::highlighting::{Highlighting, Selected};
use stackglass_analysis::explorer::search::Matches;
use stackglass_analysis::explorer::table_page::Line;
use stackglass_analysis::explorer::timeline::Timeline;
use stackglass_analysis::explorer::tree::{OpenBranches, TreeRows};
use stackglass_analysis::export::{FlameOptions, write_flame_graph};
use stackglass_analysis::glass;
use stackglass_analysis::graph::{self, CallGraph};
use stackglass_analysis::import::{self, OpenOptions};
use stackglass_analysis::listing::{self, Listing};
use stackglass_analysis::query::{FunctionKey, GroupAction, TimeRange};

use super::*;

fn opened(bytes: impl AsRef<[u8]>) -> Profile {
    import::open(bytes.as_ref(), &mut OpenOptions::default()).unwrap()
}

fn session(profile: Profile, query: &Query) -> Session {
    let mut session = Session::new(profile, None);
    session.apply(query).unwrap();
    session
}

fn tree(session: &mut Session, shape: FlameKind, closed: &[u64]) -> Vec<Line> {
    let plain = Highlighting::default();
    let (selections, flame) =
        (session.selections(plain.display).unwrap(), session.flame(&plain, shape).unwrap());
    let openness = OpenBranches { all: true, closed: closed.into(), ..OpenBranches::default() };
    let rows = TreeRows::new(&mut flame.borrow_mut(), &openness, None);
    plain.emphasised(session, &selections, |it| rows.page(&flame.borrow(), 0..100, it)).lines
}

/// Focuses on the path of a row of the tree, which is given with the rows above it.
fn focus_on_row(session: &mut Session, shape: FlameKind, names: &[&str]) -> Query {
    let rows = tree(session, shape.clone(), &[]);
    let is_it = |rows: &&[Line]| rows.iter().map(|row| &row.name).eq(names);
    let row = rows.windows(names.len()).find(is_it).unwrap().last().unwrap();
    let selected =
        Selected { path: Some(row.position.unwrap().path), ..row.function.clone().into() };
    let mut query = session.selection().query().clone();
    query
        .transforms
        .extend(session.path_focus(&Highlighting::default(), shape, &selected).unwrap());
    session.apply(&query).unwrap();
    query
}

const UTIL: &str = "main;load;util;read 900\nmain;save;util;write 100\nmain;save;util 7\n";

#[test]
fn a_path_of_the_inverted_tree_keeps_its_own_samples() {
    let mut session = session(opened(UTIL), &Query::default());
    focus_on_row(&mut session, FlameKind::Inverted, &["write", "util"]);
    assert_eq!(
        functions(&session.selection()),
        "main 0/100, save 0/100, util 0/100, write 100/100"
    );
}

#[test]
fn a_path_outlasts_the_filters_that_it_was_chosen_under() {
    let key = FunctionKey::named;
    for (earlier, shape, row, total) in [
        (Transform::Focus(key("save")), FlameKind::Plain, &["save", "util"][..], 107.0),
        (Transform::Hide(key("util")), FlameKind::Plain, &["save", "write"], 100.0),
        (Transform::Hide(key("util")), FlameKind::Inverted, &["write", "save"], 100.0),
    ] {
        let mut session =
            session(opened(UTIL), &Query { transforms: vec![earlier], ..Query::default() });
        let mut query = focus_on_row(&mut session, shape, row);
        assert_eq!(session.selection().total(), total);
        query.remove_transform(0);
        session.apply(&query).unwrap();
        assert_eq!(session.selection().total(), total);
    }
}

#[test]
fn a_filter_on_a_library_or_a_file_takes_the_whole_row() {
    let profile = timed("main;lib_a 5\nmain;lib_b 3\nmain 2").finish();
    for grouping in [Grouping::Library, Grouping::File] {
        let layout = TableLayout { grouping, ..TableLayout::default() };
        let page = session(profile.clone(), &Query::default()).function_page(
            &Highlighting::default(),
            layout,
            0..1,
        );
        let group = page.unwrap().lines[0].group.clone().unwrap();
        let after = |action| {
            functions(&transformed(&profile, &[Transform::OnGroup(action, group.clone())]))
        };
        assert_eq!(
            [GroupAction::Exclude, GroupAction::Hide].map(after),
            ["main 2/2", "main 10/10"]
        );
    }
}

#[test]
fn collapsing_recursion_changes_no_functions_cost() {
    let profile = opened(
        "main;each;orders;each;price 900\nmain;each;users;each;price 100\nmain;each;users;each 5\n",
    );
    let flat = transformed(&profile, &[Transform::CollapseRecursion]);
    assert_eq!(functions(&flat), functions(&transformed(&profile, &[])));
    assert_eq!(flat.tree().nodes.iter().map(|node| node.depth).max(), Some(3));
}

const NAMESAKES: &str = "events: Ir\nfl=/p/main.c\nfn=main\n1 1\ncfi=/p/net/util.c\ncfn=init\ncalls=1 1\n1 60\n\
    cfi=/p/disk/util.c\ncfn=init\ncalls=1 1\n2 40\n\
    fl=/p/net/util.c\nfn=init\n1 30\ncfn=dial\ncalls=1 1\n1 30\nfn=dial\n5 30\n\
    fl=/p/disk/util.c\nfn=init\n1 20\ncfn=seek\ncalls=1 1\n1 20\nfn=seek\n5 20\n";

#[test]
fn namesakes_are_folded_drawn_and_exported_apart() {
    let mut session = session(opened(NAMESAKES), &Query::default());
    let first = tree(&mut session, FlameKind::Plain, &[])[1].position.unwrap().path;
    let names = Vec::from_iter(
        tree(&mut session, FlameKind::Plain, &[first]).into_iter().map(|row| row.name),
    );
    assert_eq!(names, ["main", "init", "init", "seek"]);

    let graph = CallGraph::new(&session.selection(), &graph::Options::default());
    let origins =
        graph.nodes.iter().filter(|node| node.name == "init").map(|node| &node.figures[0]);
    assert_eq!(Vec::from_iter(origins), ["net/util.c", "disk/util.c"]);
    let csv = session
        .function_page(&Highlighting::default(), TableLayout::default(), 0..9)
        .unwrap()
        .csv("Function");
    assert_eq!(
        csv.lines()
            .filter(|row| row.starts_with("\"init\"") && row.ends_with("disk/util.c\""))
            .count(),
        1
    );
}

#[test]
fn a_search_takes_folders_only_with_a_slash() {
    let selections =
        session(opened(NAMESAKES), &Query::default()).selections(Default::default()).unwrap();
    let found = |text| Matches::in_selections(&selections, text).report(&selections, None).text;
    assert_eq!(found("disk"), "No function matches");
    assert!(found("disk/").starts_with("2 functions"));
}

#[test]
fn an_inverted_flame_graph_is_exported_inverted() {
    let mut svg = Vec::new();
    let options = FlameOptions { inverted: true, note: None };
    write_flame_graph(&transformed(&opened(UTIL), &[]), &options, &mut svg).unwrap();
    let svg = String::from_utf8(svg).unwrap();
    let top_row = svg.split("<g><title>").filter(|it| it.contains(r#"y="0.0""#));
    assert_eq!(
        Vec::from_iter(top_row.filter_map(|it| it.lines().next())),
        ["read", "write", "util"]
    );
}

#[test]
fn a_timeline_of_perf_joins_its_samples_and_keeps_the_profiles_clock() {
    let sample = |index: u32| {
        format!("app 7 10.{:06}: 250000 cpu-clock:\n\t401000 main+0x1 (/app)\n\n", index * 251)
    };
    let profile = opened(String::from_iter((0..3000).map(sample)));
    let describe = |range| {
        let selections = session(profile.clone(), &Query { range, ..Query::default() })
            .selections(Default::default());
        let hit = Timeline::new(selections.unwrap())
            .hit(&HitQuery::At { row: 1, x: 0.5, pixel: 0.001 }, &[]);
        hit.unwrap().text
    };
    assert!(describe(None).starts_with("main\nLasted 753 ms, from 0 ms"), "{}", describe(None));
    let part = describe(Some(TimeRange { start: 500 * MS, end: 600 * MS }));
    assert!(part.starts_with("main\nLasted 100 ms, from 500 ms"), "{part}");
}

#[test]
fn a_recursive_call_costs_its_line_what_the_outermost_level_says() {
    let profile = opened(
        "positions: instr line\nevents: Ir\nfl=a.c\nfn=main\n0x1 1 1\ncfn=f\ncalls=1 0x10 2\n0x1 1 5300\n\
         fn=f\n0x10 2 50\n0x12 3 2\ncfn=f'2\ncalls=2 0x10 2\n0x12 3 5248\n\
         fn=f'2\n0x10 2 200\njcnd=50/200 0x18 4\n0x10 2\n0x12 3 48\ncfn=f'2\ncalls=48 0x10 2\n0x12 3 90000\n0x18 4 5000\n",
    );
    let mut saved = Vec::new();
    glass::write(&profile, &mut saved).unwrap();
    for profile in [profile, opened(saved)] {
        let selection = transformed(&profile, &[]);
        let function = selection.find(&FunctionKey::named("f")).unwrap();
        let listing = Listing::new(&selection, function, &listing::Options::default());
        let (_, line) = listing.hottest().unwrap();
        assert_eq!((line.number, line.cost.total), (3, 5248.0));
        assert!(listing.to_string().contains("50 of 250 times"), "{listing}");
    }
}
