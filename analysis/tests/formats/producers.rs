//! The habits of the tools that write each format.

use stackglass_analysis::model::{FunctionKind, Unit};

use crate::samples::{AUSTIN, BCC, BPFTRACE};
use crate::{functions, lines, open, refusal, select, stacks, stacks_in, warns};

#[test]
fn a_semicolon_in_a_type_separates_no_frames() {
    let profile = open(
        "main;f::<[u8; 32]> 7\nmain;f::<[u8; 32]>;g 1\nmain;a/B.c([La/S;La/T;)V 2\nmain;La/B;::c 3\n",
    );
    assert_eq!(
        functions(&profile),
        ["La/B;::c  3", "a/B.c([La/S;La/T;)V  2", "f::<[u8; 32]>  7", "g  1"]
    );
}

#[test]
fn a_function_is_one_however_it_was_compiled() {
    let java = open("a_[0];b_[1] 1\na_[j];b_[i] 2\n");
    assert_eq!(stacks(&java), ["a;b 3"]);
    let others = "m;JS:~f a.js:1:2 1\nm;JS:*f a.js:1:2 2\nm;void C::g()[QuickJitted] 3\nm;void C::g()[OptimizedTier1] 4\nm;Function::call(int, int) 5\n";
    assert_eq!(
        stacks(&open(others)),
        ["m;Function::call(int, int) 5", "m;f a.js:1:2 3", "m;void C::g() 7"]
    );
    let perf = ["LazyCompile:~", "LazyCompile:*"].map(|tier| {
        format!("node 1 1.000000: 5 cycles: 3fa011b8 {tier}f a.js:1 (/tmp/perf-1.map)\n")
    });
    assert_eq!(stacks(&open(perf.concat())), ["f a.js:1 10"]);
}

#[test]
fn austin_gives_microseconds_and_bytes_by_its_mode() {
    let profile = open(AUSTIN);
    assert_eq!(lines(&profile), ["parse app.py:3 10000", "parse app.py:4 20000"]);
    assert_eq!(
        (select(&profile, None).samples(), profile.threads[profile.samples.thread[0]].tid),
        (Some(2.0), 511)
    );
    let full = open(
        AUSTIN
            .replace("wall", "full")
            .replace(" 10\n", " 10,1,64\n")
            .replace(" 20\n", " 20,0,-8\n"),
    );
    let totals =
        ["wall", "cpu", "allocated", "released"].map(|metric| select(&full, Some(metric)).total());
    assert_eq!(totals, [30_000.0, 20_000.0, 64.0, 8.0]);
}

#[test]
fn bpftrace_has_a_metric_for_each_map_of_stacks() {
    let profile = open(BPFTRACE);
    assert_eq!(stacks(&profile), ["[no stack] 1", "main;read;entry_SYSCALL_64;vfs_read 5"]);
    assert_eq!(stacks_in(&profile, Some("bytes")), ["main;f(int) 4096"]);
    assert_eq!(profile.metrics.len(), 2);
    assert_eq!(stacks(&open("@[, \n\t55a7dfe3a18a f+1 (/app)\n, app]: 7\n")), ["f 7"]);
    assert_eq!(
        profile.functions[profile.leaf(profile.samples.stack[1])].kind,
        FunctionKind::Kernel
    );
    assert_eq!(profile.thread_label(profile.samples.thread[1]), "app");
}

#[test]
fn bcc_says_in_its_first_line_what_it_counts() {
    let profile = open(BCC);
    assert_eq!(stacks(&profile), ["main;f 3", "main;read;vfs_read 2"]);
    assert_eq!(
        (profile.metrics[0].unit, profile.thread_label(profile.samples.thread[0])),
        (Unit::Samples, "my app (41)".into())
    );
    let stacks_only = BCC.split_once("^C\n").unwrap().1;
    assert_eq!(
        select(&open(format!("Tracing off-CPU time (us) of PID 41\n{stacks_only}")), None).total(),
        5000.0
    );
    assert_eq!(open(stacks_only).metrics[0].unit, Unit::Count);
    let calls = "Tracing 1 functions for \"f\"... Hit Ctrl-C to end.\n^C\n  f\n  main\n    app [41]\n    9\n\nDetaching...\n";
    assert_eq!(stacks_in(&open(calls), Some("calls")), ["main;f 9"]);
    let intervals =
        open(calls.replace("^C", "\n06:05:13").replace("Detaching...", "06:05:14\n  f\n    2"));
    assert_eq!(stacks_in(&intervals, Some("calls")), ["f 2", "main;f 9"]);
    assert_eq!(intervals.meta.warnings, []);
    let kernel = open(format!("Sampling at 49 Hertz of PID 41 by kernel stack\n{stacks_only}"));
    assert!(kernel.functions.iter().all(|function| function.kind == FunctionKind::Kernel));
}

