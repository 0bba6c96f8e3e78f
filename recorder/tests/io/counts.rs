//! Each call is counted as often as `strace -f -c` counts it.

use std::collections::BTreeMap;
use std::fs;

use super::*;

/// `prepare` runs before each of the two runs.
fn check(folder: &Folder, prepare: &str, program: &[&str]) -> Profile {
    folder.shell(prepare);
    let traced = "trace=%file,%network,%desc";
    let flags = ["-f", "-c", "-U", "calls,name", "-e", traced, "-o", "strace.txt"];
    succeed(folder.command("strace").args(flags).args(program));
    let table = fs::read_to_string(folder.path("strace.txt")).unwrap();
    let rows = table.lines().filter_map(|row| row.trim().split_once(' '));
    let mut expected: BTreeMap<&str, usize> =
        rows.filter_map(|(count, name)| Some((name, count.parse().ok()?))).collect();
    expected.retain(|&name, _| name != "total" && name != "mmap");

    folder.shell(prepare);
    let profile = folder.record(&["--io"], program);
    let mut found = BTreeMap::new();
    for call in &profile.io_calls {
        *found.entry(&profile.strings[call.call]).or_default() += 1;
    }
    assert_eq!(found, expected);
    profile
}

const TREE: &str = "mkdir tree; cd tree
    for d in 1 2 3 4 5; do mkdir $d; for f in $(seq 40); do seq $((f * 99)) > $d/$f; done; done";

#[test]
fn tar() {
    let folder = Folder::new();
    folder.shell(TREE);
    let profile = check(&folder, "rm -f tree.tar", &["tar", "cf", "tree.tar", "tree"]);
    let archive = folder.path("tree.tar");
    let is_archive = |call: &&IoCall| {
        call.target.is_some_and(|it| archive == Path::new(&profile.strings[it.name]))
    };
    let written: u64 = profile.io_calls.iter().filter(is_archive).map(|call| call.bytes).sum();
    assert_eq!(written, archive.metadata().unwrap().len());
}

#[test]
fn git_status() {
    let folder = Folder::new();
    // Files as young as the index would be read again by one run and not by the other.
    folder.shell(&format!("{TREE}; touch -d 2020-01-01 */*; git init -q; git add 1 2 3"));
    check(&folder, "", &["git", "--no-optional-locks", "-C", "tree", "status"]);
}

#[test]
fn sqlite_inserts() {
    let inserts = format!("create table t(x); {}", "insert into t values (1);".repeat(20));
    check(&Folder::new(), "rm -f test.db", &["sqlite3", "test.db", &inserts]);
}

#[test]
fn threads_and_children() {
    for linking in [&[][..], &["-static"]] {
        let folder = Folder::new();
        folder.build("threads.c", linking);
        let profile = check(&folder, "", &["./program"]);
        assert_eq!(calls_from(&profile, "copy_bytes").len(), 9 * (2 + 2 * 300 + 2));
        assert_eq!(calls_from(&profile, "in_child").len(), 2 + 2 * 300 + 2);
    }
}
