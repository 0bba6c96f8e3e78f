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
