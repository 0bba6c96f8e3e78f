//! The gem, in a Ruby that no recorder started.

use crate::rig::*;

const WORK: &str = "
    def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
    def spin = (finish = now + 0.2; 1000.times { } while now < finish)
    def inside = spin
    def outside = spin
";

fn ruby_with_gem(rig: &Rig, script: &str) -> std::process::Command {
    let mut command = rig.command(ruby());
    command.args(["-w", "-rstackglass", "-e", WORK, "-e", script]);
    command
}

#[test]
fn run_profiles_its_block_each_time_in_the_mode_asked_for() {
    let rig = Rig::new();
    let script = "
        outside
        puts Stackglass.run(mode: :cpu, out: 'cpu.glass', raw: true) { Stackglass.span(:job) { inside } }
        outside
        Stackglass.run(out: 'wall.glass', interval: 2000) { inside; sleep 0.2 }
        File.open('object.glass', 'w') { |out| Stackglass.run(mode: :object, out:) { 5000.times { [] } } }
        (Stackglass.run(mode: :cpu, out: 'raised.glass') { inside; raise 'no' }) rescue puts $!
    ";
    assert_eq!(run(&mut ruby_with_gem(&rig, script)), "cpu.glass\nno\n");
    for file in ["cpu.glass", "raised.glass"] {
        let report = rig.report(&[file]);
        assert_near(file, report.total("Object#inside"), 0.2e9, 0.25);
        assert_eq!(report.total("Object#outside"), 0.0);
    }
    assert_eq!(rig.report(&["cpu.glass", "--by", "span"]).span_counts(), "job ×1");
    assert!(rig.report(&["wall.glass"]).total("Kernel#sleep") > 0.1e9);
    assert_near("objects", rig.report(&["object.glass"]).total("Integer#times"), 5000.0, 0.01);
}

#[test]
fn start_and_stop_gather_into_one_profile() {
    let rig = Rig::new();
    let script = "
        2.times { Stackglass.start(mode: :cpu); inside; Stackglass.stop; outside }
        Stackglass.results('out.glass')
        p Stackglass.results, Stackglass.stop
    ";
    assert_eq!(run(&mut ruby_with_gem(&rig, script)), "nil\nfalse\n");
    let report = rig.report(&["out.glass"]);
    assert_near("inside", report.total("Object#inside"), 0.4e9, 0.2);
    assert_eq!(report.total("Object#outside"), 0.0);
}

#[test]
fn cpuprofile_records_a_whole_program() {
    let rig = Rig::new();
    let mut command = rig.command(ruby());
    command.env("RUBYOPT", "-rstackglass").env("CPUPROFILE", "out.glass");
    run(command.args(["-e", WORK, "-e", "inside"]));
    wait_until("the profile", || rig.path("out.glass").exists());
    assert_near("inside", rig.report(&["out.glass"]).total("Object#inside"), 0.2e9, 0.25);
}

#[test]
fn spans_go_to_a_recorder_that_is_already_there() {
    let rig = Rig::new();
    let script = "Stackglass.span('a') { 2.times { Stackglass.span('é') { raise } rescue nil } }";
    run(&mut rig.record(&[], &[&ruby(), "-rstackglass", "-e", script]));
    assert_eq!(rig.report(&["out.glass", "--by", "span"]).span_counts(), "a ×1, é ×2");
}

#[test]
fn with_nothing_installed_the_program_runs_on() {
    let rig = Rig::new();
    let script =
        "p Stackglass.span('a') { 1 }, defined?(Fiddle); 2.times { p Stackglass.run { puts 2 } }";
    let output =
        ruby_with_gem(&rig, script).env("STACKGLASS_BIN", rig.path("none")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "1\nnil\n2\nnil\n2\nnil\n");
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.starts_with("stackglass: not profiling") && said.lines().count() == 1, "{said}");
}

/// Which of `inside` and `outside` a profile has, each with all of its 200 ms.
#[track_caller]
fn work_in(rig: &Rig, file: &str) -> Vec<&'static str> {
    let report = rig.report(&[file]);
    let was_recorded = |name: &&str| {
        let total = report.total(&format!("Object#{name}"));
        assert!(total == 0.0 || (0.12e9..0.3e9).contains(&total), "{name} in {file}: {total}");
        total > 0.0
    };
    ["inside", "outside"].into_iter().filter(was_recorded).collect()
}

const SERVER: &str = "
    def serve(**options) = $app = Stackglass::Middleware.new(->(env) { env[:work].call }, options)
    def request(&work) = $app.call({ 'REQUEST_METHOD' => 'GET', 'PATH_INFO' => '/', work: })
";

#[test]
fn runs_within_a_second_keep_their_files_and_leave_nothing_else() {
    let rig = Rig::new();
    let script = "
        def Time.now = at(7)
        def held = [File.read('/proc/self/maps').scan('memfd:stackglass').size, Dir.children('/proc/self/fd').size]
        before = held
        files = Array.new(3) { |number| Stackglass.run(mode: :cpu) { Stackglass.span(number) { } } }
        puts held == before, files
    ";
    let said = run(&mut ruby_with_gem(&rig, script));
    let lines: Vec<_> = said.lines().collect();
    assert_eq!((lines[0], lines.len()), ("true", 4));
    for (number, file) in lines[1..].iter().enumerate() {
        assert_eq!(rig.report(&[file, "--by", "span"]).span_counts(), format!("{number} ×1"));
    }
}

