//! Python, through the real binary. `STACKGLASS_TEST_PYTHON` names another Python than `python3`.

mod builds;
mod frames;
#[path = "../ruby/rig.rs"]
#[allow(dead_code, reason = "it has what Ruby's tests need too")]
mod rig;

use std::process::Command;

use rig::*;

/// The interpreter itself, past any script that chooses one.
fn python() -> String {
    let name = std::env::var("STACKGLASS_TEST_PYTHON").unwrap_or_else(|_| "python3".into());
    run(Command::new(name).args(["-c", "import sys; print(sys.executable, end='')"]))
}

fn evaluate(expression: &str) -> String {
    run(Command::new(python())
        .args(["-c", &format!("import sys, sysconfig; print({expression}, end='')")]))
}

/// `work` takes its argument's seconds of the thread's CPU time, all of them in Python.
const WORK: &str = "import time
def work(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(500): pass
";

fn with_script(script: &str) -> Rig {
    let rig = Rig::new();
    std::fs::write(rig.path("app.py"), [WORK, script].concat()).unwrap();
    rig
}

fn record(rig: &Rig, flags: &[&str]) -> Folded {
    run(&mut rig.record(flags, &[&python(), "app.py"]));
    rig.folded("out.glass")
}

fn compile(rig: &Rig, source: &str, flags: &str) {
    std::fs::write(rig.path("source.c"), source).unwrap();
    run(rig.command("sh").args(["-c", &format!("cc -O2 -g source.c {flags}")]));
}
