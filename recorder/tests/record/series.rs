//! A recording that saves a series lets go of what is gone, and loses nothing by that.

use crate::rig::{Rig, STACKGLASS, ask, wait_until};

#[test]
fn binaries_that_have_ended_are_closed_and_those_that_run_keep_their_names() {
    let rig = Rig::with_program("BURNER(work) int main(void) { work(0.015); }");
    let script = "echo ready; read go; for i in $(seq 30); do cp app b$i; ./b$i; rm b$i; done; echo; \
                  while read go; do ./app; echo; done";
    let mut recorder =
        rig.start(&format!("exec $RECORD --save-every 100ms --keep 10000 -- sh -c '{script}'"));
    let folder = format!("/proc/{}/fd", recorder.id());
    let descriptors = || std::fs::read_dir(&folder).unwrap().count();
    let before = descriptors();
    ask(&mut recorder);
    wait_until(|| ask(&mut recorder).is_empty() && descriptors() < before + 15);
    assert!(recorder.wait().unwrap().success());
    let folded = rig.shell(&format!("{STACKGLASS} export profile.*.glass --format folded -o -"));
    let in_work = folded.lines().filter(|line| line.contains("main;work"));
    let nanoseconds: f64 =
        in_work.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum();
    assert!(nanoseconds > 0.0 && !folded.contains("app+0x"), "{folded}");
}
