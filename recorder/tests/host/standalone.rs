//! The library on its own, starting the recorder itself.

use std::os::unix::process::ExitStatusExt;

use stackglass_analysis::glass;
use stackglass_analysis::model::Mode;

use crate::puppet::*;
use crate::rig::*;

const PRELOAD: (&str, &str) = ("LD_PRELOAD", "./sdk/libstackglass.so");
const CPUPROFILE: (&str, &str) = ("CPUPROFILE", "out");

#[test]
fn cpuprofile_is_there_when_the_program_ends_however_it_ends() {
    let user = user_with_puppet();
    let output = puppet(&user, &[PRELOAD, CPUPROFILE], "childless first cd sdk second");
    assert_eq!(stdout(output), "1 0");
    assert_eq!(work_in(&user, &["out"]), ["first", "second"]);

    let output = puppet(&user, &[PRELOAD, CPUPROFILE], "first exec third _exit 3");
    assert_eq!(output.status.code(), Some(3));
    assert_eq!(work_in(&user, &["out"]), ["first", "third"]);

    // Its output is complete only when the recorder, which shares its stderr, has ended too.
    let output = puppet(&user, &[PRELOAD, CPUPROFILE], "second raise 9");
    assert_eq!(output.status.signal(), Some(9));
    assert_eq!(work_in(&user, &["out"]), ["second"]);
}

#[test]
fn an_image_that_loads_the_library_late_joins_the_recording_it_inherits() {
    let user = user_with_puppet();
    let script = "load sdk/libstackglass.so first exec second load sdk/libstackglass.so third";
    stdout(puppet(&user, &[CPUPROFILE], script));
    // The tracer takes the image on some time into `second`, and hands it back to the agent.
    assert_eq!(work_among(&user, &["out"], &["first", "third"]), ["first", "third"]);
    assert_eq!(names(&user.path("")).iter().filter(|name| name.starts_with("out")).count(), 1);
}

#[test]
fn the_frequency_and_the_clock_follow_their_variables() {
    let user = user_with_puppet();
    let variables =
        [PRELOAD, CPUPROFILE, ("CPUPROFILE_FREQUENCY", "100"), ("CPUPROFILE_REALTIME", "1")];
    stdout(puppet(&user, &variables, "nap nap nap nap first"));
    let meta = glass::read(std::fs::File::open(user.path("out")).unwrap()).unwrap().meta;
    assert_eq!(meta.mode, Some(Mode::Wall));
    assert!((9_500_000..10_500_000).contains(&meta.interval));
    assert!(report(&user, &["out"]).to_string().contains("nanosleep"));
}

#[test]
fn a_signal_toggles_and_each_stretch_gets_a_numbered_file() {
    let user = user_with_puppet();
    let script = "first raise 12 second raise 12 await-file out.0 exec raise 12 third";
    stdout(puppet(&user, &[PRELOAD, CPUPROFILE, ("CPUPROFILESIGNAL", "12")], script));
    assert_eq!(work_in(&user, &["out.0"]), ["second"]);
    assert_eq!(work_in(&user, &["out.1"]), ["third"]);
    assert!(!user.path("out").exists() && !user.path("out.2").exists());
}

#[test]
fn profiler_start_and_stop_write_a_file_each_time() {
    let user = user_with_puppet();
    let script = "ProfilerStart a first ProfilerStart refused ProfilerFlush exists a ProfilerStop second \
                  ProfilerStart b third ProfilerStop exists b";
    assert_eq!(stdout(puppet(&user, &[PRELOAD], script)), "1 0 1 1 1");
    assert_eq!(work_in(&user, &["a"]), ["first"]);
    assert_eq!(work_in(&user, &["b"]), ["third"]);
}

#[test]
fn a_running_program_loads_the_library_and_saves_pieces() {
    let user = user_with_puppet();
    let script = "load sdk/libstackglass.so start open -F500 open -F500 first start second save a \
                  save missing/b cd sdk third save b close childless";
    let (not_connected, already) = (libc::ENOTCONN, libc::EALREADY);
    let expected = format!("0 {not_connected} 0 {already} 0 0 {} 0 0 0 1", libc::EIO);
    assert_eq!(stdout(puppet(&user, &[], script)), expected);
    assert_eq!(work_in(&user, &["a"]), ["second"]);
    assert_eq!(work_in(&user, &["sdk/b"]), ["third"]);
    assert!(!names(&user.path("")).iter().any(|name| name.ends_with(".glass")));
}

#[test]
fn a_program_that_cannot_be_profiled_is_told_why_and_runs_on() {
    let user = user_with_puppet();
    for (fault, words) in [
        (("CPUPROFILE", "missing/out"), "cannot write missing/out"),
        (("STACKGLASS_BIN", "./missing"), "recorder was not found"),
        (("CPUPROFILESIGNAL", "USR2"), "signal's number"),
        (("CPUPROFILE_FREQUENCY", "fast"), "'fast'"),
    ] {
        let output = puppet(&user, &[PRELOAD, CPUPROFILE, fault], "childless");
        assert!(String::from_utf8_lossy(&output.stderr).contains(words), "{output:?}");
        assert_eq!(stdout(output), "1");
    }
}
