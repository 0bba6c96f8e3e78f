//! Whoever started `record` can treat it as the command itself.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::rig::{Rig, ask, seconds_in, signal, wait_until, warnings};

/// Counts signals, and prints the count at each line of input. It ends with status 5.
const COUNTER: &str = r#"static volatile int count;
static void note(int number) { count++; }
BURNER(work)
int main(void) {
    for (int number = 1; number < 40; number++) if (number != SIGURG) signal(number, note);
    for (emit("ready\n"); getchar() != EOF; fflush(stdout)) work(0.02), printf("%d\n", count);
    return 5;
}"#;

#[test]
fn a_signal_to_the_recorder_reaches_the_command_which_is_still_recorded() {
    let rig = Rig::with_program(COUNTER);
    let mut recorder = rig.start("exec $RECORD -- ./app");
    let signals =
        [Signal::SIGUSR2, Signal::SIGUSR1, Signal::SIGHUP, Signal::SIGALRM, Signal::SIGTERM];
    for (sent, each) in (1..).zip(signals) {
        signal(recorder.id(), each);
        wait_until(|| ask(&mut recorder) == sent.to_string());
    }
    // The profile so far is written, in case a supervisor's SIGKILL follows.
    wait_until(|| rig.path("profile.glass").exists());
    assert_eq!(ask(&mut recorder), "5");
    assert_eq!(recorder.wait().unwrap().code(), Some(5));
    assert!(
        seconds_in(&rig.profile(), "main;work") > 0.1 && !rig.path(".profile.old.glass").exists()
    );
}

#[test]
fn a_signal_to_the_group_arrives_once() {
    let rig = Rig::with_program(COUNTER);
    let mut recorder = rig.start("exec setsid $RECORD -- ./app");
    ask(&mut recorder);
    // Held up, the recorder's copy could not merge with the first.
    signal(recorder.id(), Signal::SIGSTOP);
    killpg(Pid::from_raw(recorder.id() as i32), Signal::SIGTERM).unwrap();
    assert_eq!(ask(&mut recorder), "1");
    signal(recorder.id(), Signal::SIGCONT);
    // The recorder passes signals on in the order of their numbers.
    signal(recorder.id(), Signal::SIGWINCH);
    wait_until(|| ask(&mut recorder) != "1");
    assert_eq!(ask(&mut recorder), "2");
    recorder.wait().unwrap();
}

#[test]
fn an_interrupt_to_the_group_ends_the_recorder_as_it_ended_the_command() {
    let rig = Rig::new();
    let mut command = rig.command(
        "exec env --default-signal $RECORD -- sh -c 'sleep 0.2; touch ready; exec sleep 60'",
    );
    let mut recorder = command.process_group(0).stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| rig.path("ready").exists());
    killpg(Pid::from_raw(recorder.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(recorder.wait().unwrap().signal(), Some(libc::SIGINT));
    assert_eq!(rig.profile().meta.title, "sh");
}

#[test]
fn a_command_that_the_duration_ends_is_said_to_have_been() {
    let rig = Rig::new();
    let (status, _, errors) = rig.run("$RECORD --duration 100ms -- sleep 60");
    assert!(status == 0 && errors.contains("ended with SIGTERM"), "{errors}");
    assert!(warnings(&rig.profile()).contains("ended with SIGTERM"));
    assert!(!warnings(&rig.record("--duration 60s -- true")).contains("SIGTERM"));
}

#[test]
fn as_the_first_process_of_a_container_it_reaps_orphans() {
    let rig = Rig::new();
    let container = "unshare --map-current-user --pid --kill-child --mount-proc";
    if rig.allows(&format!("{container} true")) {
        let script = "(sleep 0.01 & echo $! > orphan); while test -e /proc/$(cat orphan); do sleep 0.01; done";
        rig.shell(&format!("{container} $RECORD -- timeout 50 sh -c '{script}'"));
    }
}
