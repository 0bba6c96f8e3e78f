use crate::samples::*;
use crate::{open, refusal, stacks, stacks_in, warns};

#[test]
fn speedscope_profiles_add_up_without_idle_time() {
    assert_eq!(stacks(&open(SPEEDSCOPE)), ["main 1002000", "main;parse 2003000"]);
}

#[test]
fn speedscope_faults_are_named() {
    assert!(
        refusal(SPEEDSCOPE.replace("[0,1]", "[0,7]")).contains("in profile 1, there is no frame 7")
    );
    assert!(refusal(SPEEDSCOPE.replace(":12}", ":9}")).contains("event 2 is earlier"));
    for (whole, with_comma) in [("[0,1]", "[0,1,]"), (":12}", ":12,}")] {
        assert!(refusal(SPEEDSCOPE.replace(whole, with_comma)).contains("trailing comma"));
    }
    assert!(
        refusal(SPEEDSCOPE.replace("[2,50", "[2,,50")).starts_with("speedscope, line 2, column ")
    );
}

#[test]
fn a_cut_speedscope_file_keeps_its_whole_samples() {
    let profile = open(&SPEEDSCOPE[..SPEEDSCOPE.find("]],").unwrap()]);
    assert_eq!(stacks(&profile), ["[frame 0];[frame 1] 1"]);
    assert!(warns(&profile, "cut off"));
}

#[test]
fn a_v8_sample_lasts_until_the_next_and_time_never_runs_backwards() {
    let profile = open(CPUPROFILE);
    assert_eq!(stacks(&profile), ["main 40000", "main;(anonymous app.js:7) 20000"]);
    let counted = stacks_in(&profile, Some("samples"));
    assert_eq!(counted[0], "(idle) 1");
    assert_eq!(counted[3], "main;(anonymous app.js:7);(garbage collector) 1");
}

#[test]
fn a_nested_v8_tree_may_be_deep() {
    let node = r#"{"callFrame":{"functionName":"f{\"children\":["},"selfSize":8,"children": ["#;
    let profile = open(format!("{{\"head\":{}{}}}", node.repeat(5000), "]}".repeat(5000)));
    assert_eq!((profile.stacks.len(), profile.functions.len()), (5000, 1));
    assert_eq!(profile.samples.costs.columns[0].iter().sum::<f64>(), 40_000.0);
}

#[test]
fn a_v8_node_cannot_be_its_own_ancestor() {
    assert!(refusal(CPUPROFILE.replace("[3]}", "[3,1]}")).contains("its own ancestor"));
}

#[test]
fn trace_events_nest_and_keep_their_times() {
    let profile = open(TRACE);
    assert_eq!(
        stacks(&profile),
        ["main 3500", "main;load 2500", "main;load;parse 1500", "main;parse 2500"]
    );
    assert_eq!(profile.samples.time, [0, 2000, 3500, 6000, 7000, 9500]);
    assert_eq!(&profile.strings[profile.threads.first().unwrap().name], "worker");
    let parse = profile.call_stats.iter().find(|it| profile.name(it.function) == "parse").unwrap();
    assert_eq!((parse.costs.count, parse.costs.min, parse.costs.max), (2, 1500.0, 2500.0));
    assert_eq!(parse.slowest.unwrap().1, 7000);
}

#[test]
fn a_trace_needs_no_closing_bracket() {
    let profile = open(TRACE.replace("\n]", ","));
    assert_eq!((stacks(&profile), profile.meta.warnings), (stacks(&open(TRACE)), vec![]));
}

#[test]
fn events_of_one_instant_come_in_any_order() {
    let events = [
        ("B", "a", 0),
        ("B", "b", 1),
        ("B", "c", 3),
        ("E", "a", 3),
        ("E", "b", 3),
        ("E", "x", 4),
        ("E", "c", 7),
    ];
    let events =
        events.map(|(ph, name, ts)| format!(r#"{{"ph":"{ph}","name":"{name}","ts":{ts}}}"#));
    let profile = open(format!("[{}]", events.join(",")));
    assert_eq!(stacks(&profile), ["a 1000", "a;b 2000", "c 4000"]);
    assert!(warns(&profile, "match no open call"));
}

#[test]
fn profile_chunks_belong_to_the_thread_of_their_profile() {
    let profile = open(TRACE_WITH_CHUNKS);
    assert_eq!(stacks(&profile), ["outer 4000", "outer;inner 6000"]);
    assert_eq!(profile.threads.iter().map(|thread| thread.tid).collect::<Vec<_>>(), [1]);
}

#[test]
fn a_firefox_profile_says_which_binary_it_wants() {
    let profile = open(FIREFOX);
    assert_eq!(stacks(&profile), ["main 1", "main;libx.so+0x1f0 3"]);
    assert_eq!(profile.samples.time, [0, 2_000_000]);
    assert!(warns(&profile, "/nowhere/libx.so"));
}

#[test]
fn gecko_frames_are_split_into_their_parts() {
    let profile = open(GECKO);
    assert_eq!(stacks(&profile), ["start 1", "start;draw 2"]);
    let draw = profile.functions[profile.leaf(profile.samples.stack[0])];
    assert_eq!((profile.file_path(draw.file.unwrap()), draw.line), ("https://example.com/a.js", 7));
}

#[test]
fn a_cut_table_of_stack_frames_makes_no_false_roots() {
    let frames = (1..40_000).map(|id| format!(r#""{id}":{{"name":"f{id}","parent":"0"}},"#));
    let start = r#"{"traceEvents":[],"samples":[{"ts":0,"sf":1},{"ts":1,"sf":1}],"stackFrames":{"#;
    let profile = open(format!("{start}{}", frames.collect::<String>()));
    assert_eq!(stacks(&profile), ["[cut stack];f1 1000"]);
}

#[test]
fn an_event_that_is_cut_before_its_time_is_left_out() {
    let whole = r#"[{"ph":"X","name":"a","ts":0,"dur":1,"args":{"limit":1e999}},"#;
    let long = format!(r#""args":{{"s":"{}"#, "x".repeat(1 << 20));
    for end in [&long[..], r#""args":{"a":[1]},"t"#] {
        let profile = open(format!(r#"{whole}{{"ph":"X","name":"b",{end}"#));
        assert_eq!(stacks(&profile), ["a 1000"]);
        assert!(warns(&profile, "cut off"));
    }
    assert!(refusal(format!(r#"{whole}{{"ph":"X","name":"b"}}]"#)).contains("has no time"));
}

#[test]
fn a_stackprof_file_may_be_cut_within_the_counts_of_a_line() {
    let frame = r#"{"name":"a","total_samples":3,"samples":3,"lines":{"2":[3,"#;
    let profile = open(format!(r#"{{"mode":"cpu","gc_samples":0,"frames":{{"1":{frame}"#));
    assert_eq!(stacks_in(&profile, Some("samples")), ["a 3"]);
    assert!(warns(&profile, "cut off"));
}
