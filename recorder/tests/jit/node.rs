use crate::*;

fn with_program() -> Rig {
    let rig = Rig::new();
    copy(&rig, "shop.mjs", "my shop.mjs");
    copy(&rig, "tax.cjs", "node_modules/@acme/tax/index.js");
    rig
}

fn record(rig: &Rig, flags: &[&str], options: &[&str], job: &str) -> String {
    run(rig.record(flags, &[&runtime("node")]).args(options).args(["my shop.mjs", job]))
}

#[test]
fn a_wait_and_a_call_have_the_lines_of_v8s_own_stack_trace() {
    let rig = with_program();
    let node = runtime("node");
    for options in [&[][..], &["--always-sparkplug"]] {
        let program = [&[&*node], options, &["my shop.mjs", "trace"]].concat();
        let folded = assert_lines_are_as_printed(&rig, &program, "/my shop.mjs");
        let path = ";(top level);Größe;next;合計;map;(anonymous):22;get total;";
        assert!(folded.cost(&[path]) > 0.0, "{}", folded.0);
    }
}

#[test]
fn inlined_functions_have_their_callers_and_lines() {
    let rig = with_program();
    record(&rig, &[], &[], "alternate");
    assert_leaves_have_their_own_callers(&rig.folded("out.glass"), |name| name.into());
    let share = share_of_line(&rig, "firstLeaf", line_of("shop.mjs", "// The slow line."));
    assert!(share > 0.6, "{share}");
    let profile = open(&rig);
    assert!(
        profile.locations.iter().any(|it| it.inlined && profile.name(it.function) == "firstLeaf")
    );
    let rows = profile.functions.entries().filter(|it| profile.name(it.0) == "firstLeaf");
    let first_lines = Vec::from_iter(rows.map(|it| it.1.line));
    assert_eq!(first_lines, [line_of("shop.mjs", "function firstLeaf(value) {")]);
}

#[test]
fn a_package_is_a_library_and_the_collector_is_one_frame() {
    let rig = with_program();
    record(&rig, &[], &[], "library");
    let (all, mine) = (rig.report(&["out.glass"]), rig.report(&["out.glass", "--my-code"]));
    assert!(all.function("taxOf")["library"].as_str().unwrap().ends_with("@acme/tax"));
    assert!(mine.total("taxOf") == 0.0 && mine.total("library") >= all.total("taxOf"));
    let folded = rig.folded("out.glass");
    assert!(folded.cost(&[";library;", ";[garbage collection]"]) > 0.0, "{}", folded.0);
    assert_eq!(folded.cost(&["Builtins_Interpreter"]), 0.0);
}

#[test]
fn without_runtimes_a_perf_map_gives_the_names() {
    let rig = with_program();
    let options = ["--perf-basic-prof", "--no-turbo-inlining"];
    let pid = record(&rig, &["--no-runtimes"], &options, "alternate");
    std::fs::remove_file(format!("/tmp/perf-{}.map", pid.trim())).unwrap();
    assert!(rig.report(&["out.glass"]).total("firstLeaf") > 0.0);
    assert_eq!(share_of_line(&rig, "firstLeaf", 0), 1.0);
}

#[test]
fn a_running_node_has_names() {
    let rig = with_program();
    let (folded, _) = attach(&rig, rig.command(runtime("node")).args(["my shop.mjs", "forever"]));
    assert!(folded.cost(&[";alternate;one;firstLeaf"]) > 0.0, "{}", folded.0);
}

#[test]
fn a_node_without_the_agent_has_its_lines_after_a_wrapper() {
    let rig = with_program();
    let program = [wrapper_without_agent(&rig), &runtime("node"), "my shop.mjs", "trace"];
    assert_lines_are_as_printed(&rig, &program, "/my shop.mjs");
}

#[test]
fn a_container_that_has_ended_gives_its_scripts() {
    let (rig, node) = (with_program(), runtime("node"));
    let text = source_from_container(&rig, &[&node, "my shop.mjs", "library"], "/mnt/my shop.mjs");
    assert!(text.contains("// The slow line."), "{text}");
}
