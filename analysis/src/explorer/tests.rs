//! Stacks as text in, pictures as text out.

use std::rc::Rc;
use std::sync::Arc;

use proptest::prelude::*;

use super::chart::{Axis, Chart, Emphasis, HitQuery, Look, Target, Window};
use super::flame::{Flame, FlameKind};
use super::search::Matches;
use super::selections::{ComparedSelections, DisplayOptions, Paint};
use super::strip::Strip;
use super::timeline::Timeline;
use crate::model::*;
use crate::query::{FunctionKey, Query};
use crate::select::Selection;

const MS: u64 = 1_000_000;
const WHOLE: Window = Window { from: 0.0, to: 1.0, pixel: 0.001, top: 0, bottom: 50 };

/// Each stack lasts so many milliseconds, one after the other. An empty one is a pause.
fn profile(stacks: &[(&str, u64)]) -> Profile {
    let mut builder = ProfileBuilder::new("test");
    builder.metric("wall", Unit::Nanoseconds);
    builder.meta.interval = MS;
    let (thread, mut time) = (builder.thread(1, 1, "main", ""), 0);
    for (names, length) in stacks {
        let stack = names.split_terminator(';').fold(None, |caller, name| {
            let kind =
                if name.starts_with('_') { FunctionKind::Runtime } else { FunctionKind::Code };
            let frame = builder.frame(name, kind);
            Some(builder.stack(caller, frame))
        });
        stack
            .into_iter()
            .for_each(|stack| builder.sample(stack, thread, Some(time), &[(length * MS) as f64]));
        time += length * MS;
    }
    builder.finish()
}

fn select(profile: Profile) -> Rc<Selection> {
    Rc::new(Selection::new(Arc::new(profile), &Query::default()).unwrap())
}

fn selections(stacks: &[(&str, u64)]) -> Rc<ComparedSelections> {
    Rc::new(ComparedSelections::single(select(profile(stacks)), false))
}

fn plainly<T>(selections: &ComparedSelections, draw: impl FnOnce(&Emphasis) -> T) -> T {
    draw(&Emphasis {
        function: None,
        path: None,
        group: None,
        search: &Matches::in_selections(selections, ""),
        paint: None,
    })
}

fn flame(selections: &Rc<ComparedSelections>, shape: FlameKind) -> Chart {
    plainly(selections, |emphasis| {
        Flame::new(selections.clone(), shape, false).chart(WHOLE, emphasis, true)
    })
}

fn timeline(selections: &Rc<ComparedSelections>) -> Chart {
    plainly(selections, |emphasis| Timeline::new(selections.clone()).chart(WHOLE, emphasis, &[]))
}

/// A line for each row, with each box's name and its ends in percent.
fn text(chart: &Chart) -> Vec<String> {
    let mut tiles: Vec<_> = chart.tiles.iter().filter(|tile| tile.look != Look::Band).collect();
    tiles.sort_by(|one, other| one.row.cmp(&other.row).then(one.from.total_cmp(&other.from)));
    let rows = tiles.chunk_by(|one, other| one.row == other.row).map(|row| {
        let boxes = row.iter().map(|tile| {
            let name = tile.label.map_or("?", |label| &chart.labels[label as usize].name);
            format!("{name} {:.0}-{:.0}", tile.from * 100.0, tile.to * 100.0)
        });
        boxes.collect::<Vec<_>>().join(", ")
    });
    rows.collect()
}

const RECURSIVE: &[(&str, u64)] =
    &[("main;log;put", 20), ("main;walk;walk;put", 50), ("main;walk", 30)];

#[test]
fn a_flame_has_the_heaviest_left() {
    let rows = ["main 0-100", "walk 0-80, log 80-100", "walk 0-50, put 80-100", "put 0-50"];
    assert_eq!(text(&flame(&selections(RECURSIVE), FlameKind::Plain)), rows);
}

#[test]
fn an_inverted_flame_starts_from_self_costs() {
    let rows = [
        "put 0-70, walk 70-100",
        "walk 0-50, log 50-70, main 70-100",
        "walk 0-50, main 50-70",
        "main 0-50",
    ];
    assert_eq!(text(&flame(&selections(RECURSIVE), FlameKind::Inverted)), rows);
}

#[test]
fn callers_and_callees_count_a_recursion_once() {
    let (selections, walk) = (selections(RECURSIVE), FunctionKey::named("walk"));
    let callers = flame(&selections, FlameKind::Callers(walk.clone()));
    assert_eq!(text(&callers), ["walk 0-100", "main 0-100"]);
    assert_eq!(callers.axis.unwrap().extent, (80 * MS) as f64);
    assert_eq!(
        text(&flame(&selections, FlameKind::Callees(walk))),
        ["walk 0-100", "walk 0-62", "put 0-62"]
    );
}

#[test]
fn startup_frames_fold_into_one_row() {
    let selections = selections(&[("_start;_libc;main;work", 75), ("_start;_libc;main", 25)]);
    assert_eq!(
        text(&flame(&selections, FlameKind::Plain)),
        ["2 startup frames 0-100", "main 0-100", "work 0-75"]
    );
    let mut flame = Flame::new(selections, FlameKind::Plain, false);
    let mut at = |row| flame.hit(&HitQuery::At { row, x: 0.5, pixel: 0.001 }, true).unwrap();
    assert_eq!(at(0).target, Target::Fold);
    assert!(at(2).text.starts_with("work\n") && at(2).row == 2);
}

