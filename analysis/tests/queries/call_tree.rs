use stackglass_analysis::view::call_tree::{self, Direction, Subject, TreeRow};
use stackglass_analysis::view::threads::without_waiting_for_a_core;

use super::*;

/// A row is a dot for each level, its subject, and its cost in milliseconds.
fn outline(profile: &Profile, rows: &[TreeRow]) -> String {
    let row = |row: &TreeRow| {
        let subject = match row.subject {
            Subject::Function(function) => profile.name(function).to_owned(),
            other => format!("{other:?}"),
        };
        format!("{}{subject} {}", ".".repeat(row.depth), row.cost / MS as f64)
    };
    rows.iter().map(row).collect::<Vec<_>>().join(", ")
}

fn rows(profile: &Profile, direction: Direction) -> Vec<TreeRow> {
    call_tree::rows(&transformed(profile, &[]), direction, 0.05)
}

fn program() -> Profile {
    timed("main;load;sum 20\nmain;serve;sum 50\nmain;serve 22\nmain;a 4\nmain;b 3\nmain;load;c 1")
        .finish()
}

#[test]
fn top_down_has_the_costliest_call_first_and_adds_up_the_small_ones() {
    let (profile, rows) = (program(), rows(&program(), Direction::TopDown));
    let all = "main 100, .serve 72, ..sum 50, .load 21, ..sum 20, .Smaller(2) 7";
    assert_eq!(outline(&profile, &rows), all);
    assert_eq!(outline(&profile, &call_tree::costliest(&rows, 3)), "main 100, .serve 72, ..sum 50");
}

#[test]
fn bottom_up_divides_a_self_cost_among_its_callers() {
    assert_eq!(
        outline(&program(), &rows(&program(), Direction::BottomUp)),
        "sum 70, .serve 50, ..main 50, .load 20, ..main 20, serve 22, .main 22, Smaller(3) 8"
    );
}

#[test]
fn a_deep_recursion_loses_its_middle_and_keeps_its_leaves() {
    let path = format!("main{}", ";f".repeat(5000));
    let profile = timed(&format!("{path};left 60\n{path};right 30\nmain2 10")).finish();
    let found = rows(&profile, Direction::TopDown);
    assert_eq!(found[10].subject, Subject::Skipped(4980));
    let deep = ".".repeat(22);
    assert_eq!(outline(&profile, &found[22..]), format!("{deep}left 60, {deep}right 30, main2 10"));
    assert!(rows(&profile, Direction::BottomUp).iter().any(|row| row.subject == Subject::Deeper));
}

#[test]
fn a_run_of_library_frames_loses_its_middle_where_there_is_code_of_the_users() {
    let runtime = Vec::from_iter((1..=8).map(|index| format!("std::rt::f{index}"))).join(";");
    let shown = |stack: String| {
        let profile = timed(&stack).finish();
        outline(&profile, &rows(&profile, Direction::TopDown)).replace(['.'], "").replace(" 9", "")
    };
    let short = "std::rt::f1, std::rt::f2, Skipped(4), std::rt::f7, std::rt::f8";
    assert_eq!(
        shown(format!("{runtime};app::serve;{runtime};app::sum 9")),
        format!("{short}, app::serve, {short}, app::sum")
    );
    assert!(!shown(format!("{runtime};std::sum 9")).contains("Skipped"));
}

#[test]
fn waiting_for_a_core_is_set_aside_only_where_it_is_most_of_the_time() {
    let rest = |waited: u32| {
        let text = format!("main;a;{WAITING_FOR_A_CORE} {waited}\nmain;a 10\nmain;b 30");
        without_waiting_for_a_core(&transformed(&timed(&text).finish(), &[]))
    };
    assert_eq!(functions(&rest(60).unwrap()), "a 10/10, b 30/30, main 0/40");
    assert!(rest(35).is_none());
}
