use stackglass_analysis::model::{FunctionKind, Unit};

use crate::samples::{FOLDED, PERF, STRACE};
use crate::{open, refusal, stacks, stacks_in, warns};

#[test]
fn folded_counts_are_the_last_word() {
    let profile = open(format!("{FOLDED}main;solve;solve\t0.5\n 2\n"));
    let expected = [
        "[no stack] 2",
        "main 1",
        "main;load config;read 2",
        "main;solve;solve 4.5",
        "main;solve;étape_2 3",
    ];
    assert_eq!(stacks(&profile), expected);
}

#[test]
fn a_frame_is_not_confused_with_a_longer_one() {
    assert_eq!(
        stacks(&open("a;bc;d 1\na;b 2\na;bc 3\na;b;d 4\n")),
        ["a;b 2", "a;b;d 4", "a;bc 3", "a;bc;d 1"]
    );
}

#[test]
fn a_folded_stack_with_a_bad_count_is_refused() {
    let message = refusal("a;b 1,5\na;c 2\n");
    assert!(
        message.starts_with("folded stacks, line 1: ") && message.contains("no comma"),
        "{message}"
    );
    assert!(refusal("a;b 1\n\na;c -2\n").contains("line 3"));
}

#[test]
fn output_that_ends_in_a_number_is_no_folded_stack() {
    let profile = open("Listening on port 8080\nevent loop 2\nevent loop;poll 3\ndone\n");
    assert_eq!(stacks(&profile), ["event loop 2", "event loop;poll 3"]);
    assert!(warns(&profile, "Listening on port") && warns(&profile, "Line 4"));
}

#[test]
fn perf_events_stay_apart() {
    let profile = open(PERF);
    assert_eq!(stacks(&profile), ["main();Swarm<double, 3>::operator();mix;elf_load 1000"]);
    assert_eq!(stacks_in(&profile, Some("page-faults")), ["[unknown];libc.so.6+0x1300 7"]);
    assert_eq!(profile.metrics[0].unit, Unit::Nanoseconds);
    assert_eq!(profile.samples.time, [0, 200_000]);
}

#[test]
fn perf_threads_and_frames_keep_their_facts() {
    let profile = open(PERF);
    let threads: Vec<_> =
        profile.threads.iter().map(|it| (it.pid, it.tid, &profile.strings[it.name])).collect();
    assert_eq!(threads, [(70, 71, "math: 2/2 [x]"), (70, 72, "io worker 1")]);
    let frames: Vec<_> =
        profile.stacks.frames(profile.samples.stack[0]).map(|id| profile.locations[id]).collect();
    let [kernel, inlined, outer] = [0, 1, 2].map(|at| profile.functions[frames[at].function]);
    assert_eq!(kernel.kind, FunctionKind::Kernel);
    assert!(frames[1].inlined && inlined.library == outer.library);
    assert_eq!(profile.library_path(outer.library.unwrap()), "/opt/my app (deleted)");
}

#[test]
fn any_perf_field_may_be_missing() {
    let frames = "\t            11c4 add (/bin/x)\n\t            1204 main (/bin/x)\n\n";
    for (header, weight) in [
        ("x 12 1.000001: ", 1),
        ("x 12 1.000001:         50 ", 50),
        ("x 12         50 cycles: ", 50),
        ("x 12 cycles: ", 1),
        ("x 12 ", 1),
        ("", 1),
    ] {
        let text = format!("{header}\n{frames}").repeat(2);
        assert_eq!(stacks(&open(text)), [format!("main;add {}", 2 * weight)], "{header}");
    }
    assert_eq!(stacks(&open("      dd 12 1.000001:            401136 add (/bin/x)\n")), ["add 1"]);
}

#[test]
fn a_cut_perf_sample_is_marked() {
    let profile = open(&PERF[..PERF.find("Swarm").unwrap() + 3]);
    assert_eq!(stacks(&profile), ["[cut stack];mix;elf_load 1000"]);
    assert!(warns(&profile, "cut off"));
}

#[test]
fn strace_counts_each_call_that_returned_once() {
    let profile = open(STRACE);
    let expected = [
        "clone 1",
        "close 1",
        "connect 1",
        "execve 1",
        "main;__write;write 1",
        "openat 1",
        "read 2",
        "socket 1",
    ];
    assert_eq!(stacks_in(&profile, Some("calls")), expected);
    assert!(stacks(&profile).contains(&"main;__write;write 30000".into()));
    assert_eq!(profile.meta.warnings, []);
}

#[test]
fn strace_follows_descriptors_across_fork_and_midnight() {
    let profile = open(STRACE);
    let calls = profile.io_calls.iter().filter_map(|call| {
        let (name, target) = (&profile.strings[call.call], &profile.strings[call.target?.name]);
        Some(format!("{} {name} {target} {} {}", call.start / 1000, call.result, call.bytes))
    });
    let expected = [
        "0 execve /bin/app 0 0",
        "20 openat café.txt 3 0",
        "50 write café.txt 13 13",
        "80 close café.txt 0 0",
        "100 connect tcp 10.0.0.1:5432 -115 0",
        "110 read tcp 10.0.0.1:5432 -512 0",
        "130 read tcp 10.0.0.3:80 2 2",
    ];
    assert_eq!(calls.collect::<Vec<_>>(), expected);
}

#[test]
fn strace_on_stderr_is_broken_up_by_other_output() {
    let profile = open(
        "fib(30) = 832040\nwrite(1, \"hi\\nyou\\n\", 7hi\nyou\n) = 7\n\
         clone(flags=SIGCHLDstrace: Process 8 attached\n, child_tidptr=0x1) = 8\n\
         [pid     7] wait4(8,  <unfinished ...>\n[pid     8] getpid() = 8\n\
         [pid     8] +++ exited with 0 +++\n<... wait4 resumed>NULL) = 8\n",
    );
    let calls = profile
        .io_calls
        .iter()
        .map(|call| (profile.threads[call.thread].tid, &profile.strings[call.call]));
    assert_eq!(
        calls.collect::<Vec<_>>(),
        [(7, "write"), (7, "clone"), (8, "getpid"), (7, "wait4")]
    );
}
