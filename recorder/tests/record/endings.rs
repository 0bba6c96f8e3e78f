//! However a recording ends, what was gathered is kept and the program is unharmed.

use std::io::Read;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::rig::{Rig, STACKGLASS, seconds_in, warnings};

const ENDLESS: &str =
    r#"BURNER(work) int main(void) { work(0.2); emit("ready\n"); for (;;) pause(); }"#;

#[test]
fn a_signal_to_the_recorder_ends_the_command_and_keeps_the_profile() {
    let rig = Rig::with_program(ENDLESS);
    let mut recorder = rig.start("exec $RECORD -- ./app");
    kill(Pid::from_raw(recorder.id() as i32), Signal::SIGTERM).unwrap();
    assert_eq!(recorder.wait().unwrap().code(), Some(143));
    assert!(seconds_in(&rig.profile(), "main;work") > 0.15);
}

#[test]
fn ctrl_c_lets_the_command_finish_in_its_own_way() {
    let rig = Rig::with_program(
        r#"BURNER(work) BURNER(tidy)
        int main(void) {
            sigset_t set; int got;
            sigemptyset(&set); sigaddset(&set, SIGINT); sigprocmask(SIG_BLOCK, &set, NULL);
            work(0.1); emit("ready\n"); sigwait(&set, &got); tidy(0.1);
            return 9;
        }"#,
    );
    let mut recorder = rig.start("exec $RECORD -- ./app");
    kill(Pid::from_raw(recorder.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(recorder.wait().unwrap().code(), Some(9));
    assert!(seconds_in(&rig.profile(), "main;tidy") > 0.05);
}

#[test]
fn a_duration_ends_an_endless_command() {
    let rig = Rig::with_program("BURNER(work) int main(void) { for (;;) work(1); }");
    let profile = rig.record("--duration 1s -- ./app");
    assert!(profile.meta.duration >= 1_000_000_000);
    assert!(seconds_in(&profile, "main;work") > 0.0);
}

#[test]
fn the_program_runs_on_when_the_recorder_is_killed() {
    let rig = Rig::with_program(
        r#"void *work(void *unused) { burn(0.05); return unused; }
        int main(void) {
            pthread_t thread; pid_t recorder = getppid();
            emit("ready\n");
            while (getppid() == recorder) burn(0.001);
            pthread_create(&thread, NULL, work, NULL); pthread_join(thread, NULL);
            dup2(1, 2);
            return system("/bin/echo unharmed");
        }"#,
    );
    let mut recorder = rig.start("exec $RECORD -- ./app");
    recorder.kill().unwrap();
    recorder.wait().unwrap();
    let mut rest = String::new();
    recorder.stdout.unwrap().read_to_string(&mut rest).unwrap();
    assert_eq!(rest, "unharmed\n");
}

#[test]
fn an_idle_daemon_is_left_running_and_named() {
    // It reads the test's pipe, and so ends with the test.
    let rig = Rig::with_program(
        r#"BURNER(work) int main(void) { work(0.1); emit("ready\n"); daemon(1, 1); getchar(); emit("alive"); }"#,
    );
    let mut recorder = rig.start("exec $RECORD -- ./app");
    let input = recorder.stdin.take();
    assert!(recorder.wait().unwrap().success());
    assert!(warnings(&rig.profile()).contains("outlived the command"));
    drop(input);
    assert_eq!(std::io::read_to_string(recorder.stdout.unwrap()).unwrap(), "alive");
}

#[test]
fn a_profile_that_does_not_fit_is_saved_elsewhere() {
    let rig = Rig::with_program("BURNER(work) int main(void) { work(0.1); }");
    rig.shell("mkdir spare");
    let (status, _, errors) =
        rig.run(&format!("TMPDIR=$PWD/spare {STACKGLASS} record -o /dev/full -- ./app"));
    assert!(
        status != 0 && errors.contains("No space left") && errors.contains("spare/"),
        "{errors}"
    );
    rig.shell("mv spare/*.glass profile.glass");
    assert!(seconds_in(&rig.profile(), "main;work") > 0.05);
}
