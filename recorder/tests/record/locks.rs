//! Wall mode's locks and their holders.

use serde_json::Value;

use crate::rig::{Rig, STACKGLASS};

/// What `record` says of a scenario, and `report --by lock --json`.
fn record(scenario: &str) -> (String, Value) {
    let rig = Rig::new();
    rig.shell("gcc -O1 -g -pthread \"$SRC/../../record/programs/locks.c\" -o app");
    let (_, _, said) = rig.run(&format!("$RECORD --mode wall -- ./app {scenario}"));
    let report = format!("{STACKGLASS} report profile.glass --by lock --json");
    (said, serde_json::from_str(&rig.shell(&report)).unwrap())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[test]
fn a_lock_that_is_held_briefly_is_never_blamed_on_what_runs_outside_it() {
    let (_, report) = record("brief");
    let lock = &report["locks"][0];
    assert_eq!((&lock["name"], &lock["waiters"][0]["name"]), (&"first".into(), &"briefly".into()));
    assert_eq!(lock["holders"][0]["name"], "inside", "{lock}");
    assert!(list(&lock["holders"]).iter().all(|holder| holder["name"] != "outside"), "{lock}");
}

#[test]
fn a_read_write_lock_and_a_mutex_on_the_heap_have_their_holders() {
    let (_, report) = record("kinds");
    let of_waiter = |name: &str| {
        let lock = list(&report["locks"]).iter().find(|lock| lock["waiters"][0]["name"] == name);
        let lock = lock.unwrap_or_else(|| panic!("{}", report["locks"]));
        assert_eq!(lock["holders"][0]["name"], "write_table", "{lock}");
        lock["name"].as_str().unwrap()
    };
    assert_eq!(of_waiter("read_table"), "table+0x8");
    assert!(of_waiter("lock_heap").starts_with("0x"));
    assert!(list(&report["deadlocks"]).is_empty());
}

#[test]
fn a_condition_variable_a_semaphore_and_a_join_are_no_locks() {
    let (said, report) = record("idle");
    let mut names = list(&report["functions"]).iter().map(|it| it["name"].as_str().unwrap());
    assert_eq!(names.clone().filter(|name| name.starts_with("[futex] at 0x")).count(), 3);
    assert!(!names.any(|name| name.starts_with("[futex] lock 0x")) && !said.contains("a lock"));
    assert!(list(&report["locks"]).iter().all(|lock| lock["name"] == "second"));
}

#[test]
fn a_deadlock_at_the_end_is_reported_with_its_stacks() {
    let (said, report) = record("deadlock");
    assert!(said.contains("Deadlock since"), "{said}");
    let [one, other] = list(&report["deadlocks"][0]) else { panic!("{}", report["deadlocks"]) };
    assert_eq!((&one["tid"], &one["holder_tid"]), (&other["holder_tid"], &other["tid"]));
    for stuck in [one, other] {
        let function = if stuck["lock"] == "second" { "forwards" } else { "backwards" };
        assert!(list(&stuck["stack"]).iter().any(|frame| frame["name"] == function), "{stuck}");
    }
}

#[test]
fn a_holder_that_ended_without_unlocking_is_named() {
    let (said, _) = record("abandoned");
    assert!(
        said.contains("for first, which app (") && said.contains("held when it ended"),
        "{said}"
    );
}
