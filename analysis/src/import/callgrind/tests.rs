use std::fmt::Write;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::export::{self, Format};
use crate::import::{self, OpenOptions};
use crate::model::{Profile, Unit};
use crate::query::Query;
use crate::select::Selection;

const CALLGRIND: &str = "# callgrind format\nversion: 1\ncreator: callgrind-3.19.0\n";

fn open(text: &str) -> Profile {
    let profile = import::open(text.as_bytes(), &mut OpenOptions::default()).unwrap();
    profile.validate().unwrap();
    profile
}

fn select(profile: Profile) -> Selection {
    Selection::new(Arc::new(profile), &Query::default()).unwrap()
}

/// `name self total calls` for each function, by name.
fn table(profile: Profile) -> Vec<String> {
    let selection = select(profile);
    let costs = selection.functions().entries().filter(|(_, cost)| !cost.is_empty());
    let mut rows: Vec<_> = costs
        .map(|(id, cost)| {
            let calls = cost.calls.map_or("-".into(), |calls| calls.to_string());
            format!("{} {} {} {calls}", selection.profile().name(id), cost.own, cost.total)
        })
        .collect();
    rows.sort();
    rows
}

/// `file:line address cost` for each row of self costs.
fn places(profile: &Profile) -> Vec<String> {
    let (edges, mut rows) = (profile.edges.as_ref().unwrap(), Vec::new());
    for block in &edges.own {
        edges.places.read(&block.places, |place, costs| {
            let file = place.file.map_or("?", |file| profile.file_path(file));
            rows.push(format!("{file}:{} {:x} {costs:?}", place.line, place.address));
        });
    }
    rows
}