#[test]
fn perf_script_without_call_graphs_opens_with_any_fields() {
    for (fields, weight) in [
        ("", 1),
        ("             cc1 ", 1),
        ("15254 ", 1),
        ("  622.205317: ", 1),
        ("cpu-clock: ", 1),
        ("        50 ", 50),
        ("             app 15254         50 ", 50),
        ("15254   622.205317:         50 ", 50),
    ] {
        for object in ["", " (/opt/app)"] {
            let text = [("4011aa", "heavy"), ("401136", "add"), ("4011aa", "heavy")]
                .map(|(address, name)| format!("{fields} {address:>16} {name}{object}\n"))
                .concat();
            assert_eq!(
                stacks(&open(&text)),
                [format!("add {weight}"), format!("heavy {}", 2 * weight)],
                "{text}"
            );
        }
    }
}

#[test]
fn perf_script_may_have_lost_its_indentation() {
    assert_eq!(stacks(&open("4 5.000000:\n11b8 f\n")), ["f 1"]);
    for object in ["", " (/opt/app)"] {
        let text = format!("app 4 5.000000: 10 cycles:\n11b8 heavy{object}\n1060 main{object}\n\n")
            .repeat(2);
        assert_eq!(stacks(&open(text + "added 3 files\n")), ["main;heavy 20"]);
    }
}

#[test]
fn a_short_fraction_is_microseconds_among_times_that_have_six_digits() {
    let times = |times: [&str; 2]| {
        open(times.map(|at| format!("app 4 {at}: 10 cycles: 4011aa f (/app)\n")).concat())
            .samples
            .time
    };
    assert_eq!(times(["500.999100", "501.100"]), [0, 1_000_000]);
    assert_eq!(times(["500.999", "501.100"]), [0, 101_000_000]);
}

#[test]
fn the_events_of_two_kinds_of_core_are_added_up() {
    let text = [("cpu_atom/cycles/P", "f"), ("cpu_core/cycles/P", "g")]
        .map(|(event, name)| format!("app 4 5.000000: 10 {event}: 4011aa {name} (/app)\n"));
    let profile = open(text.concat());
    assert_eq!(
        (&*profile.metrics[profile.meta.default_metric].name, stacks(&profile)),
        ("cycles:P", vec!["f 10".into(), "g 10".into()])
    );
    assert_eq!(stacks_in(&profile, Some("cpu_core/cycles/P")), ["g 10"]);
}

#[test]
fn strace_may_name_the_arguments() {
    let profile = open(
        "rseq(rseq=0x7f) = 0\nopenat(dirfd=AT_FDCWD</srv>, pathname=\"in\", flags=O_RDONLY) = 3\nread(fd=3, buf=\"a\", count=9) = 1\n",
    );
    let targets =
        profile.io_calls.iter().map(|call| call.target.map(|it| &profile.strings[it.name]));
    assert_eq!(targets.collect::<Vec<_>>(), [None, Some("/srv/in"), Some("/srv/in")]);
}

#[test]
fn v8_gives_lines_and_urls() {
    let nodes = r#""nodes":[{"id":1,"hitCount":4,"positionTicks":[{"line":3,"ticks":1},{"line":4,"ticks":3}],
        "callFrame":{"functionName":"f","url":"file:///my%20app/a.js","lineNumber":1}}]"#;
    assert_eq!(lines(&open(format!("{{{nodes}}}"))), ["f /my app/a.js:3 1", "f /my app/a.js:4 3"]);
    let timed = format!(r#"{{{nodes},"samples":[1,1,1,1,1],"timeDeltas":[1,1,1,1,1]}}"#);
    assert_eq!(lines(&open(timed)), ["f /my app/a.js:3 1000", "f /my app/a.js:4 3000"]);
    let chunk = format!(
        r#"[{{"ph":"P","name":"ProfileChunk","ts":0,"args":{{"data":{{"cpuProfile":{{{nodes},"samples":[1,1,1]}},"lines":[7,8,8],"timeDeltas":[1,1,2]}}}}}}]"#
    );
    assert_eq!(lines(&open(chunk)), ["f /my app/a.js:7 1000", "f /my app/a.js:8 2000"]);
}

