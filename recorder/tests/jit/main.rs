//! Java and Node.js, through the real binary. `STACKGLASS_TEST_JAVA` and `STACKGLASS_TEST_NODE` name
//! others than `java` and `node`.

mod generated;
mod java;
mod node;
#[path = "../ruby/rig.rs"]
#[allow(dead_code, reason = "it has what Ruby's tests need too")]
mod rig;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use rig::*;
use stackglass_analysis::glass;
use stackglass_analysis::model::{CUT_STACK, Profile, StackId};

fn runtime(name: &str) -> String {
    std::env::var(format!("STACKGLASS_TEST_{}", name.to_uppercase()))
        .unwrap_or_else(|_| name.into())
}

/// Copies one of the programs into the rig's folder.
fn copy(rig: &Rig, name: &str, to: &str) {
    std::fs::create_dir_all(rig.path(to).parent().unwrap()).unwrap();
    std::fs::copy(source(&format!("tests/jit/programs/{name}")), rig.path(to)).unwrap();
}

/// A program on musl, which gets no agent. It makes a call, and then runs its arguments without one.
fn wrapper_without_agent(rig: &Rig) -> &'static str {
    let source = r#"#include <stdlib.h>
        #include <unistd.h>
        int main(int count, char **words) {
            access("wrapper", F_OK), unsetenv("LD_PRELOAD");
            return execvp(words[1], words + 1);
        }"#;
    std::fs::write(rig.path("wrapper.c"), source).unwrap();
    run(rig.command("musl-gcc").args(["wrapper.c", "-o", "wrapper"]));
    "./wrapper"
}

/// Records a program in namespaces of its own, where the rig's folder is a volume at `/mnt`. Gives
/// the text that the profile has of `file`.
fn source_from_container(rig: &Rig, program: &[&str], file: &str) -> String {
    let container = "bwrap --dev-bind / / --unshare-pid --proc /proc --bind . /mnt --chdir /mnt";
    run(&mut rig.record(&[], &[&Vec::from_iter(container.split(' ')), program].concat()));
    let profile = open(rig);
    let source = profile.files.iter().find(|it| profile.strings[it.path] == *file);
    source.and_then(|it| it.text.as_deref()).unwrap_or_default().into()
}

fn open(rig: &Rig) -> Profile {
    glass::read(std::fs::File::open(rig.path("out.glass")).unwrap()).unwrap()
}

/// The files of `--save-every`, in order.
fn parts(rig: &Rig) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(rig.path("")).unwrap().map(|it| it.unwrap().path());
    let mut parts =
        Vec::from_iter(paths.filter(|it| it.extension().is_some_and(|it| it == "glass")));
    parts.sort();
    parts
}

/// The lines of a stack in the file `name`, innermost first, as `12 34`.
fn lines(profile: &Profile, stack: StackId, name: &str) -> String {
    let places = profile.stacks.frames(stack).map(|it| profile.locations[it].place);
    let places =
        places.filter(|it| it.file.is_some_and(|it| profile.file_path(it).ends_with(name)));
    Vec::from_iter(places.map(|it| it.line.to_string())).join(" ")
}

/// The program prints the lines of its own stack trace. On the same line it makes the folder `mark`,
/// and calls what waits for the end of its input. Returns the stacks of the recording's last whole part.
#[track_caller]
fn assert_lines_are_as_printed(rig: &Rig, program: &[&str], file: &str) -> Folded {
    let flags = ["--mode", "wall", "--io", "--save-every", "300ms"];
    let mut command = rig.record(&flags, program);
    let recorder =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the mark", || rig.path("mark").exists());
    // However slow the machine is, the recorder gets to look at the program while that lives.
    let count = parts(rig).len() + 3;
    wait_until("more files", || parts(rig).len() >= count);
    let printed = String::from_utf8(recorder.wait_with_output().unwrap().stdout).unwrap();
    let (printed, parts) = (printed.trim(), parts(rig));
    assert!(printed.split(' ').count() >= 5, "{printed}");

    let (mut calls, mut waits) = (Vec::new(), Vec::new());
    for part in &parts {
        let profile = glass::read(std::fs::File::open(part).unwrap()).unwrap();
        let is_mark = |name| profile.strings[name].ends_with("/mark");
        let marks =
            profile.io_calls.iter().filter(|it| it.target.is_some_and(|it| is_mark(it.name)));
        calls.extend(marks.map(|it| lines(&profile, it.stack.unwrap(), file)));
        let stacks = profile.samples.stack.iter().filter(|&&it| profile.wait_at(it).is_some());
        waits.extend(stacks.map(|&it| lines(&profile, it, file)));
    }
    assert_eq!(calls, [printed]);
    assert!(waits.iter().any(|it| it.ends_with(printed)), "{printed} is not among {waits:?}");
    let folded = rig.folded(parts[count - 1].to_str().unwrap());
    parts.iter().try_for_each(std::fs::remove_file).unwrap();
    std::fs::remove_dir(rig.path("mark")).unwrap();
    folded
}

/// The number of the line of a program that ends with `comment`.
fn line_of(program: &str, comment: &str) -> u32 {
    let text = std::fs::read_to_string(source(&format!("tests/jit/programs/{program}"))).unwrap();
    text.lines().position(|line| line.ends_with(comment)).unwrap() as u32 + 1
}

/// Of the samples that end in `function`, the share that is on `line`.
fn share_of_line(rig: &Rig, function: &str, line: u32) -> f64 {
    let profile = open(rig);
    let leaves =
        profile.samples.stack.iter().filter(|&&it| profile.name(profile.leaf(it)) == function);
    let lines =
        Vec::from_iter(leaves.map(|&it| profile.locations[profile.stacks[it].location].place.line));
    lines.iter().filter(|&&it| it == line).count() as f64 / lines.len() as f64
}

/// The program alternates between `one` and `other`, each with a leaf of its own that is small
/// enough to be inlined.
#[track_caller]
fn assert_leaves_have_their_own_callers(folded: &Folded, name: impl Fn(&str) -> String) {
    let [alternate, one, other] = ["alternate", "one", "other"].map(|it| format!("{};", name(it)));
    let [first, second] = ["firstLeaf", "secondLeaf"].map(&name);
    let leaves = folded.cost(&[&first]) + folded.cost(&[&second]);
    let right = [(&one, &first), (&other, &second)]
        .map(|(caller, leaf)| folded.cost(&[&format!("{alternate}{caller}{leaf}")]));
    assert!(right.iter().all(|&it| it > 0.2 * folded.cost(&[&alternate])), "{}", folded.0);
    assert!(right[0] + right[1] > 0.98 * leaves, "{}", folded.0);
}

/// Records by `--pid` a program that prints once it runs, and ends at the end of its input. Also
/// gives the rest of what it prints.
fn attach(rig: &Rig, program: &mut Command) -> (Folded, String) {
    let mut program = program.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(program.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    let flags = ["record", "--no-open", "-o", "out.glass", "--duration", "2s", "--pid"];
    run(rig.command(BINARY).args(flags).arg(program.id().to_string()));
    let ended = program.wait_with_output().unwrap();
    assert!(ended.status.success(), "{ended:?}");
    (rig.folded("out.glass"), String::from_utf8(ended.stdout).unwrap())
}