#[test]
fn a_path_from_the_timeline_finds_the_same_box_in_a_fresh_flame() {
    let selections = selections(RECURSIVE);
    let hit =
        Timeline::new(selections.clone()).hit(&HitQuery::At { row: 3, x: 0.1, pixel: 0.001 }, &[]);
    let Target::Function { key, path } = hit.unwrap().target else { panic!("no function there") };
    let found = Flame::new(selections, FlameKind::Plain, false)
        .hit(&HitQuery::Function { key, path }, true)
        .unwrap();
    assert_eq!((found.row, found.from, found.to), (2, 0.8, 1.0));
}

#[test]
fn a_comparison_paints_each_path_by_its_own_change() {
    let before = select(profile(&[("main;sort", 60), ("main;gone", 20), ("main;read", 20)]));
    let after = select(profile(&[("main;sort", 10), ("main;new", 20), ("main;read", 20)]));
    let chart = flame(
        &Rc::new(ComparedSelections::new(after, Some(before), DisplayOptions::default()).unwrap()),
        FlameKind::Plain,
    );
    let mut boxes: Vec<_> =
        (chart.tiles.iter().map(|tile| (&chart.labels[tile.label.unwrap() as usize], tile.paint)))
            .map(|(label, paint)| (&*label.name, &*label.note, paint))
            .collect();
    boxes.sort();
    let expected = [
        ("main", "−50.0 ms", Paint::LESS),
        ("new", "new, +20.0 ms", Paint::MORE),
        ("read", "", Paint::SAME),
        ("sort", "−50.0 ms", Paint::LESS),
    ];
    assert_eq!(boxes, expected);
}

#[test]
fn a_timeline_box_ends_at_a_long_pause_and_at_a_span() {
    let stacks =
        [("main;a", 200), ("", 10), ("main;a", 190), ("", 200), ("main;a", 200), ("main;a", 200)];
    let mut profile = profile(&stacks);
    let name = profile.strings.push("request");
    profile.spans.push(Span {
        name,
        thread: ThreadId::at(0),
        start: 800 * MS,
        duration: 200 * MS,
        work: Work::Whole,
    });
    let rows =
        ["request 80-100", "main 0-40, main 60-80, main 80-100", "a 0-40, a 60-80, a 80-100"];
    assert_eq!(text(&timeline(&Rc::new(ComparedSelections::single(select(profile), false)))), rows);
}

#[test]
fn samples_under_a_pixel_keep_their_common_callers_and_lose_their_names() {
    let stacks: Vec<_> = (0..20_000).map(|index| (["main;a", "main;b"][index % 2], 1)).collect();
    assert_eq!(text(&timeline(&selections(&stacks))), ["main 0-100", "? 0-100"]);
}

#[test]
fn search_counts_a_sample_once() {
    let selections = selections(RECURSIVE);
    assert_eq!(
        Matches::new(&selections.after, "L").report(&selections, None).text,
        "2 functions, 100% together"
    );
    assert_eq!(
        Matches::new(&selections.after, "walk").report(&selections, None).text,
        "1 function, 80.0%"
    );
}

#[test]
fn the_strip_shades_when_the_selected_function_ran() {
    let selections = selections(&[("main;a", 25), ("", 25), ("main;b", 50)]);
    let strip = Strip::new(&selections, 4, selections.find(&FunctionKey::named("b")));
    assert_eq!((strip.cores, strip.shade), (vec![1.0, 0.0, 1.0, 1.0], vec![0.0, 0.0, 1.0, 1.0]));
}

#[test]
fn ticks_have_the_digits_to_tell_them_apart() {
    let axis = Axis { start: 0.0, extent: 1e10, unit: Unit::Nanoseconds };
    let labels: Vec<_> =
        axis.ticks(0.50001, 0.50025, 0.00009).into_iter().map(|tick| tick.1).collect();
    assert_eq!(labels, ["5.001 s", "5.002 s"]);
}

#[test]
fn the_deepest_stack_is_drawn_without_recursion() {
    let names = vec!["f"; MAX_DEPTH].join(";");
    let selections = selections(&[(&names, 1)]);
    for chart in [
        flame(&selections, FlameKind::Plain),
        flame(&selections, FlameKind::Inverted),
        timeline(&selections),
    ] {
        assert!((WHOLE.bottom as usize - 1..=WHOLE.bottom as usize).contains(&text(&chart).len()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_labelled_box_is_what_the_pointer_finds_there(
        stacks in prop::collection::vec(("(_s;_t;)?[a-c](;[a-c]){0,4}", 1..40u64), 1..12),
    ) {
        let selections = selections(&stacks.iter().map(|(names, length)| (&**names, *length)).collect::<Vec<_>>());
        for shape in [Some(FlameKind::Plain), Some(FlameKind::Inverted), None] {
            let chart = shape.clone().map_or_else(|| timeline(&selections), |shape| flame(&selections, shape));
            for (tile, label) in chart.tiles.iter().filter_map(|tile| Some((tile, tile.label?))) {
                let wanted = HitQuery::At { row: tile.row, x: tile.from.midpoint(tile.to), pixel: 0.0 };
                let hit = match shape.clone() {
                    Some(shape) => Flame::new(selections.clone(), shape, false).hit(&wanted, true),
                    None => Timeline::new(selections.clone()).hit(&wanted, &[]),
                };
                let hit = hit.unwrap();
                prop_assert_eq!((hit.row, hit.from, hit.to), (tile.row, tile.from, tile.to));
                prop_assert_eq!(hit.text.lines().next(), Some(&*chart.labels[label as usize].name));
            }
        }
    }
}