#[test]
fn a_wait_that_no_sample_follows_is_kept() {
    let rig = Rig::new();
    let script = "Stackglass.run(interval: 1_000_000, out: 'out.glass') { sleep 0.5; spin }";
    run(&mut ruby_with_gem(&rig, script));
    let report = rig.report(&["out.glass", "--by", "thread"]);
    assert!(report.0["threads"][0]["total"].as_f64().unwrap() > 0.6e9, "{report:?}");
}

#[test]
fn signal_handlers_start_stop_and_save() {
    let rig = Rig::new();
    let script = "
        def in_handler(&) = (trap('USR1', &); Process.kill('USR1', Process.pid))
        in_handler { p Stackglass.start(mode: :cpu) }
        inside
        in_handler { Stackglass.stop; File.open('a.glass', 'w') { |out| Stackglass.results(out) } }
        serve(enabled: true, path: 'b.glass')
        request { outside }
        2.times { in_handler { p Stackglass::Middleware.save } }
    ";
    let said = run(&mut ruby_with_gem(&rig, &format!("{SERVER}{script}")));
    assert_eq!(said, "true\n\"b.glass\"\nnil\n");
    assert_eq!(work_in(&rig, "a.glass"), ["inside"]);
    assert_eq!(work_in(&rig, "b.glass"), ["outside"]);
}

#[test]
fn a_forked_child_is_stopped_and_has_profiles_of_its_own() {
    let rig = Rig::new();
    let script = "
        Stackglass.run(mode: :cpu, out: 'parent.glass') do
          Process.wait(fork do
            p [Stackglass.running?, Stackglass.stop, Stackglass.results]
            Stackglass.run(mode: :cpu, out: 'child.glass') { inside }
          end)
          outside
        end
    ";
    assert_eq!(run(&mut ruby_with_gem(&rig, script)), "[false, false, nil]\n");
    assert_eq!(work_in(&rig, "parent.glass"), ["outside"]);
    assert_eq!(work_in(&rig, "child.glass"), ["inside"]);
}

#[test]
fn the_middleware_samples_only_requests_and_goes_on_after_a_run() {
    let rig = Rig::new();
    let script = "
        serve(enabled: true, path: 'a.glass', unknown: 1)
        request { inside }
        outside
        Stackglass::Middleware.enabled = false
        request { outside }
        Stackglass::Middleware.save
        Stackglass::Middleware.enabled = true
        Stackglass::Middleware.path = 'b.glass'
        request { outside; Stackglass.run(mode: :cpu, out: 'block.glass') { spin } }
        request { inside }
        Stackglass::Middleware.save
    ";
    run(&mut ruby_with_gem(&rig, &format!("{SERVER}{script}")));
    assert_eq!(work_in(&rig, "a.glass"), ["inside"]);
    assert_eq!(work_in(&rig, "b.glass"), ["inside", "outside"]);
    assert_eq!(work_in(&rig, "block.glass"), [""; 0]);
    assert_near("the block", rig.report(&["block.glass"]).total("Object#spin"), 0.2e9, 0.4);
}

#[test]
fn a_run_under_record_gets_its_block_and_takes_nothing_away() {
    let rig = Rig::new();
    let script = "spin; Stackglass.run(out: 'block.glass') { inside }; outside";
    run(&mut rig.record(&[], &[&ruby(), "-rstackglass", "-e", WORK, "-e", script]));
    assert_eq!(work_in(&rig, "out.glass"), ["inside", "outside"]);
    assert_near("the block", rig.report(&["block.glass"]).total("Object#spin"), 0.2e9, 0.4);
}

#[test]
fn autorun_profiles_the_whole_program() {
    let rig = Rig::new();
    let mut command = rig.command(ruby());
    command.env("STACKGLASS_MODE", "cpu").env("STACKGLASS_OUT", "out.glass");
    run(command.args(["-rstackglass/autorun", "-e", WORK, "-e", "inside"]));
    assert_eq!(work_in(&rig, "out.glass"), ["inside"]);
}

#[test]
fn the_manuals_rubyopt_line_works_as_it_is_printed() {
    let (rig, manual) = (Rig::new(), include_str!("../../../docs/ruby.md"));
    let block = manual.split("```").find(|block| block.contains("RUBYOPT=")).unwrap();
    let script =
        block.trim_start_matches("console").replace("stackglass sdk", "$STACKGLASS_BIN sdk");
    std::fs::write(rig.path("app.rb"), format!("{WORK}inside")).unwrap();
    run(rig.command("sh").env_remove("RUBYLIB").env("HOME", rig.path("")).args(["-ec", &script]));
    assert_eq!(work_in(&rig, "out.glass"), ["inside"]);
}
