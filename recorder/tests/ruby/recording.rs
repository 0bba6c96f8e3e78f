//! `stackglass record -- ruby`, with no gem.

use std::collections::BTreeMap;

use crate::rig::*;

#[test]
fn cpu_time_goes_to_methods_extensions_and_the_collector() {
    let rig = Rig::new();
    run(&mut rig.record(&[], &[&ruby(), &program("mixed.rb")]));
    let report = rig.report(&["out.glass"]);
    for method in ["built_in", "extension", "in_thread", "in_child"] {
        assert_near(method, report.total(&format!("Work#{method}")), 0.3e9, 0.2);
    }
    assert_eq!(report.function("Work#plain")["file"], program("mixed.rb"));

    let stacks = rig.folded("out.glass");
    assert!(stacks.share("Work#built_in", "String#") > 0.8);
    assert_eq!(stacks.cost(&["Work#built_in", "libruby"]), 0.0);
    assert!(stacks.share("Work#garbage", "[garbage collection]") > 0.8);
    assert_eq!(stacks.cost(&["<main>;<main>"]), 0.0);
    let libraries = rig.report(&["out.glass", "--by", "library", "--focus", "Work#extension"]).0;
    let mut libraries = libraries["libraries"].as_array().unwrap().iter();
    let parser = libraries.find(|it| it["name"].as_str().unwrap().ends_with("parser.so")).unwrap();
    assert!(parser["total"].as_f64().unwrap() > 0.1e9, "{parser}");

    // Built-in methods are charged to the line that calls them.
    let mine = format!("--my-code={}", program(""));
    let report = rig.report(&["out.glass", &mine, "--focus", "Work#built_in"]);
    let line = report.0["lines"].as_array().unwrap().iter().find(|it| it["line"] == 11).unwrap();
    assert!(line["self"].as_f64().unwrap() > 0.15e9, "{line}");
}

#[test]
fn waits_have_the_ruby_stack_that_began_them() {
    let rig = Rig::new();
    let said = run(&mut rig.record(&["--mode", "wall"], &[&ruby(), &program("waits.rb")]));
    let report = rig.report(&["out.glass"]);
    let took: BTreeMap<String, f64> = serde_json::from_str(&said).unwrap();
    assert_eq!(took.len(), 4);
    for (method, time) in took {
        assert_near(&method, report.total(&method), time, 0.35);
    }
    assert!(rig.folded("out.glass").share("Waits#sleeping", "Kernel#sleep;[") > 0.9);
}

#[test]
fn a_sleep_is_a_sleep_on_every_thread_and_the_timer_thread_has_no_waits() {
    let script = "def nap = sleep(0.3); Thread.new { nap }.join; nap";
    let rig = Rig::new();
    run(&mut rig.record(&["--mode", "wall"], &[&ruby(), "--disable-gems", "-e", script]));
    let stacks = rig.folded("out.glass");
    assert!(stacks.cost(&["Object#nap;Kernel#sleep;[sleep]"]) > 0.45e9, "{}", stacks.0);
    assert_eq!(stacks.cost(&["Kernel#sleep;[futex]"]) + stacks.cost(&["[epoll_wait]"]), 0.0);
}

#[test]
fn a_script_is_changed_only_if_it_was_written_after_it_ran() {
    let work = "def work = (now = Process.clock_gettime(2); nil until Process.clock_gettime(2) > now + 0.2)\n";
    let rig = Rig::new();
    // One is written by the program itself, so it is newer than the start and than every binary.
    let script = format!(
        "File.write('kept.rb', {work:?}); File.write('edited.rb', {work:?})
         load 'kept.rb'; work; load 'edited.rb'; work; File.write('edited.rb', ' ', mode: 'a')"
    );
    run(&mut rig.record(&[], &[&ruby(), "--disable-gems", "-e", &script]));
    let file = std::fs::File::open(rig.path("out.glass")).unwrap();
    let profile = stackglass_analysis::glass::read(file).unwrap();
    let changed = ["kept.rb", "edited.rb"].map(|name| {
        let file = profile.files.ids().find(|&id| profile.file_path(id).ends_with(name));
        profile.files[file.expect(name)].changed
    });
    assert_eq!(changed, [false, true]);
}

#[test]
fn object_mode_counts_every_allocation() {
    let script = "def many = 300_000.times { [] }; def few = 1_000.times { [] }; many; few";
    for (interval, tolerance) in [("1", 0.02), ("10", 0.03)] {
        let rig = Rig::new();
        let flags = ["--mode", "object", "--object-interval", interval];
        run(&mut rig.record(&flags, &[&ruby(), "--disable-gems", "-e", script]));
        let report = rig.report(&["out.glass"]);
        assert_eq!(report.0["metric"], "allocations");
        assert_near("many", report.total("Object#many"), 300_000.0, 0.001);
        assert_near("few", report.total("Object#few"), 1_000.0, tolerance);
    }
}

#[test]
fn a_program_that_strains_the_interpreter_is_not_harmed() {
    for mode in ["cpu", "wall"] {
        let rig = Rig::new();
        let flags = ["--mode", mode, "-F", "5000"];
        assert_eq!(run(&mut rig.record(&flags, &[&ruby(), &program("stress.rb"), "3"])), "done\n");
        assert!(rig.report(&["out.glass"]).total("Object#deep") > 0.0);
    }
}

/// In Ruby 3.1, YJIT leaves stale pointers in frames, and about one walk in 250 faults.
#[test]
fn a_fault_while_reading_a_stack_is_survived() {
    let script = "
        def fib(n) = n < 2 ? n : fib(n - 1) + fib(n - 2)
        def blocks = (1..300).map { |x| [x].each { |y| y.to_s =~ /1/ }; proc { x } }
        def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
        finish = now + 0.5
        (fib(18); blocks) while now < finish
    ";
    let rig = Rig::new();
    run(&mut rig.record(&["-F", "10000"], &[&ruby(), "--yjit", "-e", script]));
    assert!(rig.report(&["out.glass"]).total("Object#blocks") > 0.0);
}

#[test]
fn names_stay_right_after_the_frame_tables_have_been_replaced() {
    let script = "def first = 5_000.times { [] }; def last = 7_000.times { [] }
        first; 40_000.times { eval('[]') }; GC.start; first; last";
    let rig = Rig::new();
    run(&mut rig.record(&["--mode", "object"], &[&ruby(), "--disable-gems", "-e", script]));
    let report = rig.report(&["out.glass"]);
    assert_near("first", report.total("Object#first"), 10_000.0, 0.01);
    assert_near("last", report.total("Object#last"), 7_000.0, 0.01);
    assert_eq!(report.total("[unnamed Ruby frame]"), 0.0);
}

#[test]
fn a_crash_is_still_rubys_to_report() {
    let rig = Rig::new();
    let script = "require 'fiddle'; 3_000_000.times { }; Fiddle::Pointer.new(8)[0]";
    let output = rig.record(&[], &[&ruby(), "-e", script]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("[BUG] Segmentation fault"));
    assert!(matches!(output.status.code(), Some(134 | 139)), "{}", output.status);
}
