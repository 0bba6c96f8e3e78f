//! Writing a profile destroys nothing, and shows it to nobody else.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::rig::{Rig, STACKGLASS, seconds_in};

const APP: &str = "BURNER(work) int main(void) { work(0.05); }";
/// Works until its input ends.
const WAITS: &str = r#"BURNER(work) int main(void) {
    emit("ready\n"); fcntl(0, F_SETFL, O_NONBLOCK);
    for (char byte; read(0, &byte, 1);) work(0.01);
    work(0.05);
}"#;

fn profiles(rig: &Rig) -> Vec<String> {
    rig.shell("LC_ALL=C ls | grep glass").lines().map(String::from).collect()
}

#[test]
fn a_second_recording_keeps_the_first() {
    let rig = Rig::with_program(APP);
    rig.record("-- ./app");
    let first = fs::read(rig.path("profile.glass")).unwrap();
    assert!(rig.run("$RECORD -- false").2.contains("now .profile.old.glass"));
    assert_eq!(fs::read(rig.path(".profile.old.glass")).unwrap(), first);
}

#[test]
fn an_older_file_that_is_no_profile_is_never_replaced() {
    let rig = Rig::new();
    rig.shell("echo notes > profile.glass; for run in 1 2 3; do $RECORD -- true; done");
    assert_eq!(rig.shell("cat .profile.old.glass"), "notes\n");
}

#[test]
fn recorders_with_one_output_each_keep_their_profile() {
    let rig = Rig::with_program(WAITS);
    for recorder in [(); 3].map(|()| rig.start("exec $RECORD -- ./app")) {
        assert!(recorder.wait_with_output().unwrap().status.success());
    }
    assert_eq!(profiles(&rig), ["profile-2.glass", "profile-3.glass", "profile.glass"]);
    assert!(seconds_in(&rig.read("profile-3.glass"), "main;work") > 0.0);
}

#[test]
fn two_series_with_one_output_neither_overwrite_nor_delete_each_other() {
    let rig = Rig::with_program(WAITS);
    let start =
        |keep| rig.start(&format!("exec $RECORD --save-every 100ms --keep {keep} -- ./app"));
    let recorders = [start(1), start(1000)];
    rig.shell("until [ $(ls | grep -c glass) -gt 4 ]; do sleep 0.05; done");
    recorders.into_iter().for_each(|recorder| drop(recorder.wait_with_output().unwrap()));
    let mut counts = BTreeMap::<u32, usize>::new();
    for name in profiles(&rig) {
        *counts.entry(rig.read(&name).threads.iter().next().unwrap().pid).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts.into_values());
    counts.sort();
    assert!(matches!(counts[..], [1, many] if many >= 3), "{counts:?}");
}

#[test]
fn a_later_run_continues_a_series_within_its_cap() {
    let rig = Rig::with_program(APP);
    rig.shell("for run in 1 2 3; do $RECORD --save-every 1min --keep 2 -- ./app; done");
    let mark =
        rustix::fs::setxattr(rig.path("app.c"), "user.probe", b"", rustix::fs::XattrFlags::empty());
    let all = ["profile.000001.glass", "profile.000002.glass", "profile.000003.glass"];
    assert_eq!(profiles(&rig), all[usize::from(mark.is_ok())..]);
}

#[test]
fn the_program_and_its_inputs_are_refused_as_the_output() {
    let rig = Rig::with_program(APP);
    rig.shell("echo true > job.sh; ln -s job.sh link; $RECORD -- ./app");
    let before = rig.shell("cksum app job.sh profile.glass");
    for line in [
        "record -o app -- ./app",
        "record -o link -- sh job.sh",
        "record -o job.sh -- ./app --script=job.sh",
        "record -o job.sh -- sh < job.sh",
        "record --mode exact -o app -- ./app",
        "export profile.glass --format folded -o ./profile.glass",
    ] {
        let (status, _, errors) = rig.run(&format!("{STACKGLASS} {line}"));
        assert!(status != 0 && errors.contains("would be replaced"), "{line}: {errors}");
    }
    assert_eq!(rig.shell("cksum app job.sh profile.glass"), before);
}

#[test]
fn only_the_caller_can_read_a_profile() {
    let rig = Rig::with_program(APP);
    rig.shell("umask 022; touch profile.glass; SUDO_UID=1234 SUDO_GID=1235 $RECORD -- ./app");
    let (file, user) = (fs::metadata(rig.path("profile.glass")).unwrap(), nix::unistd::geteuid());
    let owner = if user.is_root() { 1234 } else { user.as_raw() };
    assert_eq!((file.mode() & 0o777, file.uid()), (0o600, owner));
}
