//! The reader of a link sees the sender's figures, whatever is left out.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use stackglass_analysis::query::{FunctionKey, MyCode, SpanFilter, SpanPick};
use stackglass_analysis::select::Category;
use stackglass_analysis::share::{self, Shared};
use stackglass_analysis::view::diff::Comparison;

use super::*;

const LEAVES: [&str; 9] = [
    "parse@3",
    "lib_sort@9",
    "pthread_mutex_lock;[futex] lock cache",
    "pthread_mutex_lock;[futex] lock log",
    "[futex]",
    "[read] /home/app/data/a.csv",
    "[read] pipe:[7]",
    "[poll] tcp 0.0.0.0:80",
    "[poll] tcp 10.0.0.5:5432",
];
const PARTS: [Part; 6] = [
    Part::Source,
    Part::UnsampledSource,
    Part::Paths,
    Part::Command,
    Part::IoTargets,
    Part::Unselected,
];

fn transform(kind: usize, leaf: usize) -> Transform {
    let key =
        FunctionKey::named(LEAVES[leaf].rsplit(';').next().unwrap().split('@').next().unwrap());
    match kind {
        0 => Transform::Focus(key),
        1 => Transform::Hide(key),
        2 => Transform::Exclude(key),
        3 => Transform::MyCode(MyCode { folders: vec!["/usr/src".into()], except: vec![] }),
        _ => Transform::MyCode(MyCode::default()),
    }
}

/// The total, and the costs of the functions of code, whose names no choice changes.
fn costs(selection: &Selection) -> (f64, Vec<(String, f64, f64, bool)>) {
    let rows = table::rows(selection, Grouping::Function).into_iter();
    let code = rows.filter(|row| row.category != Category::Waiting).map(|row| {
        let name = row.name(selection.profile(), Grouping::Function);
        (name, row.own, row.total.unwrap(), row.category == Category::Mine)
    });
    let mut code: Vec<_> = code.collect();
    code.sort_by(|one, other| one.0.cmp(&other.0));
    (selection.total(), code)
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_reader_sees_the_senders_figures(
        rows in prop::collection::vec((1..6u32, 0..LEAVES.len(), 1..900u32), 1..12),
        clicks in prop::collection::vec((0..5usize, 0..LEAVES.len()), 0..3),
        hide_idle_threads: bool,
        omitted in prop::sample::subsequence(PARTS.to_vec(), 0..=PARTS.len()),
    ) {
        let every_leaf = (0..LEAVES.len()).map(|leaf| (1, leaf, 1));
        let lines = every_leaf.chain(rows).map(|(tid, leaf, ms)| format!("{tid}>main@1;{} {ms}\n", LEAVES[leaf]));
        let mut transforms: Vec<_> = clicks.into_iter().map(|(kind, leaf)| transform(kind, leaf)).collect();
        // The page holds one rule for "my code" at a time.
        let mut has_rule = false;
        transforms.retain(|it| !matches!(it, Transform::MyCode(_)) || !std::mem::replace(&mut has_rule, true));
        let query = Query { transforms, hide_idle_threads, ..Query::default() };
        let sender = select(&timed(&String::from_iter(lines)).finish(), query);
        prop_assume!(sender.total() > 0.0);
        let Shared { profile, query } = share::without(&sender, &omitted, &mut []).unwrap();
        if omitted.contains(&Part::IoTargets) {
            let sent = format!("{profile:?}{query:?}");
            prop_assert!(!["cache", "a.csv", "5432"].iter().any(|it| sent.contains(&[it, "\""].concat())));
        }
        let (mut read, mut sent) = (costs(&select(&profile, query)), costs(&sender));
        if omitted.contains(&Part::Unselected) {
            // A copy of the selection alone has the rule applied, and no query to name it.
            read.1.iter_mut().chain(&mut sent.1).for_each(|row| row.3 = false);
        }
        prop_assert_eq!(read, sent);
    }
}

#[test]
fn the_slow_requests_alone_are_not_passed_off_as_all() {
    let mut builder = timed("main;serve 100");
    let name = builder.string("GET /cart");
    for (start, length) in [(0, 10), (10, 10), (20, 80)] {
        let span = Span {
            name,
            thread: ThreadId::at(0),
            start: start * MS,
            duration: length * MS,
            work: Work::Whole,
        };
        builder.spans.push(span);
    }
    let spans = Some(SpanFilter { name: "GET /cart".into(), pick: SpanPick::Slow });
    let sender = select(&builder.finish(), Query { spans, ..Query::default() });
    let Shared { profile, query } = share::without(&sender, &[Part::Unselected], &mut []).unwrap();
    assert_eq!(query.spans.as_ref().unwrap().name, "GET /cart (slow)");
    assert_eq!(select(&profile, query).total(), (80 * MS) as f64);
}

#[test]
fn a_saved_selection_has_the_sampling_error_of_the_filter_that_made_it() {
    let [whole, filtered] = [false, true].map(|is_filtered| {
        let [before, after] = [100, 104].map(|length| {
            let mut builder = timed(&format!("main;parse {length}\nmain;draw 900"));
            builder.meta.format = RECORDING.into();
            let all = builder.finish();
            let focused = transformed(&all, &[Transform::Focus(FunctionKey::named("parse"))]);
            let saved = share::without(&focused, &[Part::Unselected], &mut []).unwrap().profile;
            select(if is_filtered { &saved } else { &all }, Query::default())
        });
        Comparison::new(&before, &after, false).unwrap().total().is_noise
    });
    assert_eq!((whole, filtered), (false, true));
}

#[test]
fn a_folder_that_is_itself_an_argument_or_a_target_is_left_out() {
    let mut builder = timed("main;[getdents64] /srv/acme 10\nmain;[read] /srv/acme/a.csv 10");
    builder.meta.command = ["./app", "--data=/srv/acme", "/srv/acme/"].map(String::from).into();
    let sender = select(&builder.finish(), Query::default());
    let sent = share::without(&sender, &[Part::Paths], &mut []).unwrap().profile;
    assert_eq!(sent.meta.command, ["app", "--data=[folder]", "[folder]"]);
    assert!(sent.strings.iter().all(|text| !text.contains("acme")));
}