fn exported(selection: &Selection) -> String {
    let mut bytes = Vec::new();
    export::write(Format::Callgrind, selection, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn the_line_after_a_call_is_not_self_cost() {
    let text = "events: Ir\nfn=(1) main\n1 5\ncfn=(2) (below main)\ncalls=3 9\n2 40\ncfn=(2)\ncalls=0 9\n2 2\nfn=(2)\n9 42\n";
    assert_eq!(table(open(text)), ["(below main) 42 42 3", "main 5 47 -"]);
}

#[test]
fn each_column_counts_from_its_own_last_position() {
    let text = "positions: instr line\nevents: Ir Dr\nfl=a.c\nfn=f\n0x10 7 1 2\njcnd=1/4 +9 -2\n* *\nfi=b.h\n+4 +1 3\nfe=a.c\n-1 * 4\n";
    let profile = open(text);
    assert_eq!(places(&profile), ["a.c:7 10 [1, 2]", "b.h:8 14 [3]", "a.c:8 13 [4]"]);
    let jump = profile.edges.as_ref().unwrap().jumps[0];
    assert_eq!((jump.to.address, jump.to.line, jump.taken, jump.executed), (0x19, 5, 1, Some(4)));
    assert_eq!(table(profile), ["f 8 8 -"]);
}

#[test]
fn callgrind_itself_counts_on_from_the_last_self_cost() {
    let body = "events: Ir\nfl=a.c\nfn=f\n10 1\ncfn=g\ncalls=0 1\n+5 9\n+1 2\ntotals: 3\n";
    assert_eq!(places(&open(&format!("{CALLGRIND}{body}")))[1], "a.c:11 0 [2]");
    assert_eq!(places(&open(body))[1], "a.c:16 0 [2]");
}

#[test]
fn levels_and_callers_are_one_function_unless_asked() {
    let text = format!(
        "{CALLGRIND}events: Ir\nfn=main\n1 1\ncfn=f'main\ncalls=1 1\n1 30\nfn=f'main\n1 10\ncfn=f'2'f\ncalls=1 1\n1 20\n\
         fn=f'2'f\n1 20\ncfn=f'2'f\ncalls=4 1\n1 45\nfn=<&'a T>::g\n1 1\ntotals: 32\n"
    );
    assert_eq!(table(open(&text)), ["<&'a T>::g 1 1 -", "f 30 30 6", "main 1 31 -"]);
    let mut as_written = OpenOptions { as_written: true, ..OpenOptions::default() };
    let written = table(import::open(text.as_bytes(), &mut as_written).unwrap());
    assert_eq!(written[1..3], ["f'2'f 20 20 5", "f'main 10 30 1"]);
}

#[test]
fn a_recursive_root_counts_once() {
    let text = "events: Ir\nfn=f\n1 10\ncfn=f'2\ncalls=1 1\n1 25\nfn=f'2\n1 20\ncfn=g\ncalls=1 1\n1 5\nfn=g\n1 5\n";
    assert_eq!(table(open(text)), ["f 30 35 1", "g 5 5 1"]);
}

#[test]
fn parts_may_order_their_events_differently() {
    let profile = open(
        "event: Sum = Ir + 10 * Dr\nevents: Ir Dr\nfn=f\n1 1 2\npart: 2\nevents: Dr Ir\nfn=f\n1 3 4\n",
    );
    assert_eq!(
        profile
            .edges
            .unwrap()
            .own_costs
            .columns
            .iter()
            .map(|costs| costs.iter().sum())
            .collect::<Vec<f64>>(),
        [5.0, 5.0, 55.0]
    );
}

#[test]
fn cachegrind_rows_of_one_function_are_joined() {
    let profile = open(
        "desc: I1 cache: 1\ncmd: ./app\nevents: Ir Dr\nfl=vec.h\nfn=f\n3 2 .\nfl=app.c\nfn=f\n9 5 1\nsummary: 7 1\n",
    );
    assert_eq!((&*profile.meta.format, profile.functions.len()), ("Cachegrind", 1));
    assert_eq!(profile.file_path(profile.functions.first().unwrap().file.unwrap()), "app.c");
    assert_eq!(table(profile), ["f 7 7 -"]);
}

#[test]
fn xdebug_has_figures_for_single_calls_and_takes_no_room_for_them() {
    let mut text =
        String::from("version: 1\ncreator: xdebug 3.2.0\nevents: Time_(10ns) Memory_(bytes)\n");
    [2, 4, 9].iter().for_each(|time| write!(text, "fl=a.php\nfn=f\n1 {time} 0\n").unwrap());
    text += "fn={main}\n1 1 -8\n";
    [2, 4, 9].iter().for_each(|time| write!(text, "cfn=f\ncalls=1 0 0\n5 {time} 0\n").unwrap());
    let profile = open(&(text + "summary: 16 0\n"));
    assert_eq!(profile.metrics[0].unit, Unit::Nanoseconds);
    let calls = &profile.call_stats[0].costs;
    assert_eq!((calls.count, calls.min, calls.max, calls.mean), (3, 20.0, 90.0, 50.0));
    assert_eq!(profile.edges.as_ref().unwrap().calls.len(), 1);
    assert!(profile.meta.warnings[0].text.contains("negative"));
    assert_eq!(table(profile), ["f 150 150 3", "{main} 10 160 -"]);
}

#[test]
fn a_cut_file_opens_with_a_warning() {
    let profile =
        open(&format!("{CALLGRIND}events: Ir\nfn=g\n1 7\nfn=f\n1 5\ncfn=g\ncalls=1 1\n1 7\nfn=(2"));
    assert!(profile.meta.warnings[0].text.contains("cut off"));
    assert_eq!(table(profile), ["f 5 12 -", "g 7 7 1"]);
}

#[test]
fn errors_name_the_line_and_the_cause() {
    for (body, expected) in [
        ("1 1\n+1 1\n* 1\nfn=(4)\n# more of the file\n", "line 6: no line says"),
        ("fn=(4)\n", "line 3: no line says what (4) stands for"),
        ("1 2 3\n", "line 3: there are more costs than the 1 that `events:` names"),
        ("1 2x\n", "line 3: expected a whole number under 2^64, found \"2x\""),
        ("calls=1 1\n", "line 3: `calls=` comes before any `cfn=`"),
        ("Segmentation fault\n", "line 3: expected costs or a line like `fn=NAME`"),
    ] {
        let text = format!("events: Ir\nfn=f\n{body}");
        let error = import::open(text.as_bytes(), &mut OpenOptions::default()).unwrap_err();
        assert!(error.to_string().starts_with(&format!("Callgrind, {expected}")), "{error}");
    }
}

fn folded_stacks() -> impl Strategy<Value = String> {
    let stack = (prop::collection::vec("[a-e]", 1..8), 1..100u32);
    let line = stack.prop_map(|(frames, count)| format!("{} {count}\n", frames.join(";")));
    prop::collection::vec(line, 1..12).prop_map(|lines| lines.concat())
}

fn any_line() -> impl Strategy<Value = String> {
    prop_oneof![
        4 => "([-+]?[0-9]{1,3}|\\*|0xf{1,16}|9{18,20})( [0-9]{1,19}| \\*){0,3}",
        3 => "(ob|fl|fi|fe|fn|fn|cob|cfi|cfn|jfi)=(\\([12]\\) )?[ab]('2)?",
        2 => "(calls|jump|jcnd)=[0-9]{1,20}(/3)? [-+]?1 2",
        1 => "(events: (A|B A|A B C)|event: S = 9 A \\+ B|positions: instr line|thread: [12]|totals: 1)",
    ]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn export_keeps_self_and_total_through_any_recursion(folded in folded_stacks()) {
        let once = exported(&select(open(&format!("main;work 1\n{folded}"))));
        let twice = exported(&select(open(&once)));
        let without_root = |text: &str| Vec::from_iter(table(open(text)).into_iter().filter(|row| !row.starts_with("[root]")));
        prop_assert_eq!(without_root(&once), table(open(&format!("main;work 1\n{folded}"))));
        prop_assert_eq!(without_root(&twice), without_root(&once));
    }

    #[test]
    fn windows_line_ends_and_blank_lines_change_nothing(folded in folded_stacks()) {
        let text = exported(&select(open(&format!("main;work 1\n{folded}"))));
        let saved = format!("\u{feff}starting up\r\n{}", text.replace('\n', " \r\n\r\n"));
        prop_assert_eq!(open(&saved), open(&text));
    }

    #[test]
    fn any_lines_give_an_error_or_shares_up_to_the_whole(lines in prop::collection::vec(any_line(), 0..12)) {
        let text = format!("{CALLGRIND}events: A B C\nfn=f\ncfn=g\n{}", lines.join("\n"));
        if let Ok(profile) = import::open(text.as_bytes(), &mut OpenOptions::default()) {
            prop_assert_eq!(profile.validate(), Ok(()));
            let selection = select(profile);
            prop_assert!(selection.functions().iter().all(|cost| cost.total <= selection.whole()));
            exported(&selection);
        }
    }
}
