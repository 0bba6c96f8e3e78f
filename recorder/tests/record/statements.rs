//! What is said of a recording is true.

use crate::rig::*;

#[test]
fn a_crash_is_in_the_summary_the_report_and_the_diff() {
    let rig = Rig::new();
    rig.shell("$RECORD -- true && mv profile.glass whole.glass");
    let (status, _, summary) = rig.run("ulimit -c 0; $RECORD -- sh -c 'kill -SEGV $$'");
    assert_eq!(status, 139);
    let run = |arguments: &str| rig.run(&format!("{STACKGLASS} {arguments}"));
    for said in [summary, run("report profile.glass").1, run("diff whole.glass profile.glass").1] {
        assert!(said.contains("The command crashed with SIGSEGV."), "{said}");
    }
    let statuses = ["whole", "profile"].map(|name| {
        let json = run(&format!("report --json {name}.glass")).1;
        serde_json::from_str::<serde_json::Value>(&json).unwrap()["recording"]["exit_status"]
            .as_u64()
    });
    assert_eq!(statuses, [Some(0), Some(139)]);
    let gate = |files: &str| run(&format!("diff {files} --fail-above 1000000")).0;
    assert_eq!([gate("whole.glass profile.glass"), gate("profile.glass profile.glass")], [1, 0]);
}

/// A child stops its parent, in `toil` or in `nap`, for 0.4 s.
const STOPPED: &str = r#"
#include <sys/wait.h>
static volatile sig_atomic_t continued;
static void note(int signal) { continued = signal; }
FRAME void toil(void) { while (!continued) {} }
FRAME void nap(void) { while (!continued) sleep(1); }
int main(int argc, char **argv) {
    signal(SIGCONT, note);
    if (!fork()) {
        usleep(100000), kill(getppid(), SIGSTOP), usleep(400000), kill(getppid(), SIGCONT);
        return 0;
    }
    if (argc > 1) nap(); else toil();
    return wait(0) < 0;
}"#;

#[test]
fn a_stopped_process_is_stopped_under_its_stack() {
    let rig = Rig::with_program(STOPPED);
    // With --io the tracer holds the stopped process, as it does after --pid.
    for flags in ["", "--io"] {
        for (arguments, function) in [("", "toil"), ("nap", "nap")] {
            let profile = rig.record(&format!("--mode wall {flags} -- ./app {arguments}"));
            let is_it = |stack: &str| stack.contains(function) && stack.ends_with("[stopped]");
            let stopped = seconds_where(&profile, is_it);
            assert!(stopped > 0.2, "{flags} {function}: {stopped}");
        }
    }
}

#[test]
fn a_source_is_judged_by_its_own_binary() {
    let rig = Rig::new();
    let work = "int work(void) { while (clock() < CLOCKS_PER_SEC / 10) {} return 0; }";
    rig.compile("libwork.so", work, "-shared -fPIC");
    rig.compile("app", "int work(void); int main(void) { return work() + 1 > 5; }", "./libwork.so");
    // Each source is older than the newest binary, and only one is newer than its own.
    rig.shell("touch -d 2020-01-01 libwork.so; touch -d 2021-01-01 libwork.so.c app.c");
    let profile = rig.record("-- ./app");
    let changed = ["/app.c", "/libwork.so.c"].map(|name| {
        let file = profile.files.ids().find(|&id| profile.file_path(id).ends_with(name));
        profile.files[file.expect(name)].changed
    });
    assert_eq!(changed, [false, true]);
}
