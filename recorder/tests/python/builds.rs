//! Pythons that are embedded, unknown or left alone, and programs that watch for faults themselves.

use crate::*;

#[test]
fn a_python_that_is_loaded_late_is_found() {
    // Debian's has a library beside its static executable.
    let library = run(Command::new("/usr/bin/python3")
        .args(["-c", "import sysconfig; print(sysconfig.get_config_var('INSTSONAME'), end='')"]));
    let rig = with_script("work(1)");
    let source = r#"#include <dlfcn.h>
        int main(int count, char **words) {
            int (*run)(int, char **) = dlsym(dlopen(words[1], RTLD_NOW | RTLD_GLOBAL), "Py_BytesMain");
            return !!run(2, (char *[]){"/usr/bin/python3", "app.py"});
        }"#;
    compile(&rig, source, "-o host");
    run(&mut rig.record(&[], &["./host", &library]));
    let stacks = rig.folded("out.glass");
    assert!(stacks.cost(&["main;<module>;work"]) > 0.5e9, "{}", stacks.0);
}

#[test]
fn a_version_that_is_not_known_is_recorded_natively_and_says_so() {
    let rig = Rig::new();
    let source = "const unsigned long Py_Version = 0x036300f0; char _PyRuntime[4096] = \"xdebugpy\"; volatile long sink;
        __attribute__((noinline)) void _PyEval_EvalFrameDefault(void) { while (sink++ < 100000000); }
        int main(void) { _PyEval_EvalFrameDefault(); return 0; }";
    compile(&rig, source, "-rdynamic -o python3.99");
    run(&mut rig.record(&[], &["./python3.99"]));
    assert!(rig.folded("out.glass").cost(&["main;_PyEval_EvalFrameDefault"]) > 0.0);
    assert!(
        rig.report(&["out.glass"])
            .warnings()
            .contains("is Python 3.99, whose functions cannot be read")
    );
}

#[test]
fn no_runtimes_leaves_the_native_frames() {
    let stacks = record(&with_script("work(0.2)"), &["--no-runtimes"]);
    assert!(stacks.cost(&["_PyEval_EvalFrameDefault"]) > 0.1e9);
    assert_eq!(stacks.cost(&["<module>"]), 0.0);
}

#[test]
fn faulthandler_sees_a_real_crash_and_nothing_else() {
    let rig = with_script(
        "
import ctypes, faulthandler, resource, signal
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
assert signal.getsignal(signal.SIGSEGV) == signal.SIG_DFL
faulthandler.enable()
def down(depth): return depth and down(depth - 1)
end = time.thread_time() + 0.5
while time.thread_time() < end: down(900)
def crash(): ctypes.string_at(8)
crash()",
    );
    let output = rig.record(&["-F", "10000"], &[&python(), "app.py"]).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(128 + libc::SIGSEGV), "{said}");
    assert!(said.contains("in crash\n") && !said.contains("in down\n"), "{said}");
    assert!(rig.folded("out.glass").cost(&[&"down;".repeat(100)]) > 0.0);
}

#[test]
fn a_thread_in_another_pid_namespace_has_its_frames_while_it_waits() {
    let rig = with_script("def rest(): time.sleep(0.5)\nrest()");
    let sandbox = ["bwrap", "--unshare-pid", "--dev-bind", "/", "/", "--proc", "/proc"];
    run(&mut rig.record(&["--mode", "wall"], &[&sandbox[..], &[&python(), "app.py"]].concat()));
    assert!(rig.folded("out.glass").cost(&["<module>;rest;["]) > 0.4e9);
}
