//! The sampler that reads perf's buffers. `guest.rs` has what needs a machine of its own.

use nix::sys::signal::Signal;
use stackglass_analysis::model::{Profile, Unit};

use crate::rig::*;

/// Whether this user may sample the kernel. The guest's test covers the other levels.
fn sees_kernel(rig: &Rig) -> bool {
    rig.allows("$RECORD --kernel -- true && rm profile.glass")
}

fn total(profile: &Profile) -> f64 {
    seconds_where(profile, |_| true)
}

/// A loaded virtual machine loses some of a core, which perf's clock counts and a thread's does not.
#[track_caller]
fn assert_about(found: f64, expected: f64) {
    assert!((0.8 * expected..1.5 * expected).contains(&found), "{found} for {expected}");
}

#[test]
fn threads_and_children_have_their_time_and_feel_nothing() {
    let rig = Rig::with_program(
        r#"#include <sys/wait.h>
        BURNER(in_main) BURNER(in_thread) BURNER(in_child)
        static void *run(void *unused) { in_thread(0.2); return unused; }
        int main(int count, char **arguments) {
            if (count > 1) return in_child(0.2), 0;
            sigset_t all, pending;
            sigfillset(&all), sigdelset(&all, SIGCHLD), sigprocmask(SIG_BLOCK, &all, NULL);
            pthread_t thread;
            pthread_create(&thread, NULL, run, NULL);
            if (!fork()) execl("./app", "app", "child", NULL);
            in_main(0.4), wait(NULL), pthread_join(thread, NULL);
            sigpending(&pending);
            return sigisemptyset(&pending) && !getenv("LD_PRELOAD") ? 7 : 1;
        }"#,
    );
    if !sees_kernel(&rig) {
        return;
    }
    let (status, _, errors) = rig.run("$RECORD --sampler perf -- ./app");
    assert!(status == 7 && errors.contains("recorded with the perf sampler\n"), "{errors}");
    let profile = rig.profile();
    assert_about(seconds_in(&profile, "main;in_main"), 0.4);
    assert_about(seconds_in(&profile, "start_thread;run;in_thread"), 0.2);
    assert_about(seconds_in(&profile, "main;in_child"), 0.2);
}

#[test]
fn threads_that_are_shorter_than_a_period_keep_their_time() {
    let rig = Rig::with_program(
        r#"static void *run(void *unused) { burn(0.001); return unused; }
        int main(void) {
            for (int i = 0; i < 200; i++) {
                pthread_t thread;
                pthread_create(&thread, NULL, run, NULL), pthread_join(thread, NULL);
            }
        }"#,
    );
    if sees_kernel(&rig) {
        let profile = rig.record("--sampler perf -F 100 -- ./app");
        assert!(total(&profile) - seconds_in(&profile, "[not recorded]") > 0.18);
    }
}

#[test]
fn the_kernels_functions_stand_under_the_call_that_entered_them() {
    let rig = Rig::with_program(
        r#"FRAME void drain(int file) {
            static char buffer[1 << 20];
            while (cpu_now() < 0.3) MUST(read(file, buffer, sizeof buffer) > 0);
        }
        int main(void) { drain(open("/dev/zero", O_RDONLY)); return 0; }"#,
    );
    if sees_kernel(&rig) {
        let profile = rig.record("--kernel -- ./app");
        let is_in_order = |stack: &str| {
            stack.split_once("main;drain;").is_some_and(|(_, inner)| inner.contains("vfs_read"))
        };
        assert_about(seconds_where(&profile, is_in_order), 0.3);
    }
}