/// Each event as its phase, name, time and further fields.
fn trace(events: &[(&str, &str, f64, &str)]) -> String {
    let event = |&(ph, name, ts, more): &(_, _, _, &str)| {
        format!(
            r#"{{"ph":"{ph}","name":"{name}","ts":{ts}{}{more}}}"#,
            if more.is_empty() { "" } else { "," }
        )
    };
    format!("[{}]", events.iter().map(event).collect::<Vec<_>>().join(","))
}

#[test]
fn calls_that_overlap_by_rounding_follow_each_other() {
    let profile = open(trace(&[
        ("X", "a", 1.7e15, r#""dur":100.25"#),
        ("X", "b", 1.7e15 + 100.0, r#""dur":100"#),
    ]));
    assert_eq!(
        (stacks(&profile), profile.meta.warnings),
        (vec!["a 100250".into(), "b 99750".into()], vec![])
    );
    assert!(refusal(trace(&[("X", "a", 1.7e18, r#""dur":1"#)])).contains("microseconds"));
}

#[test]
fn a_call_without_a_duration_lasts_until_the_last_event() {
    for duration in ["", r#""dur":-1"#] {
        let profile = open(trace(&[("X", "main", 0.0, duration), ("X", "f", 2.0, r#""dur":10"#)]));
        assert_eq!(stacks(&profile), ["main 2000", "main;f 10000"]);
    }
}

#[test]
fn clang_repeats_its_time_in_totals_and_asynchronous_calls() {
    let profile = open(trace(&[
        ("b", "Source", 2.0, r#""id":0"#),
        ("e", "Source", 3.0, r#""id":0"#),
        ("b", "Source", 1.0, r#""id":0"#),
        ("e", "Source", 5.0, r#""id":0"#),
        ("b", "fetch", 2.0, r#""id":1"#),
        ("e", "fetch", 9.0, r#""id":1"#),
        ("b", "lost", 2.0, r#""id":2"#),
        ("X", "Frontend", 0.0, r#""dur":8"#),
        ("X", "Total Frontend", 0.0, r#""tid":2,"dur":8,"args":{"count":1,"avg ms":0}"#),
    ]));
    assert_eq!(stacks(&profile), ["Frontend 8000"]);
    assert_eq!(
        stacks_in(&profile, Some("async")),
        ["Source 3000", "Source;Source 1000", "fetch 7000"]
    );
    assert!(warns(&profile, "asynchronous calls") && warns(&profile, "no partner"));
}

#[test]
fn py_spy_traces_have_files_and_no_calls() {
    let [a, b] = ["a.py", "b.py"]
        .map(|file| format!(r#""cat":"py-spy","args":{{"filename":"{file}","line":4}}"#));
    let profile = open(trace(&[
        ("B", "load", 0.0, &a),
        ("E", "load", 3.0, &a),
        ("B", "load", 3.0, &b),
        ("E", "load", 4.0, &b),
    ]));
    assert_eq!(
        (lines(&profile), profile.call_stats.len()),
        (vec!["load a.py:4 3000".into(), "load b.py:4 1000".into()], 0)
    );
}

#[test]
fn two_profiles_of_a_thread_count_their_common_time_once() {
    let profile = |id, samples: &str, deltas: &str| {
        format!(
            r#""id":{id},"args":{{"data":{{"nodes":[{{"id":1,"callFrame":{{"functionName":"f"}}}}],"samples":[{samples}],"timeDeltas":[{deltas}]}}}}"#
        )
    };
    let (fine, coarse) = (profile(1, "1,1,1,1,1", "10,5,5,5,5"), profile(2, "1,1,1", "0,15,10"));
    assert_eq!(
        stacks(&open(trace(&[("P", "Profile", 0.0, &coarse), ("P", "Profile", 0.0, &fine)]))),
        ["f 30000"]
    );
}

#[test]
fn a_frame_for_self_time_is_its_callers() {
    for marker in ["[self]", "CPU_TIME"] {
        let text = format!(
            r#"{{"shared":{{"frames":[{{"name":"f"}},{{"name":"{marker}"}}]}},"profiles":[
            {{"unit":"nanoseconds","samples":[[0,1]],"weights":[2]}},
            {{"unit":"nanoseconds","events":[{{"type":"O","frame":0,"at":0}},{{"type":"O","frame":1,"at":0}},
             {{"type":"C","frame":1,"at":3}},{{"type":"C","frame":0,"at":3}}]}}]}}"#
        );
        assert_eq!(stacks(&open(text)), ["f 5"]);
    }
}

#[test]
fn a_dotnet_frame_is_an_assembly_and_a_method() {
    let names = ["Process64 shop (7) Args: hi!", "shop!Shop.Cart.Add(!0)", "?!?", "CPU_TIME"];
    let frames = names.map(|name| format!(r#"{{"name":"{name}"}}"#)).join(",");
    let speedscope = format!(
        r#"{{"shared":{{"frames":[{frames}]}},"profiles":[
        {{"unit":"microseconds","samples":[[0,1,2,3]],"weights":[2]}}]}}"#
    );
    let events = names.map(|name| {
        format!(r#"{{"name":"{name}","cat":"sampleEvent","ph":"B","ts":0,"pid":7,"tid":7}}"#)
    });
    let ends = [r#"{"cat":"sampleEvent","ph":"E","ts":2,"pid":7,"tid":7}"#; 3].join(",");
    for text in [speedscope, format!(r#"{{"traceEvents":[{},{ends}]}}"#, events.join(","))] {
        let profile = open(text);
        let stack = "Process64 shop (7) Args: hi!;Shop.Cart.Add(!0);[unknown] 2000";
        assert_eq!(stacks(&profile), [stack]);
        let libraries = profile.libraries.ids().map(|id| profile.library_path(id));
        assert_eq!(Vec::from_iter(libraries), ["shop"]);
    }
}

#[test]
fn the_processes_of_rbspy_are_counted_in_samples() {
    let part =
        |samples| format!(r#"{{"unit":"seconds","samples":{samples},"weights":[0,0.01,0.01]}}"#);
    let text = format!(
        r#"{{"exporter":"rbspy@0.18","shared":{{"frames":[{{"name":"a"}},{{"name":"b"}}]}},"profiles":[{},{}]}}"#,
        part("[[0],[0]]"),
        part("[[1]]")
    );
    assert_eq!(stacks(&open(text)), ["a 2", "b 1"]);
}

#[test]
fn a_gecko_url_may_hold_parentheses() {
    let text = crate::samples::GECKO
        .replace("https://example.com/a.js:7:12)", "app:///(shop)/a (1).js:7:12)[3]");
    assert_eq!(functions(&open(text)), ["draw app:///(shop)/a (1).js 2", "start  1"]);
}

#[test]
fn verniers_time_comes_from_its_samples() {
    let profile = open(
        r#"{"meta":{"interval":1,"product":"Ruby/Vernier","preprocessedProfileVersion":48},"threads":[{
        "stringArray":["f"],"stackTable":{"frame":[0],"prefix":[null]},"frameTable":{"func":[0]},"funcTable":{"name":[0]},
        "samples":{"stack":[0,0],"time":[50,65],"weight":[30,10],"weightType":"samples"}}]}"#,
    );
    assert_eq!((select(&profile, Some("time")).total(), profile.meta.interval), (20e6, 500_000));
}

#[test]
fn an_oprofile_report_that_is_cut_off_says_how_much_it_has() {
    let profile = open("samples  %  symbol name\n4000 40.0 merge\n2000 20.0 tok");
    assert_eq!(functions(&profile), ["[unknown]  2000", "merge  4000"]);
    assert!(warns(&profile, "60.0%"));
}

#[test]
fn callgrind_may_name_things_late_or_by_number() {
    let late = "events: Ir\nfn=main\n1 3\ncob=(2)\ncfi=(2)\ncfn=(2)\ncalls=1 1\n1 7\nob=(2) lib.so\nfl=(2) f.c\nfn=(2) f\n1 7\n";
    let profile = open(late);
    assert_eq!(functions(&profile), ["f f.c 7", "main  3"]);
    assert_eq!(
        profile.libraries.ids().map(|id| profile.library_path(id)).collect::<Vec<_>>(),
        ["lib.so"]
    );
    let numbered = "creator: callgrind-3\nevents: Ir\nfn=(2) main\n1 3\ncfn=(4) f\ncfn=(6) (4)'(2)\ncalls=1 1\n1 7\nfn=(6)\n1 7\n";
    assert_eq!(functions(&open(numbered)), ["f  7", "main  3"]);
}

#[test]
fn cachegrind_has_a_function_for_each_source_file_and_none_for_a_header() {
    let rows = [("a.c", "init", 1), ("b.c", "init", 2), ("v.h", "run", 4), ("a.c", "run", 8)];
    let rows = rows.map(|(file, name, cost)| format!("fl={file}\nfn={name}\n1 {cost}\n")).concat();
    assert_eq!(
        functions(&open(format!("cmd: app\nevents: Ir\n{rows}summary: 15\n"))),
        ["init a.c 1", "init b.c 2", "run a.c 12"]
    );
}

/// A pprof file of counted samples. Each frame is `NAME@FILE`, outermost first.
fn pprof(samples: &[(&str, i64, bool)], drop_frames: &str) -> Vec<u8> {
    use prost::encoding::{bytes, int64};
    let numbers = |fields: &[(u32, i64)]| {
        let mut message = Vec::new();
        fields.iter().for_each(|(tag, value)| int64::encode(*tag, value, &mut message));
        message
    };
    let mut strings = vec!["", "samples", "pprof::base", drop_frames];
    let (mut file, mut id) = (Vec::new(), 0);
    bytes::encode(1, &numbers(&[(1, 1)]), &mut file);
    for &(stack, count, is_base) in samples {
        let mut sample = numbers(&[(2, count)]);
        for (name, path) in
            stack.rsplit(';').map(|frame| frame.split_once('@').unwrap_or((frame, "")))
        {
            let [name, path] = [name, path].map(|text| {
                strings.iter().position(|known| *known == text).unwrap_or_else(|| {
                    strings.push(text);
                    strings.len() - 1
                }) as i64
            });
            id += 1;
            let mut location = numbers(&[(1, id)]);
            bytes::encode(4, &numbers(&[(1, id)]), &mut location);
            bytes::encode(4, &location, &mut file);
            bytes::encode(5, &numbers(&[(1, id), (2, name), (4, path)]), &mut file);
            sample.extend(numbers(&[(1, id)]));
        }
        if is_base {
            bytes::encode(3, &numbers(&[(1, 2)]), &mut sample);
        }
        bytes::encode(2, &sample, &mut file);
    }
    strings.iter().for_each(|text| bytes::encode(6, &text.as_bytes().to_vec(), &mut file));
    [file, numbers(&[(7, 3), (10, 1000)])].concat()
}

#[test]
fn pprof_functions_of_one_name_differ_by_file() {
    let profile = open(pprof(&[("call@auth.rb", 1, false), ("call@router.rb", 3, false)], ""));
    assert_eq!(functions(&profile), ["call auth.rb 1", "call router.rb 3"]);
}

#[test]
fn pprof_drops_the_frames_that_the_file_asks_it_to() {
    let samples = [
        ("main;operator new(long);sbrk", 1, false),
        ("malloc;start;malloc", 2, false),
        ("main;malloc_all", 4, false),
    ];
    assert_eq!(
        stacks(&open(pprof(&samples, "malloc|operator new"))),
        ["main 1", "main;malloc_all 4", "malloc;start 2"]
    );
    assert!(warns(&open(pprof(&samples, "(")), "cannot be read"));
}

#[test]
fn a_comparison_that_pprof_saved_is_not_taken_for_a_run() {
    let profile = open(pprof(&[("main;f", -500, true), ("main;f", 505, false)], ""));
    assert_eq!((stacks(&profile), profile.meta.duration), (vec!["main;f 505".into()], 0));
    assert!(warns(&profile, "-diff_base"));
    let difference = open(pprof(&[("main;f", -200, false), ("main;g", 205, false)], ""));
    assert_eq!(select(&difference, None).samples(), None);
}

#[test]
fn a_heap_profile_that_caught_nothing_is_still_of_bytes() {
    let profile =
        open(r#"{"head":{"callFrame":{"functionName":"(root)"},"selfSize":0},"samples":[]}"#);
    assert_eq!(profile.metrics[0].unit, Unit::Bytes);
}
