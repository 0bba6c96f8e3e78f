//! A recorder or tracer that is stopped or killed costs samples, and never the program's progress.

use std::process::{Child, Stdio};

use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP};

use crate::rig::{Rig, ask, seconds_in, signal, status, wait_until, warnings};

/// After each line of input, works on a stack that keeps changing, and prints its pid.
const WORKER: &str = r#"#include <sys/prctl.h>
FRAME void work(void) {
    volatile long scratch[1 << 15];
    for (double end = cpu_now() + SECONDS; cpu_now() < end;) for (int i = 0; i < 1 << 15; i++) scratch[i]++;
}
int main(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (emit("ready\n"); getchar() != EOF; fflush(stdout)) work(), printf("%d\n", getpid());
}"#;

fn worker(seconds: f64) -> Rig {
    let rig = Rig::new();
    rig.compile("app", WORKER, &format!("-DSECONDS={seconds}"));
    rig
}

fn tracer_of(pid: u32) -> u32 {
    wait_until(|| status(pid, "TracerPid") != "0");
    status(pid, "TracerPid").parse().unwrap()
}

fn attach(rig: &Rig, program: &Child) -> Child {
    let script = format!("exec $RECORD --sampler signal --pid {}", program.id());
    let recorder = rig.command(&script).stderr(Stdio::null()).spawn().unwrap();
    tracer_of(program.id());
    recorder
}

#[test]
fn a_stopped_recorder_does_not_hold_the_process() {
    let rig = worker(1.5);
    let mut program = rig.start("exec ./app");
    let mut recorder = attach(&rig, &program);
    signal(recorder.id(), SIGSTOP);
    assert_eq!(ask(&mut program), program.id().to_string());
    signal(recorder.id(), SIGCONT);
    assert!(program.wait().unwrap().success() && recorder.wait().unwrap().success());
    let profile = rig.profile();
    assert!(profile.meta.lost > 0);
}

#[test]
fn a_stopped_tracer_is_made_to_go_on() {
    let rig = worker(0.1);
    let mut program = rig.start("exec ./app");
    let mut recorder = attach(&rig, &program);
    signal(tracer_of(program.id()), SIGSTOP);
    assert_eq!(ask(&mut program), program.id().to_string());
    assert!(program.wait().unwrap().success() && recorder.wait().unwrap().success());
}

#[test]
fn a_process_goes_on_when_its_tracer_and_recorder_are_killed() {
    let rig = worker(0.05);
    let mut program = rig.start("exec ./app");
    for _ in 0..12 {
        let mut recorder = attach(&rig, &program);
        ask(&mut program);
        let tracer = tracer_of(program.id());
        signal(recorder.id(), SIGSTOP);
        // A stopped tracer leaves its next SIGSTOP on the way, if there are perf events.
        signal(tracer, SIGSTOP);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(std::time::Duration::from_millis(30));
                [tracer, recorder.id()].map(|pid| signal(pid, SIGKILL))
            });
            assert_eq!(ask(&mut program), program.id().to_string());
        });
        recorder.wait().unwrap();
        wait_until(|| status(program.id(), "TracerPid") == "0");
    }
    assert!(program.wait().unwrap().success());
}

#[test]
fn another_tracer_takes_over_from_one_that_is_killed() {
    let rig = worker(0.2);
    let mut program = rig.start("exec ./app");
    let mut recorder = attach(&rig, &program);
    ask(&mut program);
    let first = tracer_of(program.id());
    signal(first, SIGKILL);
    wait_until(|| ![0, first].contains(&status(program.id(), "TracerPid").parse().unwrap()));
    ask(&mut program);
    assert!(program.wait().unwrap().success() && recorder.wait().unwrap().success());
    assert!(seconds_in(&rig.profile(), "main;work") > 0.3);
    assert!(warnings(&rig.profile()).contains("another took over"));
}

#[test]
fn under_io_the_program_ends_with_its_tracer_and_record_fails() {
    let rig = worker(0.01);
    let mut recorder = rig.start("exec $RECORD --io -- ./app");
    let _input = {
        let pid = ask(&mut recorder).parse().unwrap();
        signal(tracer_of(pid), SIGKILL);
        recorder.stdin.take()
    };
    assert_eq!(recorder.wait().unwrap().code(), Some(137));
    assert!(warnings(&rig.profile()).contains("the program was killed too"));
}

#[test]
fn a_stopped_recorder_delays_only_the_first_program_that_waits_for_it() {
    let rig = Rig::new();
    rig.compile("static", "int main(void) {}", "-static");
    let script = "echo ready; read go; for run in $(seq 100); do ./static; done; echo done";
    let mut recorder = rig.start(&format!("exec $RECORD -- timeout 50 sh -c '{script}'"));
    signal(recorder.id(), SIGSTOP);
    let answer = ask(&mut recorder);
    signal(recorder.id(), SIGCONT);
    assert!(answer == "done" && recorder.wait().unwrap().success());
}