#[test]
fn each_event_is_a_metric_and_the_first_is_the_default() {
    let rig = Rig::with_program(
        r#"#include <sys/mman.h>
        FRAME void touch(void) {
            char *pages = mmap(NULL, 1000 << 12, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            madvise(pages, 1000 << 12, MADV_NOHUGEPAGE);
            for (int page = 0; page < 1000; page++) pages[page << 12] = 1;
            munmap(pages, 1000 << 12);
        }
        int main(void) { for (int i = 0; i < 60; i++) touch(); return 0; }"#,
    );
    if !sees_kernel(&rig) {
        return;
    }
    let profile = rig.record("--event page-faults --event alignment-faults -- ./app");
    let metrics: Vec<_> = profile.metrics.iter().map(|it| (&*it.name, it.unit)).collect();
    assert_eq!(metrics[..2], [("page-faults", Unit::Count), ("alignment-faults", Unit::Count)]);
    assert_about(seconds_in(&profile, "main;touch") * 1e9, 60_000.0);
    assert!(warnings(&profile).contains("alignment-faults was counted, and never happened"));
}

const RECURSIVE: &str = r#"BURNER(leaf)
    FRAME void descend(int depth) {
        volatile char locals[1000] = {0};
        depth ? descend(depth - 1) : (void)leaf(1.5);
        (void)locals[0];
    }
    int main(int count, char **arguments) { descend(atoi(arguments[1])); return 0; }"#;

#[test]
fn long_stacks_are_counted_and_by_default_left_to_the_tracer() {
    let rig = Rig::new();
    rig.compile("app", RECURSIVE, "-static");
    if !sees_kernel(&rig) {
        return;
    }
    let profile = rig.record("--sampler perf -- ./app 100");
    assert!(warnings(&profile).contains("longer than the 64 KiB"), "{}", warnings(&profile));
    assert_eq!(seconds_in(&profile, "main;descend"), 0.0);

    assert!(rig.run("$RECORD -- ./app 40").2.contains("recorded with the perf sampler\n"));
    assert_about(seconds_in(&rig.profile(), "main;descend"), 1.5);

    assert!(rig.run("$RECORD -- ./app 100").2.contains("and then the signal sampler"));
    assert!(seconds_in(&rig.profile(), "main;descend") > 0.5 * total(&rig.profile()));
}

#[test]
fn a_frame_that_is_larger_than_the_copy_is_never_taken_for_the_root() {
    let rig = Rig::with_program(
        r#"BURNER(leaf)
        FRAME void large(void) {
            char locals[1 << 20];
            __asm__ volatile("" : : "r"(locals) : "memory");
            leaf(0.2);
            __asm__ volatile("" : : "r"(locals) : "memory");
        }
        int main(void) { large(); return 0; }"#,
    );
    if sees_kernel(&rig) {
        let profile = rig.record("--sampler perf -- ./app");
        assert_about(seconds_in(&profile, "[cut stack];large;leaf"), 0.2);
        assert!(warnings(&profile).contains("`--sampler signal` follows"));
    }
}

#[test]
fn a_running_process_is_not_traced_and_a_stopped_recorder_counts_its_loss() {
    let rig = Rig::with_program(
        r#"BURNER(serve)
        int main(void) { for (emit("ready\n"); getchar() != EOF; emit("done\n")) serve(0.3); }"#,
    );
    if !sees_kernel(&rig) {
        return;
    }
    let mut program = rig.start("exec ./app");
    let mut recorder = rig.command(&format!("exec $RECORD --pid {}", program.id()));
    let log = std::fs::File::create(rig.path("log")).unwrap();
    let mut recorder = recorder.stderr(log).spawn().unwrap();
    wait_until(|| std::fs::read_to_string(rig.path("log")).unwrap().contains("has begun"));
    ask(&mut program);
    assert_eq!(status(program.id(), "TracerPid"), "0");
    signal(recorder.id(), Signal::SIGSTOP);
    ask(&mut program);
    signal(recorder.id(), Signal::SIGCONT);
    ask(&mut program);
    signal(recorder.id(), Signal::SIGINT);
    assert!(recorder.wait().unwrap().success());
    drop(program.stdin.take());
    program.wait().unwrap();
    let profile = rig.profile();
    let recorded = seconds_in(&profile, "main;serve");
    assert!(profile.meta.lost > 100 && recorded > 0.3, "{recorded}: {:?}", profile.meta);
    assert_about(total(&profile), 0.9);
}

#[test]
fn what_cannot_be_sampled_is_refused_before_the_program_runs() {
    let rig = Rig::new().with_refusers();
    for (script, cause) in [
        ("$RECORD --event cycle", "no event called cycle"),
        ("$RECORD --kernel --sampler signal", "leave out --sampler signal"),
        ("$RECORD --sampler perf --mode wall", "Leave out --mode"),
        ("$RECORD --event cs:u", "only in the kernel"),
        ("./refuse_perf $RECORD --sampler perf", "does not let"),
    ] {
        let (status, output, errors) = rig.run(&format!("{script} -- echo ran"));
        assert!(status != 0 && output.is_empty() && errors.contains(cause), "{script}: {errors}");
    }
    assert!(!rig.path("profile.glass").exists());
}
