//! Ruby's stacks as they are read from outside. Ruby's own API, which the agent calls, is the oracle.

use std::collections::BTreeSet;

use stackglass_analysis::glass;

use crate::rig::*;

/// The names and lines of the stacks that lead to `work`.
fn paths_to_work(rig: &Rig) -> BTreeSet<Vec<(String, u32)>> {
    let profile = glass::read(std::fs::File::open(rig.path("out.glass")).unwrap()).unwrap();
    let paths = profile.samples.stack.iter().filter_map(|&stack| {
        let frames = profile.stacks.frames(stack).map(|it| profile.locations[it]);
        let frames: Vec<_> =
            frames.map(|it| (profile.name(it.function).to_owned(), it.place.line)).collect();
        let work = frames.iter().rposition(|it| it.0 == "Object#work")?;
        Some(frames[work + 1..].to_vec())
    });
    paths.collect()
}

#[test]
fn an_attached_program_has_the_names_and_lines_of_one_that_was_started() {
    let (rig, script) = (Rig::new(), program("kinds_of_method.rb"));
    run(&mut rig.record(&[], &[&ruby(), &script, "1"]));
    let expected = paths_to_work(&rig);
    assert_eq!(expected.len(), 9, "{expected:?}");

    let mut server = Server::start(rig.command(ruby()).args([&script, "600"]));
    let pid = server.greeting();
    run(rig.command(BINARY).args([
        "record",
        "--no-open",
        "-o",
        "out.glass",
        "--duration",
        "3s",
        "--pid",
        pid.trim(),
    ]));
    assert_eq!(paths_to_work(&rig), expected);
}

#[test]
fn a_wait_that_began_before_attaching_has_its_methods() {
    let script = "def nap = (puts $$; $stdout.flush; sleep); Thread.new { nap }.join";
    let rig = Rig::new();
    let mut server = Server::start(rig.command(ruby()).args(["-e", script]));
    let pid = server.greeting();
    let flags = [
        "record",
        "--no-open",
        "-o",
        "out.glass",
        "--mode",
        "wall",
        "--duration",
        "1s",
        "--pid",
        pid.trim(),
    ];
    run(rig.command(BINARY).args(flags));
    let stacks = rig.folded("out.glass");
    assert!(stacks.cost(&["Object#nap;Kernel#sleep;[sleep]"]) > 0.3e9, "{}", stacks.0);
    assert!(stacks.cost(&["<main>;Thread#join;["]) > 0.3e9, "{}", stacks.0);
}

#[test]
fn io_calls_have_ruby_frames() {
    let rig = Rig::new();
    run(&mut rig.record(&["--io"], &[&ruby(), "-e", "def make = Dir.mkdir('mark'); make"]));
    let profile = glass::read(std::fs::File::open(rig.path("out.glass")).unwrap()).unwrap();
    let is_mark = |name| profile.strings[name].ends_with("/mark");
    let call = profile.io_calls.iter().find(|it| it.target.is_some_and(|it| is_mark(it.name)));
    let frames = profile.stacks.frames(call.unwrap().stack.unwrap());
    let names: Vec<_> = frames.map(|it| profile.name(profile.locations[it].function)).collect();
    assert_eq!(names, ["Dir.mkdir", "Object#make", "<main>"]);
}
