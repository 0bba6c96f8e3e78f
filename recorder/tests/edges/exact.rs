use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Folder, STACKGLASS, succeed};

fn record(folder: &Folder, args: &[&str]) -> Command {
    folder.command(
        STACKGLASS,
        &[&["record", "--mode", "exact", "--no-open", "-o", "exact.glass"], args].concat(),
    )
}

#[test]
fn counts_equal_callgrind_annotate_and_the_file_is_whole() {
    let folder = Folder::with_program(&[]);
    folder.run("valgrind", &["--tool=callgrind", "--callgrind-out-file=plain", "./program"]);
    succeed(&mut record(&folder, &["--cache-sim", "--branch-sim", "--", "./program"]));
    let report = folder.report(&["exact.glass"]);
    for name in ["main", "even", "odd", "spin"] {
        let figures = ["self", "calls"].map(|figure| report.figure(name, figure));
        assert_eq!(figures, folder.annotated_levels("plain", name), "{name}");
    }
    assert_eq!(report.figure("even", "total"), folder.annotated("plain", "yes", "even"));
    assert_eq!(["even", "odd", "spin"].map(|name| report.figure(name, "calls")), [6.0, 5.0, 11.0]);

    fs::remove_file(folder.path("program")).unwrap();
    fs::remove_file(folder.path("program.c")).unwrap();
    let listing =
        folder.run(STACKGLASS, &["report", "exact.glass", "--function", "spin", "--assembly"]);
    for expected in ["sink += turn;", "Bcm", "Dw", "149 of 160 times", " ret"] {
        assert!(listing.contains(expected), "{expected} is not in {listing}");
    }
}

#[test]
fn stripped_code_is_named_by_its_library_and_address() {
    let folder = Folder::with_program(&[]);
    let symbols = folder.run("nm", &["program"]);
    let spin = symbols.lines().find_map(|line| line.strip_suffix(" t spin")).unwrap();
    folder.run("strip", &["program"]);
    succeed(&mut record(&folder, &["--", "./program"]));
    let name = format!("program+0x{}", spin.trim_start_matches('0'));
    assert_eq!(folder.report(&["exact.glass"]).figure(&name, "calls"), 11.0);
}

#[test]
fn threads_and_children_count_once() {
    let folder = Folder::with_program(&[]);
    succeed(&mut record(&folder, &["--", "./program", "family"]));
    let report = folder.report(&["exact.glass"]);
    let calls =
        ["in_thread", "before_fork", "in_child", "even"].map(|name| report.figure(name, "calls"));
    assert_eq!(calls, [1.0, 1.0, 1.0, 3.0 * 6.0]);
    // One thread has ended before the fork, and another lives through it.
    assert_eq!(report.figure("in_waiter", "calls"), 1.0);
    assert_eq!(report.figure("in_waiter", "total"), report.figure("in_child", "total"));
}

#[test]
fn streams_and_status_are_passed_on() {
    let folder = Folder::with_program(&[]);
    fs::write(folder.path("input"), "x").unwrap();
    let input = fs::File::open(folder.path("input")).unwrap();
    let output = record(&folder, &["--", "./program", "echo"]).stdin(input).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!((output.status.code(), &*output.stdout), (Some(7), &b"x"[..]));
    assert!(
        stderr.contains("to stderr\n") && stderr.contains("slower") && !stderr.contains("=="),
        "{stderr}"
    );
}

#[test]
fn a_signal_ends_the_program_and_keeps_its_counts() {
    let folder = Folder::with_program(&[]);
    let mut command = record(&folder, &["--", "./program", "wait"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(128 + 15));
    assert_eq!(folder.report(&["exact.glass"]).figure("spin", "calls"), 11.0);
}

#[test]
fn without_valgrind_it_says_how_to_install_it() {
    let folder = Folder::with_program(&[]);
    let output =
        record(&folder, &["--", "./program"]).env("PATH", "/nonexistent").output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("apt install valgrind"));
}
