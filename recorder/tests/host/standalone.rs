//! The library on its own, starting the recorder itself.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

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
        (("CPUPROFILE_FREQUENCY", "fast"), "the default is used"),
    ] {
        let output = puppet(&user, &[PRELOAD, CPUPROFILE, fault], "childless");
        assert!(String::from_utf8_lossy(&output.stderr).contains(words), "{output:?}");
        assert_eq!(stdout(output), "1");
    }
}

#[test]
fn the_state_the_filter_and_the_trace_are_as_in_gperftools() {
    let user = user_with_puppet();
    let script = "trace state start-filtered a first state want ProfilerDisable second \
                  ProfilerEnable state ProfilerStop state";
    assert_eq!(stdout(puppet(&user, &[PRELOAD], script)), "1 0,0,,0 1,1,a,0 1,1,a,1 0,0,,0");
    assert_eq!(work_in(&user, &["a"]), ["second"]);
}

#[test]
fn a_child_starts_and_stops_its_own_profile_and_never_its_parents() {
    let user = user_with_puppet();
    for (child, said) in [("ProfilerStop", "1 1"), ("exec state", "1 0,0,,0 1")] {
        let script = format!(
            "ProfilerStart a fork {child} ProfilerStart b second ProfilerStop third end first"
        );
        assert_eq!(stdout(puppet(&user, &[PRELOAD], &script)), said);
        assert_eq!(work_in(&user, &["a"]), ["first"], "{child}");
        assert_eq!(work_in(&user, &["b"]), ["second"], "{child}");
    }
}

#[test]
fn under_record_a_stop_undoes_only_its_own_start() {
    let user = user_with_puppet();
    let script = "first ProfilerStart a fork ProfilerStop ProfilerStart b ProfilerStop end second \
                  ProfilerStop third";
    for (flags, recorded) in
        [("--paused", &["second"][..]), ("--no-open", &["first", "second", "third"])]
    {
        let line = format!("record -o out {flags} -- ./puppet {script}");
        user.run(&line.split(' ').collect::<Vec<_>>());
        assert_eq!(work_in(&user, &["out"]), recorded);
    }
}

#[test]
fn a_child_with_another_cpuprofile_or_a_signal_of_its_own_gets_its_own_file() {
    let user = user_with_puppet();
    let script = "fork set CPUPROFILE=child exec second end first";
    stdout(puppet(&user, &[PRELOAD, CPUPROFILE], script));
    assert_eq!(work_in(&user, &["out"]), ["first"]);
    assert_eq!(work_in(&user, &["child"]), ["second"]);

    let script = "fork exec raise 12 third end ProfilerStart asked first ProfilerStop";
    stdout(puppet(&user, &[PRELOAD, CPUPROFILE, ("CPUPROFILESIGNAL", "12")], script));
    let numbered = names(&user.path("")).into_iter().find(|name| name.ends_with(".0")).unwrap();
    assert!(numbered.starts_with("out_"), "{numbered}");
    assert_eq!(work_in(&user, &[&numbered]), ["third"]);
    assert_eq!(work_in(&user, &["asked"]), ["first"]);
}

#[test]
fn each_process_of_a_parallel_job_has_the_file_that_gperftools_gives_it() {
    let user = user_with_puppet();
    for (job, expected) in [
        ("PMIX_RANK=1 SLURM_JOB_ID=7 SLURM_PROCID=2", "out.rank-1"),
        ("SLURM_JOB_ID=7 SLURM_PROCID=2 PMI_RANK=3", "out.slurmid-2"),
        ("SLURM_JOB_ID=7", "out_PID"),
        ("OMPI_HOME=/opt PMI_RANK=3", "out_PID"),
        ("PMI_RANK=3 CPUPROFILE_USE_PID=yes", "out.rank-3_PID"),
        ("SLURM_PROCID=2 CPUPROFILE_USE_PID=0", "out"),
    ] {
        let mut command = Command::new(user.path("puppet"));
        command.current_dir(user.path("")).env_clear().envs([PRELOAD, CPUPROFILE]);
        command.stderr(Stdio::null());
        let mut process =
            command.envs(job.split(' ').filter_map(|pair| pair.split_once('='))).spawn().unwrap();
        assert!(process.wait().unwrap().success());
        assert!(user.path(&expected.replace("PID", &process.id().to_string())).exists(), "{job}");
    }
}

#[test]
fn recording_again_and_again_leaves_nothing_behind_in_the_program() {
    let user = user_with_puppet();
    user.write("repeated.c", include_str!("repeated.c"));
    let build = "cc -O1 -Isdk repeated.c -o repeated -Lsdk -lstackglass -lpthread -ldl";
    let line = format!("{build} && LD_LIBRARY_PATH=sdk ./repeated 8");
    let said =
        stdout(Command::new("sh").args(["-c", &line]).current_dir(user.path("")).output().unwrap());
    let rounds: Vec<_> = said.lines().map(|line| line.rsplit_once(' ').unwrap()).collect();
    assert!(rounds[0].0.starts_with("threads 2, timers 0, children 0,"), "{said}");
    assert!(rounds.iter().all(|round| round.0 == rounds[0].0), "{said}");
    // The copy of a thread's stack comes and goes. A ring alone has 512 pages.
    let pages = |round: usize| rounds[round].1.parse::<u64>().unwrap();
    assert!(pages(7) < pages(0) + 256, "{said}");
    assert_eq!(report(&user, &["last.glass", "--by", "span"])["spans"][0]["count"], 3);
}
